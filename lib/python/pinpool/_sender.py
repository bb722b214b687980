# SPDX-License-Identifier: MIT
"""Keeps a process in a pool until the tickets that it sent are claimed.

A ticket lasts as long as its sender is a member, plus the pool's grace. In
Python a membership ends whenever the last object happens to be collected, which
is no reason for a buffer that waits in a queue to go stale.
"""

import _thread
import contextlib
import functools
import multiprocessing.util
import os
import sys
import time
import weakref
from typing import Any

from . import _args, _core, _messages, _watch
from ._patience import STALL_MS, patience

_POLL_SECONDS = 0.05
_EXIT_SECONDS = 10
# After the threads of multiprocessing's queues have written everything, at -5.
_EXIT_PRIORITY = -10


class Membership:
    """This process's one hold on a pool, shared by its Pool objects.

    Dropping one must run no Python code, since a Ctrl-C that is raised there is lost.
    So it has no __del__, and the callbacks of its weak references are C functions.
    """

    def __init__(self, pool: _core.Handle) -> None:
        self.pool = pool
        self.has_sent = False
        self.claim_timeout: float | None = None
        # The library has these too, but no call that tells them.
        self.cuda_options: _args.CudaOptions = {}
        self.enlist()

    def enlist(self) -> None:
        base = _core.base(self.pool)
        _memberships[base] = weakref.ref(self, functools.partial(_core.unlist, _memberships, base))

    def stay_for_tickets(self) -> None:
        """When this object goes, start _linger() if the process has unclaimed tickets."""
        part = functools.partial(_core.part, _senders, _thread.start_new_thread, _linger)
        _senders[weakref.ref(self, part)] = self.pool
        self.has_sent = True


_Reference = weakref.ref[Membership]

# By the address of the pool.
_memberships: dict[int, _Reference] = {}
# The pools that tickets were sent in. An entry outlasts its Membership until another takes over.
_senders: dict[_Reference, _core.Handle] = {}
# Held here, not by their threads, so that a forked child can let go of them.
_lingering: dict[_Reference, Membership] = {}


def _find(handle: _core.Handle) -> Membership | None:
    """The membership of a pool, or of a buffer's pool."""
    reference = _memberships.get(_core.base(handle))
    return reference() if reference else None


def membership(pool: _core.Handle) -> Membership:
    return _find(pool) or Membership(pool)


def remap(pool: _core.Handle) -> None:
    """Map the pool at a new address, which is the key of its membership."""
    old, held = _core.base(pool), _find(pool)
    _core.remap(pool)
    if held:
        del _memberships[old]
        held.enlist()


def cuda_options(pool: _core.Handle) -> _args.CudaOptions:
    held = _find(pool)
    return held.cuda_options if held else {}


def join_options(pool: _core.Handle) -> dict[str, Any]:
    """The arguments of join() that give another process the same settings."""
    held = _find(pool)
    timeout = {"claim_timeout": held.claim_timeout} if held and held.claim_timeout else {}
    return {**cuda_options(pool), **timeout}


def send(buffer: _core.Handle, to: int = 0, flags: int = 0) -> bytes:
    """A ticket with a reference of its own on the buffer."""
    ticket = _core.send(buffer, to, flags)
    held = _find(buffer) or Membership(_core.pool_of(buffer))
    if not (held.has_sent or to or flags & _core.NO_GRACE):
        held.stay_for_tickets()
    if held.claim_timeout:
        _watch.expire(ticket, held.claim_timeout)
    return ticket


def send_in_message(buffer: _core.Handle, flags: int = 0) -> bytes:
    """The ticket that a reducer for multiprocessing pickles, for its receiver to claim."""
    ticket = send(buffer, 0, flags)
    if _messages.carry(ticket, _core.claim, ticket, 0):
        return _core.share(buffer, 0)
    return ticket


def _linger(gone: _Reference) -> None:
    """The thread that takes the place of a Membership, until the tickets are claimed."""
    if held := _find(_senders[gone]):
        if not held.has_sent:
            held.stay_for_tickets()
        del _senders[gone]
        return
    _lingering[gone] = Membership(_senders[gone])
    _lingering[gone].stay_for_tickets()
    del _senders[gone]
    time.sleep(_POLL_SECONDS)
    while _core.has_own_tickets(_lingering[gone].pool):
        time.sleep(_POLL_SECONDS)
    del _lingering[gone]


def _could_vanish(pool: _core.Handle, parent: int | None) -> bool:
    """Only the parent is counted on to stay: any other member may be exiting too."""
    # A process that is stopped inside the pool keeps it alive too.
    with contextlib.suppress(TimeoutError), patience(STALL_MS):
        return (
            _core.get_stats(pool)["backend"] == _core.BACKEND_MEMFD
            and _core.has_own_tickets(pool)
            and all(member["pid"] != parent for member in _core.get_members(pool))
        )
    return False


def _is_loader_worker() -> bool:
    """A DataLoader stops its workers only when it wants nothing more from them."""
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


def _wait_at_exit() -> None:
    """Serve out the grace by hand, as a memfd pool ends with its last process."""
    parent = multiprocessing.parent_process()
    if parent is None or _is_loader_worker():
        return
    deadline = time.monotonic() + _EXIT_SECONDS
    for pool in _senders.copy().values():
        while _could_vanish(pool, parent.pid):
            if time.monotonic() >= deadline:
                return
            time.sleep(_POLL_SECONDS)


def _hook_exit(_: object = None) -> None:
    """Ahead of need, since a queue may do its pickling after the exit has begun."""
    multiprocessing.util.Finalize(None, _wait_at_exit, exitpriority=_EXIT_PRIORITY)


def _forget_parents_tickets() -> None:
    for reference in _senders.copy():
        if held := reference():
            held.has_sent = False
    _senders.clear()
    _lingering.clear()


_hook_exit()
multiprocessing.util.register_after_fork(_hook_exit, _hook_exit)
os.register_at_fork(after_in_child=_forget_parents_tickets)
