# SPDX-License-Identifier: MIT
"""Filling a batch while a DataLoader's worker reads its samples.

PyTorch reads all the samples of a batch before it collates them. Each large one then takes
new pages from the kernel, and has left the CPU's cache by the time it is copied. Here each
is copied into the batch at once and dropped, so that the next one reuses its memory.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.data import Subset, get_worker_info
from torch.utils.data._utils.fetch import _MapDatasetFetcher

from . import _storage

# Smaller tensors are stacked faster in one call.
_LARGE_BYTES = 128 << 10

# Makes a batch of that shape and type, or returns None if it should not be made yet.
Maker = Callable[[Sequence[int], torch.dtype], torch.Tensor | None]
# Finished batches, each by the id() of all its rows.
Stacked = dict[tuple[int, ...], torch.Tensor]


class _Gatherer:
    """Moves the large tensors of `count` samples into batches, one for each field."""

    def __init__(self, count: int, make: Maker) -> None:
        self._count, self._make = count, make
        self._fields: dict[object, tuple[torch.Tensor, list[torch.Tensor]]] = {}

    def take(self, number: int, sample: Any) -> Any:
        """The sample, with rows of the batches in place of its own large tensors."""
        if type(sample) is dict:
            return {key: self._place(number, key, item) for key, item in sample.items()}
        if type(sample) in (tuple, list):
            return type(sample)(self._place(number, *field) for field in enumerate(sample))
        return self._place(number, None, sample)

    def _place(self, number: int, key: object, item: Any) -> Any:
        if type(item) is not torch.Tensor or not _storage.is_dense(item):
            return item
        if number == 0 and item.nbytes >= _LARGE_BYTES:
            batch = self._make((self._count, *item.shape), item.dtype)
            if batch is not None:
                self._fields[key] = batch, []
        if key not in self._fields:
            return item
        batch, rows = self._fields[key]
        if (item.shape, item.dtype) != (batch.shape[1:], batch.dtype):
            return item
        # Unlike copy_(), this uses memcpy(), which does not read what it overwrites.
        rows.append(torch.cat([item], out=batch[number]))
        return rows[-1]

    def stacked(self) -> Stacked:
        """Without the fields in which a sample was unlike the first. Those are collated anew."""
        whole = (field for field in self._fields.values() if len(field[1]) == self._count)
        return {tuple(map(id, rows)): batch for batch, rows in whole}


def gather(dataset: Any, indices: list[Any], make: Maker) -> tuple[list[Any], Stacked]:
    """The samples at `indices`, and the batches that are already made of their fields."""
    gatherer = _Gatherer(len(indices), make)
    samples = [gatherer.take(number, dataset[index]) for number, index in enumerate(indices)]
    return samples, gatherer.stacked()


def _is_read_singly(dataset: Any) -> bool:
    while type(dataset) is Subset:
        dataset = dataset.dataset
    return not getattr(dataset, "__getitems__", None)


def install(kind: type, fetch_with: Callable[[Any, Any, list[Any]], Any]) -> None:
    """Have workers whose collate_fn is of this kind call fetch_with(it, dataset, indices)."""
    fetcher_type: Any = _MapDatasetFetcher
    fetch = fetcher_type.fetch

    @functools.wraps(fetch)
    def fetch_or_gather(fetcher: Any, possibly_batched_index: Any) -> Any:
        if (
            type(fetcher.collate_fn) is kind
            and fetcher.auto_collation
            and get_worker_info() is not None
            and _is_read_singly(fetcher.dataset)
        ):
            return fetch_with(fetcher.collate_fn, fetcher.dataset, list(possibly_batched_index))
        return fetch(fetcher, possibly_batched_index)

    fetcher_type.fetch = fetch_or_gather
