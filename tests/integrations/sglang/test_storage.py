# SPDX-License-Identifier: MIT
"""The storage back end, under SGLang's own factory, cache controller and host pools."""

import dataclasses
import random

import pytest
import torch
from servers import Remote
from sglang.srt.mem_cache.device_pool_info import MambaStateBufferInfo
from sglang.srt.mem_cache.hicache_storage import PoolHitPolicy, PoolName, PoolTransfer
from sglang.srt.mem_cache.memory_pool_host import LogicalHostPool
from sglang.srt.mem_cache.pool_host.mamba import MambaPoolHost
from sglang.srt.mem_cache.storage import StorageBackendFactory
from sglang.srt.mem_cache.utils import get_storage_hash_str
from support import MIB, PATIENCE
from worker import PAGE, Worker, make_pools, read_page, write_page

from pinpool.integrations import sglang as adapter

# SGLang compiles its hash function on first use.
pytestmark = pytest.mark.patience(10 * PATIENCE)

PROMPT = list(range(10 * PAGE))
FLAT = {"interface_v1": 0}


@pytest.fixture
def start():
    workers = []

    def start(**settings):
        workers.append(Worker(**settings))
        return workers[-1]

    yield start
    for worker in workers:
        worker.controller.detach_storage_backend()


def test_two_servers_share_pages_and_a_killed_ones_successor_gets_hits():
    get_storage_hash_str(PROMPT, None, page_size=PAGE)
    first, second = Remote(Worker), Remote(Worker)
    pages = first.back_up(PROMPT)
    assert len(set(pages)) == 10 and second.prefetch(PROMPT) == pages
    first.kill()

    successor = Remote(Worker)
    assert successor.prefetch(PROMPT + PROMPT) == pages
    assert successor.prefetch([*PROMPT[: 4 * PAGE], 7, *PROMPT]) == pages[:4]
    assert successor.prefetch(PROMPT[::-1]) == []


@pytest.mark.parametrize("extra", [{}, FLAT], ids=["direct", "flat"])
@pytest.mark.parametrize("layout", ["layer_first", "page_first", "page_first_direct"])
@pytest.mark.parametrize("attention", ["mha", "mla"])
def test_pages_come_back_whole_in_every_layout(start, attention, layout, extra):
    writer, reader = (start(attention=attention, layout=layout, extra=extra) for _ in range(2))
    pages = writer.back_up(PROMPT)
    assert len(set(pages)) == 10 and reader.prefetch(PROMPT) == pages


def test_the_manuals_settings_make_no_copy_in_between(start, monkeypatch):
    worker = start()
    pages = worker.back_up(PROMPT)
    keys, slots = [f"key {number}" for number in range(10)], torch.arange(10 * PAGE)
    with monkeypatch.context() as patch:
        for name in "get_data_page", "get_dummy_flat_data_page", "set_from_flat_data_page":
            patch.setattr(worker.pool, name, None)
        assert worker.controller.page_set_func(keys, slots)
        worker.pool.kv_buffer.zero_()
        assert worker.controller.page_get_func(None, keys, slots) == 10
    assert [read_page(worker.pool, slot) for slot in slots[::PAGE]] == pages[::-1]


@pytest.mark.parametrize(
    "other",
    [
        {"model": "other"},
        {"dtype": torch.float16},
        {"layout": "page_first_direct"},
        {"extra": FLAT},
        {"rank": 1},
        {"ranks": 4},
    ],
    ids=str,
)
def test_a_server_of_another_kind_shares_the_cache_but_no_page(start, other):
    start(ranks=2).back_up(PROMPT)
    stranger = start(**{"ranks": 2} | other)
    assert len(stranger.backend.cache) == 10 and stranger.prefetch(PROMPT) == []


def test_the_ranks_of_an_mla_model_keep_one_copy(start):
    first, second = (start(attention="mla", rank=rank, ranks=2) for rank in range(2))
    pages = second.back_up(PROMPT)
    assert first.prefetch(PROMPT) == pages == first.back_up(PROMPT)
    assert len(first.backend.cache) == 10


def test_a_store_that_cannot_fit_fails_and_the_server_goes_on(start):
    worker = start(size="2M")
    with worker.backend.cache.reserve("all of it", 2 * MIB):
        assert worker.back_up(PROMPT) == []
    assert len(worker.back_up(PROMPT)) == 10


def test_clearing_leaves_no_hit(start):
    worker = start()
    worker.back_up(PROMPT)
    worker.backend.clear()
    assert worker.prefetch(PROMPT) == []


def mamba_pool():
    states = MambaStateBufferInfo(
        temporal=torch.zeros(2, 16, 4, 8, 8), conv=(torch.zeros(2, 16, 24, 3, dtype=torch.half),)
    )
    return MambaPoolHost(states, 2, 0, device_capacity=16, pin_memory=False, layout="page_first")


@pytest.mark.parametrize("extra", [{}, FLAT], ids=["direct", "flat"])
def test_mamba_states_come_back_whole_and_only_to_their_rank(start, extra):
    backends, pools = [], []
    for rank in 1, 1, 0:
        backends.append(start(attention="mla", rank=rank, ranks=2, extra=extra).backend)
        pools.append(mamba_pool())
        backends[-1].register_mem_host_pool_v2(pools[-1], PoolName.MAMBA)
    states = [write_page(pools[0], slot, slot) for slot in (5, 2)]
    stored = PoolTransfer(PoolName.MAMBA, torch.tensor([5, 2]), keys=["a", "b"])
    assert backends[0].batch_set_v2([stored]) == {"mamba": [True, True]}

    wanted = PoolTransfer(PoolName.MAMBA, torch.tensor([1, 9, 7]), keys=["a", "absent", "b"])
    assert backends[1].batch_get_v2([wanted]) == {"mamba": [True, False, True]}
    assert [read_page(pools[1], slot) for slot in (1, 7)] == states
    assert backends[2].batch_get_v2([wanted]) == {"mamba": [False] * 3}


def test_a_pool_of_markers_is_stored_as_empty_blocks(start):
    backend = start().backend
    backend.register_mem_pool_host(LogicalHostPool(4 * PAGE, PAGE))
    assert backend.batch_set_v1(["a", "b"], torch.arange(2 * PAGE)) == [True, True]
    assert backend.batch_exists(["a", "b", "c"]) == 2
    assert backend.batch_get_v1(["b", "c"], torch.arange(2 * PAGE)) == [True, False]


def test_hybrid_lookups_agree_with_sglangs_file_back_end(start, tmp_path, monkeypatch):
    monkeypatch.setenv("SGLANG_HICACHE_FILE_BACKEND_STORAGE_DIR", str(tmp_path / "files"))
    worker = start(size="64M")
    config = dataclasses.replace(worker.controller.storage_config, extra_config={})
    oracle = StorageBackendFactory.create_backend("file", config, worker.pool)
    pools = {PoolName.KV: worker.pool, PoolName.INDEXER: make_pools("mla")[1]}
    pools[PoolName.MAMBA] = mamba_pool()
    for backend in oracle, worker.backend:
        for name, pool in pools.items():
            backend.register_mem_host_pool_v2(pool, name)

    chance, lengths = random.Random(1), set()
    for case in range(150):
        keys = [f"{case}-{page}" for page in range(chance.randrange(9))]
        for name, pool in pools.items():
            some = [key for key in keys if chance.random() < (0.6 if name == "mamba" else 0.9)]
            transfer = PoolTransfer(name, torch.arange(len(some) * pool.page_size), keys=some)
            assert worker.backend.batch_set_v2([transfer]) == oracle.batch_set_v2([transfer])
        window = ["any"] * chance.randrange(4)
        needs = [
            PoolTransfer(PoolName.INDEXER),
            PoolTransfer(PoolName.MAMBA, keys=window, hit_policy=PoolHitPolicy.TRAILING_PAGES),
        ]
        needs = chance.sample(needs, chance.randrange(3))
        expected = oracle.batch_exists_v2(keys, needs)
        assert worker.backend.batch_exists_v2(keys, needs) == expected, case
        lengths.add(expected.kv_hit_pages)
    assert lengths == set(range(9))


def test_slots_that_do_not_match_the_keys_are_refused(start):
    with pytest.raises(OSError, match="2 pages of 16 slots each came with 16 slots"):
        start().backend.batch_set_v1(["a", "b"], torch.arange(PAGE))


def test_a_missing_cache_setting_stops_the_start(start):
    with pytest.raises((OSError, ValueError), match='"cache": {"name"'):
        start(extra={"cache": None})


def test_only_another_version_gives_a_warning(start, monkeypatch, recwarn):
    start()
    assert not [warning for warning in recwarn if "pinpool" in str(warning.message)]
    monkeypatch.setattr(adapter, "TESTED", "0.1")
    with pytest.warns(RuntimeWarning, match="tested with sglang 0.1, and this is 1.0.1"):
        start()
