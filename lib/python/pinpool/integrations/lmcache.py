# SPDX-License-Identifier: MIT
"""An L2 adapter for LMCache's server, on a pinpool.Cache.

LMCache locks the objects that a lookup finds until it has loaded them. Here such a lock holds
the block, so no process can evict it, and a server that dies leaves no lock behind.
"""

from __future__ import annotations

import dataclasses
import itertools
import threading
from collections.abc import Callable, Mapping
from typing import Any

from lmcache import __version__
from lmcache.lmcache_native import Bitmap
from lmcache.v1.distributed.api import MemoryResidency, MemorySegment, MemoryTags, ObjectKey
from lmcache.v1.distributed.internal_api import L2StoreResult
from lmcache.v1.distributed.key_codec import encode_storage_key
from lmcache.v1.distributed.l2_adapters.base import AdapterUsage, L2AdapterInterface
from lmcache.v1.memory_management import MemoryObj
from lmcache.v1.platform import create_event_notifier

from .. import _args
from .._buffer import Buffer
from . import _version
from ._store import Namespace, Outcome, open_cache
from ._workers import Workers

__all__ = ["PinpoolAdapter"]

TESTED = "0.5.7.post1"


class _Tasks:
    """The tasks of one kind: their threads, their results, and a descriptor for LMCache."""

    def __init__(self, name: str, workers: int | None) -> None:
        self._workers = Workers(name, workers)
        self._event = create_event_notifier()
        self._ids = itertools.count()
        self._results: dict[int, Any] = {}

    def fileno(self) -> int:
        return int(self._event.fileno())

    def submit(
        self,
        call: Callable[[slice], list[bool]],
        blocks: int,
        size: int,
        result_of: Callable[[Outcome], Any],
    ) -> int:
        task = next(self._ids)

        def done(outcome: Outcome) -> None:
            self._results[task] = result_of(outcome)
            self._event.notify()

        self._workers.submit(call, blocks, size, done)
        return task

    def pop(self, task: int) -> Any:
        return self._results.pop(task, None)

    def pop_all(self) -> dict[int, Any]:
        return {task: self._results.pop(task) for task in list(self._results)}

    def close(self) -> None:
        self._workers.close()
        self._event.close()


def _bitmap_of(outcome: Outcome) -> Bitmap:
    bitmap = Bitmap(len(outcome.answers))
    for index in itertools.compress(itertools.count(), outcome.answers):
        bitmap.set(index)
    return bitmap


class PinpoolAdapter(L2AdapterInterface):  # type: ignore[misc]
    """The adapter. Of its `adapter_params`, "cache" has the arguments of pinpool.Cache, and
    "workers" is the number of threads that copy in each direction."""

    def __init__(self, params: Mapping[str, Any], l1_memory_desc: object = None) -> None:
        _version.check("lmcache", TESTED)
        if unknown := sorted(set(params) - {"cache", "workers"}):
            raise _args.invalid(f'pinpool\'s adapter takes "cache" and "workers", not {unknown}')
        super().__init__()
        self._namespace = Namespace("lmcache", __version__)
        self._stores = _Tasks("store", params.get("workers"))
        self._loads = _Tasks("load", params.get("workers"))
        self._lookups = _Tasks("lookup", 1)
        self.cache = open_cache(params.get("cache"))
        self._lock = threading.Lock()
        self._held: dict[ObjectKey, list[Buffer]] = {}  # one for each lock; guarded by _lock

    def _keys(self, keys: list[ObjectKey]) -> list[bytes]:
        return self._namespace.keys(map(encode_storage_key, keys))

    def _submit_copy(
        self,
        tasks: _Tasks,
        move: Callable[..., list[bool]],
        keys: list[ObjectKey],
        objects: list[MemoryObj],
        result_of: Callable[[Outcome], Any],
    ) -> int:
        def call(share: slice) -> list[bool]:
            return move(self._keys(keys[share]), [item.byte_array for item in objects[share]])

        return tasks.submit(call, len(keys), sum(item.get_size() for item in objects), result_of)

    def get_store_event_fd(self) -> int:
        return self._stores.fileno()

    def submit_store_task(self, keys: list[ObjectKey], objects: list[MemoryObj]) -> int:
        def result_of(outcome: Outcome) -> L2StoreResult:
            sizes = [item.get_size() for item in itertools.compress(objects, outcome.answers)]
            if sizes:
                self._notify_keys_stored(list(itertools.compress(keys, outcome.answers)), sizes)
            return L2StoreResult(outcome.ok, sum(sizes))

        return self._submit_copy(self._stores, self.cache.put_many, keys, objects, result_of)

    def pop_completed_store_tasks(self) -> dict[int, L2StoreResult]:
        return self._stores.pop_all()

    def get_lookup_and_lock_event_fd(self) -> int:
        return self._lookups.fileno()

    def submit_lookup_and_lock_task(self, keys: list[ObjectKey], group_layout_descs: object) -> int:
        def call(share: slice) -> list[bool]:
            blocks = self.cache.get_many(self._keys(keys[share]))
            with self._lock:
                for key, block in zip(keys[share], blocks, strict=True):
                    if block is not None:
                        self._held.setdefault(key, []).append(block)
            return [block is not None for block in blocks]

        return self._lookups.submit(call, len(keys), 0, _bitmap_of)

    def query_lookup_and_lock_result(self, task_id: int) -> Bitmap | None:
        return self._lookups.pop(task_id)

    def submit_unlock(self, keys: list[ObjectKey]) -> None:
        blocks = []
        with self._lock:
            for key in keys:
                if held := self._held.get(key):
                    blocks.append(held.pop())
                    if not held:
                        del self._held[key]
        self.cache.release_many(blocks)

    def get_load_event_fd(self) -> int:
        return self._loads.fileno()

    def submit_load_task(self, keys: list[ObjectKey], objects: list[MemoryObj]) -> int:
        return self._submit_copy(self._loads, self.cache.read_many, keys, objects, _bitmap_of)

    def query_load_result(self, task_id: int) -> Bitmap | None:
        return self._loads.pop(task_id)

    def delete(self, keys: list[ObjectKey]) -> None:
        deleted = list(itertools.compress(keys, self.cache.delete_many(self._keys(keys))))
        # The sizes only feed the counts that get_usage() replaces.
        self._notify_keys_deleted(deleted, [0] * len(deleted))

    def get_usage(self) -> AdapterUsage:
        """The whole cache's use. LMCache's own count cannot see evictions or other servers."""
        stats = self.cache.stats()
        return AdapterUsage(stats.bytes, stats.size)

    def get_memory_tags(self) -> MemoryTags:
        return MemoryTags(MemorySegment.DRAM, MemoryResidency.LOCAL)

    def report_status(self) -> dict[str, Any]:
        stats = dataclasses.asdict(self.cache.stats())
        return {"is_healthy": True, "type": "pinpool", "name": self.cache.name, **stats}

    def close(self) -> None:
        for tasks in self._stores, self._loads, self._lookups:
            tasks.close()
        self._held.clear()
        self.cache.close()
