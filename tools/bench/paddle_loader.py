# SPDX-License-Identifier: MIT
"""Prints how long a batch takes from Paddle's DataLoader, with its own collate and with ours."""

import statistics
import time
from typing import Any

import numpy
import paddle

from pinpool.integrations.paddle import Collate

BATCH, BATCHES, ROUNDS = 64, 20, 5
SHAPE = (3, 224, 224)


def time_epoch(loader: Any) -> float:
    """The trainer reads a value from each 4 KiB of a batch, as any use of it must."""
    start = time.perf_counter()
    for number, (images, labels) in enumerate(loader):
        sampled = numpy.from_dlpack(images).reshape(-1)[::1024]
        if sampled.sum() != len(sampled) or int(labels[0]) != number * BATCH:
            raise SystemExit("a batch arrived with the wrong contents")
    return (time.perf_counter() - start) / BATCHES


def main() -> None:
    # The dataset costs nothing to read, so what is timed is collating and sharing.
    image = numpy.ones(SHAPE, "float32")
    dataset = [(image, index) for index in range(BATCH * BATCHES)]
    ways = {"Paddle's default": None, "pinpool": Collate()}
    times: dict[str, list[float]] = {way: [] for way in ways}
    for _ in range(1 + ROUNDS):
        for way, collate in ways.items():
            loader = paddle.io.DataLoader(
                dataset, batch_size=BATCH, num_workers=2, collate_fn=collate
            )
            times[way].append(time_epoch(loader))
    medians = {way: statistics.median(times[way][1:]) for way in ways}
    for way, seconds in medians.items():
        print(f"{way:18}{1000 * seconds:7.1f} ms {seconds / medians['pinpool']:5.1f}x")


main()
