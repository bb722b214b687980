# SPDX-License-Identifier: MIT
"""Batches that a DataLoader's worker inherits from the trainer.

A forked child holds every buffer of its parent. A worker never returns to the
frames that refer to the trainer's batches, so it would hold them for as long as
it lives. It therefore lets go of those that its dataset cannot reach.
"""

import collections
import gc
import inspect
import multiprocessing.util
import sys
import types
import warnings
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils.data._utils.worker import _worker_loop

from .. import _core
from . import _storage

# Each reference that is followed takes time, and copies the page of its object.
_SEARCH_LIMIT = 50_000

_ATOMS = {int, float, str, bytes, bool, type(None), types.ModuleType, types.FrameType}
_CONTAINERS = {list, tuple, dict, set}
_SIZED: tuple[Any, ...] = (*_CONTAINERS, frozenset, collections.deque)
# Their classes and globals hold no batches, and lead to most of the heap.
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "pinpool", "torch"}


def _is_library(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


def _named_globals(function: types.FunctionType) -> list[object]:
    """The globals that its code names, and what it may name in those that are modules."""
    codes, names = [function.__code__], set[str]()
    for code in codes:
        names.update(code.co_names)
        codes += (inner for inner in code.co_consts if isinstance(inner, types.CodeType))
    named = [function.__globals__[name] for name in names & function.__globals__.keys()]
    for module in named[:]:
        if type(module) is types.ModuleType and not _is_library(module.__name__):
            named += (vars(module)[name] for name in names & vars(module).keys())
    return named


def _referents(item: Any) -> list[Any]:
    # Not isinstance(), which would wake a proxy through its __class__.
    kind = type(item)
    if kind in _CONTAINERS:
        return gc.get_referents(item)
    if kind is types.FunctionType:
        own = [item.__closure__, item.__defaults__, item.__kwdefaults__, item.__dict__]
        return own if _is_library(item.__globals__.get("__name__")) else own + _named_globals(item)
    if issubclass(kind, type) and _is_library(getattr(item, "__module__", None)):
        return []
    if issubclass(kind, torch.Tensor) and torch._C._has_storage(item):
        return [torch.Tensor.untyped_storage(item), *gc.get_referents(item)]
    if issubclass(kind, getattr(sys.modules.get("numpy"), "ndarray", ())):
        return [item.base, *(item.flat if item.dtype.hasobject else ()), *gc.get_referents(item)]
    return gc.get_referents(item)


def _length(item: Any) -> int:
    """How many references a container has at least, without touching them."""
    kind = type(item)
    for container in _SIZED:
        if issubclass(kind, container):
            return int(container.__len__(item))
    if issubclass(kind, getattr(sys.modules.get("numpy"), "ndarray", ())) and item.dtype.hasobject:
        return int(item.size)
    return 0


def _reachable_storages(roots: Iterable[object], limit: int) -> set[int] | None:
    """The keys of the storages that `roots` lead to, or None past `limit` references."""
    found = set()
    # The values keep the ids from being reused.
    seen: dict[int, object] = {}
    pending: list[Any] = list(roots)
    while pending:
        item = pending.pop()
        kind = type(item)
        if kind in _ATOMS or id(item) in seen:
            continue
        seen[id(item)] = item
        # Checked ahead, as merely listing a container's items copies their pages.
        if limit < _length(item):
            return None
        if kind is torch.UntypedStorage:
            found.add(item._cdata)
        referents = _referents(item)
        limit -= len(referents)
        pending += referents
    return found


def _let_go_in_worker(_: object) -> None:
    process: Any = multiprocessing.current_process()
    batches = {key: entry[0] for key, entry in _storage.backings.copy().items() if entry[0].batch}
    if not batches or getattr(process, "_target", None) is not _worker_loop:
        return
    arguments = inspect.signature(_worker_loop).bind(*process._args).arguments
    needed = _reachable_storages(arguments.values(), _SEARCH_LIMIT)
    if needed is None:
        if arguments.get("persistent_workers") and not arguments.get("worker_id"):
            warnings.warn(
                f"this DataLoader's persistent workers hold {len(batches)} of the trainer's batch "
                f"tensors ({sum(batch.size for batch in batches.values())} bytes) until they end, "
                "as its dataset is too large to search for uses of them; drop batches before its "
                "first epoch, or use multiprocessing_context='forkserver'",
                stacklevel=1,
            )
        return
    for key in batches.keys() - needed:
        _storage.backings.pop(key, None)
        _core.disown(batches[key].buffer)


def install() -> None:
    multiprocessing.util.register_after_fork(_let_go_in_worker, _let_go_in_worker)
