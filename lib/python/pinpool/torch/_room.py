# SPDX-License-Identifier: MIT
"""Waiting for room in a pool whose buffers a GPU is still copying from.

A full pool has two causes that look alike to a worker. If the trainer's GPU is
behind, room will come, however long that takes. If the trainer keeps its batches
and waits for the next, it never will. The gauge tells them apart: it is a pool
in which a process holds an empty buffer for each copy that it has queued.
"""

import errno
import mmap
import time

from .. import _args, _core
from .._buffer import Buffer
from .._pool import Pool

# How often a worker that waits for the GPU looks at the gauge.
_LOOK_SECONDS = 0.05
# A request that can never fit fails without waiting, and must not spin.
_PAUSE_SECONDS = 0.001

_gauge: Pool | None = None


def gauge() -> Pool:
    """The gauge. It must be made before the workers start, so that they share it."""
    return _gauge or set_gauge(Pool(None, mmap.PAGESIZE, "base", title="copies to a GPU"))


def set_gauge(pool: Pool) -> Pool:
    global _gauge
    _core.set_gauge(pool._live())
    _gauge = pool
    return pool


def _is_being_copied(pool: Pool) -> bool:
    """Whether a process that holds part of the pool is waiting for a GPU."""
    copying = {member.pid for member in _gauge.members() if member.buffers} if _gauge else ()
    return bool(copying) and any(m.bytes and m.pid in copying for m in pool.members())


def alloc(pool: Pool, size: int, timeout: _args.Seconds | None) -> Buffer:
    """Pool.alloc(), except that the timeout counts only while no copies are queued."""
    patience: _args.Seconds | None = 0
    last_try = False
    while True:
        try:
            return pool.alloc(size, timeout=patience)
        except _core.OutOfMemoryError as error:
            copying = error.errno != errno.EFBIG and _is_being_copied(pool)
            if last_try and not copying:
                raise
        last_try = not copying
        patience = _LOOK_SECONDS if copying else timeout
        if copying:
            time.sleep(_PAUSE_SECONDS)
