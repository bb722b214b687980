# SPDX-License-Identifier: MIT
"""Runs the C tests or the Python tests, as the argument says, and counts their TAP."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from step import report

BUNDLE = Path(os.environ["PINPOOL_BUILD"])
BACKENDS = ["memfd", "module"] if os.access("/dev/pinpool", os.W_OK) else ["memfd"]
counts = {"backends": BACKENDS, "passed": 0, "skipped": 0, "failed": []}


def run_tap(name, *command):
    """Passes on each line as it comes, so that the log shows where a test hangs."""
    failures = len(counts["failed"])
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace") as test:
        for line in test.stdout:
            print(line, end="")
            if line.startswith("not ok") and "# SKIP" not in line:
                counts["failed"].append(f"{name}: {line.strip()}")
            elif re.match(r"(not )?ok ", line):
                counts["skipped" if "# SKIP" in line else "passed"] += 1
    if test.returncode and len(counts["failed"]) == failures:
        counts["failed"].append(f"{name}: exit status {test.returncode}")


def load_weights(backend):
    with tempfile.NamedTemporaryFile() as weights:
        Path(weights.name).write_bytes(os.urandom(100_000_003))
        expected = subprocess.check_output(["sum", "-r", weights.name]).split()[0]
        loader = subprocess.run([BUNDLE / "load_weights", weights.name], stdout=subprocess.PIPE)
    if loader.stdout.split()[-1:] == [expected]:
        counts["passed"] += 1
    else:
        counts["failed"].append(f"load_weights on {backend}")


os.environ["CMOCKA_MESSAGE_OUTPUT"] = "TAP"
for backend in BACKENDS:
    os.environ["PINPOOL_BACKEND"] = backend
    if sys.argv[1] == "c":
        for program in sorted(BUNDLE.glob("tests/lib/test_*")):
            run_tap(f"{program.name} on {backend}", "timeout", "-v", "40", program)
        load_weights(backend)
    else:
        run_tap(backend, BUNDLE / "tests/python/run-pytest", sys.executable, "gpu")
report(counts, counts["passed"] and not counts["failed"])
