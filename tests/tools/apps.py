# SPDX-License-Identifier: MIT
"""Python programs and keepers for the tests of hosts without the module."""

import ast
import functools
import os
import signal
import subprocess
import sys
from pathlib import Path

from harness import BUILD, CTL, Skip, cleanup, run, scratch, start, until

NOBODY, STRANGER = 65534, 65533
# Its own PID namespace and /proc, as a container of a pod has.
BOX = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]

# Runs each line of its input, and answers with (value, errno, message, warnings).
PROGRAM = """
import os, sys, warnings
import pinpool
from pinpool import Pool, load

def become(uid):
    os.setgroups([])
    os.setgid(uid)
    os.setuid(uid)

def store(pool, label, data):
    with pool.alloc(len(data)) as buffer:
        memoryview(buffer)[:] = data
        buffer.label(label)

def pool_of(buffer):
    with pinpool.join(buffer.share()) as pool:
        return pool.stats().id

for line in sys.stdin:
    value = code = message = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            exec(line)
        except OSError as error:
            code, message = error.errno, error.strerror
    print(ascii((value, code, message, [str(w.message) for w in caught])), flush=True)
"""


@functools.cache
def can_unshare():
    return os.geteuid() == 0 and run(*BOX, "true", status=None).returncode == 0


def need_root():
    if not can_unshare():
        raise Skip("it needs root, and a kernel that lets it make namespaces")


def set_env(**values):
    """Sets variables, or unsets those that are None, until the test ends."""
    old = dict(os.environ)
    cleanup.callback(lambda: (os.environ.clear(), os.environ.update(old)))
    for key, value in values.items():
        os.environ.pop(key, None)
        if value is not None:
            os.environ[key] = str(value)


def names():
    """Gives the test a folder of names, and the memfd back end."""
    folder = scratch()
    set_env(PINPOOL_DIR=folder, PINPOOL_BACKEND="memfd", PYTHONPATH=BUILD / "python")
    return folder


def weights(data=b"weights"):
    path = scratch() / "weights"
    path.write_bytes(data)
    path.chmod(0o644)
    return str(path)


class Process:
    def __init__(self, *argv, box=False, **popen):
        if box:
            need_root()
        self.box = box
        self.process = start(*(BOX if box else []), *argv, text=True, **popen)

    @property
    def pid(self):
        outer = self.process.pid
        children = Path(f"/proc/{outer}/task/{outer}/children")
        return int(until(children.read_text)) if self.box else outer

    def kill(self, number=signal.SIGKILL):
        os.kill(self.pid, number)
        return self.process.wait()


class App(Process):
    """A Python process that runs what it is told. `before` is a command that runs it."""

    def __init__(self, box=False, user=None, before=()):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        super().__init__(*before, sys.executable, "-B", "-c", PROGRAM, box=box, **pipes)
        if user is not None:
            need_root()
            self.do(f"become({user})")

    def begin(self, code):
        print(code, file=self.process.stdin, flush=True)

    def answer(self):
        line = self.process.stdout.readline()
        assert line.startswith("("), line + self.process.stdout.read()
        value, code, message, self.warnings = ast.literal_eval(line)
        return value, code, message

    def do(self, code):
        self.begin(code)
        value, _, message = self.answer()
        assert message is None, f"{code}: {message}"
        return value

    def get(self, expression):
        return self.do(f"value = {expression}")

    def refused(self, code, errno):
        """Returns the message of the error that `code` must raise."""
        self.begin(code)
        _, got, message = self.answer()
        assert got == errno, f"{code}: expected errno {errno}, got {got}: {message}"
        return message


class Keeper(Process):
    """A running pinpool-ctl keep. `log` has what it has printed up to the last expect()."""

    def __init__(self, *args, box=False, **popen):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        super().__init__(CTL, "keep", *args, box=box, **pipes, **popen)
        self.log = ""
        self.expect("ready")

    def expect(self, phrase):
        line = ""
        while phrase not in line:
            line = self.process.stdout.readline()
            assert line, f"the keeper ended before it said {phrase!r}:\n{self.log}"
            self.log += line
