# SPDX-License-Identifier: MIT
"""Waiting for room in a pool whose buffers a GPU is still copying from.

A full pool has two causes that look alike to a worker. If the trainer's GPU is
behind, room will come, however long that takes. If the trainer keeps its batches
and waits for the next, it never will. The gauge tells them apart: it is a pool
in which a process holds an empty buffer for each copy that it has queued.
"""

import contextlib
import errno
import math
import mmap
import time

from .. import _args, _core
from .._buffer import Buffer
from .._patience import STALL_MS, patience
from .._pool import Pool

# How often a worker that waits for the GPU looks at the gauge.
_LOOK_SECONDS = 0.05
_ROUND_SECONDS = 1.0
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


def _is_being_copied(*pools: Pool | None) -> bool:
    """Whether a process that holds part of the pools is waiting for a GPU."""
    with contextlib.suppress(TimeoutError), patience(STALL_MS):
        copying = {member.pid for member in _gauge.members() if member.buffers} if _gauge else ()
        members = (member for pool in pools if pool for member in pool.members())
        return bool(copying) and any(m.bytes and m.pid in copying for m in members)
    return False


def has_free(pool: Pool, spare: Pool | None, size: int) -> bool:
    """Whether the pool would have room for `size` more, if its buffers could be moved."""
    with contextlib.suppress(TimeoutError), patience(STALL_MS):
        stats = pool.stats()
        return stats.used + (spare.stats().used if spare else 0) + size <= stats.max_size
    return False


def alloc(
    pool: Pool, size: int, timeout: _args.Seconds | None, spare: Pool | None = None
) -> Buffer:
    """Pool.alloc(), except that the timeout counts only while no copies are queued.

    Buffers of mixed sizes can leave a pool with enough free bytes, but not in one piece.
    The buffer then comes from `spare`, as long as all of them fit the pool's max_size.
    """
    wait: _args.Seconds | None = 0
    last_try = False
    while True:
        try:
            return pool.alloc(size, timeout=wait)
        except _core.OutOfMemoryError as error:
            if spare and error.errno == errno.ENOSPC and has_free(pool, spare, size):
                return spare.alloc(size)
            copying = error.errno != errno.EFBIG and _is_being_copied(pool, spare)
            if last_try and not copying:
                raise
            # A wait with no limit is cut into rounds, since room may come only scattered.
            endless = timeout in (None, math.inf) and error.errno == errno.ENOSPC and bool(spare)
        last_try = not (copying or endless)
        wait = _LOOK_SECONDS if copying else _ROUND_SECONDS if endless else timeout
        if not last_try:
            time.sleep(_PAUSE_SECONDS)
