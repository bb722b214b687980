# SPDX-License-Identifier: MIT
"""A secondary offloading tier for vLLM, on a pinpool.Cache.

vLLM calls a tier from its scheduler, which must not wait. Even a lookup takes the cache's
lock, which another process may hold, so every call on the cache is made by another thread.
"""

from __future__ import annotations

import collections
import itertools
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from vllm import __version__
from vllm.v1.kv_offload.async_lookup import AsyncLookupManager
from vllm.v1.kv_offload.base import Locality, LookupResult, Medium, ReqContext, ScheduleEndContext
from vllm.v1.kv_offload.file_mapper import FileMapper
from vllm.v1.kv_offload.tiering.base import JobResult, SecondaryTierManager, TransferJob

from .._cache import Cache
from . import _version
from ._store import Namespace, Outcome, open_cache
from ._workers import Workers

__all__ = ["PinpoolTier"]

TESTED = "0.35.0"


class _Lookups(AsyncLookupManager):  # type: ignore[misc]
    """vLLM's own thread for lookups, which asks about all the keys of a step at once."""

    def __init__(self, cache: Cache, namespace: Namespace) -> None:
        self._cache, self._namespace = cache, namespace
        super().__init__("pinpool")

    def batch_lookup(self, keys: list[bytes], req_context: ReqContext) -> list[bool]:
        return self._cache.contains_many(self._namespace.keys(keys))


def _namespace_of(spec: Any, chunk_size: int) -> Namespace:
    # vLLM's file tier has the rules for which engines may read each other's chunks.
    mapper = FileMapper.from_offloading_spec(
        "", spec, blocks_per_file=spec.blocks_per_chunk, parallel_agnostic=True
    )
    layout = spec.config.kv_cache_layout
    return Namespace("vllm", __version__, mapper.get_run_config(), mapper.rank, layout, chunk_size)


class PinpoolTier(SecondaryTierManager):  # type: ignore[misc]
    """The tier. `cache` has the arguments of pinpool.Cache, and `workers` is the number of
    threads that copy in each direction."""

    medium = Medium.CPU

    def __init__(
        self,
        offloading_spec: Any,
        primary_kv_view: memoryview,
        tier_type: str,
        cache: Mapping[str, Any] | None = None,
        workers: int | None = None,
        **common: Any,
    ) -> None:
        _version.check("vllm", TESTED)
        super().__init__(offloading_spec, primary_kv_view, tier_type, **common)
        self.locality = Locality.LOCAL
        self._namespace = _namespace_of(offloading_spec, self.block_size_bytes)
        # A request waits for its loads, so they do not queue behind stores.
        self._loaders, self._storers = Workers("load", workers), Workers("store", workers)
        self.cache = open_cache(cache)
        self._lookups = _Lookups(self.cache, self._namespace)
        self._chunks = primary_kv_view.cast("B")
        self._finished: collections.deque[tuple[TransferJob, Outcome, float]] = collections.deque()

    def lookup(self, key: bytes, req_context: ReqContext) -> LookupResult:
        found = self._lookups.lookup(key, req_context)
        if found is None:
            return LookupResult.RETRY
        return LookupResult.HIT if found else LookupResult.MISS

    def on_schedule_end(self, context: ScheduleEndContext) -> None:
        self._lookups.flush()

    def on_request_finished(self, req_context: ReqContext) -> None:
        self._lookups.cleanup(req_context.req_id)

    def submit_store(self, job_metadata: TransferJob) -> None:
        self._submit(self._storers, self.cache.put_many, job_metadata)

    def submit_load(self, job_metadata: TransferJob) -> None:
        self._submit(self._loaders, self.cache.read_many, job_metadata)

    def _submit(self, workers: Workers, move: Callable[..., list[bool]], job: TransferJob) -> None:
        keys, size, start = list(job.keys), self.block_size_bytes, time.monotonic()

        def call(share: slice) -> list[bool]:
            offsets = [chunk * size for chunk in job.chunk_ids[share].tolist()]
            chunks = [self._chunks[offset : offset + size] for offset in offsets]
            return move(self._namespace.keys(keys[share]), chunks)

        def done(outcome: Outcome) -> None:
            self._finished.append((job, outcome, time.monotonic() - start))

        workers.submit(call, len(keys), len(keys) * size, done)

    def get_finished_jobs(self) -> Iterable[JobResult]:
        return [self._finish(*self._finished.popleft()) for _ in range(len(self._finished))]

    def _finish(self, job: TransferJob, outcome: Outcome, seconds: float) -> JobResult:
        moved = list(itertools.compress(job.keys, outcome.answers))
        result = JobResult(
            job.job_id,
            outcome.ok,
            transfer_time=seconds,
            transfer_bytes=len(moved) * self.block_size_bytes,
        )
        if not job.is_promotion:
            if outcome.ok:
                self._lookups.mark_present(job.keys)
        elif len(moved) < len(job.keys):
            # These were evicted after the lookup. Unless that is undone, vLLM asks for ever.
            self._lookups.mark_miss(set(job.keys).difference(moved))
            result.success, result.successful_keys = False, moved
        return result

    def drain_jobs(self) -> None:
        self._loaders.drain()
        self._storers.drain()

    def shutdown(self) -> None:
        self._lookups.shutdown()
        self._loaders.close()
        self._storers.close()
        self._chunks.release()
        self.cache.close()
