# SPDX-License-Identifier: MIT
"""The ratios of the rows that have a target, as bars on a logarithmic axis."""

import math
from typing import Any

LEFT, TOP, WIDTH, LINE = 230, 34, 460, 19
TICKS = (0.1, 1, 10, 100, 1000)
COLOURS = {"memfd": "#3b7dd8", "module": "#d9822b"}


def x_of(ratio: float) -> float:
    clamped = min(max(ratio, TICKS[0]), TICKS[-1])
    return LEFT + WIDTH * math.log(clamped / TICKS[0], TICKS[-1] / TICKS[0])


def text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def line(x: float, top: float, bottom: float, colour: str) -> str:
    return f'<path d="M{x:.0f} {top:.0f}V{bottom:.0f}" stroke="{colour}"/>'


def bar(row: dict[str, Any], y: float) -> list[str]:
    start, end = sorted((x_of(1), x_of(row["ratio"])))
    emulated = ", emulated" if row["emulated"] else ""
    return [
        text(LEFT - 8, y + 12, f"{row['name']} ({row['backend']}{emulated})", "end"),
        f'<rect x="{start:.0f}" y="{y + 2:.0f}" width="{max(end - start, 1):.0f}" '
        f'height="13" fill="{COLOURS[row["backend"]]}"/>',
        line(x_of(row["target"]), y, y + 17, "#000"),
        text(max(end, x_of(row["target"])) + 5, y + 12, f"{row['ratio']:.3g}", "start"),
    ]


def draw(rows: list[dict[str, Any]]) -> str:
    rows = [row for row in rows if row.get("target")]
    bottom = TOP + LINE * len(rows)
    title = "The baseline's time over pinpool's. A black mark is the target."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 50}" '
        f'height="{bottom + 26}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(LEFT, 20, title, "start"),
    ]
    for tick in TICKS:
        parts.append(line(x_of(tick), TOP, bottom, "#ccc"))
        parts.append(text(x_of(tick), bottom + 16, f"{tick:g}", "middle"))
    for number, row in enumerate(rows):
        parts += bar(row, TOP + LINE * number)
    return "\n".join([*parts, "</svg>\n"])
