# SPDX-License-Identifier: MIT
"""A HiCache storage back end for SGLang, on a pinpool.Cache.

A page of a host pool is one block. With "interface_v1" it is copied straight between the pool
and the cache. Without it, SGLang first gathers the page in a flat tensor, in another byte order.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from sglang.srt.mem_cache.hicache_storage import (
    HiCacheStorage,
    HiCacheStorageConfig,
    PoolHitPolicy,
    PoolName,
    PoolTransfer,
    PoolTransferResult,
    l3_page_span,
)
from sglang.version import __version__

from .. import _args
from . import _version
from ._store import Namespace, attempt, open_cache
from .sglang_allocator import TESTED

__all__ = ["PinpoolStorage"]

# What decides the bytes of a page, where a host pool has it.
_GEOMETRY = ("layout", "dtype", "page_size", "size_per_token", "storage_format_tag")


def _flatten(numbers: Sequence[Any]) -> Iterator[int]:
    for number in numbers:
        if isinstance(number, list | tuple):
            yield from number
        else:
            yield number


def _parts(pool: Any, page: torch.Tensor) -> list[object]:
    """The pieces of the pool's memory that make up a page. A pool of markers has none."""
    addresses, sizes = pool.get_page_buffer_meta(page) or ((), ())
    return [
        (ctypes.c_char * size).from_address(address)
        for address, size in zip(_flatten(addresses), _flatten(sizes), strict=True)
    ]


def _pages(pool: Any, indices: torch.Tensor | None, count: int) -> Sequence[torch.Tensor]:
    """The slots of each of `count` pages."""
    span, given = l3_page_span(pool), 0 if indices is None else len(indices)
    if given != count * span:
        raise _args.invalid(f"{count} pages of {span} slots each came with {given} slots")
    return indices.split(span) if indices is not None and count else ()


def _restorable(transfer: PoolTransfer, present: list[bool]) -> list[int]:
    """The lengths of the prefixes for which an extra pool has the pages that it needs."""
    if transfer.hit_policy == PoolHitPolicy.ALL_PAGES:
        window = len(present)
    elif transfer.hit_policy == PoolHitPolicy.TRAILING_PAGES:
        window = len(transfer.keys or ()) or 1
    else:
        raise _args.invalid(f"pinpool's adapter lacks the hit policy {transfer.hit_policy}")
    lengths, run = [], 0
    for length, found in enumerate(present, 1):
        run = run + 1 if found else 0
        if run >= min(window, length):
            lengths.append(length)
    return lengths


class PinpoolStorage(HiCacheStorage):  # type: ignore[misc]
    """The back end. "cache" in its extra configuration has the arguments of pinpool.Cache."""

    # Extra pools are keyed by rank, so every rank must store. Where all ranks have the same KV
    # page, they use one key, and only the first of them copies it.
    requires_rank_local_backup = True

    def __init__(self, config: HiCacheStorageConfig, factory_arguments: object = None) -> None:
        _version.check("sglang", TESTED)
        settings = config.extra_config or {}
        self._config = config
        self._direct = bool(settings.get("interface_v1"))
        self._pools: dict[str, tuple[Any, Namespace]] = {}
        self.cache = open_cache(settings.get("cache"))

    def register_mem_pool_host(self, mem_pool_host: Any) -> None:
        super().register_mem_pool_host(mem_pool_host)
        self.register_mem_host_pool_v2(mem_pool_host, PoolName.KV)

    def register_mem_host_pool_v2(self, host_pool: Any, host_pool_name: str) -> None:
        super().register_mem_host_pool_v2(host_pool, host_pool_name)
        config, name = self._config, str(host_pool_name)
        replicated = name == PoolName.KV and config.is_rank_replicated
        namespace = Namespace(
            ("sglang", __version__, config.model_name, name, self._direct),
            None if replicated else (config.tp_rank, config.tp_size),
            (config.pp_rank, config.pp_size, config.attn_cp_rank, config.attn_cp_size),
            (config.dcp_rank, config.dcp_size),
            [type(host_pool).__name__, *(getattr(host_pool, fact, None) for fact in _GEOMETRY)],
            [getattr(host_pool, fact, None) for fact in ("start_layer", "end_layer")],
        )
        self._pools[name] = host_pool, namespace

    def _keys(self, keys: Sequence[str], name: str = PoolName.KV) -> list[bytes]:
        return self._pools[name][1].keys(keys)

    def _put(self, keys: list[bytes], values: Sequence[object]) -> bool:
        """A key that is present already counts as stored."""
        return attempt(lambda: self.cache.put_many(keys, values), len(keys)).ok

    def _read(self, keys: list[bytes], into: Sequence[object]) -> list[bool]:
        return attempt(lambda: self.cache.read_many(keys, into), len(keys)).answers

    def _store(self, name: str, keys: Sequence[str], indices: torch.Tensor | None) -> list[bool]:
        pool = self._pools[name][0]
        values = [
            _parts(pool, page) if self._direct else pool.get_data_page(int(page[0]), flat=True)
            for page in _pages(pool, indices, len(keys))
        ]
        return [self._put(self._keys(keys, name), values)] * len(keys)

    def _load(self, name: str, keys: Sequence[str], indices: torch.Tensor | None) -> list[bool]:
        pool = self._pools[name][0]
        pages = _pages(pool, indices, len(keys))
        if self._direct:
            return self._read(self._keys(keys, name), [_parts(pool, page) for page in pages])
        flats = [pool.get_dummy_flat_data_page() for _ in pages]
        found = self._read(self._keys(keys, name), flats)
        for page, flat, is_found in zip(pages, flats, found, strict=True):
            if is_found:
                pool.set_from_flat_data_page(int(page[0]), flat)
        return found

    # The KV pool, with "interface_v1".

    def batch_exists(self, keys: list[str], extra_info: object = None) -> int:
        return self.cache.count_prefix(self._keys(keys))

    def batch_set_v1(
        self, keys: list[str], host_indices: torch.Tensor, extra_info: object = None
    ) -> list[bool]:
        return self._store(PoolName.KV, keys, host_indices)

    def batch_get_v1(
        self, keys: list[str], host_indices: torch.Tensor, extra_info: object = None
    ) -> list[bool]:
        return self._load(PoolName.KV, keys, host_indices)

    # The extra pools of hybrid models, such as Mamba's states.

    def batch_exists_v2(
        self,
        keys: list[str],
        pool_transfers: list[PoolTransfer] | None = None,
        extra_info: object = None,
    ) -> PoolTransferResult:
        keys = keys[: self.batch_exists(keys)]
        hits = {PoolName.KV: len(keys)} if keys else {}
        usable = set(range(1, len(keys) + 1))
        for transfer in pool_transfers or ():
            present = self.cache.contains_many(self._keys(keys, transfer.name))
            if usable and (lengths := _restorable(transfer, present)):
                hits[transfer.name] = lengths[-1]
                usable.intersection_update(lengths)
            else:
                usable.clear()
        return PoolTransferResult(max(usable, default=0), hits, sorted(usable))

    def batch_set_v2(
        self, transfers: list[PoolTransfer], extra_info: object = None
    ) -> dict[str, list[bool]]:
        return {t.name: self._store(t.name, t.keys or (), t.host_indices) for t in transfers}

    def batch_get_v2(
        self, transfers: list[PoolTransfer], extra_info: object = None
    ) -> dict[str, list[bool]]:
        return {t.name: self._load(t.name, t.keys or (), t.host_indices) for t in transfers}

    # The KV pool, without "interface_v1".

    def _flat_keys(self, keys: Sequence[str]) -> list[bytes]:
        if self._direct:
            raise _args.invalid('with "interface_v1", pages cannot be moved as flat tensors')
        return self._keys(keys)

    def exists(self, key: str) -> bool:
        return self.batch_exists([key]) == 1

    def batch_set(self, keys: list[str], values: list[torch.Tensor]) -> bool:
        return self._put(self._flat_keys(keys), values)

    def batch_get(
        self, keys: list[str], target_locations: list[torch.Tensor]
    ) -> list[torch.Tensor | None]:
        found = self._read(self._flat_keys(keys), target_locations)
        return [flat if hit else None for flat, hit in zip(target_locations, found, strict=True)]

    def set(self, key: str, value: torch.Tensor) -> bool:
        return self.batch_set([key], [value])

    def get(self, key: str, target_location: torch.Tensor) -> torch.Tensor | None:
        return self.batch_get([key], [target_location])[0]

    def clear(self) -> None:
        self.cache.clear()

    def close(self) -> None:
        self.cache.close()
