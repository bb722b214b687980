# SPDX-License-Identifier: MIT
"""Making tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch.utils.data import get_worker_info

from .. import _args, _core
from .._args import Options, Size
from .._buffer import Buffer, alloc
from .._pool import Pool
from . import _cuda, _room, _sharing, _storage

if TYPE_CHECKING:
    from typing_extensions import Unpack

_sharing.install()


def _dimensions(shape: int | Sequence[int]) -> list[int]:
    dimensions = shape if isinstance(shape, Sequence) else [shape]
    return [_args.number(length, "a dimension", _args.SIZE_MAX) for length in dimensions]


def item_size(dtype: torch.dtype) -> int:
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"dtype must be a torch.dtype, not {dtype!r}")
    if str(dtype).startswith(("torch.qint", "torch.quint")):
        raise _args.invalid(f"{dtype} needs a quantizer; use its integer type")
    return dtype.itemsize


def empty(
    shape: int | Sequence[int],
    dtype: torch.dtype | None = None,
    pages: Size = "auto",
    *,
    cuda: bool | None = None,
    pool: Pool | None = None,
    **options: Unpack[Options],
) -> torch.Tensor:
    """A tensor from `pool`, or else a zeroed one in a pool of its own.

    Unless `cuda` says otherwise, it is registered if PyTorch has a GPU to use.
    """
    dimensions, dtype = _dimensions(shape), dtype or torch.get_default_dtype()
    size = math.prod(dimensions) * item_size(dtype)
    if pool is None:
        buffer = alloc(size, pages=pages, cuda=bool(cuda), **options)
    elif options or pages != "auto":
        raise _args.invalid("with pool=, the pool decides what its memory is made of")
    else:
        if cuda:
            pool.register()
        buffer = _room.alloc(pool, size, 0)
    span = buffer._part(0, size)
    if cuda is None and _cuda.is_usable():
        _cuda.register(span.handle, options.get("cuda_device", 0))
    batch = pool is not None and get_worker_info() is not None
    return _storage.wrap(span, dtype, dimensions, batch=batch)


def as_tensor(
    buffer: Buffer,
    shape: int | Sequence[int] | None = None,
    dtype: torch.dtype = torch.uint8,
    *,
    offset: Size = 0,
    copy_on_write: bool | None = None,
) -> torch.Tensor:
    """A tensor over a buffer, from `offset` on. With no shape it is flat and takes the rest.

    PyTorch has no read-only tensors, so by default that of a read-only buffer is copy-on-write.
    """
    item = item_size(dtype)
    dimensions = None if shape is None else _dimensions(shape)
    span = buffer._part(offset, None if dimensions is None else math.prod(dimensions) * item)
    if span.size % item or (span.size and span.address % item):
        raise _args.invalid(
            f"{span.size} bytes at offset {span.offset} are not whole, aligned items of {dtype}"
        )
    private = None
    if span.size and (span.read_only if copy_on_write is None else copy_on_write):
        private = _core.Span(buffer._map_private(), span.offset, span.size)
    if dimensions is None:
        dimensions = [span.size // item]
    return _storage.wrap(span, dtype, dimensions, private=private)
