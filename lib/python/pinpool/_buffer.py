# SPDX-License-Identifier: MIT
"""Buffers, and the ways to get one without a Pool."""

from __future__ import annotations

import contextlib
import errno
from multiprocessing.reduction import ForkingPickler
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

from . import _args, _core, _sender
from ._args import (
    CudaOptions,
    Device,
    File,
    Options,
    Path,
    ReadOptions,
    Seconds,
    Size,
    Stream,
    flag,
)
from ._ticket import Ticket, bytes_of

if TYPE_CHECKING:
    from typing_extensions import Buffer as BytesLike
    from typing_extensions import CapsuleType, Self, Unpack

_DLPACK_CPU = (1, 0)


class Buffer(_core.Exporter):
    """A counted range of a pool, with the buffer protocol and DLPack.

    Each view, array and tensor made from it keeps the memory by itself, whatever
    becomes of this object. Pool.alloc(), alloc(), claim() and load() make one.
    """

    def _span(self) -> _core.Span:
        """What the buffer protocol exports."""
        return self._live()

    def _part(self, offset: Size, size: Size | None) -> _core.Span:
        handle = self._live().handle
        total = _core.size(handle)
        start = _args.size(offset, "the offset")
        length = max(total - start, 0) if size is None else _args.size(size, "the size")
        if start + length > total:
            raise _core.InvalidError(
                errno.ERANGE, f"{length} bytes at offset {start} lie outside a buffer of {total}"
            )
        return _core.Span(handle, start, length)

    def _map_private(self) -> _core.Handle:
        return _core.map_private(self._live().handle)

    def __len__(self) -> int:
        return _core.size(self._live().handle)

    @property
    def read_only(self) -> bool:
        return self._live().read_only

    @property
    def released(self) -> bool:
        return self._whole is None

    def view(self, offset: Size = 0, size: Size | None = None) -> memoryview:
        """A part of the buffer, without a copy."""
        return memoryview(self._part(offset, size))

    def private_view(self) -> memoryview:
        """A copy-on-write view, whose writes nobody else sees. CUDA does not know it."""
        return memoryview(_core.Span(self._map_private(), 0, len(self)))

    @overload
    def __getitem__(self, index: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> bytes: ...
    def __getitem__(self, index: SupportsIndex | slice) -> int | bytes:
        item = memoryview(self)[index]
        return item if isinstance(item, int) else item.tobytes()

    def __setitem__(self, index: SupportsIndex | slice, value: int | BytesLike) -> None:
        memoryview(self)[index] = value  # type: ignore[index,assignment]

    def release(self) -> None:
        """Let go of the buffer. With live views, the last of them does so."""
        self._whole = None

    def __enter__(self) -> Self:
        self._live()
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def send(self, *, to: int | None = None, read_only: bool = False, keep: bool = False) -> Ticket:
        """Move the buffer into a ticket that is claimed once. Views stay valid.

        With `to`, only that member can claim it. With `keep`, this object is not released.
        """
        form = "a member's id, as in Pool.members()"
        member = _args.number(to, "to", 2**64 - 1, form) if to else 0
        ticket = _sender.send(self._live().handle, member, _core.READ_ONLY if read_only else 0)
        if not keep:
            self.release()
        return Ticket(ticket)

    def share(self, *, read_only: bool = False) -> Ticket:
        """A ticket that holds nothing, and can be claimed for as long as the buffer lives."""
        whole = self._live()
        return Ticket(
            _core.share(whole.handle, flag(read_only or whole.read_only, _core.READ_ONLY))
        )

    def label(self, label: str, *, exclusive: bool = False) -> None:
        """Name the buffer for Pool.lookup(). The label holds it, so fill it first."""
        flags = flag(exclusive, _core.EXCLUSIVE)
        _core.label(self._live().handle, _args.text(label, "a label"), flags)

    def read_file(
        self,
        file: File,
        position: Size = 0,
        *,
        offset: Size = 0,
        size: Size | None = None,
        to: int | None = None,
        stream: Stream = None,
        **options: Unpack[ReadOptions],
    ) -> None:
        """Fill a range from `position` of a path or an open file, in parallel.

        With `to`, a device address, each window is also copied there on `stream`.
        """
        part = self._part(offset, size)
        start = _args.size(position, "the position")
        address = 0 if to is None else _args.address(to)
        queue, opts = _args.stream(stream), _args.read_opts(options)
        held = contextlib.nullcontext() if to is None else HeldFor(part, queue)
        with _args.descriptor(file) as fd, held:
            _core.read(range_of(part), fd, start, address, queue, opts)

    def register(
        self, offset: Size = 0, size: Size | None = None, **options: Unpack[CudaOptions]
    ) -> None:
        """Register a range with CUDA, until it is unregistered or the buffer goes."""
        part = self._part(offset, size)
        _core.register(range_of(part), _args.cuda_opts(options))

    def unregister(self, offset: Size = 0, size: Size | None = None) -> None:
        """Undo each register() that lies in the range."""
        part = self._part(offset, size)
        _core.unregister(range_of(part))

    def cuts(self, offset: Size = 0, size: Size | None = None) -> list[int]:
        """The offsets inside a range where a registration starts or ends.

        A CUDA copy fails across one, unless it is made by copy_to_device() or its like.
        """
        return _core.cuts(range_of(self._part(offset, size)))

    def device_pointer(self, offset: Size = 0, *, cuda_device: Device = 0) -> int:
        """Where kernels on that GPU see the byte at `offset`."""
        part = self._part(offset, 0)
        return _core.device_pointer(range_of(part), _args.device(cuda_device))

    def copy_to_device(
        self, to: int, *, offset: Size = 0, size: Size | None = None, stream: Stream = None
    ) -> bool:
        """Queue a copy, which holds the buffer. True if it was staged, being unregistered."""
        part, address, queue = self._part(offset, size), _args.address(to), _args.stream(stream)
        with HeldFor(part, queue):
            return _core.copy_to_device(range_of(part), address, queue) == _core.STAGED

    def copy_from_device(
        self, source: int, *, offset: Size = 0, size: Size | None = None, stream: Stream = None
    ) -> bool:
        """The reverse of copy_to_device()."""
        part, address, queue = self._part(offset, size), _args.address(source), _args.stream(stream)
        with HeldFor(part, queue):
            return _core.copy_from_device(range_of(part), address, queue) == _core.STAGED

    def release_after(self, stream: Stream = None) -> None:
        """Release it now, but keep the memory until the work queued on `stream` is done."""
        _core.hold_until(self._live().handle, _args.stream(stream))
        self.release()

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> CapsuleType:
        span = self._span()
        versioned = max_version is not None and max_version[0] >= 1
        if stream not in (None, -1) or dl_device not in (None, _DLPACK_CPU):
            raise BufferError("a pinpool buffer is exported to the CPU only, with no stream")
        if copy:
            span = _duplicate(span)._span()
        if span.read_only and not versioned:
            raise BufferError("DLPack before 1.0 cannot mark a buffer as read-only")
        return _core.dlpack(span, versioned)

    def __copy__(self) -> Buffer:
        """Its bytes, as with a bytearray: writable, and in a pool of their own."""
        return _duplicate(self._span())

    def __deepcopy__(self, memo: dict[int, object]) -> Buffer:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle may be loaded often or never, so it must hold nothing.
        return claim, (self.share(),)

    def __repr__(self) -> str:
        state = "released" if self.released else f"of {len(self)} bytes"
        return f"<pinpool.{type(self).__name__} {state}>"


class HeldFor:
    """Makes a stream hold a span's buffer for the work that the block queues."""

    def __init__(self, span: _core.Span, stream: int) -> None:
        self._span, self._stream = span, stream

    def __enter__(self) -> None:
        pass

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        # A copy that failed may have queued some of its parts.
        try:
            _core.hold_until(self._span.handle, self._stream)
        except OSError:
            if failure is None:
                raise


def _duplicate(span: _core.Span) -> Buffer:
    duplicate = alloc(span.size)
    duplicate[:] = span
    return duplicate


def range_of(span: _core.Span) -> tuple[_core.Handle, int, int]:
    return span.handle, span.offset, span.size


def reduce_for_queue(buffer: Buffer) -> tuple[Any, ...]:
    """What multiprocessing pickles is loaded once, so it can carry a reference."""
    return claim, (Ticket(_sender.send_in_message(buffer._live().handle)),)


ForkingPickler.register(Buffer, reduce_for_queue)


def alloc(
    size: Size, *, pages: Size = "auto", cuda: bool = False, **options: Unpack[Options]
) -> Buffer:
    """One zeroed allocation, in a pool of its own that goes with it.

    In a process with many pools, small ones share a pool unless they are given a title.
    """
    return Buffer(_core.alloc_big(_args.size(size, "the size"), _args.opts(options, pages, cuda)))


def claim(ticket: Ticket | str | bytes, *, cuda: bool = False) -> Buffer:
    """Hold the buffer of a ticket from send() or share(), or of its text."""
    return Buffer(_core.claim(bytes_of(ticket), _args.cuda(cuda)))


def load(
    path: Path,
    *,
    persistent: bool = False,
    idle: Seconds | None = None,
    evictable: bool = False,
    writable: bool = False,
    drop_cache: bool = False,
    pages: Size = "auto",
    cuda: bool = False,
    **options: Unpack[Options],
) -> Buffer:
    """The contents of a file, in one read-only copy that this user's processes share.

    If `persistent`, it outlives them, until unload() or `idle` seconds without a holder.
    If it is also `evictable`, it may go while it is unused, to make room for a new one.
    With `writable` it can be written to, and every holder sees that.
    Where the copy cannot be shared, the caller gets one of its own, and a RuntimeWarning.
    """
    flags = (
        flag(persistent, _core.PERSISTENT)
        | flag(evictable, _core.EVICTABLE)
        | flag(writable, _core.WRITABLE)
        | flag(drop_cache, _core.DROP_CACHE)
    )
    opts = _args.opts(options, pages, cuda, flags) | {"idle_limit_ms": _args.idle_limit_ms(idle)}
    return Buffer(_core.load(_args.text(path, "the path"), opts))


def unload(path: Path) -> int:
    """Let a copy go, and return the bytes freed at once. Holders keep their data."""
    return _core.unload(_args.text(path, "the path"))
