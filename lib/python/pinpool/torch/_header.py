# SPDX-License-Identifier: MIT
"""The header of a safetensors file, which says where each tensor lies."""

import json
import math
import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeGuard

import torch

from .. import _args
from .._checkpoint import quote, refuse_pointer

_PREFIX = 8
_HEADER_MAX = 100_000_000
_DIMENSIONS_MAX = 1024
_FIELDS = ("dtype", "shape", "data_offsets")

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


class Entry(NamedTuple):
    start: int
    end: int
    name: str
    dtype: torch.dtype
    shape: list[int]


class Header(NamedTuple):
    """The `entries` of a file of `size` bytes, and the `text` that they were read from."""

    size: int
    text: bytes
    entries: list[Entry]


def parse(
    path: str, read: Callable[[int, int], bytes], total: int, known: Header | None = None
) -> Header:
    """`read` takes a position and a size. If the header is still `known`, that is returned."""
    try:
        text = _text(read, total)
        if known and (known.size, known.text) == (total, text):
            return known
        return Header(total, text, _entries(text, total))
    except (ValueError, RecursionError) as error:
        raise _args.invalid(f"{path!r} is not a valid safetensors file: {error}") from None


def _text(read: Callable[[int, int], bytes], total: int) -> bytes:
    if total < _PREFIX:
        raise ValueError(f"it has only {total} bytes")
    length = int.from_bytes(read(0, _PREFIX), "little")
    if length > min(total - _PREFIX, _HEADER_MAX):
        refuse_pointer(read(0, 100))
        raise ValueError(
            f"its header claims {length} bytes, but the file has {total} "
            f"and the limit is {_HEADER_MAX}"
        )
    return read(_PREFIX, length)


def _entries(text: bytes, total: int) -> list[Entry]:
    try:
        header = json.loads(text.decode())
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"its header is not JSON ({error})") from None
    if not isinstance(header, dict):
        raise ValueError("its header is not a JSON object")
    header.pop("__metadata__", None)

    end = _PREFIX + len(text)
    entries = [_entry(name, fields, end) for name, fields in header.items()]
    entries.sort(key=lambda entry: (entry.start, entry.end))
    for entry in entries:
        if entry.start != end:
            raise ValueError(f"tensor {quote(entry.name)} overlaps another or leaves a gap")
        end = entry.end
    if end != total:
        hint = "; it is cut short, so fetch it again" if total < end else ""
        raise ValueError(f"its tensors end at byte {end}, but the file has {total}{hint}")
    return entries


def _counts(value: Any, limit: int) -> TypeGuard[list[int]]:
    return (
        isinstance(value, list)
        and len(value) <= limit
        and all(type(count) is int and 0 <= count <= _args.SIZE_MAX for count in value)
    )


def _is_possible(shape: list[int]) -> bool:
    if 0 not in shape:
        return math.prod(shape) <= _args.SIZE_MAX
    try:
        torch.empty(shape, device="cpu")
    except RuntimeError:
        return False
    return True


def _entry(name: str, fields: Any, data_start: int) -> Entry:
    tensor = f"tensor {quote(name)}"
    # The safetensors package also takes the fields as an array, and a dtype as {"F32": null}.
    if isinstance(fields, list) and len(fields) == len(_FIELDS):
        fields = dict(zip(_FIELDS, fields, strict=True))
    if not isinstance(fields, dict):
        raise ValueError(f"{tensor} is not described by a JSON object")
    code, shape, offsets = map(fields.get, _FIELDS)
    if isinstance(code, dict) and list(code.values()) == [None]:
        (code,) = code
    dtype = getattr(torch, _DTYPES.get(str(code), ""), None)
    if dtype is None:
        raise ValueError(f"{tensor} has the dtype {reprlib.repr(code)}, which PyTorch lacks")
    if not _counts(shape, _DIMENSIONS_MAX) or not _is_possible(shape):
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
    return Entry(data_start + offsets[0], data_start + offsets[1], name, dtype, shape)
