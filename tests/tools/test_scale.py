#!/usr/bin/python3 -B
# SPDX-License-Identifier: MIT
"""Listing a great deal, and listing what is changing."""

import json
import subprocess

from harness import (
    CTL,
    MIB,
    STAT,
    THP,
    equal,
    main,
    new_pool,
    run,
    scratch,
    start,
    until,
    view,
)


def test_100000_buffers_are_listed_in_short_calls_that_grow_linearly():
    owner = new_pool(size=8 * MIB, pages=THP)
    trace = scratch() / "trace"
    held = 0
    for count in 10000, 100000:
        owner.do("alloc", 64, count - held)
        held = count
        done = run("strace", "-e", "ioctl", "-o", trace, STAT, "--buffers", "-Jo", "id,pids")
        calls = [line for line in trace.read_text().splitlines() if "0xb9" in line]
        records = [int(call.rsplit("= ", 1)[1]) for call in calls]
        # Each buffer is read twice: in the pool's list, and in its holder's.
        assert 2 * count <= sum(records) < 2 * count + 10
        assert max(records) <= 256 and len(calls) < 2 * count / 256 + 20, len(calls)
        rows = json.loads(done.stdout)["buffers"]
        equal(len({row["id"] for row in rows if row["pids"] == [owner.pid]}), count)


def test_a_reader_that_stalls_does_not_stall_the_pool():
    owner = new_pool()
    owner.do("alloc", 64, 10000)
    reader = start(STAT, "--buffers", stdout=subprocess.PIPE)
    reader.stdout.readline()
    owner.do("alloc", 64, 100)
    equal(len(reader.stdout.readlines()), 10000)


def test_a_pool_is_listed_while_it_grows_and_while_it_is_freed():
    # Base pages, so that either takes long enough to be seen.
    script = 'while :; do "$0" create slow -qs 256M --pages base; "$0" remove -q slow; done'
    stop = scratch() / "stop"
    churn = start("sh", "-ec", script.replace(":", f"[ ! -e {stop} ]"), CTL)
    seen = set()

    def both_seen():
        seen.update(pool["state"] for pool in view("pools", "--all"))
        return seen >= {"growing", "freeing"}

    until(both_seen)
    stop.touch()
    equal(churn.wait(), 0)


main(globals(), vm_only=True)
