# SPDX-License-Identifier: MIT
"""What "make bench" runs: every row on both back ends, into build/bench.json."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from report import RESULTS, print_report

Row = dict[str, Any]

SOURCE = Path(os.environ["PINPOOL_SRC"])
BUILD = Path(os.environ["PINPOOL_BUILD"])
BENCH = str(BUILD / "pinpool-bench")
VM = [str(SOURCE / "tests/vm/run"), "--timeout", "3000", "--memory", "8G", "--"]
SMALL = ["--size", "512M", "--buffers", "100000"]

# The rows that are not in pinpool-bench. Each of these make targets prints a
# JSON list of rows, and runs natively on memfd.
TARGETS = [
    "bench-first-load",
    "bench-handover",
    "bench-dataloader",
    "bench-paddle",
    "bench-cache",
    "bench-lmcache",
]

failures: list[str] = []


def run(command: list[str], backend: str) -> list[Row]:
    """The rows that a command prints. If it fails, the rest of the run goes on."""
    print("running", *command, "on", backend, file=sys.stderr)
    start = time.monotonic()
    result = subprocess.run(
        command,
        env={**os.environ, "PINPOOL_BACKEND": backend},
        stdout=subprocess.PIPE,
        check=False,
    )
    print(f"that took {time.monotonic() - start:.0f} s", file=sys.stderr)
    try:
        rows: list[Row] | Row | None = json.loads(result.stdout)
    except ValueError:
        rows = None
    if result.returncode or rows is None:
        failures.append(" ".join(command))
    return [rows] if isinstance(rows, dict) else rows or []


def describe_host() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    host = os.uname()
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else host.machine}) "
        f"and {memory:.0f} GiB, on Linux {host.release.split('-')[0]}"
    )


def main() -> None:
    if os.access("/dev/pinpool", os.R_OK | os.W_OK):
        module = [BENCH, "--json"]
    else:
        module = [*VM, BENCH, "--json", *SMALL]

    rows = run([BENCH, "--json"], "memfd")
    for target in TARGETS:
        rows += run(["make", "-s", "--no-print-directory", target], "memfd")
    rows += run(module, "module")
    measures = run([BENCH, "--json", "--measures"], "memfd")
    # The pool's overhead is too small to see in a smaller one.
    measures += run([*module, "--measures", "--size", "2G"], "module")

    order = list(dict.fromkeys(row["name"] for row in rows))
    rows.sort(key=lambda row: order.index(row["name"]))
    results = {"host": describe_host(), "rows": rows, "measures": measures}
    RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    print_report(results)
    if failures:
        sys.exit("these failed, so their rows may be missing:\n" + "\n".join(failures))


if __name__ == "__main__":
    main()
