# SPDX-License-Identifier: MIT
"""The rows of the benchmark in which a new process loads a model's safetensors file.

The file is in the page cache. A load has ended when a value of each 4 KiB of each tensor
has been read. Prints a JSON list of rows.
"""

import argparse
import json
import mmap
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import fastsafetensors
import runai_model_streamer
import safetensors.torch
import torch
from rows import Row, compare, make_row, take_turns

import pinpool
from pinpool.torch import load_safetensors

Tensors = dict[str, torch.Tensor]
Result = TypeVar("Result")

CPUS = len(os.sched_getaffinity(0))
# A transformer's layer: attention, a gated feed-forward network and two norms, in 96 MiB.
LAYER = [(2048, 2048)] * 4 + [(5461, 2048)] * 3 + [(2048,)] * 2
# By default both peers bypass the page cache, and fastsafetensors gets no huge pages.
TUNING = {
    "FASTSAFETENSORS_ODIRECT": "0",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "RUNAI_STREAMER_FS_STRATEGY": "sync_buffered",
    "RUNAI_STREAMER_CONCURRENCY": str(CPUS),
    "RUNAI_STREAMER_CHUNK_BYTESIZE": str(2 << 20),
}


def by_fastsafetensors(path: str) -> Tensors:
    loader = fastsafetensors.SafeTensorsFileLoader(None, nogds=True, max_threads=CPUS)
    loader.add_filenames({0: [path]})
    # By default a whole file is one block, which one thread reads.
    files = loader.copy_files_to_device(max_copy_block_size=64 << 20)
    return {name: files.get_tensor(name) for name in loader.get_keys()}


def by_runai(path: str) -> Tensors:
    with runai_model_streamer.SafetensorsStreamer() as streamer:
        streamer.stream_file(path)
        return dict(streamer.get_tensors())


WAYS: dict[str, Callable[[str], Tensors]] = {
    "fastsafetensors": by_fastsafetensors,
    "Run:ai's streamer": by_runai,
    "mmap": safetensors.torch.load_file,
    "pinpool": load_safetensors,
}
PEERS = "fastsafetensors", "Run:ai's streamer"

kept: Tensors = {}


def skim(tensors: Tensors) -> dict[str, int]:
    return {
        name: int(one.view(-1).view(torch.int16)[::2048].sum()) for name, one in tensors.items()
    }


def write_model(path: str, layers: int) -> dict[str, int]:
    tensors = {
        f"layers.{layer}.{place}": torch.full(shape, layer + place / 16, dtype=torch.bfloat16)
        for layer in range(layers)
        for place, shape in enumerate(LAYER)
    }
    safetensors.torch.save_file(tensors, path)
    # Writeback would otherwise run during the samples.
    with open(path, "rb") as file:
        os.fsync(file.fileno())
    return skim(tensors)


def warm_memory(size: int) -> None:
    """Uses and frees memory, for the reason that warm_memory() in common.c gives."""
    pinpool.alloc(size).release()
    with mmap.mmap(-1, size, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(size // mmap.PAGESIZE)


def time_load(way: str, path: str, expected: dict[str, int]) -> float:
    start = time.perf_counter_ns()
    tensors = WAYS[way](path)
    found = skim(tensors)
    elapsed = time.perf_counter_ns() - start
    if found != expected:
        raise RuntimeError(f"{way} gave the wrong tensors")
    return elapsed


def keep_loaded(path: str) -> None:
    kept.update(load_safetensors(path))


def new_process() -> ProcessPoolExecutor:
    """It inherits the imports, but nothing has been loaded in it or in its parent."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))


def in_new_process(function: Callable[..., Result], *args: object) -> Result:
    with new_process() as process:
        return process.submit(function, *args).result()


def first_load(way: str, path: str, expected: dict[str, int]) -> float:
    if way != "mmap":
        in_new_process(warm_memory, (3 * os.path.getsize(path) >> 22) << 21)
    return in_new_process(time_load, way, path, expected)


def measure(path: str, expected: dict[str, int], rounds: int) -> list[Row]:
    samples = take_turns([partial(first_load, way, path, expected) for way in WAYS], rounds)
    times = dict(zip(WAYS, samples, strict=True))
    medians = {way: statistics.median(times[way]) for way in PEERS}
    print(*(f"{way} took {medians[way] / 1e6:.0f} ms" for way in PEERS), sep="\n", file=sys.stderr)

    with new_process() as first:
        first.submit(keep_loaded, path).result()
        theirs, ours = (
            partial(in_new_process, time_load, way, path, expected) for way in ("mmap", "pinpool")
        )
        return [
            make_row(
                "load-peer", times[min(PEERS, key=medians.__getitem__)], times["pinpool"], 1.5
            ),
            make_row("load-mmap", times["mmap"], times["pinpool"]),
            compare("load-again", theirs, ours, rounds=rounds),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="samples of each way (9)")
    parser.add_argument("--layers", type=int, default=16, help="of 96 MiB each (16)")
    args = parser.parse_args()
    if min(args.rounds, args.layers) < 1:
        parser.error("it takes at least 1 round and 1 layer")
    # glibc reads its settings only when a program starts.
    if TUNING.keys() - os.environ.keys():
        os.execve(sys.executable, sys.orig_argv, {**TUNING, **os.environ})

    torch.set_num_threads(1)
    disk = os.environ.get("TMPDIR", "/var/tmp")
    with tempfile.TemporaryDirectory(prefix="pinpool-bench-", dir=disk) as folder:
        path = str(Path(folder, "model.safetensors"))
        print(json.dumps(measure(path, write_model(path, args.layers), args.rounds)))


if __name__ == "__main__":
    main()
