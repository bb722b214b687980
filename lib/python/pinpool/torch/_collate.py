# SPDX-License-Identifier: MIT
"""A DataLoader's collate_fn that builds batches in a pool."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.utils.data import get_worker_info
from torch.utils.data._utils.collate import (
    collate,
    collate_float_fn,
    collate_int_fn,
    collate_tensor_fn,
    default_collate_fn_map,
)

from .. import _args, _sender
from .._args import Seconds
from .._pool import Pool, join, unsized_pool
from . import _cuda, _gather, _inherited, _nested, _room, _storage

_inherited.install()

# A view keeps its strides, unless it stretches over more than this many bytes and
# over this many times its own size, as a column of a whole dataset does.
_SPARSE_BYTES = 1 << 20
_SPARSE_RATIO = 16

_PLAIN_TYPES = {torch.Tensor, torch.nn.Parameter}
_NUMBER_COLLATORS = collate_int_fn, collate_float_fn


def _are_plain(items: Sequence[Any]) -> bool:
    """Of all but the first it checks only the type. Stacking them checks the rest faster."""
    return set(map(type, items)) <= _PLAIN_TYPES and _storage.is_dense(items[0])


def _stacks_contiguously(first: torch.Tensor) -> bool:
    """Outside a worker, the default follows the samples' layout, such as channels last."""
    if get_worker_info() is not None:
        return True
    return first.stride() == _storage.contiguous_strides(first.shape)


def _stack_privately(tensors: Sequence[torch.Tensor], **table: Any) -> Any:
    """PyTorch's way of stacking, but never into /dev/shm."""
    first = tensors[0]
    if get_worker_info() is None or not _storage.is_dense(first):
        return collate_tensor_fn(tensors, **table)
    return torch.stack(list(tensors), out=first.new_empty((len(tensors), *first.shape)))


@contextlib.contextmanager
def _default_collate_without_shm() -> Iterator[None]:
    """For a collate function that calls the default one. A worker collates on one thread."""
    table: dict[Any, Any] = default_collate_fn_map
    swap = get_worker_info() is not None and table.get(torch.Tensor) is collate_tensor_fn
    if swap:
        table[torch.Tensor] = _stack_privately
    try:
        yield
    finally:
        if swap:
            table[torch.Tensor] = collate_tensor_fn


class Collate:
    """What `collate_fn` gives, or PyTorch's default collate, with its tensors in `pool`.

    With no pool it makes one that grows as needed. A pool that stays full for
    `timeout` seconds, with no copy to a GPU left to wait for, is an OutOfMemoryError.
    """

    # A pickle from version 0.1 has no such attributes.
    _collate_fn: Callable[[Any], Any] | None = None
    _spare: Pool | None = None

    def __init__(
        self,
        pool: Pool | None = None,
        *,
        collate_fn: Callable[[Any], Any] | None = None,
        timeout: Seconds | None = 1.0,
    ) -> None:
        if pool is not None and not isinstance(pool, Pool):
            hint = "; pass a function as collate_fn=" if callable(pool) else ""
            raise TypeError(f"expected a pinpool.Pool, not {type(pool).__name__}{hint}")
        if collate_fn is not None and not callable(collate_fn):
            raise TypeError(f"collate_fn must be callable, not {type(collate_fn).__name__}")
        _args.timeout(timeout)
        self._pool = pool or unsized_pool("Collate")
        self._spare = pool and unsized_pool("Collate's spare")
        self._collate_fn = collate_fn
        self._timeout = timeout
        _room.gauge()

    @property
    def pool(self) -> Pool:
        """The pool that was given, or the one that it made."""
        return self._pool

    def __getattr__(self, name: str) -> Any:
        # Trainers look into a collator: that of transformers saves its tokenizer.
        if name.startswith("_") or self._collate_fn is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._collate_fn, name)

    def __call__(self, samples: Sequence[Any]) -> Any:
        if self._collate_fn is not None:
            with _default_collate_without_shm():
                return _nested.replace_tensors(self._collate_fn(samples), self._move)
        return self._collate(samples, {})

    def _fetch(self, dataset: Any, indices: list[Any]) -> Any:
        """Read and collate a batch, in a worker."""
        if self._collate_fn is not None:
            return self([dataset[index] for index in indices])
        return self._collate(*_gather.gather(dataset, indices, self._empty_if_roomy))

    def _collate(self, samples: Sequence[Any], stacked: _gather.Stacked) -> Any:
        # Read each time, since users may add to PyTorch's table.
        table: dict[Any, Callable[..., Any]] = {
            kind: functools.partial(self._collate_leaf, default, stacked)
            for kind, default in default_collate_fn_map.items()
        }
        return collate(samples, collate_fn_map=table)

    def _collate_leaf(
        self,
        default: Callable[..., Any],
        stacked: _gather.Stacked,
        items: Sequence[Any],
        **table: Any,
    ) -> Any:
        if default in (collate_tensor_fn, _stack_privately):
            if stacked and (rows := tuple(map(id, items))) in stacked:
                return stacked[rows]
            if _are_plain(items) and _stacks_contiguously(items[0]):
                try:
                    return self._stack(items)
                except RuntimeError:
                    if all(map(_storage.is_dense, items)):
                        raise
            default = _stack_privately
        result = default(items, **table)
        if default in _NUMBER_COLLATORS and result.is_cpu:
            return self._empty(result.shape, result.dtype).copy_(result)
        if isinstance(result, torch.Tensor):
            return self._move(result)
        return result if result is items else _nested.replace_tensors(result, self._move)

    def _stack(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        first = tensors[0]
        dtype = first.dtype
        # The default casts to the first one's type in a worker, and promotes elsewhere.
        if get_worker_info() is None:
            dtype = functools.reduce(torch.promote_types, {tensor.dtype for tensor in tensors})
        return torch.stack(list(tensors), out=self._empty((len(tensors), *first.shape), dtype))

    def _move(self, tensor: torch.Tensor) -> torch.Tensor:
        """A copy in the pool, with the same type, strides and attributes."""
        with torch._C.DisableTorchFunctionSubclass():
            if not _storage.is_dense(tensor) or not tensor.numel():
                return tensor
            backing = _storage.backing_of(tensor.untyped_storage())
            if backing and backing.batch:
                return tensor
            source = tensor.detach()
            shape, strides = source.shape, source.stride()
            reach = 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
            if reach > max(_SPARSE_RATIO * source.numel(), _SPARSE_BYTES // source.element_size()):
                moved = self._empty(shape, source.dtype).copy_(source)
            else:
                moved = self._empty([reach], source.dtype).copy_(source.as_strided([reach], [1]))
                moved.as_strided_(shape, strides)
            if type(tensor) is not torch.Tensor:
                moved = torch.Tensor._make_subclass(type(tensor), moved)
            vars(moved).update(vars(tensor))
            return moved

    def _empty(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        size = math.prod(shape) * dtype.itemsize
        span = _room.alloc(self._pool, size, self._timeout, self._spare)._span()
        if _cuda.is_started():
            _cuda.register(span.handle)
        return _storage.wrap(span, dtype, shape, batch=True)

    def _empty_if_roomy(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor | None:
        """A batch that is made before its samples are read must keep no other worker waiting."""
        worker = get_worker_info()
        size = math.prod(shape) * dtype.itemsize
        if worker and _room.has_free(self._pool, self._spare, (worker.num_workers + 1) * size):
            return self._empty(shape, dtype)
        return None

    def __getstate__(self) -> dict[str, Any]:
        spare = self._spare and _SavedPool(self._spare)
        return vars(self) | {"_pool": _SavedPool(self._pool), "_spare": spare}

    def __copy__(self) -> "Collate":
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate


_gather.install(Collate, Collate._fetch)


class _SavedPool:
    """A Collate's pool, on its way into a pickle. It is loaded as a Pool."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool

    def __reduce__(self) -> tuple[Any, ...]:
        if self.pool.closed:
            return _load_pool, (None, {})
        return _load_pool, (str(self.pool.invite()), _sender.join_options(self.pool._live()))


def _load_pool(ticket: str | None, options: dict[str, Any]) -> Pool:
    """The same pool if it still exists. A checkpoint outlives it, and gets a new one.

    Users' pickles name this function, so its name and its parameters must stay.
    """
    _room.gauge()
    if ticket is not None:
        with contextlib.suppress(OSError):
            return join(ticket, **options)
    return unsized_pool("Collate")


def _receive_pool(pool: Pool, gauge: Pool) -> Pool:
    _room.set_gauge(gauge)
    return pool


# A worker that is spawned needs the very pool, and the trainer's gauge.
ForkingPickler.register(_SavedPool, lambda saved: (_receive_pool, (saved.pool, _room.gauge())))
