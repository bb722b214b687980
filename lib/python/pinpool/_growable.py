# SPDX-License-Identifier: MIT
"""Growable buffers."""

from __future__ import annotations

import errno
import functools
import gc
import itertools
import os
import threading
import time
import weakref
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import TYPE_CHECKING, TypeVar

from . import _args, _core
from ._args import Options, Size, flag
from ._buffer import Buffer, reduce_for_queue

if TYPE_CHECKING:
    from typing_extensions import Unpack

Result = TypeVar("Result")

_POLL_SECONDS = 0.001


def _own_buffers(pool: _core.Handle) -> int:
    stats = _core.get_stats(pool)
    members = _core.get_members(pool) if stats["buffers"] > 1 else []
    return next((member["buffers"] for member in members if member["id"] == stats["member"]), 1)


class Growable(Buffer):
    """A buffer that is a stack of pieces, at an address that never moves.

    It costs nothing until it is extended. From then on, `prewarm` bytes past its
    end are committed in the background. With `cuda`, every piece is registered.
    """

    def __init__(
        self,
        max_size: Size,
        *,
        prewarm: Size = 0,
        pages: Size = "auto",
        cuda: bool = False,
        **options: Unpack[Options],
    ) -> None:
        limit, ahead = _args.size(max_size, "max_size"), _args.size(prewarm, "prewarm")
        super().__init__(_core.alloc_growable(limit, ahead, _args.opts(options, pages, cuda)))
        self._blank = functools.partial(
            Growable, limit, prewarm=ahead, pages=pages, cuda=cuda, **options
        )
        self._starts: list[int] = []
        # Not a WeakSet, whose callback is Python code and so can swallow a Ctrl-C.
        self._views: set[weakref.ref[_core.Span]] = set()
        # Orders cuts against new views. One for each process, as a fork may copy it held.
        self._locks: dict[int, threading.RLock] = {}

    def _lock(self) -> threading.RLock:
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def _span(self) -> _core.Span:
        return self._part(0, None)

    def _part(self, offset: Size, size: Size | None) -> _core.Span:
        with self._lock():
            span = super()._part(offset, size)
            self._views.add(weakref.ref(span, self._views.discard))
        return span

    def _map_private(self) -> _core.Handle:
        raise _args.invalid("a growable buffer has no copy-on-write view, as its size changes")

    def _viewed_end(self) -> int:
        spans = (view() for view in self._views.copy())
        return max((span.offset + span.size for span in spans if span and span.size), default=0)

    def _cut(self, size: int, resize: Callable[[_core.Handle], Result]) -> Result:
        """Resize to `size`, unless a view is in the way, once queued copies are done."""
        if self._viewed_end() > size:
            gc.collect()
        if (end := self._viewed_end()) > size:
            raise OSError(
                errno.EBUSY,
                f"cannot cut the buffer to {size} bytes while a view, array or tensor "
                f"reaches offset {end}; drop that first",
            )
        handle = self._live().handle
        # Each queued copy keeps an empty buffer in the pool; see ext/stream.c.
        while size < len(self) and _own_buffers(_core.pool_of(handle)) > 1:
            time.sleep(_POLL_SECONDS)
        return resize(handle)

    def extend(self, size: Size, *, cuda: bool = False, zero: bool = False) -> int:
        """Add a piece right at the end, and return its offset."""
        flags = _args.cuda(cuda) | flag(zero, _core.ZERO)
        with self._lock():
            start = _core.extend(self._live().handle, _args.size(size, "the size"), flags)
            self._starts.append(start)
        return start

    def replace_last(self, size: Size, *, cuda: bool = False, zero: bool = False) -> int:
        """Give the last piece another size, in place, and return its offset."""
        flags = _args.cuda(cuda) | flag(zero, _core.ZERO)
        length = _args.size(size, "the size")
        with self._lock():
            end = (self._starts[-1] if self._starts else 0) + length
            start = self._cut(end, lambda handle: _core.replace_last(handle, length, flags))
            self._starts[-1:] = [start]
        return start

    def truncate(self, size: Size) -> None:
        """Give back all past `size`. EBUSY while a view reaches there, or others hold it."""
        length = _args.size(size, "the size")
        with self._lock():
            self._cut(length, lambda handle: _core.truncate(handle, length))
            while self._starts and self._starts[-1] >= length:
                self._starts.pop()

    def __copy__(self) -> Growable:
        """Another with the same options, pieces and bytes."""
        with self._lock():
            span = self._span()
            duplicate = self._blank()
            for start, end in itertools.pairwise([*self._starts, span.size]):
                duplicate.extend(end - start)
            duplicate[:] = span
        return duplicate

    def settle(self) -> None:
        """Wait for the background work, and raise its failure if it had one."""
        _core.settle(self._live().handle)


ForkingPickler.register(Growable, reduce_for_queue)
