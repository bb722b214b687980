# SPDX-License-Identifier: MIT
"""Follows docs/tutorial.md as its reader does: saves each program, and types each command."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import PATIENCE, SOURCE

TUTORIAL = (SOURCE / "docs/tutorial.md").read_text()
FLAGS = re.DOTALL | re.MULTILINE
PROGRAMS = re.findall(r"`(\w+\.py)`:\n\n```python\n(.*?)^```", TUTORIAL, FLAGS)
SESSION = "".join(re.findall(r"^```console\n(.*?)^```", TUTORIAL, FLAGS))
STEPS = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", SESSION, re.MULTILINE)


def comparable(text):
    """Leaves out the widths of columns, and a note that depends on the host."""
    return " ".join(re.sub(r"pinpool-stat: the module is not loaded.*", "", text).split())


def type_in(shell, command):
    print(f"{command}\necho status $?", file=shell.stdin, flush=True)
    said = ""
    while not (line := shell.stdout.readline()).startswith("status "):
        assert line, "the shell has ended"
        said += line
    assert int(line.split()[1]) == (128 + signal.SIGKILL if "--crash" in command else 0), said
    return said


@pytest.mark.patience(10 * PATIENCE)
def test_each_command_prints_what_the_tutorial_shows(tmp_path):
    assert len(PROGRAMS) == TUTORIAL.count("```python") and len(STEPS) == SESSION.count("$ ")
    for name, source in PROGRAMS:
        (tmp_path / name).write_text(source)
    path = [str(Path(sys.executable).parent), os.environ["PINPOOL_BUILD"], os.environ["PATH"]]
    with subprocess.Popen(
        ["bash"],
        cwd=tmp_path,
        env=os.environ | {"PATH": os.pathsep.join(path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            for command, expected in STEPS:
                said = type_in(shell, command)
                pattern = re.escape(comparable(expected)).replace(re.escape("..."), ".*")
                assert re.fullmatch(pattern, comparable(said)), f"$ {command}\n{said}"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
