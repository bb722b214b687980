#!/usr/bin/python3 -B
# SPDX-License-Identifier: MIT
"""The overview, --watch and the progress bar, on a terminal and off one."""

import json
import os
import re
import signal
import subprocess

from harness import CTL, IN_VM, MIB, STAT, equal, main, new_pool, run, says, scratch, start
from terminal import Terminal

LEAVE_SCREEN = "\x1b[?25h\x1b[?1049l"


def test_the_overview_is_one_screen_and_keeps_the_largest_pools():
    for index in range(22):
        new_pool(f"pool{index}", 64 << 10)
    new_pool("largest-" + "x" * 200, 32 * MIB)
    lines = Terminal(STAT).finish().splitlines()
    assert sum(len(line) // 81 + 1 for line in lines) < 24, lines
    says("\n".join(lines), "largest-xxx", "more; pinpool-stat --pools lists all")
    assert all(len(line) <= 80 for line in lines if not line.startswith("pinpool-stat:")), lines
    says(run(STAT).stdout, "pool0 ", "pool21 ", "x" * 200)


def test_watch_redraws_the_bars_and_q_restores_the_terminal():
    owner = new_pool()
    terminal = Terminal(STAT, "--watch=100ms", "--pools", "--pool", owner.pool, columns=120)
    terminal.expect(r"\[-{10}\] +0%")
    assert not terminal.echoes()
    owner.do("alloc", 2 * MIB)
    terminal.expect(r"\[#{5}-{5}\] +50%")
    os.write(terminal.master, b"q")
    says(terminal.finish(), LEAVE_SCREEN)
    assert terminal.echoes()


def test_watch_follows_a_resize_a_suspension_and_an_interrupt():
    terminal = Terminal(STAT, "--watch=1h", "--nodes")
    terminal.expect("q quits")
    terminal.resize(30, 31)
    terminal.expect("q quits")
    lines = terminal.expect(r"\x1b\[J").split("\x1b[K\r\n")
    equal(max(map(len, lines)), 30)
    terminal.process.send_signal(signal.SIGTSTP)
    os.waitpid(terminal.process.pid, os.WUNTRACED)
    assert terminal.echoes()
    terminal.process.send_signal(signal.SIGCONT)
    says(terminal.expect("q quits"), LEAVE_SCREEN)
    os.write(terminal.master, b"\x03")
    says(terminal.finish(), LEAVE_SCREEN)
    assert terminal.echoes()


def test_watch_into_a_pipe_is_one_document_after_another():
    owner = new_pool()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    watcher = start(STAT, "-Jw100ms", "-P", owner.pool, "-P", "absent", **pipes)
    for _ in range(3):
        text = b"".join(iter(watcher.stdout.readline, b"}\n")) + b"}"
        equal(json.loads(text)["pools"][0]["id"], owner.pool)
    watcher.kill()
    equal(watcher.stderr.read().count(b"no pool matches"), 1)


if IN_VM:

    def test_preload_draws_a_bar_only_on_a_terminal():
        files = [scratch() / "weights" for _ in range(3)]
        for file in files:
            file.write_bytes(bytes(8 * MIB))
        text = Terminal(CTL, "preload", files[0], columns=60).finish()
        bars = re.findall(r"\r(\[[#-]+\] +\d+% +\S+ of [^\x1b]+)\x1b\[K", text)
        assert bars and max(map(len, bars)) < 60, text
        says(text, f"\r\x1b[K{files[0]}: loaded 8M")
        equal(Terminal(CTL, "preload", "--quiet", files[1]).finish(), "")
        equal(run(CTL, "preload", files[2]).stderr, "")


main(globals())
