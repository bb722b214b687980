# SPDX-License-Identifier: MIT
import numpy
import pytest
from support import filled, noise, scribble

import pinpool

DATA = noise(4096)
ARRAYS = {
    "asarray": numpy.asarray,
    "frombuffer": lambda buffer: numpy.frombuffer(buffer, numpy.float32),
    "ndarray": lambda buffer: numpy.ndarray((64, 16), numpy.int32, buffer),
    "ndarray of a view": lambda buffer: numpy.ndarray(4096, numpy.uint8, buffer.view()),
    "dlpack": numpy.from_dlpack,
}


@pytest.mark.parametrize("make", ARRAYS.values(), ids=ARRAYS)
def test_an_array_is_the_buffers_memory_and_keeps_it(pool, make):
    with filled(pool, DATA) as buffer:
        array = make(buffer)
        assert (array.ctypes.data, array.flags.writeable) == (buffer.address, True)
    scribble(pool)
    assert array.tobytes() == DATA
    del array, buffer
    assert pool.stats().buffers == 0


@pytest.mark.parametrize("make", ARRAYS.values(), ids=ARRAYS)
def test_an_array_of_a_read_only_buffer_is_read_only(tmp_path, make):
    (tmp_path / "file").write_bytes(DATA)
    assert not make(pinpool.load(tmp_path / "file")).flags.writeable


def test_dlpack_copies_on_request_and_refuses_what_it_cannot_do(pool):
    buffer = filled(pool, DATA)
    copy = numpy.from_dlpack(buffer, copy=True)
    assert copy.tobytes() == DATA and copy.ctypes.data != buffer.address
    with pytest.raises(BufferError):
        buffer.__dlpack__(dl_device=(2, 0))
    with pytest.raises(BufferError):
        pinpool.claim(buffer.share(read_only=True)).__dlpack__()


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_an_unused_capsule_lets_go(pool, version):
    capsule = pool.alloc(1).__dlpack__(max_version=version)
    assert pool.stats().buffers == 1
    del capsule
    assert pool.stats().buffers == 0


def test_numpy_integers_are_sizes(pool):
    assert len(pool.alloc(numpy.prod([3, 5]))) == 15
