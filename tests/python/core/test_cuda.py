# SPDX-License-Identifier: MIT
import errno

import pytest
from support import MIB, Child, fails_with, filled, noise, run_python, scribble, wait_for

import pinpool

DATA = noise(MIB)


def test_importing_and_allocating_load_neither_cuda_nor_pytorch():
    run_python("""
        import sys, pinpool
        pinpool.Pool("2M").alloc(1)
        assert "libcuda" not in open("/proc/self/maps").read()
        assert not {"torch", "numpy", "typing_extensions"} & set(sys.modules)
    """)


def test_a_pool_is_registered_at_once_or_later(gpu, pool):
    assert gpu.is_registered((made := pinpool.Pool("2M", cuda=True)).alloc(1).address)
    assert made.stats().cuda
    buffer = pool.alloc(1)
    assert not gpu.is_registered(buffer.address)
    pool.register()
    assert gpu.is_registered(buffer.address)
    assert gpu.is_registered(pool.alloc("8M").address)


def test_a_range_is_registered_by_hand(gpu):
    buffer = pinpool.alloc("4M")
    buffer.register("2M", "1M")
    assert [gpu.is_registered(buffer.address + at * MIB) for at in (1, 2, 3)] == [0, 1, 0]
    assert buffer.device_pointer("2M")
    with pytest.raises(FileExistsError):
        buffer.register()
    buffer.unregister()
    assert not gpu.is_registered(buffer.address + 2 * MIB)


def test_a_buffer_tells_where_its_registrations_are_cut(gpu):
    gpu.set("max_register", 2 * MIB)
    buffer = pinpool.alloc("8M", cuda=True)
    assert buffer.cuts() == [2 * MIB, 4 * MIB, 6 * MIB]
    assert (buffer.cuts("3M", "2M"), buffer.cuts("2M", "2M")) == ([4 * MIB], [])


def test_copies_go_both_ways_and_say_when_they_were_staged(gpu, pool):
    device, back = gpu.alloc(MIB), pool.alloc(MIB)
    assert filled(pool, DATA).copy_to_device(device, stream=gpu) is True
    pool.register()
    assert back.copy_from_device(device, stream=gpu.cuda_stream) is False
    gpu.synchronize()
    assert bytes(back) == DATA


def test_a_buffer_that_is_dropped_under_a_copy_is_not_reused(gpu, pool):
    pool.register()
    device = gpu.alloc(MIB)
    gpu.set("paused", 1)
    filled(pool, DATA).copy_to_device(device, stream=gpu)
    scribble(pool)
    gpu.set("paused", 0)
    assert gpu.read(device, MIB) == DATA
    wait_for(lambda: pool.stats().buffers == 0)


def test_a_range_stays_registered_under_a_copy(gpu, pool):
    device, buffer = gpu.alloc(MIB), filled(pool, DATA)
    address = buffer.address
    buffer.register()
    gpu.set("paused", 1)
    buffer.copy_to_device(device, stream=gpu)
    del buffer
    assert gpu.is_registered(address)
    gpu.set("paused", 0)
    assert gpu.read(device, MIB) == DATA
    wait_for(lambda: not gpu.is_registered(address))


def test_release_after_waits_for_the_stream(gpu, pool):
    pool.register()
    gpu.set("paused", 1)
    pool.alloc(1).copy_to_device(gpu.alloc(1), stream=gpu)
    buffer = pool.alloc(100)
    buffer.release_after(gpu)
    assert (buffer.released, pool.stats().buffers) == (True, 2)
    gpu.set("paused", 0)
    wait_for(lambda: pool.stats().buffers == 0)


def test_a_growable_buffer_can_be_cut_as_soon_as_its_copies_are_done(gpu):
    host, device = pinpool.Growable("16M", cuda=True), gpu.alloc(MIB)
    for _ in range(5):
        host.extend(MIB)
        host.copy_to_device(device, stream=gpu)
        gpu.synchronize()
        host.truncate(0)
    assert len(host) == 0


def test_files_go_to_the_device_through_a_buffer_or_a_ring(gpu, tmp_path):
    (tmp_path / "file").write_bytes(DATA)
    first, second = gpu.alloc(MIB), gpu.alloc(MIB)
    with open(tmp_path / "file", "rb") as file:
        pinpool.alloc(MIB, cuda=True).read_file(file, to=first, stream=gpu)
        with pinpool.Ring("256K") as ring:
            ring.read_file(file, 5, size=MIB - 5, to=second, stream=gpu)
        with pytest.raises(pinpool.InvalidError, match="closed"):
            ring.read_file(file, size=1, to=second)
    assert (gpu.read(first, MIB), gpu.read(second, MIB - 5)) == (DATA, DATA[5:])


def test_a_forked_child_uses_a_registered_pool_without_cuda(gpu):
    def child(pipe):
        with fails_with(errno.ECHILD):
            pinpool.alloc(1, cuda=True)
        pipe.send(filled(pool, DATA * 4))

    pool = pinpool.Pool("2M", "16M", cuda=True)
    buffer = Child(child).recv()
    assert gpu.is_registered(buffer.address) and gpu.is_registered(buffer.address + 4 * MIB - 1)
