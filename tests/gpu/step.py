# SPDX-License-Identifier: MIT
"""What a step's program learns from the runner, and how it hands back its result."""

import json
import os
import sys

REHEARSAL = not os.environ.get("PINPOOL_TEST_GPU")


def report(result, passed=True):
    """Ends the program. Without the runner, the result goes to standard output."""
    with open(os.environ.get("PINPOOL_STEP_RESULT", "/dev/stdout"), "w") as file:
        json.dump(result, file)
    sys.exit(not passed)


def report_benchmark(ways, **conditions):
    report(conditions | {"ways": ways}, not any("error" in way for way in ways.values()))
