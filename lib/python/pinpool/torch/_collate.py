# SPDX-License-Identifier: MIT
"""A DataLoader's collate_fn that builds batches in a pool."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.data import get_worker_info
from torch.utils.data._utils.collate import collate, collate_tensor_fn, default_collate_fn_map

from .. import _args
from .._pool import Pool
from . import _cuda, _inherited, _storage

_inherited.install()


def _is_plain(item: object) -> bool:
    """Whether it is a tensor that is nothing but a block of host memory."""
    return (
        (type(item) is torch.Tensor or type(item) is torch.nn.Parameter)
        and item.is_cpu
        and item.layout is torch.strided
        and not (item.is_nested or item.is_quantized or item.requires_grad)
    )


class Collate:
    """What PyTorch's default collate gives, with its tensors in `pool`.

    A pool that stays full for `timeout` seconds is an OutOfMemoryError.
    """

    def __init__(self, pool: Pool, *, timeout: float = 1.0) -> None:
        if not isinstance(pool, Pool):
            raise TypeError(f"expected a pinpool.Pool, not {type(pool).__name__}")
        # Never for ever: the trainer may hold the whole pool and be waiting for this batch.
        _args.milliseconds(timeout, "the timeout")
        self._pool = pool
        self._timeout = timeout

    def __call__(self, samples: Sequence[Any]) -> Any:
        # Read each time, since users may add to PyTorch's table.
        table: dict[Any, Callable[..., Any]] = {
            kind: functools.partial(self._collate_leaf, default)
            for kind, default in default_collate_fn_map.items()
        }
        return collate(samples, collate_fn_map=table)

    def _collate_leaf(self, default: Callable[..., Any], items: Sequence[Any], **table: Any) -> Any:
        if default is collate_tensor_fn and all(map(_is_plain, items)):
            return self._stack(items)
        result = default(items, **table)
        if _is_plain(result) and not _storage.backing_of(result.untyped_storage()):
            return self._empty(result.shape, result.dtype).copy_(result)
        return result

    def _stack(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        first = tensors[0]
        dtype = first.dtype
        # The default casts to the first one's type in a worker, and promotes elsewhere.
        if get_worker_info() is None:
            dtype = functools.reduce(torch.promote_types, {tensor.dtype for tensor in tensors})
        return torch.stack(list(tensors), out=self._empty((len(tensors), *first.shape), dtype))

    def _empty(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        span = self._pool.alloc(math.prod(shape) * dtype.itemsize, timeout=self._timeout)._span()
        if _cuda.is_started():
            _cuda.register(span.handle)
        return _storage.wrap(span, dtype, shape, batch=True)
