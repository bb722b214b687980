# SPDX-License-Identifier: MIT
"""The tier, under vLLM's own spec, tiering manager and CPU tier."""

import hashlib
import os
import sys
import threading
from pathlib import Path

import numpy
import pytest
from servers import Remote, manual_settings
from support import KIB, MIB, PATIENCE, noise, wait_for
from vllm.v1.kv_offload import config
from vllm.v1.kv_offload.base import (
    LookupResult,
    ReqContext,
    ScheduleEndContext,
    StoreTrigger,
    make_offload_key,
)
from vllm.v1.kv_offload.factory import OffloadingSpecFactory

import pinpool
from pinpool.integrations import vllm as adapter

CHUNK = 256 * KIB


def key_of(number):
    return make_offload_key(hashlib.sha256(b"%d" % number).digest(), 0)


def chunks(numbers):
    return [noise(CHUNK, number) for number in numbers]


class Engine:
    """Makes the calls of vLLM's scheduler. Where a GPU would copy a chunk, it copies bytes."""

    def __init__(self, size="16M", model="tiny", dtype="bfloat16", layout="NHD", tp=1, **tier):
        extra = manual_settings("vLLM", size)["kv_connector_extra_config"]
        extra["cpu_bytes_to_use"] = 32 * CHUNK
        extra["secondary_tiers"][0].update(tier)
        name = f"pinpool-test-{os.getpid()}"
        settings = config.OffloadingConfig(
            groups=(config.OffloadingGroupConfig(16, ("layer.0",), 0),),
            worker_kv_bytes_per_block=CHUNK // tp,
            enable_kv_cache_events=False,
            extra_config=extra,
            engine_id=name,
            model=config.OffloadingModelConfig(model, dtype),
            cache=config.OffloadingCacheConfig(16, 1),
            parallel=config.OffloadingParallelConfig(0, tp, tp, tp, 1, 1, 1, 0, 1, None, False),
            kv_cache_layout=layout,
        )
        self.manager = OffloadingSpecFactory.create_spec(settings).get_manager()
        # vLLM's workers remove this name, so that it does not outlive a crash.
        Path(f"/dev/shm/vllm_offload_{name}.mmap").unlink()
        [self.tier] = self.manager.secondary_tiers
        self.requests = 0

    def memory(self):
        return numpy.asarray(self.manager.primary_tier.get_kv_memoryview())

    def begin(self):
        self.requests += 1
        request = ReqContext(str(self.requests))
        self.manager.on_new_request(request)
        return request

    def step(self):
        self.manager.on_schedule_end(ScheduleEndContext((), ()))

    def settle(self):
        wait_for(lambda: self.step() or not self.manager.has_pending_work())

    def start_store(self, numbers):
        request, keys, why = self.begin(), list(map(key_of, numbers)), StoreTrigger.ON_COMPUTE
        plan = self.manager.prepare_store(keys, request, trigger=why)
        assert plan.keys_to_store == keys
        for slot, data in zip(plan.store_spec.chunk_ids, chunks(numbers), strict=True):
            self.memory()[slot] = numpy.frombuffer(data, self.memory().dtype)
        self.manager.complete_store(keys, request, trigger=why)
        self.manager.on_request_finished(request)

    def store(self, numbers):
        self.start_store(numbers)
        self.settle()

    def look(self, request, numbers):
        return [self.manager.lookup(key_of(number), request) for number in numbers]

    def load(self, numbers, request=None):
        """Each chunk's bytes, or None for a miss."""
        request = request or self.begin()
        final = {LookupResult.HIT, LookupResult.MISS}
        wait_for(lambda: self.step() or set(self.look(request, numbers)) <= final)
        found = []
        for number, result in zip(numbers, self.look(request, numbers), strict=True):
            found.append(None)
            if result is LookupResult.HIT:
                [slot] = self.manager.prepare_load([key_of(number)], request).chunk_ids
                found[-1] = self.memory()[slot].tobytes()
                self.manager.complete_load([key_of(number)], request)
        self.manager.on_request_finished(request)
        return found

    def forget(self):
        """Empties the CPU tier, as a weight update or a sleep does."""
        self.manager.reset_cache()
        self.manager.on_reset_flushed()
        self.memory().fill(0)


@pytest.fixture
def start():
    engines = []

    def start(**settings):
        engines.append(Engine(**settings))
        return engines[-1]

    yield start
    for engine in engines:
        engine.manager.shutdown()


def test_two_engines_share_chunks_and_a_killed_ones_successor_gets_hits():
    first, second = Remote(Engine), Remote(Engine)
    first.store(range(10))
    assert second.load(range(12)) == [*chunks(range(10)), None, None]
    second.store(range(10, 12))
    first.start_store(range(20, 40))
    first.kill()

    successor = Remote(Engine)
    assert successor.load(range(12)) == chunks(range(12))
    # Of the store that was cut short, each chunk is whole or absent, and none stays reserved.
    for number, data in zip(range(20, 40), successor.load(range(20, 40)), strict=True):
        assert data in (None, noise(CHUNK, number))
    second.store(range(20, 40))
    successor.forget()
    assert successor.load(range(20, 40)) == chunks(range(20, 40))


@pytest.mark.parametrize(
    "other", [{"model": "other"}, {"dtype": "float16"}, {"layout": "HND"}, {"tp": 2}]
)
def test_an_engine_of_another_kind_shares_the_cache_but_no_chunk(start, other):
    start().store(range(3))
    stranger = start(**other)
    assert len(stranger.tier.cache) == 3 and stranger.load(range(3)) == [None] * 3


def test_the_schedulers_thread_never_enters_the_library(start):
    engine, entered = start(), []

    def watch(frame, event, called):
        if event == "c_call" and getattr(called, "__self__", None) is pinpool._core:
            entered.append(called.__name__)

    sys.setprofile(watch)
    try:
        engine.store(range(8))
        engine.forget()
        found = engine.load(range(9))
        len(engine.tier.cache)  # shows that the watch works
    finally:
        sys.setprofile(None)
    assert found == [*chunks(range(8)), None] and entered == ["cache_stats"]


def test_steps_go_on_while_the_cache_is_stuck(start, monkeypatch):
    engine, freed = start(), threading.Event()
    engine.store([0])
    engine.forget()
    live = engine.tier.cache._live
    monkeypatch.setattr(engine.tier.cache, "_live", lambda: freed.wait(PATIENCE) and live())

    engine.start_store([1])
    request = engine.begin()
    for _ in range(100):
        assert engine.look(request, [0]) == [LookupResult.RETRY]
        engine.step()
    assert engine.manager.has_pending_work()
    freed.set()
    assert engine.load([0], request) == chunks([0])


def test_a_chunk_that_is_evicted_after_its_lookup_is_a_miss(start):
    engine = start()
    engine.store([0, 1])
    engine.forget()
    request = engine.begin()
    pending = [LookupResult.HIT_PENDING] * 2
    wait_for(lambda: engine.step() or engine.look(request, [0, 1]) == pending)
    assert engine.tier.cache.delete_many(engine.tier._namespace.keys([key_of(1)])) == [True]
    assert engine.load([0, 1], request) == [*chunks([0]), None]


def test_a_full_cache_keeps_the_newest_chunks(start):
    engine = start(size="4M")
    for first in range(0, 64, 8):
        engine.store(range(first, first + 8))
    engine.forget()
    assert engine.load([0, *range(56, 64)]) == [None, *chunks(range(56, 64))]


def test_a_store_that_cannot_fit_is_logged_once_and_the_engine_goes_on(start, caplog):
    engine = start(size="4M")
    with engine.tier.cache.reserve("all of it", 4 * MIB):
        engine.store(range(4))
        engine.store(range(4, 8))
    [record] = [record for record in caplog.records if record.name == "pinpool"]
    assert "make the cache larger" in record.getMessage()
    engine.store([8])
    engine.forget()
    assert engine.load([0, 8]) == [None, *chunks([8])]


def test_a_reset_waits_for_the_stores_under_way(start):
    engine = start()
    engine.start_store(range(30))
    engine.forget()
    assert engine.load(range(30)) == chunks(range(30))


def test_vllms_own_tier_settings_work(start):
    engine = start(access_mode="read")
    engine.store([0])
    assert len(engine.tier.cache) == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cache": None}, '"cache": {"name"'),
        ({"cache": "kv"}, "is 'kv'"),
        ({"cache": {"name": "kv", "sise": "1G"}}, "sise"),
        ({"cache": {"name": "kv"}}, "kv"),
        ({"workers": 0}, "from 1 to 256"),
        ({"workers": "4"}, "from 1 to 256"),
        ({"wokers": 4}, "wokers"),
    ],
)
def test_a_bad_setting_stops_the_start_and_is_named(settings, message):
    with pytest.raises((OSError, TypeError), match=message):
        Engine(**settings)


def test_only_another_version_gives_a_warning(start, monkeypatch, recwarn):
    start()
    assert not [warning for warning in recwarn if "pinpool" in str(warning.message)]
    monkeypatch.setattr(adapter, "TESTED", "0.1")
    with pytest.warns(RuntimeWarning, match="tested with vllm 0.1, and this is 0.35.0"):
        start()
