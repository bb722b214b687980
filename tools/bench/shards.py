# SPDX-License-Identifier: MIT
"""Prints how long each way of reading a sharded checkpoint takes on slow file systems."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch

from pinpool.torch import load_safetensors

SERVER = Path(__file__).parents[2] / "tests/filesystems/remote.py"
SHARDS, SHARD_BYTES, ROUNDS = 8, 4 << 20, 3


def package(paths: list[Path]) -> object:
    # Its tensors are mappings of the file, and nothing is read until they are used.
    loaded = [safetensors.torch.load_file(path) for path in paths]
    return [float(tensor.max()) for shard in loaded for tensor in shard.values()], loaded


WAYS: dict[str, Callable[[list[Path]], object]] = {
    "the safetensors package": package,
    "1 shard at a time, 1 thread": lambda paths: load_safetensors(paths, threads=1),
    "1 shard at a time, 8 threads": lambda paths: [load_safetensors(p, threads=8) for p in paths],
    "8 shards, 4 threads each": lambda paths: load_safetensors(paths, threads=32),
    "the default": load_safetensors,
}


def measure(paths: list[Path]) -> dict[str, float]:
    """The median seconds of each way. Opening a file empties the kernel's cache of it."""
    samples: dict[str, list[float]] = {way: [] for way in WAYS}
    for _ in range(ROUNDS):
        for way, load in WAYS.items():
            began = time.perf_counter()
            loaded = load(paths)
            samples[way].append(time.perf_counter() - began)
            del loaded
    return {way: statistics.median(times) for way, times in samples.items()}


def main(top: Path) -> None:
    source, folder = top / "source", top / "mount"
    for made in source, folder:
        made.mkdir()
    os.environ["PINPOOL_DIR"] = str(top)
    for number in range(SHARDS):
        weights = {f"w{number}": torch.rand(SHARD_BYTES // 4)}
        safetensors.torch.save_file(weights, source / f"{number}.safetensors")
    for kind in sys.argv[1:] or ("network", "bucket", "disk"):
        with subprocess.Popen(["/usr/bin/python3", SERVER, kind, source, folder]) as server:
            try:
                while not os.path.ismount(folder):
                    if server.poll() is not None:
                        sys.exit("could not mount a FUSE file system")
                    time.sleep(0.05)
                seconds = measure(sorted(folder.iterdir()))
            finally:
                server.terminate()
        for way, taken in seconds.items():
            ratio = seconds["the safetensors package"] / taken
            print(f"{kind:9}{way:30}{taken:6.2f} s {ratio:5.1f}x", flush=True)


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch))
