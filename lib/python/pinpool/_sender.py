# SPDX-License-Identifier: MIT
"""Keeps a process in a pool until the tickets that it sent are claimed.

A ticket lasts as long as its sender is a member, plus the pool's grace. In
Python a membership ends whenever the last object happens to be collected, which
is no reason for a buffer that waits in a queue to go stale.
"""

import _thread
import contextlib
import multiprocessing.util
import os
import sys
import time
import weakref
from collections.abc import Callable
from typing import Any

from . import _args, _core, _messages, _watch
from ._patience import STALL_MS, patience

_POLL_SECONDS = 0.05
_EXIT_SECONDS = 10
# After the threads of multiprocessing's queues have written everything, at -5.
_EXIT_PRIORITY = -10


class Membership:
    """This process's one hold on a pool, shared by its Pool objects."""

    def __init__(self, pool: _core.Handle) -> None:
        self.pool = pool
        self.has_sent = False
        self.claim_timeout: float | None = None
        # The library has these too, but no call that tells them.
        self.cuda_options: _args.CudaOptions = {}
        _memberships[_core.base(pool)] = self

    # Late in the exit, this module's globals are gone, so the default keeps the function.
    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.has_sent and not is_finalizing() and _unclaimed(self.pool):
            _linger(self.pool)


_memberships = weakref.WeakValueDictionary[int, Membership]()
# Held here, not by their threads, so that a forked child can let go of them.
_lingering: dict[object, Membership] = {}


def membership(pool: _core.Handle) -> Membership:
    return _memberships.get(_core.base(pool)) or Membership(pool)


def remap(pool: _core.Handle) -> None:
    """Map the pool at a new address, which is the key of its membership."""
    old = _core.base(pool)
    _core.remap(pool)
    if held := _memberships.pop(old, None):
        _memberships[_core.base(pool)] = held


def cuda_options(pool: _core.Handle) -> _args.CudaOptions:
    held = _memberships.get(_core.base(pool))
    return held.cuda_options if held else {}


def join_options(pool: _core.Handle) -> dict[str, Any]:
    """The arguments of join() that give another process the same settings."""
    held = _memberships.get(_core.base(pool))
    timeout = {"claim_timeout": held.claim_timeout} if held and held.claim_timeout else {}
    return {**cuda_options(pool), **timeout}


def send(buffer: _core.Handle, to: int = 0, flags: int = 0) -> bytes:
    """A ticket with a reference of its own on the buffer."""
    flags |= _core.flags(buffer) & _core.READ_ONLY
    ticket = _core.send(buffer, to, flags)
    held = membership(_core.pool_of(buffer))
    if not to and not flags & _core.NO_GRACE:
        held.has_sent = True
    if held.claim_timeout:
        _watch.expire(ticket, held.claim_timeout)
    return ticket


def send_in_message(buffer: _core.Handle, flags: int = 0) -> bytes:
    """The ticket that a reducer for multiprocessing pickles, for its receiver to claim."""
    ticket = send(buffer, 0, flags)
    if _messages.carry(ticket, _core.claim, ticket, 0):
        return _core.share(buffer, 0)
    return ticket


def _unclaimed(pool: _core.Handle) -> bool:
    """True also if a stopped process keeps this one from finding out."""
    try:
        with patience():
            stats = _core.get_stats(pool)
            return stats["tickets"] > 0 and any(
                member["id"] == stats["member"] and member["tickets"]
                for member in _core.get_members(pool)
            )
    except OSError as error:
        return isinstance(error, TimeoutError)


def _linger(pool: _core.Handle) -> None:
    key = object()
    _lingering[key] = Membership(pool)
    _lingering[key].has_sent = True
    # Unlike threading, this takes no lock, so it is safe inside a collection.
    # It is refused once the interpreter has begun to exit.
    with contextlib.suppress(RuntimeError):
        _thread.start_new_thread(_leave_when_claimed, (key,))


def _leave_when_claimed(key: object) -> None:
    time.sleep(_POLL_SECONDS)
    while _unclaimed(_lingering[key].pool):
        time.sleep(_POLL_SECONDS)
    del _lingering[key]


def _could_vanish(pool: _core.Handle, parent: int | None) -> bool:
    """Only the parent is counted on to stay: any other member may be exiting too."""
    # A process that is stopped inside the pool keeps it alive too.
    with contextlib.suppress(TimeoutError), patience(STALL_MS):
        return (
            _core.get_stats(pool)["backend"] == _core.BACKEND_MEMFD
            and _unclaimed(pool)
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
    for reference in _memberships.valuerefs():
        held = reference()
        while held and held.has_sent and _could_vanish(held.pool, parent.pid):
            if time.monotonic() >= deadline:
                return
            time.sleep(_POLL_SECONDS)


def _hook_exit(_: object = None) -> None:
    """Ahead of need, since a queue may do its pickling after the exit has begun."""
    multiprocessing.util.Finalize(None, _wait_at_exit, exitpriority=_EXIT_PRIORITY)


def _forget_parents_tickets() -> None:
    for held in [*_memberships.values(), *_lingering.values()]:
        held.has_sent = False
    _lingering.clear()


_hook_exit()
multiprocessing.util.register_after_fork(_hook_exit, _hook_exit)
os.register_at_fork(after_in_child=_forget_parents_tickets)
