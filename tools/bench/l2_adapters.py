# SPDX-License-Identifier: MIT
"""The rows cache-lmcache*: pinpool's L2 adapter against LMCache's own, timed by LMCache's code.

The peers are the adapters that share objects between processes and need no server or device.
Each row's baseline is the peer that is fastest in that row.
"""

import argparse
import contextlib
import itertools
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from lmcache.cli.commands.bench.l2_adapter_bench import data, runner
from lmcache.v1.distributed.l2_adapters import create_l2_adapter
from lmcache.v1.distributed.l2_adapters.config import parse_args_to_l2_adapters_config
from rows import make_row, take_turns

# A sample stores this many batches and then loads them, so that they leave the CPU's caches.
BATCHES = 8
TARGET = 3


class Side:
    """One adapter, and the nanoseconds per batch of each of its samples."""

    def __init__(self, settings: dict[str, Any], keys: int, size: int) -> None:
        arguments = argparse.Namespace(l2_adapter=[json.dumps(settings)])
        self.adapter = create_l2_adapter(parse_args_to_l2_adapters_config(arguments).adapters[0])
        self.folder, self.keys, self.size = settings.get("base_path"), keys, size
        self.memory = data.make_aligned_tensor(2 * keys * size, 4096)
        self.first_keys = itertools.count(step=keys)
        self.stores: list[float] = []
        self.loads: list[float] = []

    def time(self, bench: Any, batches: list[Any], objects: Any) -> float:
        result = bench(
            self.adapter,
            in_flight=1,
            num_keys=self.keys,
            data_size=self.size,
            rounds=BATCHES,
            keys_for_round=lambda number: [batches[number]],
            objs_for_round=lambda number: [objects],
            log=lambda line: None,
        )
        if result.total_success != BATCHES * self.keys:
            sys.exit(f"{self.adapter} moved only {result.total_success} objects")
        return float(statistics.mean(result.round_durations)) * 1e9

    def sample(self) -> float:
        batches = [
            data.make_object_keys(self.keys, key_offset=next(self.first_keys))
            for _ in range(BATCHES)
        ]
        stored = data.make_memory_objects(self.memory, self.keys, self.size, 0)
        loaded = data.make_memory_objects(
            self.memory, self.keys, self.size, self.keys * self.size, fill_offset=1
        )
        self.stores.append(self.time(runner.bench_store, batches, stored))
        self.loads.append(self.time(runner.bench_load, batches, loaded))
        if not data.verify_round_trip(batches[-1], stored, loaded, lambda line: None):
            sys.exit(f"{self.adapter} loaded other bytes than it stored")
        # The peers' files are removed untimed, whereas pinpool evicts while it is timed.
        for file in Path(self.folder).glob("*") if self.folder else ():
            file.unlink()
        return self.stores[-1] + self.loads[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # These two defaults are those of "lmcache bench l2".
    parser.add_argument("--num-keys", type=int, default=32)
    parser.add_argument("--data-size-kb", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    keys, size = args.num_keys, args.data_size_kb << 10

    with contextlib.ExitStack() as stack:

        def folder(parent: str | None = None) -> str:
            return stack.enter_context(tempfile.TemporaryDirectory(dir=parent))

        native = {"type": "fs_native"}
        settings: dict[str, dict[str, Any]] = {
            "fs on tmpfs": {"type": "fs", "base_path": folder("/dev/shm")},
            "fs_native on tmpfs": {**native, "base_path": folder("/dev/shm")},
            "fs_native on tmpfs, without reader threads": {
                **native,
                "base_path": folder("/dev/shm"),
                "num_read_workers": 0,
            },
            "fs_native in the page cache": {**native, "base_path": folder("/var/tmp")},
            "pinpool": {
                "type": "plugin",
                "module_path": "pinpool.integrations.lmcache",
                "class_name": "PinpoolAdapter",
                "adapter_params": {
                    "cache": {"name": f"{folder()}/cache", "size": 2 * BATCHES * keys * size}
                },
            },
        }
        sides = [Side(setting, keys, size) for setting in settings.values()]
        for side in sides:
            stack.callback(side.adapter.close)
        totals = take_turns([side.sample for side in sides], args.rounds)

    rows = []
    for name, samples, target in (
        ("cache-lmcache", totals, TARGET),
        ("cache-lmcache-store", [side.stores[-args.rounds :] for side in sides], None),
        ("cache-lmcache-load", [side.loads[-args.rounds :] for side in sides], None),
    ):
        *peers, ours = samples
        best = min(peers, key=statistics.median)
        print(f"{name}: the fastest peer is {list(settings)[peers.index(best)]}", file=sys.stderr)
        rows.append(make_row(name, best, ours, target))
    print(json.dumps(rows))


if __name__ == "__main__":
    main()
