# SPDX-License-Identifier: MIT
"""The command "python -m pinpool run", which puts a script's DataLoaders on pinpool.

This process becomes an ordinary Python that runs the script, so its arguments, signals
and exit status need no imitation. _startup/sitecustomize.py does the rest, in that Python
and in each one that it starts.
"""

import os
import sys
from typing import NoReturn

USAGE = """\
usage: python -m pinpool run [--baseline] SCRIPT [ARGUMENT...]
       python -m pinpool run [--baseline] -m MODULE [ARGUMENT...]
       torchrun [OPTION...] -m pinpool run [--baseline] SCRIPT [ARGUMENT...]

Runs an unchanged PyTorch program with the batches of its DataLoaders in pinpool's
memory. At the end, it says what it did and how long the program waited for batches.

  --baseline  leave the DataLoaders as they are, and only measure them"""


def _refuse(problem: str) -> NoReturn:
    print(f"pinpool: {problem}\n{USAGE}", file=sys.stderr)
    sys.exit(2)


def _interpreter_options() -> list[str]:
    """What stood between "python" and "-m pinpool", which may be written as in "-umpinpool"."""
    *options, last = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    if options and not last.startswith("-"):
        last = options.pop()
    switches = last.partition("m")[0]
    return [*options, switches] if switches.startswith("-") and switches != "-" else options


def main() -> None:
    command, program = sys.argv[1:2], sys.argv[2:]
    if {"-h", "--help"} & {*command, *program[:1]}:
        print(USAGE)
        return
    if command != ["run"]:
        _refuse(f"unknown command {command[0]!r}" if command else "give a command")
    mode = "baseline" if program[:1] == ["--baseline"] else "pool"
    if mode == "baseline":
        del program[0]
    if program in ([], ["-m"]):
        _refuse("give a script or a module to run")
    if program[0].startswith("-") and program[0] != "-m":
        _refuse(f"unknown option {program[0]!r}")
    if sys.flags.ignore_environment or sys.flags.no_site:
        _refuse("run cannot work under Python's options -E, -I and -S")

    startup = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, os.getenv("PYTHONPATH")]))
    os.environ["PINPOOL_RUN"] = f"{mode} {os.getpid()}"
    os.execv(sys.executable, [sys.executable, *_interpreter_options(), *program])


if __name__ == "__main__":
    main()
