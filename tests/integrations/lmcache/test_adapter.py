# SPDX-License-Identifier: MIT
"""The adapter, as LMCache's own factory makes it, with LMCache's own keys and objects."""

import argparse
import json
import select

import pytest
import torch
from lmcache.cli.commands.bench.l2_adapter_bench.data import make_memory_objects
from lmcache.v1.distributed.api import ObjectKey
from lmcache.v1.distributed.l2_adapters import create_l2_adapter
from lmcache.v1.distributed.l2_adapters.config import parse_args_to_l2_adapters_config
from lmcache.v1.platform import consume_fd
from servers import Remote, manual_settings
from support import MIB, PATIENCE, noise

from pinpool.integrations import lmcache as adapter

SIZE = MIB // 2
torch.set_num_threads(1)  # OpenMP's threads do not survive a fork


def data_of(numbers, size=SIZE):
    return [noise(size, number) for number in numbers]


class Client:
    """Makes the calls of LMCache's controllers, and waits for each as they do."""

    def __init__(self, size="8M", key=None, **params):
        settings = manual_settings("LMCache", size)
        settings["adapter_params"].update(params)
        arguments = argparse.Namespace(l2_adapter=[json.dumps(settings)])
        self.l2 = create_l2_adapter(parse_args_to_l2_adapters_config(arguments).adapters[0])
        self.key = {"model_name": "tiny", "kv_rank": 0, **(key or {})}

    def keys(self, numbers):
        return [ObjectKey(chunk_hash=number.to_bytes(32, "big"), **self.key) for number in numbers]

    @staticmethod
    def objects(count, size):
        return make_memory_objects(torch.empty(count * size, dtype=torch.uint8), count, size, 0)

    @staticmethod
    def wait(descriptor):
        assert select.select([descriptor], [], [], PATIENCE)[0]
        consume_fd(descriptor)

    def store(self, numbers):
        objects = self.objects(len(numbers), SIZE)
        for item, data in zip(objects, data_of(numbers), strict=True):
            item.byte_array.cast("B")[:] = data
        task = self.l2.submit_store_task(self.keys(numbers), objects)
        self.wait(self.l2.get_store_event_fd())
        result = self.l2.pop_completed_store_tasks()[task]
        return result.is_successful(), result.bytes_transferred()

    def lock(self, numbers):
        task = self.l2.submit_lookup_and_lock_task(self.keys(numbers), {})
        self.wait(self.l2.get_lookup_and_lock_event_fd())
        found = self.l2.query_lookup_and_lock_result(task)
        assert self.l2.query_lookup_and_lock_result(task) is None
        return [found.test(index) for index in range(len(numbers))]

    def unlock(self, numbers):
        self.l2.submit_unlock(self.keys(numbers))

    def load(self, numbers, size=SIZE):
        objects = self.objects(len(numbers), size)
        task = self.l2.submit_load_task(self.keys(numbers), objects)
        self.wait(self.l2.get_load_event_fd())
        found = self.l2.query_load_result(task)
        return [bytes(item.byte_array) if found.test(i) else None for i, item in enumerate(objects)]


@pytest.fixture
def start():
    clients = []

    def start(**settings):
        clients.append(Client(**settings))
        return clients[-1]

    yield start
    for client in clients:
        client.l2.close()


@pytest.mark.parametrize("workers", [1, 3, 256])
def test_a_batch_comes_back_in_order_with_its_misses(start, workers):
    client = start(workers=workers)
    assert client.store(range(0, 14, 2)) == (True, 7 * SIZE)
    assert client.lock(range(13)) == [number % 2 == 0 for number in range(13)]
    assert client.load(range(13)) == [None if n % 2 else noise(SIZE, n) for n in range(13)]


def test_an_empty_batch_completes(start):
    client = start()
    assert (client.store([]), client.lock([]), client.load([])) == ((True, 0), [], [])


def test_a_second_store_succeeds_and_moves_nothing(start):
    client = start()
    client.store([0])
    assert client.store([0, 1]) == (True, SIZE)


def test_an_object_stays_until_its_last_lock_is_gone(start):
    reader, writer = start(), start()
    writer.store([0])
    assert reader.lock([0, 0]) == [True, True]
    reader.unlock([0, 99])
    assert writer.store(range(1, 40))[0]
    assert reader.load([0]) == data_of([0])
    reader.unlock([0])
    writer.store(range(40, 80))
    assert reader.lock([0]) == [False]


def test_the_locks_of_a_killed_server_are_gone_at_once(start):
    victim = Remote(Client)
    survivor = start()
    victim.store(range(16))
    assert all(victim.lock(range(16)))
    assert survivor.store([16]) == (False, 0)
    victim.kill()
    assert survivor.store([16]) == (True, SIZE)
    assert survivor.load([15, 16]) == data_of([15, 16])


@pytest.mark.parametrize(
    "key",
    [{"model_name": "other"}, {"kv_rank": 1}, {"object_group_id": 1}, {"cache_salt": "alice"}],
)
def test_every_field_of_a_key_counts(start, key):
    start().store([0])
    assert start(key=key).lock([0]) == [False]


def test_a_key_may_be_longer_than_those_of_the_cache(start):
    client = start(key={"model_name": "/模型" * 200, "cache_salt": "s" * 128})
    client.store([0])
    assert client.load([0]) == data_of([0])


def test_an_object_of_another_size_is_a_miss(start):
    client = start()
    client.store([0])
    assert client.load([0], SIZE // 2) == [None]


def test_the_usage_follows_evictions_and_deletions(start):
    client = start()
    client.store(range(40))
    assert client.l2.get_usage().usage_fraction == 1
    client.l2.cache.clear()
    client.store(range(3))
    client.l2.delete(client.keys([1, 7]))
    assert client.lock(range(3)) == [True, False, True]
    assert client.l2.get_usage().total_bytes_used == 2 * SIZE


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"cache": {}}, '"cache": {"name"'),
        ({"wokers": 2}, "wokers"),
        ({"workers": 257}, "1 to 256"),
    ],
)
def test_a_bad_setting_stops_the_start_and_is_named(params, message):
    with pytest.raises(OSError, match=message):
        Client(**params)


def test_only_another_version_gives_a_warning(start, monkeypatch, recwarn):
    start()
    assert not [warning for warning in recwarn if "pinpool" in str(warning.message)]
    monkeypatch.setattr(adapter, "TESTED", "0.1")
    with pytest.warns(RuntimeWarning, match="tested with lmcache 0.1, and this is 0.5.7"):
        start()
