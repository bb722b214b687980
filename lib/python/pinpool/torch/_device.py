# SPDX-License-Identifier: MIT
"""Copying batches to a GPU."""

import copy
import dataclasses
import inspect
import reprlib
from collections import UserString
from collections.abc import Mapping, MutableMapping, MutableSequence, Sequence
from functools import cached_property
from typing import Any, TypeVar, cast

import torch

from .. import _args, _core
from .._buffer import HeldFor
from . import _cuda, _nested, _storage

Batch = TypeVar("Batch")

_FLAT = (str, bytes, bytearray, memoryview, range, UserString)


def to_device(batch: Batch, device: torch.device | str | int = "cuda") -> Batch:
    """Copy each tensor of a nested batch on the device's current stream, without waiting.

    The stream holds pinpool's memory until it is done, so `batch` can be dropped at
    once. A batch is made of tensors, objects with a to() method, dataclasses,
    mappings and sequences. Any other object that holds a tensor is an InvalidError.
    """
    try:
        target = torch.device(device)
    except (TypeError, RuntimeError) as error:
        raise type(error)(
            "the device must be a torch.device, a text such as 'cuda:1', or a GPU's number, "
            f"not {reprlib.repr(device)}"
        ) from error
    return cast(Batch, _move(batch, target))


def _move(item: Any, device: torch.device) -> Any:
    if isinstance(item, torch.Tensor):
        return _copy(item, device)
    if callable(getattr(type(item), "to", None)):
        return _call_to(item, device)
    if isinstance(item, Mapping):
        return _move_mapping(item, device)
    if dataclasses.is_dataclass(type(item)):
        return _move_dataclass(item, device)
    if isinstance(item, Sequence) and not isinstance(item, _FLAT):
        return _move_sequence(item, device)
    for tensor in _nested.tensors_in(item):
        if tensor.device.type != device.type or device.index not in (None, tensor.device.index):
            raise _args.invalid(
                f"cannot move the tensors in a {type(item).__name__} to {device}; "
                "give it a to() method, or make it a dataclass, a mapping or a sequence"
            )
    return item


def _call_to(item: Any, device: torch.device) -> Any:
    if isinstance(item, MutableMapping):
        item = copy.copy(item)  # Hugging Face's batches move themselves in place.
    safe = device.type == "cuda" and _cuda.copies_are_held()
    method = type(item).to
    if (
        safe
        and inspect.isfunction(method)
        and "non_blocking" in inspect.signature(method).parameters
    ):
        moved = item.to(device, non_blocking=True)
    else:
        moved = item.to(device)
    return item if moved is None else moved


def _move_mapping(mapping: Mapping[Any, Any], device: torch.device) -> Any:
    values = {key: _move(value, device) for key, value in mapping.items()}
    if isinstance(mapping, MutableMapping):
        moved = copy.copy(mapping)
        # Not update(), which Hugging Face's outputs refuse.
        for key, value in values.items():
            moved[key] = value
        return moved
    try:
        return cast(Any, type(mapping))(values)
    except TypeError:
        return values


def _move_dataclass(record: Any, device: torch.device) -> Any:
    moved = copy.copy(record)
    fields = [field.name for field in dataclasses.fields(record) if hasattr(record, field.name)]
    for name in {*fields, *getattr(record, "__dict__", ())}:
        # These calls work on a frozen dataclass too.
        if isinstance(getattr(type(record), name, None), cached_property):
            object.__delattr__(moved, name)
        else:
            object.__setattr__(moved, name, _move(getattr(record, name), device))
    return moved


def _move_sequence(sequence: Sequence[Any], device: torch.device) -> Any:
    values = [_move(value, device) for value in sequence]
    if isinstance(sequence, MutableSequence):
        moved = copy.copy(sequence)
        for index, value in enumerate(values):
            moved[index] = value
        return moved
    kind: Any = type(sequence)
    try:
        return kind(*values) if hasattr(sequence, "_fields") else kind(values)
    except TypeError:
        return tuple(values)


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
    span = backing.span
    with torch.cuda.device(device):
        stream = torch.cuda.current_stream().cuda_stream
        if backing.batch:
            _cuda.register(span.handle)
        with HeldFor(span, stream):
            if not _is_raw(tensor):
                return tensor.to(device, non_blocking=True)
            # Unlike PyTorch's, the library's copy may span registrations.
            result = torch.empty_like(tensor, device=device)
            offset = span.offset + tensor.data_ptr() - backing.address
            _core.copy_to_device((span.handle, offset, tensor.nbytes), result.data_ptr(), stream)
            return result
