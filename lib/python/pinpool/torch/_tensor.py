# SPDX-License-Identifier: MIT
"""Making tensors."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch.utils.data import get_worker_info

from .. import _args, _core
from .._args import Options, Size
from .._buffer import Buffer, alloc
from .._pool import Pool
from . import _cuda, _room, _shape, _sharing, _storage
from ._shape import DType, Shape

if TYPE_CHECKING:
    from typing_extensions import Unpack

_sharing.install()


@_shape.like_torch_empty
def empty(
    shape: Shape,
    dtype: DType = None,
    pages: Size = "auto",
    *,
    cuda: bool | None = None,
    pool: Pool | None = None,
    **options: Unpack[Options],
) -> torch.Tensor:
    """A tensor from `pool`, or else a zeroed one that is allocated as by pinpool.alloc().

    Unless `cuda` says otherwise, it is registered if PyTorch has a GPU to use.
    """
    dimensions, dtype = _shape.dimensions(shape), _shape.dtype_of(dtype, torch.get_default_dtype())
    size, register = math.prod(dimensions) * dtype.itemsize, bool(_args.cuda(cuda))
    if pool is not None and not isinstance(pool, Pool):
        raise _args.wrong_type(pool, "pool", "a pinpool.Pool")
    if pool is None:
        buffer = alloc(size, pages=pages, cuda=register, **options)
    elif options or pages != "auto":
        raise _args.invalid("with pool=, the pool decides what its memory is made of")
    else:
        if cuda:
            pool.register()
        buffer = _room.alloc(pool, size, 0)
    span = buffer._part(0, size)
    if cuda is None and _cuda.is_usable():
        _cuda.register(span.handle, _args.device(options.get("cuda_device")))
    batch = pool is not None and get_worker_info() is not None
    return _storage.wrap(span, dtype, dimensions, batch=batch)


def as_tensor(
    buffer: Buffer,
    shape: Shape | None = None,
    dtype: DType = torch.uint8,
    *,
    offset: Size = 0,
    copy_on_write: bool | None = None,
) -> torch.Tensor:
    """A tensor over a buffer, from `offset` on. With no shape it is flat and takes the rest.

    One dimension may be -1, which makes the tensor as large as the rest allows.
    PyTorch has no read-only tensors, so by default that of a read-only buffer is copy-on-write.
    """
    if not isinstance(buffer, Buffer):
        raise _args.wrong_type(buffer, "the buffer", "a pinpool.Buffer")
    dtype = _shape.dtype_of(dtype, torch.uint8)
    item = dtype.itemsize
    rest = buffer._part(offset, None).size // item
    dimensions = None if shape is None else _shape.dimensions(shape, rest)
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
