# SPDX-License-Identifier: MIT
import contextlib
import multiprocessing
import os
import random
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

KIB, MIB = 1 << 10, 1 << 20
PATIENCE = 150 if os.environ.get("PINPOOL_VM") else 60
SOURCE = Path(__file__).resolve().parents[2]
FORK = multiprocessing.get_context("fork")


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def filled(pool, data):
    buffer = pool.alloc(len(data))
    buffer[:] = data
    return buffer


def scribble(pool):
    """Overwrites whatever of the pool is free."""
    held = []
    while free := pool.stats().largest_free:
        held.append(filled(pool, b"\xee" * free))


def wait_for(condition, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def is_mapped(address):
    """Whether a shared mapping, such as a pool's, covers the address."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, rights = line.split()[:2]
        start, end = (int(bound, 16) for bound in span.split("-"))
        if start <= address < end:
            return rights.endswith("s")
    return False


@contextlib.contextmanager
def fails_with(code, match=None):
    with pytest.raises(OSError, match=match) as caught:
        yield caught
    assert caught.value.errno == code


class Child:
    """Runs function(pipe, *args) in another process; this object is the pipe's other end."""

    def __init__(self, function, *args, context=FORK):
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=function, args=(theirs, *args))
        self.process.start()
        theirs.close()

    def send(self, value=None):
        self.pipe.send(value)

    def recv(self):
        assert self.pipe.poll(PATIENCE)
        return self.pipe.recv()

    def join(self):
        self.process.join(PATIENCE)
        assert self.process.exitcode == 0

    def kill(self):
        self.process.kill()
        self.process.join()


def run_python(source, *args, python=sys.executable, **options):
    """The output of a new interpreter, which must end well and print no complaint."""
    command = [python, "-c", textwrap.dedent(source), *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
