# SPDX-License-Identifier: MIT
import bz2
import ctypes
import gzip
import io
import lzma
import math
import os
import random
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace

import pytest

import pinpool

BAD_OPTIONS = [
    {"size": -1},
    {"size": 10**5000},
    {"size": "lots"},
    {"size": "2M\0"},
    {"size": "\ud800"},
    {"size": "4M", "max_size": "2M"},
    {"pages": "giant"},
    {"pages": ""},
    {"pages": 0},
    {"node": -1},
    {"node": 2**32},
    {"node": "near"},
    {"require_node": True},
    {"backend": "tape"},
    {"threads": 2**32},
    {"cuda": "cuda:1"},
    {"grace": math.nan},
    {"title": "x" * 1000},
    {"persistent": True},
    {"name": ""},
    {"name": "a\nb"},
]


@pytest.mark.parametrize("options", BAD_OPTIONS, ids=lambda options: "-".join(options))
def test_a_bad_value_is_both_an_os_error_and_a_value_error(options):
    with pytest.raises(OSError) as caught:
        pinpool.Pool(**{"size": "2M", **options})
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("options", [{"size": 1.5}, {"size": b"2M"}, {"sise": 1}, {"name": 1}])
def test_a_wrong_type_or_keyword_is_a_type_error(options):
    with pytest.raises(TypeError):
        pinpool.Pool(**{"size": "2M", **options})


@pytest.mark.parametrize("timeout", [-1, math.nan, 1e30])
def test_a_bad_timeout_is_refused(pool, timeout):
    with pytest.raises(pinpool.InvalidError, match="timeout"):
        pool.alloc(1, timeout=timeout)


@pytest.mark.parametrize("offset, size", [(11, None), (5, 6), (-1, 1), (0, -1), (2**63 - 1, 2)])
def test_a_view_cannot_leave_its_buffer(pool, offset, size):
    with pytest.raises(pinpool.InvalidError):
        pool.alloc(10).view(offset, size)


def test_a_mangled_ticket_is_an_error(pool):
    buffer = pool.alloc(1)
    text, rng = str(buffer.share()), random.Random(8)
    cuts = [text[:at] for at in range(len(text))]
    for form in [*cuts, text + "\0", text * 2, "\ud800", *(rng.randbytes(64) for _ in range(50))]:
        with pytest.raises(OSError):
            pinpool.claim(form)
    with pytest.raises(TypeError):
        pinpool.claim(None)


def test_released_objects_refuse_all_but_another_release(pool):
    buffer = pool.alloc(1)
    for _ in range(2):
        buffer.release()
        pool.close()
    assert "released" in repr(buffer) and "closed" in repr(pool)
    for use in (len, memoryview, bytes, pinpool.Buffer.send, pinpool.Buffer.share):
        with pytest.raises(pinpool.InvalidError, match="released"):
            use(buffer)
    with pytest.raises(pinpool.InvalidError, match="closed"):
        pool.alloc(1)


class Whole:
    """An integer that is not an int, as NumPy's are."""

    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value


def sized_calls(pool):
    buffer, growable = pool.alloc(4096), pinpool.Growable("1M")
    return [
        lambda size: len(pool.alloc(size)),
        lambda size: len(pinpool.alloc(size)),
        lambda size: len(buffer.view(size=size)),
        lambda size: 4096 - len(buffer.view(size)),
        lambda size: growable.truncate(0) or growable.extend(size) or len(growable),
    ]


@pytest.mark.parametrize("size", [1536, Whole(1536), "1536", "1.5K", " 1.5 KiB\r\n", "1.5kb"])
def test_every_size_takes_the_same_forms(pool, size):
    assert {call(size) for call in sized_calls(pool)} == {1536}


@pytest.mark.parametrize(
    "size", [1e3, (2, 3), b"1K", Fraction(4), "1e3", "1,536", "1,5K", "1 kilo"]
)
def test_a_refused_size_is_shown_the_right_form(pool, size):
    for call in sized_calls(pool):
        with pytest.raises((TypeError, pinpool.InvalidError), match=r"such as 4096.*1\.5G"):
            call(size)


@pytest.mark.parametrize("time", [1.5, Fraction(3, 2), Decimal("1.5"), timedelta(seconds=1.5)])
def test_a_time_is_any_number_or_a_timedelta(time):
    with pinpool.Pool("64K", grace=time, claim_timeout=time) as pool:
        assert pool.stats().grace == 1.5
        assert len(pool.alloc(1, timeout=time)) == 1


@pytest.mark.parametrize(
    "options, form",
    [
        ({"grace": "5s"}, "seconds or a datetime.timedelta"),
        ({"grace": 10**400}, "from 0 to"),
        ({"claim_timeout": 0}, "None for no limit"),
        ({"claim_timeout": -1}, "None for no limit"),
        ({"cuda_device": "cpu"}, "'cuda:1'"),
        ({"cuda_device": "1"}, "'cuda:1'"),
        ({"cuda_device": 1.0}, "'cuda:1'"),
        ({"device": "cuda:1"}, "use cuda_device="),
        ({"pin_memory": True}, "use cuda="),
        ({"node": 0.0}, "'gpu' or 'interleave'"),
        ({"backend": ["memfd"]}, "'memfd'"),
        ({"name": "x", "mode": "660"}, "0o660"),
        ({"title": 1}, "title must be a str"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_a_refused_option_is_shown_the_right_form(options, form):
    with pytest.raises((TypeError, pinpool.InvalidError), match=form):
        pinpool.Pool("64K", **options)


def test_none_stands_for_an_option_s_default():
    names = ["pages", "cuda", "node", "backend", "threads", "title", "grace", "cuda_device"]
    stats = pinpool.Pool("4M", **dict.fromkeys([*names, "cuda_block", "cuda_chunk"])).stats()
    assert (stats.grace, stats.pages) == (10, pinpool.Pool("4M").stats().pages)


def test_a_device_is_never_taken_for_true(pool):
    ticket = pool.alloc(1).send()
    for call in (
        pinpool.claim,
        pinpool.join,
        lambda _, **cuda: pinpool.Growable(1).extend(1, **cuda),
    ):
        with pytest.raises(pinpool.InvalidError, match="cuda_device="):
            call(ticket, cuda="cuda:1")
    assert len(pinpool.claim(ticket)) == 1


@pytest.mark.parametrize("device", [1, Whole(1), "cuda:1", SimpleNamespace(id=1)])
def test_a_device_is_a_number_a_name_or_an_object(device):
    with pinpool.Pool("64K", cuda_device=device) as pool:
        assert pinpool._sender.cuda_options(pool._live()) == {"cuda_device": 1}


@pytest.mark.parametrize(
    "form",
    [
        Whole,
        ctypes.c_void_p,
        lambda handle: SimpleNamespace(__cuda_stream__=lambda: (0, handle)),
        lambda handle: SimpleNamespace(ptr=handle, wait_event=None),
    ],
    ids=["index", "ctypes", "protocol", "cupy"],
)
def test_a_stream_is_taken_in_each_library_s_form(gpu, form):
    stream, target = form(gpu.cuda_stream), gpu.alloc(4)
    assert pinpool._args.stream(stream) == gpu.cuda_stream
    with pinpool.alloc(4, cuda=True) as buffer:
        for address, data in ((Whole(target), b"this"), (ctypes.c_void_p(target), b"that")):
            buffer[:] = data
            buffer.copy_to_device(address, stream=stream)
            assert gpu.read(target, 4) == data
        with pytest.raises(TypeError, match="current_stream"):
            buffer.copy_to_device(target, stream="default")


def test_a_file_is_read_by_path_descriptor_or_object(pool, tmp_path):
    path = tmp_path / "dätä"
    with path.open("w+b") as file:
        file.write(b"not yet flushed")
        before = len(os.listdir("/proc/self/fd"))
        for form in (file, path, str(path), bytes(path), file.fileno(), Whole(file.fileno())):
            buffer = pool.alloc(7, zero=True)
            buffer.read_file(form, 8)
            assert bytes(buffer) == b"flushed"
        assert len(os.listdir("/proc/self/fd")) == before
        with pytest.raises(TypeError, match="pass its name"):
            pinpool.load(file)
    with pytest.raises(FileNotFoundError, match="absent"):
        buffer.read_file(tmp_path / "absent")
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(OSError):
        buffer.read_file(tmp_path / "fifo")


@pytest.mark.parametrize("codec", [gzip, bz2, lzma])
def test_a_file_whose_descriptor_has_other_bytes_is_refused(pool, tmp_path, codec):
    (tmp_path / "packed").write_bytes(codec.compress(b"data"))
    with codec.open(tmp_path / "packed") as packed:
        for file in (packed, io.BytesIO(b"data")):
            with pytest.raises(TypeError, match="not compressed"):
                pool.alloc(4).read_file(file)


@pytest.mark.parametrize("kind", [bytearray, memoryview])
def test_a_ticket_can_come_from_a_receive_buffer(pool, kind):
    assert len(pinpool.claim(kind(bytes(pool.alloc(3).send())))) == 3
