# SPDX-License-Identifier: MIT
"""What the tests of the LLM servers share."""

import json
import re
import traceback

from support import FORK, PATIENCE, SOURCE


def manual_settings(program, size):
    """The JSON that the manual tells the program's users to paste, with a smaller cache."""
    manual = (SOURCE / "docs/integrations.md").read_text()
    text = re.search(rf"^### {program}\n.*?'(.*?)'", manual, re.DOTALL | re.MULTILINE)[1]
    assert '"64G"' in text
    return json.loads(text.replace('"64G"', json.dumps(size)))


class Remote:
    """An object in a process of its own. Its methods can be called, and it can be killed."""

    def __init__(self, make, *args, **kwargs):
        self._pipe, theirs = FORK.Pipe()
        self._process = FORK.Process(target=_serve, args=(theirs, lambda: make(*args, **kwargs)))
        self._process.start()
        theirs.close()
        self._answer()

    def _answer(self):
        assert self._pipe.poll(3 * PATIENCE), "the process does not answer"
        failure, result = self._pipe.recv()
        assert not failure, failure
        return result

    def __getattr__(self, name):
        def call(*args):
            self._pipe.send((name, args))
            return self._answer()

        return call

    def kill(self):
        self._process.kill()
        self._process.join()


def _serve(pipe, make):
    try:
        served = make()
        pipe.send((None, None))
        while True:
            name, args = pipe.recv()
            pipe.send((None, getattr(served, name)(*args)))
    except Exception:
        pipe.send((traceback.format_exc(), None))
