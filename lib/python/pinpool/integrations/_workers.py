# SPDX-License-Identifier: MIT
"""Threads that copy a batch of blocks for a caller that must not wait."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from .. import _args
from ._store import Outcome, attempt

MAX_WORKERS = 256
# For less than this, waking another thread takes longer than the copy that it saves.
_LEAST_SHARE = 1 << 20


class Workers:
    """A queue of batches. A large batch is divided among the threads."""

    def __init__(self, name: str, count: int | None = None) -> None:
        if count is None:
            count = min(4, len(os.sched_getaffinity(0)))
        elif type(count) is not int or not 1 <= count <= MAX_WORKERS:
            raise _args.invalid(f'"workers" must be from 1 to {MAX_WORKERS}, and is {count!r}')
        self._count = count
        self._threads = ThreadPoolExecutor(count, f"pinpool-{name}")
        self._changed = threading.Condition()
        self._unfinished = 0  # batches; guarded by _changed

    def submit(
        self,
        call: Callable[[slice], list[bool]],
        blocks: int,
        size: int,
        done: Callable[[Outcome], None],
    ) -> None:
        """Run call() on slices of a batch of `blocks` blocks and `size` bytes, and then done().

        Both run on the threads. done() runs exactly once, even if a call fails.
        """
        shares = max(1, min(self._count, blocks, size // _LEAST_SHARE))
        outcomes: dict[int, Outcome] = {}

        def run(number: int) -> None:
            share = slice(blocks * number // shares, blocks * (number + 1) // shares)
            outcome = attempt(functools.partial(call, share), share.stop - share.start)
            with self._changed:
                outcomes[number] = outcome
                if len(outcomes) < shares:
                    return
            try:
                answers = [answer for n in range(shares) for answer in outcomes[n].answers]
                done(Outcome(answers, all(outcome.ok for outcome in outcomes.values())))
            finally:
                with self._changed:
                    self._unfinished -= 1
                    self._changed.notify_all()

        with self._changed:
            for number in range(shares):
                self._threads.submit(run, number)
            self._unfinished += 1

    def drain(self) -> None:
        """Wait until done() has returned for every batch."""
        with self._changed:
            self._changed.wait_for(lambda: not self._unfinished)

    def close(self) -> None:
        """Finish every batch, and end the threads."""
        self._threads.shutdown()
