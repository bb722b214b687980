# SPDX-License-Identifier: MIT
"""Batches that a DataLoader's worker inherits from the trainer.

A forked child holds every buffer of its parent. A worker never returns to the
frames that refer to the trainer's batches, so it would hold them for as long as
it lives. It cannot simply release them either: its dataset may refer to one, even
through a bare address. So it puts a private copy at each batch's address, as
fork() does for ordinary memory, and then releases the batch.
"""

import contextlib
import mmap
import multiprocessing.util
from collections import defaultdict
from collections.abc import Iterator

from torch.utils.data._utils.worker import _worker_loop

from .. import _core, _sender
from .._patience import STALL_MS, patience
from . import _storage
from ._storage import Backing

# A trainer that keeps more than this of a pool does so on purpose, and a copy in every
# worker would cost more than it saves. The workers then go on holding the rest.
COPY_LIMIT = 256 << 20


def _runs(batches: list[Backing], page: int) -> Iterator[tuple[list[Backing], int, int]]:
    """Groups of batches that share pages, with the start and the end of those pages."""
    run: list[Backing] = []
    start = end = 0
    for batch in sorted(batches, key=lambda batch: batch.address):
        if run and batch.address >= end:
            yield run, start, end
            run = []
        if not run:
            start = batch.address // page * page
        run.append(batch)
        end = -(-(batch.address + batch.span.size) // page) * page
    yield run, start, end


def _let_go(batches: list[Backing]) -> None:
    pool = _core.pool_of(batches[0].span.handle)
    stats = _core.get_stats(pool)
    page = stats["page_size"] if stats["pages"] == _core.PAGES_HUGETLB else mmap.PAGESIZE
    # The worker needs the real pages somewhere, to build its own batches in.
    _sender.remap(pool)
    budget = COPY_LIMIT
    for run, start, end in _runs(batches, page):
        handles = tuple(batch.span.handle for batch in run)
        if end - start <= budget and _core.privatize(handles, start, end - start):
            budget -= end - start
            for batch in run:
                batch.address = 0  # Its storage is now ordinary memory.


def _let_go_in_worker(_: object) -> None:
    if getattr(multiprocessing.current_process(), "_target", None) is not _worker_loop:
        return
    by_pool = defaultdict(list)
    # Whatever fails here leaves batches held, which is safe.
    for reference in _storage.batches.copy():
        if (batch := reference()) and batch.address == batch.span.address:
            with contextlib.suppress(OSError):
                by_pool[_core.base(_core.pool_of(batch.span.handle))].append(batch)
    for batches in by_pool.values():
        with contextlib.suppress(OSError), patience(STALL_MS):
            _let_go(batches)


def install() -> None:
    multiprocessing.util.register_after_fork(_let_go_in_worker, _let_go_in_worker)
