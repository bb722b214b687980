# SPDX-License-Identifier: MIT
"""Shapes and dtypes, in the forms that PyTorch and NumPy take."""

import functools
import itertools
import math
import operator
import reprlib
import sys
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, ParamSpec, SupportsIndex, TypeAlias, TypeVar

import torch

from .. import _args

Shape: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
DType: TypeAlias = torch.dtype | type | str | None
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

DIMENSIONS_MAX = 1024
_PYTHON_TYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


def _is_whole(value: Any) -> bool:
    try:
        operator.index(value)
    except TypeError:
        return False
    return True


def dimensions(shape: Any, items: int | None = None) -> list[int]:
    """The lengths in a shape. Given the number of `items` to fill, one may be -1."""
    form = "a whole number or a sequence of them, such as (2, 3)"
    if _is_whole(shape):
        shape = [shape]
    if isinstance(shape, str | Mapping | Set) or getattr(shape, "ndim", 1) != 1:
        raise _args.wrong_type(shape, "the shape", form)
    if not isinstance(shape, Iterable):
        hint = " (pass a dtype as dtype=)" if isinstance(shape, torch.dtype | type) else ""
        raise _args.wrong_type(shape, "the shape", form + hint)
    given = list(itertools.islice(shape, DIMENSIONS_MAX + 1))
    if len(given) > DIMENSIONS_MAX:
        raise _args.invalid(f"a shape has at most {DIMENSIONS_MAX} dimensions")
    free = [i for i, length in enumerate(given) if _is_whole(length) and int(length) == -1]
    if free and (items is None or len(free) > 1):
        raise _args.invalid("only as_tensor() can work out a dimension of -1, and only one")
    lengths = [
        1 if i in free else _args.number(length, "a dimension", _args.SIZE_MAX)
        for i, length in enumerate(given)
    ]
    if free and items is not None:
        rest = math.prod(lengths)
        if not rest or items % rest:
            raise _args.invalid(f"{items} items do not fill the shape {reprlib.repr(given)}")
        lengths[free[0]] = items // rest
    return lengths


def dtype_of(given: Any, default: torch.dtype) -> torch.dtype:
    if given is None:
        return default
    dtype = given if isinstance(given, torch.dtype) else _find_dtype(given)
    if str(dtype).startswith(("torch.qint", "torch.quint")):
        raise _args.invalid(f"{dtype} needs a quantizer; use its integer type")
    return dtype


def _find_dtype(given: Any) -> torch.dtype:
    numpy = sys.modules.get("numpy")
    name = given.removeprefix("torch.") if isinstance(given, str) else ""
    if isinstance(given, type) and given in _PYTHON_TYPES:
        name = _PYTHON_TYPES[given]
    elif numpy and isinstance(given, type) and issubclass(given, numpy.generic):
        name = numpy.dtype(given).name
    elif numpy and isinstance(given, numpy.dtype) and given.isnative:
        name = given.name
    dtype = vars(torch).get(name)
    # Only a full name will do: "float" is 32 bits to PyTorch, and 64 to NumPy.
    if not isinstance(dtype, torch.dtype) or str(dtype) != f"torch.{name}":
        raise TypeError(
            "dtype must be a torch.dtype, a NumPy dtype that PyTorch has, in native byte order, "
            f"or a name with its width, such as 'float32', not {reprlib.repr(given)}"
        )
    return dtype


def like_torch_empty(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Lets the first parameter be written as in torch.empty(2, 3) and torch.empty(size=...)."""

    @functools.wraps(function)
    def gather_shape(*args: Any, **keywords: Any) -> Result:
        if not args and "size" in keywords and "shape" not in keywords:
            args = (keywords.pop("size"),)
        lengths = tuple(itertools.takewhile(_is_whole, args))
        if len(lengths) > 1:
            args = (lengths, *args[len(lengths) :])
        return function(*args, **keywords)

    return gather_shape
