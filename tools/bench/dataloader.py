# SPDX-License-Identifier: MIT
"""The dataloader row of the benchmark: PyTorch's collate and sharing against pinpool's.

Prints one JSON object. The times are nanoseconds a batch, as the trainer sees them.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

import pinpool
import pinpool.torch

BATCH = 64
SHAPE = (3, 224, 224)
WORKERS = 2
PREFETCH = 2
# Those that the workers prepare, the trainer's own, and the one before it.
BATCHES_IN_FLIGHT = WORKERS * PREFETCH + 2

Sample = tuple[torch.Tensor, int]


class Images(Dataset[Sample]):
    """Costs nothing to read, so that what is timed is collating and sharing."""

    def __init__(self, batches: int) -> None:
        self.image = torch.ones(SHAPE)
        self.length = batches * BATCH

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Sample:
        return self.image, index


def make_loader(batches: int, collate: Callable[[Any], Any] | None) -> DataLoader[Sample]:
    return DataLoader(
        Images(batches),
        batch_size=BATCH,
        num_workers=WORKERS,
        prefetch_factor=PREFETCH,
        persistent_workers=True,
        multiprocessing_context="fork",
        collate_fn=collate,
    )


def time_epoch(loader: DataLoader[Sample]) -> float:
    """The trainer reads a value from each 4 KiB of a batch, as any use of it must."""
    start = time.perf_counter_ns()
    for number, (images, labels) in enumerate(loader):
        sampled = images.view(-1)[::1024]
        if sampled.sum() != len(sampled) or labels[0] != number * BATCH:
            raise SystemExit("a batch arrived with the wrong contents")
    return (time.perf_counter_ns() - start) / len(loader)


def spread(times: list[float]) -> float:
    lower, median, upper = statistics.quantiles(times, n=4, method="inclusive")
    return round((upper - lower) / median, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="timed epochs of each (9)")
    parser.add_argument("--batches", type=int, default=40, help="batches in an epoch (40)")
    args = parser.parse_args()
    if args.rounds < 2 or args.batches < 1:
        parser.error("it takes at least 2 rounds of 1 batch")

    # The trainer's own threads would only compete with the workers.
    torch.set_num_threads(1)
    batch_bytes = BATCH * torch.ones(SHAPE).nbytes
    pool = pinpool.Pool((BATCHES_IN_FLIGHT + 1) * batch_bytes, title="dataloader benchmark")
    loaders = {
        "baseline": make_loader(args.batches, None),
        "pinpool": make_loader(args.batches, pinpool.torch.Collate(pool)),
    }
    times: dict[str, list[float]] = {name: [] for name in loaders}
    for loader in loaders.values():
        time_epoch(loader)
    for number in range(args.rounds):
        for name in sorted(loaders, reverse=bool(number % 2)):
            times[name].append(time_epoch(loaders[name]))

    baseline, ours = (statistics.median(times[name]) for name in loaders)
    row = {
        "name": "dataloader",
        "backend": pool.stats().backend,
        "emulated": bool(os.environ.get("PINPOOL_VM")),
        "baseline_ns": round(baseline),
        "pinpool_ns": round(ours),
        "baseline_spread": spread(times["baseline"]),
        "pinpool_spread": spread(times["pinpool"]),
        "ratio": round(baseline / ours, 2),
    }
    print(json.dumps(row))


if __name__ == "__main__":
    main()
