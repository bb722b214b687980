# SPDX-License-Identifier: MIT
import array
import copy
import ctypes
import errno
import multiprocessing
import os
import pickle
import re
import threading

import children
import pytest
from support import FORK, KIB, MIB, SOURCE, Child, fails_with, noise, run_python, wait_for

import pinpool
from pinpool import Cache, CacheStats, InvalidError, OutOfMemoryError

BLOCK = 512 * KIB


@pytest.fixture
def cache():
    with Cache("kv", "2M", tag="model") as made:
        yield made


def churn(cache):
    """Evicts every block that can be evicted."""
    cache.put_many([os.urandom(8) for _ in range(8)], [b"\xee" * BLOCK] * 8)


def test_the_manual_begins_with_a_program_of_ten_lines_that_runs():
    manual = (SOURCE / "docs/cache.md").read_text()
    program = re.match(r"# .*\n\n```python\n((?s:.*?))^```", manual, re.MULTILINE)[1]
    assert len(program.splitlines()) <= 10
    assert run_python(program) == "hello 2 3\n"
    public = {name for name in [*dir(Cache), *dir(pinpool.Reservation)] if name[0] != "_"}
    assert not public - set(re.findall(r"\w+", manual))


def test_a_block_is_stored_once_and_counted(cache):
    assert cache.get("a") is None and "a" not in cache
    assert cache.put("a", b"first") is True
    assert cache.put("a", b"second") is False
    assert cache.put("empty", b"")
    assert bytes(cache.get("a")) == b"first" and bytes(cache.get("empty")) == b""
    assert cache.stats() == CacheStats(2 * MIB, keys=2, bytes=5, hits=2, misses=1, evictions=0)
    assert len(cache) == 2 and "2 keys" in repr(cache)
    assert (cache.delete("a"), cache.delete("a")) == (True, False)
    cache.clear()
    assert cache and len(cache) == 0 and cache.pool.stats().used == 0


def test_a_key_is_any_bytes_and_text_is_utf8(cache):
    keys = [b"\0", b"\0\0", b"\xff" * 255, "é", bytearray(b"b"), memoryview(b"-m-")[1:2]]
    assert all(cache.put_many(keys, [bytes([n]) for n in range(6)]))
    same = [*keys[:3], b"\xc3\xa9", "b", "m"]
    assert [block[0] for block in cache.get_many(iter(same))] == list(range(6))


def test_bad_arguments_are_refused_and_store_nothing(cache):
    for error, words, call, *args in [
        (InvalidError, "has 0", cache.put, "", b""),
        (InvalidError, "index 1 has 256", cache.put_many, ["a", "é" * 128], [b"", b""]),
        (TypeError, "bytes or a str", cache.put, 5, b""),
        (UnicodeEncodeError, "surrogate", cache.put, "\udc80", b""),
        (TypeError, "a value must be", cache.put, "a", "text"),
        (TypeError, "a value must be", cache.put, "a", [1, 2]),
        (TypeError, "not a single", cache.get_many, "abc"),
        (TypeError, "not a single", cache.put_many, ["a"], b"x"),
        (InvalidError, "2 keys but 1 values", cache.put_many, ["a", "b"], [b""]),
        (InvalidError, "2 keys but 1 sizes", cache.reserve_many, ["a", "b"], [1]),
        (InvalidError, "from 0 to", cache.reserve, "a", -1),
        (InvalidError, "writable", cache.read, "a", b"x"),
        (OutOfMemoryError, "whole cache has 2 MiB", cache.reserve_many, ["a", "b"], [1, "3M"]),
        (InvalidError, "above 0", Cache, "other", 0),
        (FileNotFoundError, "other", Cache, "other"),
    ]:
        with pytest.raises(error, match=words):
            call(*args)
    assert cache.pool.stats().buffers == 0
    cache.close()
    with pytest.raises(InvalidError, match="cache is closed"):
        cache.get("a")


def test_another_tag_is_refused_with_what_to_do(cache):
    cache.put("a", b"x")
    for tag in "other", "", "model ":
        with pytest.raises(InvalidError, match='pinpool-ctl remove.*its tag is "model"'):
            Cache("kv", "2M", tag=tag)
    assert "a" in Cache("kv", "8M", tag=b"model")
    pinpool.remove("kv")
    assert "a" not in Cache("kv", "2M", tag="other")


def test_batches_answer_for_each_key(cache):
    keys = list("abcd")
    assert cache.put_many(["a", "b", "a", "d"], [b"1", b"2", b"3", b"4"]) == [
        True,
        True,
        False,
        True,
    ]
    assert cache.contains_many(keys) == [True, True, False, True]
    assert cache.count_prefix(keys) == 2
    assert [b and bytes(b) for b in cache.get_many(keys)] == [b"1", b"2", None, b"4"]
    assert [bytes(b) for b in cache.get_many(keys, prefix=True)] == [b"1", b"2"]
    into = [bytearray(b"-") for _ in keys]
    assert cache.read_many(keys, into, prefix=True) == [True, True, False, False]
    assert b"".join(into) == b"12--"
    assert cache.read_many(keys, into) == [True, True, False, True]
    assert b"".join(into) == b"12-4"
    assert cache.delete_many(keys) == [True, True, False, True]
    assert cache.get_many([]) == cache.put_many([], []) == [] and cache.count_prefix([]) == 0


def test_a_value_is_any_buffer_or_a_list_of_them(cache):
    parts = [array.array("H", [1, 2]), memoryview(b"a-b-")[::2], (ctypes.c_ubyte * 2)(3, 4)]
    cache.put("a", parts)
    head, tail = memoryview(bytearray(4)).cast("b", (2, 2)), pinpool.alloc(4)
    assert cache.read("a", (head, tail))
    assert bytes(head) + bytes(tail) == b"".join(map(bytes, parts))
    with pytest.raises(InvalidError, match="8 bytes into 4"):
        cache.read("a", tail)


def test_a_readers_block_is_read_only_and_outlasts_eviction_and_deletion(cache):
    cache.put("a", noise(BLOCK))
    block = cache.get("a")
    view = memoryview(block)
    assert block.read_only and view.readonly and pinpool.claim(block.share()).read_only
    with pytest.raises(TypeError):
        block[0] = 1
    Cache.release_many([block, None, block])
    churn(cache)
    assert block.released and "a" in cache
    cache.clear()
    churn(cache)
    assert view == noise(BLOCK)


def test_released_blocks_can_be_evicted(cache):
    cache.put_many(["a", "b"], [bytes(MIB)] * 2)
    blocks = cache.get_many(["a", "b"])
    with pytest.raises(OutOfMemoryError, match=rf"held by .*pid {os.getpid()}, 2 MiB"):
        cache.put("c", b"x")
    cache.release_many(blocks)
    assert cache.put("c", bytes(2 * MIB))


def test_a_block_is_filled_in_place_and_published_at_the_end(cache):
    with cache.reserve("a", "1K") as block:
        block[:] = noise(KIB)
        address = block.address
        assert cache.get("a") is None and not cache.put("a", b"other")
        with cache.reserve("a", 1) as second:
            assert second is None
    assert block.released
    assert cache.get("a").address == address and bytes(cache.get("a")) == noise(KIB)

    reservation = cache.reserve_many(["b", "a", "c"], [1, 2, 3])
    assert [b and len(b) for b in reservation.blocks] == [1, None, 3]
    reservation.blocks[0].release()
    reservation.publish()
    assert cache.count_prefix(["a", "b", "c"]) == 3
    with pytest.raises(InvalidError, match="published or cancelled"):
        reservation.publish()


def test_an_exception_publishes_nothing_and_frees_the_keys_at_once(cache):
    with pytest.raises(KeyboardInterrupt), cache.reserve_many(["a", "b"], 4) as blocks:
        view = memoryview(blocks[0])
        raise KeyboardInterrupt
    cache.reserve("c", 4)
    assert len(cache) == 0
    assert cache.put_many(["a", "b", "c"], [b"good"] * 3) == [True] * 3
    view[:] = b"late"
    assert bytes(cache.get("a")) == b"good"


def test_a_writers_view_cannot_change_a_published_block(cache):
    with cache.reserve_many(["a", "b"], 4) as (first, second):
        view = first.view()
        view[:] = second[:] = b"good"
    view[:] = b"late"
    assert [bytes(block) for block in cache.get_many(["a", "b"])] == [b"good"] * 2
    del view
    assert cache.pool.stats().buffers == 2

    cache.clear()
    with pytest.raises(OutOfMemoryError, match="a view"), cache.reserve("a", "2M") as block:
        view = block.view()
    assert len(view) == 2 * MIB and "a" not in cache


def overwrite(pipe, cache, block):
    pipe.recv()
    block[:] = b"late"
    pipe.send((bytes(cache.get("a")), cache.put("b", b"child")))


def test_a_forked_child_shares_the_cache_and_cannot_change_a_block(cache):
    with cache.reserve("a", 4) as block:
        block[:] = b"good"
        child = Child(overwrite, cache, block)
    child.send()
    assert child.recv() == (b"good", True)
    child.join()
    assert bytes(cache.get("b")) == b"child"


def race(pipe, number):
    cache = Cache("raced", "2M")
    pipe.recv()
    pipe.send(cache.put_many(map(str, range(500)), [bytes([number]) * 100] * 500))
    pipe.recv()


def test_of_processes_that_start_together_one_stores_each_key():
    racers = [Child(race, number) for number in range(3)]
    for racer in racers:
        racer.send()
    results = list(zip(*(racer.recv() for racer in racers), strict=True))
    blocks = Cache("raced").get_many(map(str, range(500)))
    for stored, block in zip(results, blocks, strict=True):
        assert sum(stored) == 1 and bytes(block) == bytes([stored.index(True)]) * 100


def test_threads_read_only_whole_blocks(cache):
    wrong = []

    def work(start):
        into = bytearray(128 * KIB)
        for n in range(start, start + 200):
            data = bytes([n % 40]) * len(into)
            cache.put(str(n % 40), data)
            if cache.read(str(n % 40), into) and into != data:
                wrong.append(n)

    threads = [threading.Thread(target=work, args=(7 * n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong and cache.stats().hits and cache.stats().evictions


def test_a_pickle_opens_the_cache_by_its_name_and_tag(cache, tmp_path, monkeypatch):
    cache.put("a", b"x")
    pickled = pickle.dumps(cache)
    assert "a" in pickle.loads(pickled) and "a" in copy.deepcopy(cache)
    pinpool.remove("kv")
    with Cache("kv", "2M", tag="other"), fails_with(errno.EMEDIUMTYPE):
        pickle.loads(pickled)

    monkeypatch.chdir(tmp_path)
    with Cache("./near", "2M") as near:
        near.put("b", b"x")
        monkeypatch.chdir("/")
        assert "b" in pickle.loads(pickle.dumps(near))


@pytest.mark.parametrize("context", [FORK, multiprocessing.get_context("spawn")])
def test_a_cache_and_its_blocks_reach_another_process(context):
    child = Child(children.read_cache, context=context)
    with Cache("kv", "2M", tag="model") as cache:
        cache.put("a", b"sent")
        child.send(cache)
        child.send(cache.get("a"))
    assert child.recv() == ("model", b"sent", b"sent", True)
    child.join()


def test_a_persistent_cache_is_warm_after_a_restart(module):
    run_python("import pinpool; pinpool.Cache('kv', '2M', persistent=True).put('a', b'warm')")
    assert bytes(Cache("kv", read_only=True).get("a")) == b"warm"
    pinpool.remove("kv")


def test_a_queued_copy_delays_both_publishing_and_eviction(gpu):
    cache = Cache("kv", "2M", cuda=True)
    source, target, calls = gpu.alloc(BLOCK), gpu.alloc(BLOCK), gpu.get("register_calls")
    cache.put("old", noise(BLOCK))
    gpu.set("paused", 1)
    assert not cache.get("old").copy_to_device(source, stream=gpu)
    with cache.reserve("new", BLOCK) as block:
        assert not block.copy_from_device(source, stream=gpu)
    churn(cache)
    assert cache.contains_many(["old", "new"]) == [True, False]
    gpu.set("paused", 0)
    wait_for(lambda: "new" in cache)
    cache.get("new").copy_to_device(target, stream=gpu)
    assert gpu.read(target, BLOCK) == noise(BLOCK)
    assert gpu.get("register_calls") == calls
    wait_for(lambda: not cache.pool.members()[0].buffers)
