# SPDX-License-Identifier: MIT
"""Batches into a GPU: a DataLoader with pin_memory=True against one with Collate."""

import functools
import time

import torch
from step import REHEARSAL, report_benchmark
from torch.utils.data import DataLoader
from turns import compare

import pinpool.torch

BATCH = 64
SHAPE = (3, 16, 16) if REHEARSAL else (3, 224, 224)
BATCHES = 6 if REHEARSAL else 100
ROUNDS = 2 if REHEARSAL else 7
WORKERS = 2 if REHEARSAL else 8


def time_a_batch(loader):
    start = time.perf_counter()
    arrived = []
    for images, labels in loader:
        images.to("cuda", non_blocking=True)
        arrived.append(labels.to("cuda", non_blocking=True))
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    if torch.cat([labels.cpu() for labels in arrived]).tolist() != list(range(BATCHES * BATCH)):
        raise RuntimeError("a batch arrived with the wrong contents")
    return seconds / BATCHES


def main():
    image = torch.ones(SHAPE)
    dataset = [(image, index) for index in range(BATCHES * BATCH)]
    loader = functools.partial(
        DataLoader, dataset, BATCH, num_workers=WORKERS, persistent_workers=True
    )
    torch.cuda.init()
    loaders = {
        "pinpool": loader(collate_fn=pinpool.torch.Collate()),
        "pin_memory=True": loader(pin_memory=True),
    }
    ways = {name: functools.partial(time_a_batch, each) for name, each in loaders.items()}
    report_benchmark(
        compare(ways, ROUNDS), bytes=BATCH * image.nbytes, rounds=ROUNDS, workers=WORKERS
    )


main()
