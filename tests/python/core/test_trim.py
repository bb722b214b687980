# SPDX-License-Identifier: MIT
import errno

import pytest
from support import MIB, fails_with, wait_for

import pinpool


def test_an_empty_pool_serves_rising_sizes_up_to_its_max_size():
    with pinpool.Pool("2M", "32M") as pool:
        for size in range(MIB, 32 * MIB + 1, MIB // 4):
            pool.alloc(size).release()
            assert pool.stats().size <= 9 * size // 8 + 2 * MIB


def test_trim_returns_the_bytes_that_it_freed():
    with pinpool.Pool("8M", pages="base") as pool, pool.alloc("1M"):
        assert pool.trim(keep="6M") == 2 * MIB
        assert pool.trim() == 5 * MIB
        assert pool.trim() == 0
        assert pool.stats().size == MIB


def test_a_pool_with_trim_after_returns_to_its_size():
    with pinpool.Pool("2M", "16M", trim_after=0.1) as pool:
        with pool.alloc("12M"):
            assert pool.stats().size >= 12 * MIB
        wait_for(lambda: pool.stats().size == 2 * MIB)


@pytest.mark.parametrize("seconds", [-1, 86401, float("nan")])
def test_trim_after_is_at_most_a_day(seconds):
    with pytest.raises(ValueError, match="trim_after"):
        pinpool.Pool("2M", trim_after=seconds)


def test_a_pool_with_fixed_segments_is_not_trimmed():
    with pinpool.Pool("2M", fixed_segments=True) as pool:
        with fails_with(errno.EBUSY, "fixed segments"):
            pool.trim()
        pinpool.join(pool.invite(), fixed_segments=True).close()
    with pinpool.Pool("2M") as pool, fails_with(errno.EEXIST, "already"):
        pinpool.join(pool.invite(), fixed_segments=True)
