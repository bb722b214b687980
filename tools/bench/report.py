# SPDX-License-Identifier: MIT
"""The tables of a run of "make bench". Run as a program, it writes them into the manual.

A table replaces whatever stands between <!-- bench:NAME --> and <!-- bench:end -->.
"""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from chart import draw

Row = dict[str, Any]

SOURCE = Path(os.environ["PINPOOL_SRC"])
RESULTS = Path(os.environ["PINPOOL_BUILD"]) / "bench.json"
PAGES = ["README.md", "docs/performance.md"]

# The summary. Each piece of work has a row against the usual way and one against
# the best peer, each with the name of its baseline, or None if there is no such row.
Side = tuple[str, str] | None
WORK: list[tuple[str, Side, Side]] = [
    (
        "2 GiB allocated and faulted in",
        ("ready", "`MAP_POPULATE`"),
        ("ready-limit", "huge pages and threads, tuned by hand"),
    ),
    (
        "Another process attaches to it",
        ("attach", "`shmat`"),
        ("attach-tuned", "`mmap` of a memfd on huge pages"),
    ),
    (
        "A cached 2 GiB file read into new memory",
        ("load", "`MAP_POPULATE`, then `read`"),
        ("load-limit", "threads that fill each huge page, tuned by hand"),
    ),
    (
        "A 1.5 GiB model's first load",
        ("load-mmap", "safetensors' `mmap`, which copies nothing"),
        ("load-peer", "Run:ai's streamer or fastsafetensors, tuned"),
    ),
    ("The same model in a second process", ("load-again", "safetensors' `mmap`"), None),
    (
        "1 MiB handed to another process",
        ("batch-1m", "a fresh POSIX segment"),
        ("batch-iceoryx", "iceoryx2, both from Python"),
    ),
    (
        "32 MiB handed to another process",
        ("batch-32m", "a fresh POSIX segment"),
        ("batch-limit", "a mapped ring with no safety"),
    ),
    ("A DataLoader batch of ready images", ("dataloader", "PyTorch's default"), None),
    ("A DataLoader batch of JPEGs", ("dataloader-jpeg", "PyTorch's default"), None),
    ("A DataLoader batch of token ids", ("dataloader-tokens", "PyTorch's default"), None),
]


def table(head: list[str], lines: list[list[str]]) -> str:
    text = [f"| {' | '.join(cells)} |" for cells in [head, *lines]]
    text.insert(1, "|---" * len(head) + "|")
    return "\n".join(text)


def figure(value: float, digits: int) -> str:
    """So many significant digits, and never an exponent."""
    return f"{float(f'{value:.{digits}g}'):,g}"


def duration(ns: float) -> str:
    for unit, size in ("s", 1e9), ("ms", 1e6), ("µs", 1e3):
        if ns >= size * 0.9995:
            return f"{figure(ns / size, 3)} {unit}"
    return f"{figure(ns, 3)} ns"


def verdict(target: float | None, missed: bool) -> str:
    return f"{target:g}{', missed' if missed else ''}" if target else ""


def summary_table(rows: list[Row]) -> str:
    ratios = {row["name"]: row["ratio"] for row in rows if row["backend"] == "memfd"}

    def cell(side: Side) -> str:
        if not side:
            return ""
        name, baseline = side
        return f"**{figure(ratios[name], 2)}** ({baseline})" if name in ratios else "not run"

    return table(
        ["Work", "Times as fast as the usual way", "Times as fast as the best peer"],
        [[work, cell(usual), cell(best)] for work, usual, best in WORK],
    )


def row_cells(row: Row) -> list[str]:
    target = row.get("target")
    return [
        row["name"],
        f"{row['backend']}{', emulated' if row['emulated'] else ''}",
        *(
            f"{duration(row[f'{side}_ns'])} ({row[f'{side}_spread']:.0%})"
            for side in ("baseline", "pinpool")
        ),
        figure(row["ratio"], 3),
        verdict(target, row["ratio"] < (target or 0)),
    ]


def measure_cells(row: Row) -> list[str]:
    value = figure(row["value"], 4)
    return [row["name"], row["backend"], value, row["unit"], verdict(row["target"], row["missed"])]


def blocks(results: dict[str, Any]) -> dict[str, str]:
    return {
        "host": f"The host has {results['host']}.",
        "summary": summary_table(results["rows"]),
        "rows": table(
            ["Row", "Back end", "Baseline", "pinpool", "Ratio", "Target"],
            [row_cells(row) for row in results["rows"]],
        ),
        "measures": table(
            ["Measure", "Back end", "Value", "Unit", "Target"],
            [measure_cells(row) for row in results["measures"]],
        ),
    }


def print_report(results: dict[str, Any]) -> None:
    print(*blocks(results).values(), sep="\n\n")


def publish(results: dict[str, Any]) -> None:
    texts = blocks(results)
    marked = re.compile(r"(<!-- bench:(\w+) -->\n).*?(<!-- bench:end -->)", re.DOTALL)
    for name in PAGES:
        page = SOURCE / name
        text, count = marked.subn(
            lambda match: f"{match[1]}\n{texts[match[2]]}\n\n{match[3]}",
            page.read_text(encoding="utf-8"),
        )
        if not count:
            sys.exit(f"{name} has no line <!-- bench:summary --> to put the table under")
        page.write_text(text, encoding="utf-8")
    (SOURCE / "docs/performance.svg").write_text(draw(results["rows"]))


if __name__ == "__main__":
    if not RESULTS.exists():
        sys.exit(f'there is no {RESULTS}; run "make bench" first')
    publish(json.loads(RESULTS.read_text()))
