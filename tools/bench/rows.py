# SPDX-License-Identifier: MIT
"""Making a row of the benchmark in Python, in the way that pinpool-bench makes its own."""

import os
import statistics
from collections.abc import Callable
from typing import Any

import pinpool

Row = dict[str, Any]


def spread(times: list[float]) -> float:
    """The interquartile range over the median."""
    if len(times) < 2:
        return 0
    lower, median, upper = statistics.quantiles(times, n=4, method="inclusive")
    return round((upper - lower) / median, 3)


def make_row(
    name: str, baseline: list[float], ours: list[float], target: float | None = None
) -> Row:
    """The row for two lists of samples, in nanoseconds. `target` is the least ratio."""
    return {
        "name": name,
        "backend": pinpool.system().backend,
        "emulated": bool(os.environ.get("PINPOOL_VM")),
        "baseline_ns": round(statistics.median(baseline), 1),
        "baseline_spread": spread(baseline),
        "pinpool_ns": round(statistics.median(ours), 1),
        "pinpool_spread": spread(ours),
        "ratio": round(statistics.median(baseline) / statistics.median(ours), 3),
        "target": target,
    }


def take_turns(sides: list[Callable[[], float]], rounds: int) -> list[list[float]]:
    """Samples each side once to warm up, and then `rounds` times, each going first in turn."""
    times: list[list[float]] = [[] for _ in sides]
    for side in sides:
        side()
    for number in range(rounds):
        for place in range(len(sides)):
            index = (number + place) % len(sides)
            times[index].append(sides[index]())
    return times


def compare(
    name: str,
    baseline: Callable[[], float],
    ours: Callable[[], float],
    target: float | None = None,
    rounds: int = 9,
) -> Row:
    """The row for two functions, each of which returns the nanoseconds of one sample."""
    theirs, mine = take_turns([baseline, ours], rounds)
    return make_row(name, theirs, mine, target)
