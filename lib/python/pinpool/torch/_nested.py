# SPDX-License-Identifier: MIT
"""The tensors inside an object of any type."""

import gc
import io
import pickle
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch

# What these refer to is code and its surroundings, and no part of a batch.
_OPAQUE = (
    type,
    types.ModuleType,
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodType,
    types.GeneratorType,
    types.FrameType,
)
_BUILTIN = {list, tuple, dict, int, float, str, bytes, bool, type(None)}


def _parts(item: Any) -> list[object]:
    # The garbage collector cannot look into NumPy's arrays of objects.
    array = getattr(sys.modules.get("numpy"), "ndarray", ())
    if issubclass(type(item), array) and item.dtype.kind == "O":
        return list(item.flat)
    return gc.get_referents(item)


def tensors_in(root: object) -> Iterator[torch.Tensor]:
    seen, pending = {id(root)}, [root]
    for item in pending:
        # Not isinstance(), which would wake a proxy through its __class__.
        if issubclass(type(item), torch.Tensor):
            yield item  # type: ignore[misc]
        elif not issubclass(type(item), _OPAQUE):
            found = {id(part): part for part in _parts(item) if id(part) not in seen}
            seen.update(found)
            pending += found.values()


class _Pickler(pickle.Pickler):
    """Leaves tensors, and objects that hold none, out of the pickle and in `kept`."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.kept: dict[int, object] = {}

    def persistent_id(self, item: object) -> int | None:
        if type(item) in _BUILTIN:
            return None
        if not isinstance(item, torch.Tensor) and next(tensors_in(item), None) is not None:
            return None
        self.kept[id(item)] = item
        return id(item)


class _Unpickler(pickle.Unpickler):
    kept: dict[int, object]

    def persistent_load(self, key: int) -> object:
        return self.kept[key]


def replace_tensors(root: Any, convert: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """A copy of `root` with each tensor converted. Objects without tensors are not copied.

    Pickling is how a batch leaves a worker, so it is the one way of copying that
    every kind of batch supports.
    """
    file = io.BytesIO()
    pickler = _Pickler(file)
    pickler.dump(root)
    file.seek(0)
    unpickler = _Unpickler(file)
    unpickler.kept = {
        key: convert(item) if isinstance(item, torch.Tensor) else item
        for key, item in pickler.kept.items()
    }
    return unpickler.load()
