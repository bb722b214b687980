# SPDX-License-Identifier: MIT
"""What "make bench" runs: every row on both back ends, into build/bench.*."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from chart import draw

Row = dict[str, Any]

SOURCE = Path(os.environ["PINPOOL_SRC"])
BUILD = Path(os.environ["PINPOOL_BUILD"])
BENCH = str(BUILD / "pinpool-bench")
VM = [str(SOURCE / "tests/vm/run"), "--timeout", "3000"]
DATALOADER = ["make", "-s", "--no-print-directory", "bench-dataloader"]
SMALL = ["--size", "512M", "--buffers", "100000"]


def run(command: list[str], backend: str) -> list[Row]:
    print("running", *command, "on", backend, file=sys.stderr)
    output = subprocess.run(
        command,
        env={**os.environ, "PINPOOL_BACKEND": backend},
        stdout=subprocess.PIPE,
        check=True,
    ).stdout
    rows: list[Row] | Row = json.loads(output)
    return rows if isinstance(rows, list) else [rows]


def duration(ns: float) -> str:
    for unit, size in ("s", 1e9), ("ms", 1e6), ("µs", 1e3):
        if ns >= size * 0.9995:
            return f"{ns / size:.3g} {unit}"
    return f"{ns:.3g} ns"


def place(row: Row) -> str:
    return f"{row['backend']}{', emulated' if row['emulated'] else ''}"


def print_tables(rows: list[Row], measures: list[Row]) -> None:
    print("| Row | Back end | Baseline | pinpool | Ratio | Target |")
    print("|---|---|---|---|---|---|")
    for row in rows:
        target = row.get("target")
        verdict = f"{target:g}" if target else ""
        if target and row["ratio"] < target:
            verdict += ", missed"
        sides = [
            f"{duration(row[f'{side}_ns'])} ({row[f'{side}_spread']:.0%})"
            for side in ("baseline", "pinpool")
        ]
        cells = [row["name"], place(row), *sides, f"{row['ratio']:.3g}", verdict]
        print("|", " | ".join(cells), "|")

    print("\n| Measure | Back end | Value | Unit | Target |")
    print("|---|---|---|---|---|")
    for row in measures:
        cells = [row["name"], row["backend"], row["value"], row["unit"], row["target"]]
        print("|", " | ".join(map(str, cells)), "|")


def main() -> None:
    with_iceoryx = BUILD / "bench/pinpool-bench"
    native = str(with_iceoryx) if with_iceoryx.exists() else BENCH
    if os.access("/dev/pinpool", os.R_OK | os.W_OK):
        module = [native, "--json"]
    else:
        module = [*VM, "--memory", "8G", "--", BENCH, "--json", *SMALL]

    rows = run([native, "--json"], "memfd")
    rows += [{**row, "target": 3} for row in run(DATALOADER, "memfd")]
    rows += run(module, "module")
    measures = run([BENCH, "--json", "--measures"], "memfd")
    # The pool's overhead is too small to see in a smaller one.
    measures += run([*module, "--measures", "--size", "2G"], "module")

    order = list(dict.fromkeys(row["name"] for row in rows))
    rows.sort(key=lambda row: order.index(row["name"]))
    (BUILD / "bench.json").write_text(json.dumps(rows, indent=1) + "\n")
    (BUILD / "bench-measures.json").write_text(json.dumps(measures, indent=1) + "\n")
    (BUILD / "bench.svg").write_text(draw(rows))
    print_tables(rows, measures)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))
