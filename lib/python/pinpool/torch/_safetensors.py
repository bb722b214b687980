# SPDX-License-Identifier: MIT
"""Tensors of a safetensors file, over its one shared copy."""

from __future__ import annotations

import json
import math
import os
import reprlib
import stat
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

import torch

from .. import _args, _core
from .._args import Options, Path, Seconds, Size
from .._buffer import load
from . import _storage

if TYPE_CHECKING:
    from typing_extensions import Unpack

_PREFIX = 8
_HEADER_MAX = 100_000_000
_DIMENSIONS_MAX = 64

# By name, since older versions of PyTorch lack some.
_DTYPES = {
    "BOOL": "bool",
    "U8": "uint8",
    "I8": "int8",
    "U16": "uint16",
    "I16": "int16",
    "U32": "uint32",
    "I32": "int32",
    "U64": "uint64",
    "I64": "int64",
    "F4": "float4_e2m1fn_x2",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float32",
    "F64": "float64",
    "C64": "complex64",
}


class _Entry(NamedTuple):
    start: int
    end: int
    name: str
    dtype: torch.dtype
    shape: list[int]


def load_safetensors(
    path: Path,
    *,
    copy_on_write: bool = True,
    persistent: bool = False,
    idle: Seconds | None = None,
    drop_cache: bool = False,
    pages: Size = "auto",
    cuda: bool = False,
    **options: Unpack[Options],
) -> dict[str, torch.Tensor]:
    """The tensors of a file by name, as views of the copy that pinpool.load() shares.

    Writing to one copies the pages touched, and no other process sees it. Without
    `copy_on_write` they lie in the protected copy itself, where a write is a SIGSEGV.
    """
    _check_file(path)
    buffer = load(
        path,
        persistent=persistent,
        idle=idle,
        drop_cache=drop_cache,
        pages=pages,
        cuda=cuda,
        **options,
    )
    with buffer:
        # Read again, in case the file was replaced in between.
        entries = _parse(path, lambda start, size: buffer[start : start + size], len(buffer))
        view = buffer._map_private() if copy_on_write else None
        tensors = {}
        for start, end, name, dtype, shape in entries:
            span = buffer._part(start, end - start)
            twin = view and _core.Span(view, span.offset, span.size)
            tensors[name] = _storage.wrap(span, dtype, shape, private=twin)
    return tensors


def _check_file(path: Path) -> None:
    """Refuse a corrupt file before gigabytes of it are loaded, and perhaps kept."""
    name = _args.text(path, "the path")
    if stat.S_ISREG(os.stat(name).st_mode):
        with open(name, "rb") as file:
            fd = file.fileno()
            _parse(path, lambda start, size: os.pread(fd, size, start), os.fstat(fd).st_size)


def _parse(path: Path, read: Callable[[int, int], bytes], total: int) -> list[_Entry]:
    try:
        return _entries(read, total)
    except (ValueError, RecursionError) as error:
        raise _args.invalid(
            f"{os.fsdecode(path)!r} is not a valid safetensors file: {error}"
        ) from None


def _entries(read: Callable[[int, int], bytes], total: int) -> list[_Entry]:
    if total < _PREFIX:
        raise ValueError(f"it has only {total} bytes")
    length = int.from_bytes(read(0, _PREFIX), "little")
    if length > min(total - _PREFIX, _HEADER_MAX):
        raise ValueError(
            f"its header claims {length} bytes, but the file has {total} "
            f"and the limit is {_HEADER_MAX}"
        )
    try:
        header = json.loads(read(_PREFIX, length).decode(), object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"its header is not JSON ({error})") from None
    if not isinstance(header, dict):
        raise ValueError("its header is not a JSON object")
    header.pop("__metadata__", None)

    end = _PREFIX + length
    entries = [_entry(name, fields, end) for name, fields in header.items()]
    entries.sort(key=lambda entry: (entry.start, entry.end))
    for entry in entries:
        if entry.start != end:
            raise ValueError(f"tensor {reprlib.repr(entry.name)} overlaps another or leaves a gap")
        end = entry.end
    if end != total:
        raise ValueError(f"its tensors end at byte {end}, but the file has {total}")
    return entries


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) != len(pairs):
        raise ValueError("its header repeats a name")
    return result


def _counts(value: Any, limit: int) -> TypeGuard[list[int]]:
    return (
        isinstance(value, list)
        and len(value) <= limit
        and all(type(count) is int and 0 <= count <= _args.SIZE_MAX for count in value)
    )


def _entry(name: str, fields: Any, data_start: int) -> _Entry:
    tensor = f"tensor {reprlib.repr(name)}"
    if not isinstance(fields, dict):
        raise ValueError(f"{tensor} is not described by a JSON object")
    code, shape, offsets = (fields.get(key) for key in ("dtype", "shape", "data_offsets"))
    dtype = getattr(torch, _DTYPES.get(str(code), ""), None)
    if dtype is None:
        raise ValueError(f"{tensor} has the dtype {reprlib.repr(code)}, which PyTorch lacks")
    if not _counts(shape, _DIMENSIONS_MAX) or math.prod(filter(None, shape)) > _args.SIZE_MAX:
        raise ValueError(f"{tensor} has the bad shape {reprlib.repr(shape)}")
    if not _counts(offsets, 2) or len(offsets) != 2:
        raise ValueError(f"{tensor} has the bad data_offsets {reprlib.repr(offsets)}")
    if code == "F4":
        # The file counts values, and PyTorch counts pairs of them.
        if not shape or shape[-1] % 2:
            raise ValueError(f"{tensor} has rows of 4-bit values that are not whole bytes")
        shape[-1] //= 2
    size = math.prod(shape) * dtype.itemsize
    if offsets[1] - offsets[0] != size:
        raise ValueError(f"{tensor} needs {size} bytes, but its data_offsets are {offsets}")
    return _Entry(data_start + offsets[0], data_start + offsets[1], name, dtype, shape)
