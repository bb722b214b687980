#!/usr/bin/python3 -B
# SPDX-License-Identifier: MIT
"""What pinpool-stat shows of either back end: memfd natively, the module in the VM."""

import base64
import os
import re
import signal
import time
from pathlib import Path

from harness import (
    BASE,
    CTL,
    IN_VM,
    KIB,
    MIB,
    STAT,
    Holder,
    equal,
    has,
    main,
    new_pool,
    only,
    parse_metrics,
    pool_named,
    run,
    says,
    scratch,
    stat,
    view,
)

EVIL = b'\x1b[31m\n\t"\\\xff\xc0\xaf\xed\xa0\x80\xc2\x9b\xe2\x80\xae \xc3\xa9\xe6\x97\xa5'


def test_a_pool_and_its_members_show_what_each_holds():
    owner = new_pool("weights")
    owner.do("alloc", 64 * KIB)
    reader = owner.bring(read_only=True)
    reader.do("hold", owner.do("alloc", MIB)[0])
    report = stat("--pool", owner.pool)
    has(only(report["pools"]), id=owner.pool, title="weights", uid=os.getuid(), size=4 * MIB)
    has(only(report["pools"]), used=MIB + 64 * KIB, used_percent=26.56, members=2, buffers=2)
    has(only(report["pools"]), idle_ms=None, state="active", pages="base", huge_percent=0)
    has(only(report["pools"]), backend="module" if IN_VM else "memfd", persistent=False)
    first, second = report["members"]
    has(first, pid=owner.pid, command="holder", bytes=MIB + 64 * KIB, buffers=2, read_only=False)
    has(second, pid=reader.pid, id=reader.member, bytes=MIB, buffers=1, read_only=True)
    says(Path(f"/proc/{owner.pid}/cgroup").read_text(), f":{first['cgroup']}\n")


def test_ctl_trims_a_pool_that_has_no_name_while_it_is_in_use():
    holder = new_pool("busy")
    holder.do("alloc", MIB)
    done = run(CTL, "trim", "--id", holder.pool)
    equal(done.stdout, f"pool {holder.pool}: 3M freed; it has 1M, of which 1M is in use\n")
    has(pool_named("busy"), size=MIB, members=1)
    holder.do("alloc", 3 * MIB)
    says(run(CTL, "trim", "--id", holder.pool + 1, status=1).stderr, "there is no pool")


def test_a_killed_member_is_gone_with_its_buffers():
    owner = new_pool()
    victim = owner.bring()
    victim.do("alloc", MIB)
    victim.kill()
    report = stat("--pool", owner.pool)
    has(only(report["pools"]), used=0, members=1)
    has(only(report["members"]), pid=owner.pid)


def test_buffers_labels_and_tickets_name_what_holds_them():
    owner = new_pool()
    other = owner.bring()
    [shared] = owner.do("alloc", 1000)
    owner.do("label", text="model")
    other.do("hold", shared)
    [sent] = owner.do("alloc", 2000)
    owner.do("send", other.member)
    report = stat("--all", "--pool", owner.pool)
    first, second = report["buffers"]
    has(first, id=shared, size=1000, refs=3, pids=[owner.pid, other.pid], label="model", tickets=0)
    has(second, id=sent, size=2000, refs=1, pids=[], label=None, tickets=1)
    has(only(report["labels"]), label="model", buffer=shared, size=1000)
    has(only(report["tickets"]), buffer=sent, size=2000, sender_pid=owner.pid, to_pid=other.pid)
    has(only(report["tickets"]), expires_ms=None)


def test_a_ticket_shows_how_long_ago_it_was_sent():
    owner = new_pool()
    owner.do("alloc", 1)
    owner.do("send", 0)
    time.sleep(0.3)
    owner.do("alloc", 2)
    owner.do("send", 0)
    tickets = stat("--tickets", "--pool", owner.pool)["tickets"]
    ages = {ticket["size"]: ticket["age_ms"] for ticket in tickets}
    assert 250 <= ages[1] - ages[2] <= ages[1] < 600000, ages


def test_fragmentation_counts_the_holes():
    owner = new_pool()
    owner.do("alloc", MIB, 4)
    owner.do("release", 0)
    owner.do("release", 2)
    row = only(view("fragmentation", "--pool", owner.pool))
    has(row, free=2 * MIB, largest_free=MIB, free_ranges=2, segments=1, fragmented_percent=50)


def test_filters_pick_pools_and_the_rows_inside_them():
    small, large = new_pool(f"small{os.getpid()}", 2 * MIB), new_pool("large", 6 * MIB)
    worker = large.bring()
    large.do("alloc", 100)
    [held] = worker.do("alloc", 200)
    both = view("pools", "--pid", f"{small.pid},{large.pid}", "--user", os.getuid())
    equal([pool["id"] for pool in both], [large.pool, small.pool])
    has(pool_named(f"small{os.getpid()}"), id=small.pool)
    report = stat("--all", "--pid", worker.pid)
    has(only(report["pools"]), id=large.pool)
    has(only(report["members"]), pid=worker.pid)
    has(only(report["buffers"]), id=held)
    has(only(report["users"]), pools=1, used=6 * MIB)
    equal(sum(node["used"] for node in report["nodes"]), 6 * MIB)
    equal(view("pools", "--pid", worker.pid, "--user", 4000000), [])
    says(run(STAT, "--pool", "no such", status=1).stderr, "no pool matches 'no such'")


def test_columns_are_chosen_by_heading_or_key_and_bytes_are_exact():
    owner = new_pool("two words", 1536 * KIB)

    def show(*args):
        return run(STAT, "--pool", owner.pool, *args).stdout

    equal(show("-o", "size,TITLE").split("\n"), ["SIZE TITLE", "1.5M two words", ""])
    equal(show("-nbro", "Title, max_size,IDLE"), "two\\x20words 1572864 -\n")
    equal(show("-o", "+backend").split()[:2], ["ID", "TITLE"])
    says(show("-o", "+backend"), "STATE  BACKEND")
    equal(view("pools", "--pool", owner.pool, "-o", "size,SIZE"), [{"size": 1536 * KIB}])


def evil_pool():
    owner = Holder()
    owner.do("rename", text=EVIL)
    return owner.enter("create", 4 * MIB, BASE, EVIL)


def test_no_name_can_drive_a_terminal():
    owner = evil_pool()
    for locale in "C.UTF-8", "C":
        for style in "--output-all", "--raw", "--json", "--prometheus":
            text = run(STAT, "-a", "-P", owner.pool, style, env={"LC_ALL": locale}).stdout
            assert text.replace("\n", "").isprintable(), (locale, style, text)
    shown = r'\x1b[31m\x0a\x09"\\xff\xc0\xaf\xed\xa0\x80\xc2\x9b\xe2\x80\xae é日'
    equal(run(STAT, "-P", owner.pool, "-no", "TITLE").stdout, shown + "\n")


def test_json_keeps_a_name_and_spells_out_what_is_not_utf8():
    owner = evil_pool()
    has(pool_named(owner.pool), title=EVIL.decode(errors="backslashreplace"))
    has(
        only(view("members", "-P", owner.pool)), command=EVIL[:15].decode(errors="backslashreplace")
    )


def test_prometheus_parses_the_metrics_whatever_the_names():
    owner = evil_pool()
    twin = new_pool(EVIL)
    owner.do("alloc", 4096)
    samples = parse_metrics(run(STAT, "--prometheus", "-a", "-P", EVIL).stdout)

    def value(name, **labels):
        return only(
            [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
        )

    equal(value("pinpool_pool_used_bytes", pool=str(owner.pool)), 4096)
    equal(value("pinpool_pool_used_bytes", pool=str(twin.pool)), 0)
    equal(value("pinpool_member_held_bytes", pid=str(owner.pid)), 4096)
    equal(value("pinpool_module_up"), int(os.access("/dev/pinpool", os.W_OK)))
    if IN_VM:
        equal(value("pinpool_limit_used", limit="max_bytes"), 8 * MIB)


def test_a_metrics_file_is_replaced_whole_and_readable():
    path = scratch() / "pinpool.prom"
    path.write_text("old")
    with path.open() as old:
        equal(run(STAT, f"--prometheus={path}", umask=0o022).stdout, "")
        equal(old.read(), "old")
    says(path.read_text(), "pinpool_module_up")
    equal(path.stat().st_mode & 0o777, 0o644)
    equal(list(path.parent.iterdir()), [path])
    os.mkfifo(path.with_name("pipe"))
    says(run(STAT, f"--prometheus={path.with_name('pipe')}", status=1).stderr, "not a regular")


def test_no_output_holds_a_secret():
    owner = new_pool()
    owner.do("alloc", 100)
    tickets = [owner.do("invite", 0), owner.do("invite", 1), owner.do("send")]
    secrets = {str(tickets[2][2]), f"{tickets[2][2]:x}"}
    for text, secret, _ in tickets:
        raw = bytes.fromhex(str(secret).zfill(32))
        secrets |= {text, base64.b64encode(raw)[:20].decode()}
        for half in raw[:8], raw[8:]:
            secrets |= {half.hex(), half[::-1].hex(), str(int.from_bytes(half, "little"))}
    for style in ["-b", "--output-all"], ["--json"], ["--prometheus"]:
        done = run(STAT, "--all", *style)
        says(done.stdout, str(owner.pool))
        equal([secret for secret in secrets if secret in done.stdout + done.stderr], [])


def test_a_stopped_member_does_not_stop_the_listing():
    owner = new_pool()
    os.kill(owner.pid, signal.SIGSTOP)
    has(pool_named(owner.pool), members=1)


def test_a_pool_of_another_layout_is_named_once_with_a_process_that_has_it():
    owner = new_pool(env={**os.environ, "PINPOOL_BACKEND": "memfd"})
    other = owner.bring()
    files = Path(f"/proc/{owner.pid}/fd").iterdir()
    control = next(file for file in files if "-control" in os.readlink(file))
    with control.open("r+b", buffering=0) as file:
        os.pwrite(file.fileno(), bytes([file.read(2)[1] ^ 1]), 1)
    done = run(STAT)
    pid = only(re.findall(rf"not shown: memfd pool {owner.pool} of pid (\d+)", done.stderr))
    assert int(pid) in (owner.pid, other.pid)
    has(stat(), partial=True)


def test_the_overview_says_whether_the_module_is_there():
    owner = new_pool("overview")
    done = run(STAT)
    assert re.search(rf"^ *{owner.pool} overview +\S+ +4M +0B +0% +1 +- active$", done.stdout, re.M)
    says(done.stdout, "NODE", "RESERVED")
    loaded = Path("/sys/module/pinpool").exists()
    equal("the module is not loaded" in done.stderr, not loaded)
    equal("max_user_bytes" in done.stdout, os.access("/dev/pinpool", os.W_OK))


main(globals())
