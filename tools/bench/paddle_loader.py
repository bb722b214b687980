# SPDX-License-Identifier: MIT
"""Prints the row for a batch from Paddle's DataLoader, with its own collate and with ours."""

import functools
import json
import time
from typing import Any

import numpy
import paddle
from rows import compare

from pinpool.integrations.paddle import Collate

BATCH, BATCHES = 64, 20
SHAPE = (3, 224, 224)


def time_epoch(loader: Any) -> float:
    """The trainer reads a value from each 4 KiB of a batch, as any use of it must."""
    start = time.perf_counter_ns()
    for number, (images, labels) in enumerate(loader):
        sampled = numpy.from_dlpack(images).reshape(-1)[::1024]
        if sampled.sum() != len(sampled) or int(labels[0]) != number * BATCH:
            raise SystemExit("a batch arrived with the wrong contents")
    return (time.perf_counter_ns() - start) / BATCHES


def main() -> None:
    # The dataset costs nothing to read, so what is timed is collating and sharing.
    image = numpy.ones(SHAPE, "float32")
    dataset = [(image, index) for index in range(BATCH * BATCHES)]
    baseline, ours = (
        functools.partial(
            time_epoch,
            paddle.io.DataLoader(dataset, batch_size=BATCH, num_workers=2, collate_fn=collate),
        )
        for collate in (None, Collate())
    )
    print(json.dumps([compare("dataloader-paddle", baseline, ours, target=2)]))


if __name__ == "__main__":
    main()
