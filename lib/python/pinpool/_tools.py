# SPDX-License-Identifier: MIT
"""The commands that pip installs. Each hands its process over to the real program."""

import os
import signal
import sys
from functools import partial
from pathlib import Path


def _run(name: str) -> None:
    program = Path(__file__).with_name("bin") / name
    if not program.exists():
        sys.exit(
            f"{name} was not built when pip compiled pinpool; install the development files of "
            "libkmod and libsmartcols and reinstall it with --no-cache-dir, or use the wheel"
        )
    # Python ignores these two, and the program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [name, *sys.argv[1:]])


stat = partial(_run, "pinpool-stat")
ctl = partial(_run, "pinpool-ctl")
bench = partial(_run, "pinpool-bench")
