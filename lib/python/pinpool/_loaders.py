# SPDX-License-Identifier: MIT
"""Puts every DataLoader of a process on pinpool, and reports on them when it ends.

It changes a loader's iterators and not the loader, since trainers read a loader's
attributes and build new loaders from them. This module is imported in the middle of
PyTorch's own import, so it imports PyTorch only inside its functions.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import multiprocessing.util
import os
import sys
import time
from dataclasses import dataclass
from typing import Any

from ._pool import Pool

_LOADERS_MAX = 20


@dataclass
class _Tally:
    """What the loaders of one description have delivered."""

    remark: str
    batches: int = 0
    pooled: int = 0
    pinned: int = 0
    bytes: int = 0
    seconds: float = 0.0

    def count(self, batch: object) -> None:
        import torch

        from .torch import _cuda, _nested, _storage

        ours = [
            tensor
            for tensor in _nested.tensors_in(batch)
            if torch._C._has_storage(tensor) and _storage.backing_of(tensor.untyped_storage())
        ]
        if ours:
            self.pooled += 1
            self.bytes += sum(tensor.nbytes for tensor in ours)
            self.pinned += _cuda.is_started() and all(tensor.is_pinned() for tensor in ours)

    def __str__(self) -> str:
        done = self.remark or (
            f"{self.pooled} in pinpool's memory ({self.bytes / 2**20:.1f} MiB), "
            f"{self.pinned} of them pinned for a GPU"
        )
        return f"{_some(self.batches, 'batch', 'batches')}, {done}; waited {self.seconds:.2f} s"


class _Process:
    """The pool and the tallies of one process. A forked child starts its own."""

    def __init__(self) -> None:
        self.began = time.perf_counter()
        self.pool: Pool | None = None
        self.tallies: dict[tuple[str, str], _Tally] = {}
        # Unlike atexit, this also runs in the children that multiprocessing forks.
        multiprocessing.util.Finalize(None, self.report, exitpriority=0)

    def tally(self, description: str, remark: str) -> _Tally:
        if (description, remark) not in self.tallies and len(self.tallies) >= _LOADERS_MAX:
            description = "other datasets"
        return self.tallies.setdefault((description, remark), _Tally(remark))

    def collate(self, function: Any) -> Any:
        from .torch import Collate

        collate = Collate(self.pool, collate_fn=function)
        self.pool = collate.pool
        return collate

    def report(self) -> None:
        waited = sum(tally.seconds for tally in self.tallies.values())
        lines = [f"{description}: {tally}" for (description, _), tally in self.tallies.items()]
        lines.append(
            f"waited {waited:.2f} s for batches, in the {time.perf_counter() - self.began:.2f} s "
            "since the first loader started"
        )
        if self.pool:
            stats = self.pool.stats()
            lines.append(
                f"the pool has {stats.size / 2**20:.0f} MiB of {stats.pages} pages on the "
                f'{stats.backend} back end; to compare, use "run --baseline"'
            )
        rank = f"rank {os.environ['RANK']}: " if "RANK" in os.environ else ""
        # One write, so that the lines of several ranks do not mix.
        with contextlib.suppress(AttributeError, OSError, ValueError):
            sys.stderr.write("".join(f"pinpool: {rank}{line}\n" for line in lines))
            sys.stderr.flush()


_processes: dict[int, _Process] = {}


def has_tallies() -> bool:
    return os.getpid() in _processes


def _some(count: int, one: str, several: str) -> str:
    return f"{count} {one if count == 1 else several}"


def _describe(loader: Any) -> str:
    size = getattr(loader.batch_sampler, "batch_size", None)
    batches = f" in batches of {size}" if size else ""
    workers = _some(loader.num_workers, "worker", "workers")
    return f"{type(loader.dataset).__name__}{batches}, {workers}"


def _take_over(iterator: Any, loader: Any, measure_only: bool) -> None:
    from torch.utils.data import default_collate

    from .torch import Collate

    process = _processes.get(os.getpid()) or _processes.setdefault(os.getpid(), _Process())
    function, remark = getattr(iterator, "_collate_fn", None), ""
    if measure_only:
        remark = "left alone for a baseline"
    elif function is None:
        remark = "left alone, since this version of PyTorch keeps its collate_fn elsewhere"
    elif function is default_collate:
        iterator._collate_fn = process.collate(None)
    elif isinstance(function, Collate):
        pass
    elif loader.num_workers:
        iterator._collate_fn = process.collate(function)
    else:
        # Such a batch need not be picklable, and moving it would only add a copy.
        remark = "left alone, since it has no workers and does not use the default collate_fn"
    iterator._pinpool_tally = process.tally(_describe(loader), remark)


def adopt(dataloader: Any, measure_only: bool) -> None:
    """Wraps the base class of the iterators in PyTorch's module `dataloader`."""
    base: Any = getattr(dataloader, "_BaseDataLoaderIter", None)
    if base is None:
        print("pinpool: cannot take over the DataLoaders of this PyTorch", file=sys.stderr)
        return
    start, advance, begin = base.__init__, base.__next__, dataloader.DataLoader.__iter__

    @functools.wraps(start)
    def start_on_pinpool(iterator: Any, loader: Any, *args: Any, **keywords: Any) -> None:
        start(iterator, loader, *args, **keywords)
        # A dataset may use a loader of its own inside a worker.
        if dataloader.get_worker_info() is None:
            _take_over(iterator, loader, measure_only)

    @functools.wraps(begin)
    def begin_and_time(loader: Any) -> Any:
        # Starting the workers is part of the wait, and pinpool's own import is not.
        importlib.import_module(".torch", __package__)
        began = time.perf_counter()
        iterator = begin(loader)
        if tally := getattr(iterator, "_pinpool_tally", None):
            tally.seconds += time.perf_counter() - began
        return iterator

    @functools.wraps(advance)
    def advance_and_count(iterator: Any) -> Any:
        tally = getattr(iterator, "_pinpool_tally", None)
        if tally is None:
            return advance(iterator)
        began = time.perf_counter()
        try:
            batch = advance(iterator)
            tally.batches += 1
            if not tally.remark:
                tally.count(batch)
            return batch
        finally:
            tally.seconds += time.perf_counter() - began

    base.__init__, base.__next__ = start_on_pinpool, advance_and_count
    dataloader.DataLoader.__iter__ = begin_and_time
