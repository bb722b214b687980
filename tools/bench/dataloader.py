# SPDX-License-Identifier: MIT
"""The dataloader rows of the benchmark: PyTorch's collate and sharing against pinpool's.

Prints a JSON list of rows. The times are nanoseconds a batch, as the trainer sees them.
"""

import argparse
import functools
import io
import json
import time
from collections.abc import Callable
from typing import Any

import numpy
import torch
from PIL import Image
from rows import Row, compare
from torch.utils.data import DataLoader, Dataset, default_collate

import pinpool
import pinpool.torch

SIDE = 224
TOKENS = 1024
WORKERS = 2
PREFETCH = 2
# Those that the workers prepare, the trainer's own, and the one before it.
BATCHES_IN_FLIGHT = WORKERS * PREFETCH + 2

Sample = tuple[torch.Tensor, int]


class Samples(Dataset[Sample]):
    """A dataset whose batches differ only in their labels, so that they can be checked."""

    batch_size: int
    batches: int
    target: float

    def __len__(self) -> int:
        return self.batches * self.batch_size


class Images(Samples):
    """Costs nothing to read, so that what is timed is collating and sharing."""

    batch_size, batches, target = 64, 40, 3

    def __init__(self) -> None:
        self.image = torch.ones(3, SIDE, SIDE)

    def __getitem__(self, index: int) -> Sample:
        return self.image, index


class Jpegs(Samples):
    """Files in memory, which are decoded and made into floats as by torchvision's ToTensor."""

    batch_size, batches, target = 64, 16, 2

    def __init__(self) -> None:
        random = numpy.random.default_rng(0)
        self.files = []
        for _ in range(self.batch_size):
            # Enlarged noise takes about 20 KiB, as a photograph of this size does.
            noise = Image.fromarray(random.integers(256, size=(32, 32, 3), dtype=numpy.uint8))
            file = io.BytesIO()
            noise.resize((SIDE, SIDE)).save(file, "JPEG", quality=90)
            self.files.append(file.getvalue())

    def __getitem__(self, index: int) -> Sample:
        image = Image.open(io.BytesIO(self.files[index % self.batch_size]))
        pixels = torch.from_numpy(numpy.array(image)).permute(2, 0, 1).contiguous()
        return pixels.float().div_(255), index


class Tokens(Samples):
    """Rows of a table of token ids."""

    batch_size, batches, target = 32, 200, 4

    def __init__(self) -> None:
        self.ids = torch.randint(50000, (self.batch_size, TOKENS))

    def __getitem__(self, index: int) -> Sample:
        return self.ids[index % self.batch_size], index


ROWS: dict[str, Callable[[], Samples]] = {
    "dataloader": Images,
    "dataloader-jpeg": Jpegs,
    "dataloader-tokens": Tokens,
}


def make_loader(samples: Samples, collate: Callable[[Any], Any] | None) -> DataLoader[Sample]:
    return DataLoader(
        samples,
        batch_size=samples.batch_size,
        num_workers=WORKERS,
        prefetch_factor=PREFETCH,
        persistent_workers=True,
        multiprocessing_context="fork",
        collate_fn=collate,
    )


def skim(tensor: torch.Tensor) -> float:
    """Reads a value from each 4 KiB, as any use of a batch must."""
    return tensor.view(-1)[:: 4096 // tensor.itemsize].sum().item()


def time_epoch(loader: DataLoader[Sample], expected: float) -> float:
    start = time.perf_counter_ns()
    for number, (inputs, labels) in enumerate(loader):
        if skim(inputs) != expected or labels[0].item() != number * len(labels):
            raise SystemExit("a batch arrived with the wrong contents")
    return (time.perf_counter_ns() - start) / len(loader)


def measure(name: str, rounds: int, batches: int | None) -> Row:
    samples = ROWS[name]()
    samples.batches = batches or samples.batches
    inputs, _ = default_collate([samples[i] for i in range(samples.batch_size)])
    expected, batch_bytes = skim(inputs), inputs.nbytes
    del inputs
    pool = pinpool.Pool((BATCHES_IN_FLIGHT + 1) * batch_bytes, title="dataloader benchmark")
    baseline, ours = (
        functools.partial(time_epoch, make_loader(samples, collate), expected)
        for collate in (None, pinpool.torch.Collate(pool))
    )
    return compare(name, baseline, ours, samples.target, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(ROWS)} (all)")
    parser.add_argument("--rounds", type=int, default=9, help="timed epochs of each (9)")
    parser.add_argument("--batches", type=int, help="batches in an epoch (16 to 200, by row)")
    args = parser.parse_args()
    if args.rounds < 1 or (args.batches is not None and args.batches < 1):
        parser.error("it takes at least 1 round of 1 batch")
    for name in set(args.names) - ROWS.keys():
        parser.error(f"there is no row {name!r}")

    # The trainer's own threads would only compete with the workers.
    torch.set_num_threads(1)
    print(json.dumps([measure(name, args.rounds, args.batches) for name in args.names or ROWS]))


if __name__ == "__main__":
    main()
