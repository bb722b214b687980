# SPDX-License-Identifier: MIT
"""Members, locks and events."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from . import _args, _core

if TYPE_CHECKING:
    from typing_extensions import Self

_CHANGES = {
    "joined": _core.JOINED,
    "left": _core.LEFT,
    "died": _core.DIED,
    "overflowed": _core.OVERFLOWED,
}


@dataclass(frozen=True)
class Member:
    """A process in a pool, and what it holds. `pid` is 0 in another PID namespace.

    Until it `has_heartbeat`, its `heartbeat_age` counts from when it joined.
    """

    id: int
    pid: int
    uid: int
    command: str
    read_only: bool
    bytes: int
    buffers: int
    tickets: int
    locks: int
    heartbeat_age: float
    has_heartbeat: bool


def members(pool: _core.Handle) -> list[Member]:
    return [
        Member(
            read_only=bool(record.pop("flags") & _core.READ_ONLY),
            heartbeat_age=record.pop("heartbeat_ms") / 1000,
            has_heartbeat=bool(record.pop("has_heartbeat")),
            **record,
        )
        for record in _core.get_members(pool)
    ]


@dataclass(frozen=True)
class Turn:
    """What the taker of a lock learns. As a context manager, it unlocks what it took."""

    sequence: int
    previous: int | None
    already_held: bool
    held_last: bool
    holder_died: bool
    _unlock: list[Callable[[], None]] = field(repr=False, compare=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # Dropping the callable also stops a Turn from keeping its pool.
        while self._unlock:
            self._unlock.pop()()


def lock(pool: _core.Handle, number: int, timeout: _args.Seconds | None) -> Turn:
    number, pid = _args.number(number, "a lock's number"), os.getpid()
    try:
        record = _core.lock(pool, number, _args.timeout(timeout))
    except OSError as error:
        # The library's answer to a timeout of 0.
        if error.errno == errno.EBUSY:
            raise TimeoutError(errno.ETIMEDOUT, error.strerror) from None
        raise

    def unlock() -> None:
        # A child that was forked inside the block does not hold the lock.
        if not record["already_held"] and os.getpid() == pid:
            _core.unlock(pool, number)

    return Turn(
        sequence=record["sequence"],
        previous=record["previous"] or None,
        already_held=bool(record["already_held"]),
        held_last=bool(record["held_last"]),
        holder_died=bool(record["holder_died"]),
        _unlock=[unlock],
    )


@dataclass(frozen=True)
class Event:
    """A member "joined", "left" or "died", or the queue "overflowed" and `lost` some.

    `status` is a dead member's, as os.wait() gives it.
    """

    change: str
    member: int
    pid: int
    status: int
    lost: int


class Events:
    """The events of a pool, from Pool.events(). Works with select and asyncio."""

    def __init__(self, pool: _core.Handle) -> None:
        self._pool = pool
        self._fd = _core.subscribe(pool)

    def fileno(self) -> int:
        """Polls readable while an event waits. Neither read nor close it."""
        return self._fd

    def get(self, timeout: _args.Seconds | None = None) -> Event:
        """The oldest event, or TimeoutError."""
        record = _core.next_event(self._pool, _args.timeout(timeout))
        return Event(change=_args.name_of(_CHANGES, record.pop("change")), **record)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        return self.get()
