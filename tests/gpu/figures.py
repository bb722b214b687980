# SPDX-License-Identifier: MIT
"""Prints the benchmarks of a GPU record as the table that the manual shows."""

import json
import sys
from pathlib import Path

# The step, its heading, and whether its figure is a time or a rate.
COLUMNS = [
    ("ready", "Ready", "ms"),
    ("second-process", "Second process", "ms"),
    ("copy-to-gpu", "To the GPU", "GB/s"),
    ("copy-from-gpu", "From the GPU", "GB/s"),
    ("file-to-gpu", "File to GPU", "GB/s"),
    ("loader", "Loader", "batches/s"),
]


def cell(result, name, unit):
    way = result["ways"].get(name)
    if not way:
        return ""
    if "error" in way:
        return "failed"
    seconds = way["seconds"]
    value = {"ms": 1e3 * seconds, "GB/s": result["bytes"] / seconds / 1e9, "batches/s": 1 / seconds}
    figure = f"{value[unit]:.{0 if value[unit] >= 100 else 1}f} ({way['spread']:.0%})"
    return figure if name == "pinpool" else f"{figure}, **{way['ratio']:.2f}**"


def table(record):
    if record["rehearsal"]:
        sys.exit("This is the record of a rehearsal, whose figures mean nothing.")
    results = {step: record["steps"][step]["result"] for step, _, _ in COLUMNS}
    rows = [["Memory", *(f"{heading}, {unit}" for _, heading, unit in COLUMNS)]]
    rows.append(["---"] * len(rows[0]))
    for name in results["ready"]["ways"]:
        rows.append([name, *(cell(results[step], name, unit) for step, _, unit in COLUMNS)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


print(table(json.loads(Path(sys.argv[1]).read_text())), end="")
