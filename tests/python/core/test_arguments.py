# SPDX-License-Identifier: MIT
import math
import random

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
