# SPDX-License-Identifier: MIT
"""What the tests of the tools share: running them, holding pools, and printing TAP."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PINPOOL_BUILD", SOURCE / "build"))
STAT = str(BUILD / "pinpool-stat")
CTL = str(BUILD / "pinpool-ctl")
IN_VM = os.environ.get("PINPOOL_VM") == "1"
TIMEOUT = 120

KIB, MIB = 1 << 10, 1 << 20
THP, HUGETLB, BASE = 1, 2, 3

# Arguments of subprocess.Popen that run a program as one of the guest's users.
DEVICE_GID = 61001
TESTER = {"user": 61000, "group": 61000, "extra_groups": [DEVICE_GID]}
NEIGHBOUR = {"user": 61002, "group": 61002, "extra_groups": [DEVICE_GID]}
OUTSIDER = {"user": 65534, "group": 65534, "extra_groups": []}

# Undone when the test in hand ends.
cleanup = ExitStack()


class Skip(Exception):
    pass


def equal(got, expected):
    assert got == expected, f"got {got!r}, expected {expected!r}"


def has(row, **expected):
    equal({key: row[key] for key in expected}, expected)


def says(text, *phrases):
    for phrase in phrases:
        assert phrase in text, f"{phrase!r} is not in:\n{text}"


def only(rows):
    assert len(rows) == 1, f"expected one of {rows!r}"
    return rows[0]


def until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def scratch(parent=None):
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=parent)))
    folder.chmod(0o1777)
    return folder


def run(*argv, status=0, env=None, **popen):
    """Fails on output that is not UTF-8, and on another exit status unless that is None."""
    argv = [arg if isinstance(arg, bytes) else str(arg) for arg in argv]
    done = subprocess.run(
        argv, capture_output=True, timeout=TIMEOUT, env={**os.environ, **(env or {})}, **popen
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert status in (None, done.returncode), (
        f"{argv} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    )
    return done


def stat(*args, **options):
    return json.loads(run(STAT, "--json", *args, **options).stdout)


def view(name, *args, **options):
    return stat(f"--{name}", *args, **options)[name]


def pool_named(name):
    return only(view("pools", "--pool", name))


def parse_metrics(text):
    from prometheus_client.openmetrics.parser import text_string_to_metric_families

    # The stricter of its two parsers, which differs only in wanting this last line.
    # It also wants a counter's heading without the ending that its samples have.
    text = re.sub(r"^(# \w+ \w+)_total ", r"\1 ", text, flags=re.MULTILINE)
    families = text_string_to_metric_families(text + "# EOF\n")
    samples = [sample for family in families for sample in family.samples]
    equal(len({(s.name, *s.labels.items()) for s in samples}), len(samples))
    return samples


def start(*argv, **popen):
    process = cleanup.enter_context(subprocess.Popen([str(arg) for arg in argv], **popen))
    cleanup.callback(process.kill)
    return process


class Holder:
    """A running holder.c. argv is the command that starts it."""

    def __init__(self, argv=(BUILD / "tests/tools/holder",), **popen):
        self.process = start(*argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **popen)
        self.pid = self.process.pid
        self.popen = popen

    def begin(self, command, first=0, second=0, text=""):
        line = f"{command} {first} {second} {os.fsencode(text).hex()}\n"
        self.process.stdin.write(line.encode())
        self.process.stdin.flush()

    def answer(self):
        line = self.process.stdout.readline().decode()
        assert line and not line.startswith("error"), line or "the holder has ended"
        return [int(word) if word.isdigit() else word for word in line.split()]

    def do(self, *args, **text):
        self.begin(*args, **text)
        return self.answer()

    def enter(self, *args, **text):
        self.pool, self.member = self.do(*args, **text)[:2]
        return self

    def bring(self, read_only=False, **popen):
        """Another member of the same pool."""
        ticket = self.do("invite", int(read_only))[0]
        return Holder(**(popen or self.popen)).enter("join", text=ticket)

    def kill(self):
        self.process.kill()
        self.process.wait()


def new_pool(name="pool", size=4 * MIB, pages=BASE, **popen):
    return Holder(**popen).enter("create", size, pages, name)


def remove_all_pools():
    """Waits too, so that the next test finds the module's counters at zero."""

    def none_left():
        pools = view("pools")
        for pool in pools:
            if pool["state"] in ("persistent", "lingering"):
                run(CTL, "remove", "--quiet", "--force", "--id", pool["id"])
        return not pools

    until(none_left)
    for name in Path("/run/pinpool").glob("*"):
        name.unlink()


def set_for_now(path, value):
    """Writes to a file of /sys or /proc, and puts the old value back after the test."""
    old = Path(path).read_text()
    if "[" in old:
        old = old[old.index("[") + 1 : old.index("]")]
    cleanup.callback(Path(path).write_text, old)
    Path(path).write_text(str(value))


def set_limit(name, value):
    set_for_now(f"/sys/module/pinpool/parameters/{name}", value)


def new_cgroup(name):
    """Returns its folder, and arguments of Popen that start a program in it."""
    folder = Path("/sys/fs/cgroup") / name
    folder.mkdir(exist_ok=True)
    return folder, {"preexec_fn": lambda: (folder / "cgroup.procs").write_text("0")}


def run_test(test):
    try:
        with cleanup:
            if IN_VM:
                cleanup.callback(remove_all_pools)
            test()
    except Skip as reason:
        return "ok", f" # SKIP {reason}"
    except Exception:
        for line in traceback.format_exc().splitlines():
            print("#", line)
        return "not ok", ""
    return "ok", ""


def main(names, vm_only=False):
    """Runs the test_* functions in names, or those that hold a word of the command line."""
    if vm_only and not IN_VM:
        sys.exit("This changes the module and the host: run it with tests/vm/run.")
    os.environ.update(LC_ALL="C.UTF-8", TERM="xterm")
    os.environ["PINPOOL_BACKEND"] = "module" if IN_VM else "memfd"
    tests = [
        (name, test)
        for name, test in names.items()
        if name.startswith("test_") and any(word in name for word in sys.argv[1:] or [""])
    ]
    print(f"1..{len(tests)}")
    failed = False
    for number, (name, test) in enumerate(tests, 1):
        verdict, note = run_test(test)
        failed |= verdict != "ok"
        print(f"{verdict} {number} - {name[5:]}{note}", flush=True)
    sys.exit(failed)
