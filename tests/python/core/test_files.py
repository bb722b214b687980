# SPDX-License-Identifier: MIT
import errno

import pytest
from support import MIB, Child, fails_with, noise

import pinpool

DATA = noise(MIB + 123)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "weights é.bin"
    path.write_bytes(DATA)
    return path


def pool_id(buffer):
    return pinpool.join(buffer.share()).stats().id


def test_processes_share_one_read_only_copy_of_a_file(path):
    def other(pipe):
        pipe.recv()
        pipe.send(pool_id(pinpool.load(path)))
        received = pipe.recv()
        pipe.send((received.read_only, bytes(received) == DATA))

    child = Child(other)
    buffer = pinpool.load(path)
    assert bytes(buffer) == DATA
    with pytest.raises(TypeError):
        buffer[0] = 1
    child.send()
    assert child.recv() == pool_id(buffer)
    child.send(buffer)
    assert child.recv() == (True, True)


def test_writes_to_a_private_view_reach_nobody(path):
    buffer = pinpool.load(path)
    view = buffer.private_view()
    view[:4] = b"mine"
    assert view == b"mine" + DATA[4:]
    assert bytes(buffer) == DATA


def test_a_kept_copy_outlives_its_loader(module, path):
    child = Child(lambda pipe: pipe.send(pool_id(pinpool.load(path, persistent=True, idle=300))))
    first = child.recv()
    child.join()
    assert pool_id(pinpool.load(path)) == first
    assert pinpool.unload(path) >= len(DATA)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.bin"):
        pinpool.load(tmp_path / "absent.bin")


@pytest.mark.parametrize("io", ["auto", "buffered", "direct"])
def test_a_slice_of_a_file_lands_in_its_range_alone(pool, path, io):
    buffer = pool.alloc(MIB, zero=True)
    with open(path, "rb") as file:
        buffer.read_file(file, 77, offset=10, size=MIB - 20, io=io, drop_cache=True)
        assert file.tell() == 0
    assert bytes(buffer) == bytes(10) + DATA[77 : 57 + MIB] + bytes(10)


def test_a_short_file_and_a_bad_range_are_told_apart(pool, path):
    buffer = pool.alloc(MIB)
    with open(path, "rb") as file:
        with fails_with(errno.ENODATA):
            buffer.read_file(file.fileno(), 124)
        with fails_with(errno.ERANGE):
            buffer.read_file(file, offset=1, size=MIB)
    with pytest.raises(TypeError, match="open file"):
        buffer.read_file(None)
