# SPDX-License-Identifier: MIT
"""Copying batches to a GPU."""

import copy
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence
from typing import Any, TypeVar, cast

import torch

from .. import _core
from .._buffer import HeldFor
from . import _cuda, _storage

Batch = TypeVar("Batch")


def to_device(batch: Batch, device: torch.device | str | int = "cuda") -> Batch:
    """Copy each tensor of a nested batch on the device's current stream, without waiting.

    The stream holds pinpool's memory until it is done, so `batch` can be dropped at
    once. That is not true of Tensor.to(non_blocking=True). A copy of memory that the
    stream cannot hold, such as that of torch.frombuffer(), is waited for.
    """
    target = torch.device(device)
    return cast(Batch, _map(lambda tensor: _copy(tensor, target), batch))


def _map(convert: Callable[[torch.Tensor], torch.Tensor], item: Any) -> Any:
    if isinstance(item, torch.Tensor):
        return convert(item)
    if isinstance(item, Mapping):
        converted = {key: _map(convert, value) for key, value in item.items()}
        if not isinstance(item, MutableMapping):
            return converted
        mapping = copy.copy(item)
        mapping.update(converted)
        return mapping
    if isinstance(item, tuple):
        values = [_map(convert, value) for value in item]
        return type(item)(*values) if hasattr(item, "_fields") else tuple(values)
    if isinstance(item, MutableSequence):
        sequence = copy.copy(item)
        for index, value in enumerate(item):
            sequence[index] = _map(convert, value)
        return sequence
    return item


def _is_raw(tensor: torch.Tensor) -> bool:
    """Whether copying its bytes copies the tensor."""
    return (
        type(tensor) is torch.Tensor
        and tensor.is_contiguous()
        and not (tensor.requires_grad or tensor.is_conj() or tensor.is_neg())
    )


def _copy(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    if not tensor.is_cpu or tensor.layout is not torch.strided:
        return tensor.to(device)
    storage = tensor.untyped_storage()
    backing = _storage.backing_of(storage)
    if backing is None or not tensor.numel():
        # What PyTorch cannot resize it may not own, and that may be a pool's memory.
        return tensor.to(device, non_blocking=storage.resizable())
    # Only a CUDA stream can hold a buffer, and only the buffer's own bytes.
    if device.type != "cuda" or torch.version.hip or not backing.is_shared():
        return tensor.to(device)
    span = _core.Span(backing.buffer, backing.offset, backing.size)
    with torch.cuda.device(device):
        stream = torch.cuda.current_stream().cuda_stream
        if backing.batch:
            _cuda.register(backing.buffer)
        with HeldFor(span, stream):
            if not _is_raw(tensor):
                return tensor.to(device, non_blocking=True)
            # Unlike PyTorch's, the library's copy may span registrations.
            result = torch.empty_like(tensor, device=device)
            offset = span.offset + tensor.data_ptr() - backing.address
            _core.copy_to_device((span.handle, offset, tensor.nbytes), result.data_ptr(), stream)
            return result
