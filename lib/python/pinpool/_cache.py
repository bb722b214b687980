# SPDX-License-Identifier: MIT
"""Caches of keyed blocks."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from multiprocessing.reduction import ForkingPickler
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from . import _args, _core, _sender
from ._args import CudaOptions, Options, Path, Seconds, Size, flag
from ._buffer import Buffer
from ._pool import Pool

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Key: TypeAlias = bytes | bytearray | memoryview | str
# Anything with the buffer protocol, a PyTorch tensor on the CPU, or a list of those.
Value: TypeAlias = object

_Blocks = TypeVar("_Blocks")
_VALUE_FORM = "bytes, an array, a tensor on the CPU, or a list of those"


@dataclass(frozen=True)
class CacheStats:
    """A cache at one moment. The last three fields count the calls of all processes."""

    size: int
    keys: int
    bytes: int
    hits: int
    misses: int
    evictions: int


class Reservation(Generic[_Blocks]):
    """Blocks that this process has to fill, with None for each key that is taken.

    A `with` statement gives the blocks. It publishes them at its end, or cancels them
    if it ends with an exception.
    """

    def __init__(self, blocks: _Blocks, buffers: Iterable[Buffer | None]) -> None:
        """Use Cache.reserve() or Cache.reserve_many() instead."""
        self.blocks = blocks
        self._buffers = [buffer for buffer in buffers if buffer is not None]
        # These keep the reservations even if the caller releases a Buffer.
        self._handles: list[_core.Handle] | None = [b._live().handle for b in self._buffers]

    def _close(self) -> list[_core.Handle]:
        handles, self._handles = self._handles or [], None
        for buffer in self._buffers:
            buffer.release()
        return handles

    def publish(self) -> None:
        """Let readers find the blocks, and release them. It does not wait for the GPU.

        A block that a queued copy is filling appears when that copy has run. If a view
        of a block still exists, a copy is published, so that the view cannot change it.
        """
        if self._handles is None:
            raise _args.invalid("the reservation has been published or cancelled")
        _core.publish(self._close())

    def cancel(self) -> None:
        """Free the keys for other writers. After publish() or cancel() it has no effect."""
        handles = self._close()
        while handles:
            _core.cancel(handles.pop())

    def __enter__(self) -> _Blocks:
        if self._handles is None:
            raise _args.invalid("the reservation has been published or cancelled")
        return self.blocks

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        if failure is None and self._handles is not None:
            self.publish()
        else:
            self.cancel()


class Cache:
    """Keyed blocks of pinned memory that the processes of a host share, with no server.

    It joins the cache of that name, whatever its size. If there is none and a size is
    given, it makes one. A cache that was made with another `tag` is refused. When there
    is no room, the least recently used blocks that nobody holds are evicted.

    A key is 1 to 255 bytes, or a str that is as long in UTF-8. The other arguments are
    those of a named Pool, and `pool` is that pool.
    """

    def __init__(
        self,
        name: Path,
        size: Size | None = None,
        *,
        tag: str | bytes = "",
        pages: Size = "auto",
        cuda: bool = False,
        persistent: bool = False,
        idle: Seconds | None = None,
        evictable: bool = False,
        mode: int | None = None,
        exclusive: bool = False,
        read_only: bool = False,
        any_owner: bool = False,
        **options: Unpack[Options],
    ) -> None:
        flags = (
            flag(persistent, _core.PERSISTENT)
            | flag(evictable, _core.EVICTABLE)
            | flag(exclusive, _core.EXCLUSIVE)
            | flag(read_only, _core.READ_ONLY)
            | flag(any_owner, _core.ANY_OWNER)
            | flag(size is not None, _core.CREATE)
        )
        opts = _args.opts(options, pages, cuda, flags) | {
            "size": 0 if size is None else _args.size(size, "size"),
            "idle_limit_ms": _args.idle_limit_ms(idle),
            "mode": _args.number(mode or 0, "mode", form="a number such as 0o660"),
        }
        path = _args.text(name, "the name")
        if cuda:
            _follow_torch()
        self.pool = Pool.__new__(Pool)
        self.pool._enter(_core.cache_open(path, _tag_bytes(tag), opts), opts, None)
        # A pickle must lead to the same cache after a change of directory.
        if b"/" in path and not path.startswith(b"/"):
            path = os.path.join(os.getcwdb(), path)
        self.name, self.tag = os.fsdecode(path), tag
        self._rights = {"read_only": bool(read_only), "any_owner": bool(any_owner)}

    def _live(self) -> _core.Handle:
        if self.pool.closed:
            raise _args.invalid("the cache is closed")
        return self.pool._live()

    def put(self, key: Key, value: Value) -> bool:
        """Copy a block in. False if the key is present, or another writer has reserved it."""
        return _core.put_many(self._live(), (key,), (value,), _memory_of)[0]

    def put_many(self, keys: Iterable[Key], values: Iterable[Value]) -> list[bool]:
        """put() for each key. A value that is a list is stored as its parts end to end."""
        return _core.put_many(self._live(), keys, values, _memory_of)

    def reserve(self, key: Key, size: Size) -> Reservation[Buffer | None]:
        """A block to fill in place, or None if the key is present or reserved."""
        blocks = self._reserve((key,), _args.size(size, "the size"))
        return Reservation(blocks[0], blocks)

    def reserve_many(
        self, keys: Iterable[Key], sizes: Size | Iterable[Size]
    ) -> Reservation[list[Buffer | None]]:
        """reserve() for each key, with one size for all or one for each."""
        is_scalar = isinstance(sizes, str) or getattr(sizes, "ndim", None) == 0
        if isinstance(sizes, Iterable) and not is_scalar:
            blocks = self._reserve(keys, [_args.size(size, "a size") for size in sizes])
        else:
            blocks = self._reserve(keys, _args.size(sizes, "the size"))  # type: ignore[arg-type]
        return Reservation(blocks, blocks)

    def _reserve(self, keys: Iterable[Key], sizes: int | list[int]) -> list[Buffer | None]:
        return _buffers(_core.reserve_many(self._live(), keys, sizes))

    def get(self, key: Key) -> Buffer | None:
        """The block itself, read-only, or None. It is not evicted until it is released."""
        (handle,) = _core.get_many(self._live(), (key,), False)
        return None if handle is None else Buffer(handle)

    def get_many(self, keys: Iterable[Key], *, prefix: bool = False) -> list[Buffer | None]:
        """get() for each key. With `prefix`, the list ends before the first absent key."""
        handles = _core.get_many(self._live(), keys, prefix)
        if prefix and None in handles:
            del handles[handles.index(None) :]
        return _buffers(handles)

    @staticmethod
    def release_many(blocks: Sequence[Buffer | None]) -> None:
        """Release each block, with one call to the back end for the batch."""
        handles = [b._whole.handle for b in blocks if b is not None and b._whole is not None]
        for block in blocks:
            if block is not None:
                block.release()
        _core.release_many(handles)

    def read(self, key: Key, into: Value) -> bool:
        """Copy a block into memory of exactly its size. False if the key is absent."""
        return _core.read_many(self._live(), (key,), (into,), _memory_of, False)[0]

    def read_many(
        self, keys: Iterable[Key], into: Iterable[Value], *, prefix: bool = False
    ) -> list[bool]:
        """read() for each key. With `prefix`, it stops at the first absent key."""
        return _core.read_many(self._live(), keys, into, _memory_of, prefix)

    def count_prefix(self, keys: Iterable[Key]) -> int:
        """How many of the first keys are present. That counts as a use of their blocks."""
        return _core.count_prefix(self._live(), keys)

    def __contains__(self, key: Key) -> bool:
        return _core.contains_many(self._live(), (key,))[0]

    def contains_many(self, keys: Iterable[Key]) -> list[bool]:
        """Whether each key is present. That does not count as a use of its block."""
        return _core.contains_many(self._live(), keys)

    def delete(self, key: Key) -> bool:
        """Remove a key, and return whether it was there. Readers keep its block."""
        return _core.delete_many(self._live(), (key,))[0]

    def delete_many(self, keys: Iterable[Key]) -> list[bool]:
        return _core.delete_many(self._live(), keys)

    def clear(self) -> None:
        """Remove every key. Readers keep the blocks that they hold."""
        _core.cache_clear(self._live())

    def stats(self) -> CacheStats:
        return CacheStats(**_core.cache_stats(self._live()))

    def __len__(self) -> int:
        return self.stats().keys

    def __bool__(self) -> bool:
        """True even if it is empty, so that `if cache:` tells a cache from None."""
        return True

    def register(self, **options: Unpack[CudaOptions]) -> None:
        """Register the whole cache with CUDA in this process, as cuda=True does."""
        _follow_torch()
        self.pool.register(**options)

    @property
    def closed(self) -> bool:
        return self.pool.closed

    def close(self) -> None:
        """Let go of the cache. The process leaves it once its blocks are released too."""
        self.pool.close()

    def __enter__(self) -> Self:
        self._live()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        options: dict[str, Any] = self._rights | _sender.cuda_options(self._live())
        return functools.partial(Cache, tag=self.tag, **options), (self.name,)

    def __repr__(self) -> str:
        if self.closed:
            return f"<pinpool.Cache {self.name!r} closed>"
        stats = self.stats()
        return f"<pinpool.Cache {self.name!r}, {stats.keys} keys in {stats.size} bytes>"


def _buffers(handles: list[_core.Handle | None]) -> list[Buffer | None]:
    return [None if handle is None else Buffer(handle) for handle in handles]


def _tag_bytes(tag: str | bytes) -> bytes:
    if not isinstance(tag, str | bytes):
        raise _args.wrong_type(tag, "the tag", "a str or bytes")
    return _args.text(tag.encode() if isinstance(tag, str) else tag, "the tag")


def _follow_torch() -> None:
    """PyTorch's copies of registered blocks are asynchronous, so its hook must be set."""
    if "torch" in sys.modules:
        importlib.import_module(".torch", __package__)


def _memory_of(part: Any, writable: bool) -> bytes | tuple[int, int, object]:
    """The bytes of a part that is not a contiguous buffer; see ext/batch.h."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(part, torch.Tensor):
        try:
            view = memoryview(part)
        except TypeError:
            raise _args.wrong_type(part, "a value", _VALUE_FORM) from None
        if not writable:
            return view.tobytes()
        raise _args.invalid("a block can be read only into memory that is writable and contiguous")
    if not part.is_cpu or part.layout != torch.strided or part.is_nested or part.is_quantized:
        raise _args.invalid(
            "a value must be an ordinary tensor on the CPU; for a tensor on a GPU, "
            "call reserve() or get(), and copy to or from pinpool.torch.as_tensor(block)"
        )
    if not part.is_contiguous() or part.is_conj() or part.is_neg():
        if writable:
            raise _args.invalid("a block can be read only into a tensor that is contiguous")
        part = part.resolve_conj().resolve_neg().contiguous()
    return part.data_ptr(), part.nbytes, part


def _rebuild(state: dict[str, Any]) -> Cache:
    cache = Cache.__new__(Cache)
    vars(cache).update(state)
    return cache


def _reduce_for_queue(cache: Cache) -> tuple[Any, ...]:
    """Its pool travels in the message, which keeps the cache alive on the way."""
    return _rebuild, (vars(cache),)


ForkingPickler.register(Cache, _reduce_for_queue)
