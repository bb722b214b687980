# SPDX-License-Identifier: MIT
import re

import pytest
from support import SOURCE

import pinpool

MANUAL = (SOURCE / "docs/python.md").read_text()
EXAMPLES = re.findall(r"^```python\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("number", range(len(EXAMPLES)))
def test_an_example_runs(number):
    exec(compile(EXAMPLES[number], "docs/python.md", "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("program", ["SGLang", "ComfyUI", "Paddle"])
def test_each_replacement_has_an_example_that_checks_itself(program):
    example = re.search(rf"^{program}'s .*?^```python\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)
    assert example[1] in EXAMPLES and "assert " in example[1]


def test_every_public_name_is_in_the_manual():
    classes = (pinpool.Pool, pinpool.Growable, pinpool.Ring, pinpool.Ticket, pinpool.Events)
    names = {name for kind in classes for name in dir(kind) if not name.startswith("_")}
    names |= {name for name in pinpool.__all__ if name.islower()} | set(pinpool.torch.__all__)
    assert not names - set(re.findall(r"\w+", MANUAL))
