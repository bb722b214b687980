# SPDX-License-Identifier: MIT
import copy
import errno
import os
import pickle

import pytest
from support import KIB, MIB, SOURCE, fails_with, filled, noise

import pinpool


def test_the_version_is_the_projects():
    assert pinpool.__version__ == (SOURCE / "VERSION").read_text().strip()


def test_a_buffer_is_counted_until_its_block_ends(pool):
    with pool.alloc("1K") as buffer:
        assert len(buffer) == KIB
        assert (pool.stats().used, pool.stats().buffers) == (KIB, 1)
    assert buffer.released
    assert (pool.stats().used, pool.stats().buffers) == (0, 0)


def test_stats_describe_the_pool(pool):
    stats = pool.stats()
    assert (stats.size, stats.max_size, stats.members) == (4 * MIB, 32 * MIB, 1)
    assert stats.backend == os.environ.get("PINPOOL_BACKEND", pinpool.system().backend)
    assert not (stats.cuda or stats.read_only or stats.persistent)
    assert [(member.id, member.pid) for member in pool.members()] == [(stats.member, os.getpid())]


def test_a_pool_grows_on_demand_and_on_request(pool):
    with pool.alloc("6M"):
        assert pool.stats().size >= 6 * MIB
    pool.grow("32M")
    assert pool.stats().size == 32 * MIB


def test_indexes_slices_and_views_show_the_same_bytes(pool):
    buffer = filled(pool, b"0123456789")
    buffer[0] = ord("a")
    buffer.view(8)[:] = b"yz"
    assert (buffer[-1], buffer[:3], bytes(buffer.view(7, 2))) == (ord("z"), b"a12", b"7y")
    assert bytes(buffer) == b"a1234567yz"


def test_alignment_and_zeroing_are_honoured(pool):
    filled(pool, noise(4 * MIB)).release()
    with pool.alloc(1), pool.alloc(100, align="64K", zero=True) as buffer:
        assert buffer.address % (64 * KIB) == 0
        assert bytes(buffer) == bytes(100)


def test_empty_buffers_work(pool):
    assert bytes(pinpool.claim(pool.alloc(0).send())) == b""
    assert bytes(pinpool.alloc(0)) == b""


def test_one_big_allocation_is_zeroed():
    assert bytes(pinpool.alloc("3M")) == bytes(3 * MIB)


@pytest.mark.parametrize("pages", ["base", " Base", os.sysconf("SC_PAGE_SIZE")])
def test_base_pages_can_be_asked_for(pages):
    stats = pinpool.Pool("4M", pages=pages).stats()
    assert (stats.pages, stats.huge_bytes) == ("base", 0)


def test_a_full_pool_is_a_memory_error_that_names_the_holder():
    pool = pinpool.Pool("2M")
    with pool.alloc("2M"), fails_with(errno.ENOSPC, str(os.getpid())) as caught:
        pool.alloc(1)
    assert isinstance(caught.value, MemoryError)
    again = pickle.loads(pickle.dumps(caught.value))
    assert (type(again), again.errno) == (pinpool.OutOfMemoryError, errno.ENOSPC)


@pytest.mark.parametrize("form", [str, bytes, copy.copy, lambda ticket: f" {ticket}\n"])
def test_a_sent_buffer_is_claimed_once_from_any_form_of_its_ticket(pool, form):
    buffer = filled(pool, b"once")
    ticket = buffer.send()
    assert buffer.released
    assert pinpool.Ticket(form(ticket)) == ticket
    assert bytes(pinpool.claim(form(ticket))) == b"once"
    with fails_with(errno.ESTALE):
        pinpool.claim(ticket)


def test_a_share_works_while_its_buffer_lives(pool):
    with filled(pool, b"many") as buffer:
        ticket = buffer.share()
        assert [bytes(pinpool.claim(ticket)) for _ in range(2)] == [b"many"] * 2
    with fails_with(errno.ESTALE):
        pinpool.claim(ticket)


def test_a_revoked_ticket_frees_its_buffer(pool):
    pool.alloc(64).send().revoke()
    assert pool.stats().buffers == 0


def test_the_repr_of_a_ticket_hides_the_secret(pool):
    ticket = pool.invite()
    assert str(ticket)[-20:] not in repr(ticket)


def test_a_plain_pickle_holds_nothing_and_loads_often(pool):
    with filled(pool, b"kept") as buffer:
        data = pickle.dumps((pool, buffer))
        for _ in range(2):
            same_pool, same = pickle.loads(data)
            assert (same_pool.stats().id, same.address) == (pool.stats().id, buffer.address)
    del same
    assert (pool.stats().buffers, pool.stats().tickets) == (0, 0)


def test_a_label_holds_its_buffer(pool):
    filled(pool, b"named").label("x")
    assert bytes(pool.lookup("x")) == b"named"
    with pytest.raises(FileExistsError):
        pool.alloc(1).label("x", exclusive=True)
    pool.unlabel("x")
    with pytest.raises(FileNotFoundError):
        pool.lookup("x")


def test_a_name_is_made_with_a_size_and_joined_without():
    with pytest.raises(FileNotFoundError):
        pinpool.Pool(name="cache")
    with pinpool.Pool("2M", name="cache") as first:
        assert pinpool.Pool(name="cache").stats().id == first.stats().id
        with pytest.raises(FileExistsError):
            pinpool.Pool("2M", name="cache", exclusive=True)
        pinpool.remove("cache")
        with pytest.raises(FileNotFoundError):
            pinpool.Pool(name="cache")


def test_a_persistent_pool_outlives_its_members(module):
    with pinpool.Pool("2M", name="kept", persistent=True, idle=300) as pool:
        assert pool.stats().persistent
        filled(pool, b"still here").label("x")
    assert bytes(pinpool.Pool(name="kept").lookup("x")) == b"still here"
    assert pinpool.remove("kept") == 2 * MIB


def test_more_than_is_free_is_refused():
    assert 0 < pinpool.system().free_bytes < 1 << 45
    with pytest.raises(pinpool.OutOfMemoryError):
        pinpool.alloc(1 << 45)


def test_a_full_table_is_out_of_memory():
    buffer = pinpool.Pool("64K", backend="memfd").alloc(1)
    with pytest.raises(pinpool.OutOfMemoryError) as caught:
        for number in range(1 << 17):
            buffer.label(str(number))
    assert caught.value.errno == errno.ENOBUFS


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
@pytest.mark.parametrize("data", [b"", b"same"])
def test_a_copy_has_bytes_of_its_own(pool, duplicate, data):
    buffer = filled(pool, data)
    twin, of_read_only = duplicate(buffer), duplicate(pinpool.claim(buffer.share(read_only=True)))
    buffer[:] = bytes(len(data))
    assert (bytes(twin), bytes(of_read_only), of_read_only.read_only) == (data, data, False)
