# SPDX-License-Identifier: MIT
"""For the package's own housekeeping, which must not wait for a stopped process."""

import contextlib
from collections.abc import Iterator

from . import _core

# For a question that is worth waiting out a profiler's pause, but not a debugger's.
STALL_MS = 500


@contextlib.contextmanager
def patience(milliseconds: int = 0) -> Iterator[None]:
    """In this block, a call that a stopped process holds up raises TimeoutError."""
    before = _core.set_patience(milliseconds)
    try:
        yield
    finally:
        _core.set_patience(before)
