# SPDX-License-Identifier: MIT
"""Prints what the 2,000th and the 20,000th load of a small file cost, beside the first."""

import os
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

import pinpool

# Each figure is the median of this many loads.
WINDOW = 50


def measure(title: str, paths: list[Path], *, hold: bool, persistent: bool = False) -> None:
    held, costs = [], []
    for path in paths:
        began = time.process_time()
        buffer = pinpool.load(path, persistent=persistent)
        if hold:
            held.append(buffer)
        else:
            buffer.release()
        costs.append(time.process_time() - began)
    first, tenth, last = (
        statistics.median(costs[end - WINDOW : end])
        for end in (WINDOW, len(paths) // 10, len(paths))
    )
    mean = statistics.mean(costs)
    print(
        f"{title:22}first {first * 1e3:.2f} ms; at {len(paths) // 10:,} {tenth / first:.2f}x; "
        f"at {len(paths):,} {last / first:.2f}x; mean {mean / first:.2f}x; "
        f"longest {max(costs) * 1e3:.0f} ms",
        flush=True,
    )


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 20_000
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory() as top:
        paths = [Path(top, str(number)) for number in range(count)]
        for path in paths:
            path.write_bytes(bytes(1024))
        os.environ["PINPOOL_DIR"] = tempfile.mkdtemp(dir=top)
        measure("dropped", paths, hold=False)
        os.environ["PINPOOL_DIR"] = tempfile.mkdtemp(dir=top)
        # Twice as many would be more than the default vm.max_map_count allows on memfd.
        measure("held", paths[: count // 2], hold=True)
        measure("held, stale names", paths[: count // 2], hold=True)
        if pinpool.system().backend == "module":
            os.environ["PINPOOL_DIR"] = tempfile.mkdtemp(dir=top)
            measure("persistent", paths, hold=False, persistent=True)
            for path in paths:
                pinpool.unload(path)


if __name__ == "__main__":
    main()
