# SPDX-License-Identifier: MIT
"""Pools."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
from dataclasses import dataclass
from multiprocessing.reduction import ForkingPickler
from typing import TYPE_CHECKING, Any, cast

from . import _args, _coord, _core, _messages, _sender
from ._args import CudaOptions, Options, Path, Seconds, Size, flag
from ._buffer import Buffer
from ._ticket import Ticket

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


@dataclass(frozen=True)
class Stats:
    """A pool at one moment. `member` is this process's id in it."""

    id: int
    member: int
    backend: str
    size: int
    max_size: int
    used: int
    largest_free: int
    pages: str
    page_size: int
    huge_bytes: int
    pinned: bool
    cuda: bool
    read_only: bool
    persistent: bool
    members: int
    buffers: int
    tickets: int
    labels: int
    grace: float = 0
    evictable: bool = False


class Pool:
    """Pinned memory that processes share, and allocate buffers from.

    `size` bytes are committed at once, and more on demand up to `max_size`. With
    `name`, the pool of that name is joined; if it is absent and a size is given, it
    is made. If `persistent`, it outlives its members, until remove() or `idle` seconds.
    If it is also `evictable`, it may go while it is unused, to make room for a new one.

    With `claim_timeout`, a buffer that is sent and not claimed within that many seconds
    is taken back. The setting goes along when this object is passed to another process.

    With `trim_after`, memory beyond `size` that has not been used for that many seconds
    is given back. `fixed_segments` is for a program that registers the pool with a
    device by itself: it keeps the pool from being trimmed and its segments from merging.
    """

    _membership: _sender.Membership | None = None

    def __init__(
        self,
        size: Size | None = None,
        max_size: Size | None = None,
        pages: Size = "auto",
        *,
        cuda: bool = False,
        name: Path | None = None,
        persistent: bool = False,
        idle: Seconds | None = None,
        evictable: bool = False,
        mode: int | None = None,
        exclusive: bool = False,
        read_only: bool = False,
        any_owner: bool = False,
        claim_timeout: Seconds | None = None,
        trim_after: Seconds | None = None,
        fixed_segments: bool = False,
        **options: Unpack[Options],
    ) -> None:
        lifetime = _args.claim_timeout(claim_timeout)
        sized = size is not None or max_size is not None
        flags = (
            flag(persistent, _core.PERSISTENT)
            | flag(evictable, _core.EVICTABLE)
            | flag(exclusive, _core.EXCLUSIVE)
            | flag(read_only, _core.READ_ONLY)
            | flag(any_owner, _core.ANY_OWNER)
            | flag(sized and name is not None, _core.CREATE)
        )
        fixed = flag(fixed_segments, _core.FIXED_SEGMENTS)
        opts = _args.opts(options, pages, cuda, flags | fixed) | {
            "size": 0 if size is None else _args.size(size, "size"),
            "max_size": 0 if max_size is None else _args.size(max_size, "max_size"),
            "idle_limit_ms": _args.idle_limit_ms(idle),
            "trim_after_ms": _args.trim_after_ms(trim_after),
            "mode": _args.number(mode or 0, "mode", form="a number such as 0o660"),
        }
        if name is not None:
            handle = _core.open(_args.text(name, "the name"), opts)
        elif flags or idle is not None or mode is not None:
            raise _args.invalid(
                "persistent, idle, evictable, mode, exclusive, read_only and any_owner need name="
            )
        else:
            handle = _core.create(opts)
        self._enter(handle, opts, lifetime)

    def _enter(self, handle: _core.Handle, opts: _args.Opts, claim_timeout: float | None) -> None:
        self._membership = _sender.membership(handle)
        if claim_timeout:
            self._membership.claim_timeout = claim_timeout
        given = {name: opts[name] for name in CudaOptions.__optional_keys__ if opts[name]}
        self._membership.cuda_options.update(cast(CudaOptions, given))

    def _live(self) -> _core.Handle:
        membership = self._membership
        if membership is None:
            raise _args.invalid("the pool is closed")
        return membership.pool

    def alloc(
        self, size: Size, *, align: Size = 0, zero: bool = False, timeout: Seconds | None = 0
    ) -> Buffer:
        """A new buffer. If the pool stays full for `timeout` seconds, OutOfMemoryError."""
        length, alignment = _args.size(size, "the size"), _args.size(align, "the alignment")
        flags, patience = _core.ZERO if zero else 0, _args.timeout(timeout)
        try:
            return Buffer(_core.alloc(self._live(), length, alignment, flags, patience))
        except TimeoutError as error:
            raise _core.OutOfMemoryError(errno.ENOSPC, error.strerror) from None

    def grow(self, size: Size) -> None:
        """Make the pool at least this large now, rather than on demand."""
        _core.grow(self._live(), _args.size(size, "the size"))

    def trim(self, keep: Size = 0) -> int:
        """Give back the memory after the last buffer, down to `keep`. Returns the bytes freed."""
        return _core.trim(self._live(), _args.size(keep, "keep"))

    def register(self, **options: Unpack[CudaOptions]) -> None:
        """Register the pool with CUDA in this process, now and as it grows."""
        _core.register_pool(self._live(), _args.cuda_opts(options))

    def invite(self, *, read_only: bool = False) -> Ticket:
        """A ticket for join(). It holds nothing."""
        return Ticket(_core.invite(self._live(), flag(read_only, _core.READ_ONLY)))

    def lookup(self, label: str) -> Buffer:
        """The buffer that a label names, or FileNotFoundError."""
        return Buffer(_core.lookup(self._live(), _args.text(label, "a label")))

    def unlabel(self, label: str) -> None:
        _core.unlabel(self._live(), _args.text(label, "a label"))

    def stats(self) -> Stats:
        record = _core.get_stats(self._live())
        flags = record.pop("flags")
        record.update(
            backend=_args.name_of(_args.BACKENDS, record["backend"]),
            pages=_args.name_of(_args.PAGES, record["pages"]),
            grace=record.pop("grace_ms") / 1000,
            pinned=bool(record["pinned"]),
            cuda=bool(flags & _core.CUDA),
            read_only=bool(flags & _core.READ_ONLY),
            persistent=bool(flags & _core.PERSISTENT),
            evictable=bool(flags & _core.EVICTABLE),
        )
        return Stats(**record)

    def members(self) -> list[_coord.Member]:
        return _coord.members(self._live())

    def lock(self, number: int = 0, *, timeout: Seconds | None = None) -> _coord.Turn:
        """Take a numbered lock for this process, or TimeoutError. A death frees it."""
        return _coord.lock(self._live(), number, timeout)

    def unlock(self, number: int = 0) -> None:
        _core.unlock(self._live(), _args.number(number, "a lock's number"))

    def heartbeat(self) -> None:
        """Reset this member's heartbeat_age."""
        _core.heartbeat(self._live())

    def events(self) -> _coord.Events:
        """From now on, queue events about the other members."""
        return _coord.Events(self._live())

    @property
    def closed(self) -> bool:
        return self._membership is None

    def close(self) -> None:
        """Let go of the pool. The process leaves it once its buffers are gone too."""
        self._membership = None

    def __enter__(self) -> Self:
        self._live()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(join, **_sender.join_options(self._live())), (self.invite(),)

    def __repr__(self) -> str:
        if self.closed:
            return "<pinpool.Pool closed>"
        stats = self.stats()
        return f"<pinpool.Pool on {stats.backend}, {stats.used} of {stats.size} bytes used>"


def join(
    ticket: Ticket | str | bytes,
    *,
    read_only: bool = False,
    cuda: bool = False,
    claim_timeout: Seconds | None = None,
    fixed_segments: bool = False,
    **options: Unpack[CudaOptions],
) -> Pool:
    """The pool of any ticket, which is not claimed."""
    flags = flag(read_only, _core.READ_ONLY) | _args.cuda(cuda)
    flags |= flag(fixed_segments, _core.FIXED_SEGMENTS)
    opts = _args.cuda_opts(options) | {"flags": flags}
    lifetime = _args.claim_timeout(claim_timeout)
    pool = Pool.__new__(Pool)
    pool._enter(_core.join(bytes(Ticket(ticket)), opts), opts, lifetime)
    return pool


def remove(name: Path) -> int:
    """Delete a pool's name and end its persistence. Returns the bytes freed at once."""
    return _core.remove(_args.text(name, "the name"))


def flush() -> None:
    """Leave each pool that only a past claim keeps mapped."""
    _core.flush()


def _join_and_claim(anchor: Ticket, options: dict[str, Any]) -> Pool:
    pool = join(anchor, **options)
    # It has served its purpose, even if its grace ran out first.
    with contextlib.suppress(OSError):
        _core.claim(bytes(anchor), 0)
    return pool


def _reduce_for_queue(pool: Pool) -> tuple[Any, ...]:
    """An invitation holds nothing, so an empty buffer's ticket holds the pool on its way."""
    try:
        anchor = pool.alloc(0).send()
    except OSError as error:
        if error.errno != errno.EROFS:
            raise
        return pool.__reduce__()
    args = anchor, _sender.join_options(pool._live())
    if _messages.carry(bytes(anchor), _join_and_claim, *args):
        return pool.__reduce__()
    return _join_and_claim, args


ForkingPickler.register(Pool, _reduce_for_queue)


def unsized_pool(title: str) -> Pool:
    """It starts empty, and only the machine's memory limits it."""
    return Pool(max_size=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), title=title)
