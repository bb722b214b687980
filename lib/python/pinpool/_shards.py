# SPDX-License-Identifier: MIT
"""Working on the files of a checkpoint several at a time, with progress on a terminal."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from . import _core

Result = TypeVar("Result")

AT_ONCE = 8

_THREADS_MAX = 16
_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.2
# How long a failure waits for the other threads. One of them may itself be waiting
# for another process's load or for a server, and then ends in the background.
_CANCEL_SECONDS = 1.0
# The words of a struct meter, in ext/call.c.
_DONE, _CANCELLED = range(2)


def _is_on_fuse(path: str) -> bool:
    with contextlib.suppress(OSError), open("/proc/self/mountinfo", "rb") as mounts:
        device = os.stat(path).st_dev
        number = f"{os.major(device)}:{os.minor(device)}".encode()
        return any(line.split()[2] == number and b" - fuse" in line for line in mounts)
    return False


class Shards:
    """Calls functions on each of some files. The first failure, or Ctrl-C, cancels the rest.

    `threads` is the number for all files together, or 0 to have it chosen.
    """

    def __init__(self, paths: list[str], threads: int = 0) -> None:
        self._paths, self._threads = paths, threads
        self._at_once = min(len(paths), threads or AT_ONCE, AT_ONCE)
        self._meters = {path: bytearray(16) for path in paths}

    def threads_for(self, path: str) -> int:
        """How many threads should read this file, or 0 for the library's choice.

        The FUSE clients of object stores stream a file that is read in order, and start
        a new request at each jump. Several threads on one file make little but jumps.
        """
        if self._threads:
            return self._threads // self._at_once
        if _is_on_fuse(path):
            return 1
        if self._at_once == 1:
            return 0
        return -(-min(len(os.sched_getaffinity(0)), _THREADS_MAX) // self._at_once)

    def _meter(self, path: str) -> memoryview:
        return memoryview(self._meters[path]).cast("Q")

    def each(self, function: Callable[[str], Result]) -> dict[str, Result]:
        """The results by path. The calling thread is one of those that work."""
        pending, results, failures = self._paths[::-1], {}, []

        def fail(error: BaseException) -> None:
            failures.append(error)
            for path in self._paths:
                self._meter(path)[_CANCELLED] = 1

        def work() -> None:
            while not failures:
                try:
                    path = pending.pop()
                except IndexError:
                    return
                try:
                    _core.set_meter(self._meters[path])
                    results[path] = function(path)
                    self._meter(path)[_DONE] = sys.maxsize
                except Exception as error:
                    fail(error)
                finally:
                    _core.set_meter(None)
            results.clear()

        helpers = []
        try:
            # If threads cannot be started, the load is only slower.
            with contextlib.suppress(RuntimeError):
                for _ in range(self._at_once - 1):
                    helpers.append(_start(work))
            work()
            for helper in helpers:
                while helper.is_alive() and not failures:
                    helper.join(_REDRAW_SECONDS)
            if failures:
                raise failures[0]
        except BaseException as error:
            fail(error)
            deadline = time.monotonic() + _CANCEL_SECONDS
            for helper in helpers:
                helper.join(deadline - time.monotonic())
            # The traceback refers to this frame, and must not keep gigabytes.
            results.clear()
            raise
        return {path: results[path] for path in self._paths}

    @contextlib.contextmanager
    def showing_progress(self, sizes: dict[str, int], wanted: bool | None) -> Iterator[None]:
        """Keeps one line on standard error up to date, once the block has taken a while."""
        ended, began, total = threading.Event(), time.monotonic(), sum(sizes.values())

        def draw(end: str) -> None:
            done = sum(min(self._meter(path)[_DONE], size) for path, size in sizes.items())
            unit, name = (1 << 30, "GiB") if total >= 10 << 30 else (1 << 20, "MiB")
            line = (
                f"pinpool: loading weights: {100 * done // total:3}%, {done // unit} of "
                f"{total // unit} {name} in {time.monotonic() - began:.0f} s"
            )
            with contextlib.suppress(OSError, ValueError):
                print(f"\r{line}", end=end, file=sys.stderr, flush=True)

        def show() -> None:
            if not ended.wait(_QUIET_SECONDS):
                draw("")
                while not ended.wait(_REDRAW_SECONDS):
                    draw("")
                draw("\n")

        for path in sizes:
            self._meter(path)[_DONE] = 0
        painter = None
        # Standard error may be None or closed, and a thread may not start.
        with contextlib.suppress(AttributeError, ValueError, RuntimeError):
            if total and (sys.stderr.isatty() if wanted is None else wanted):
                painter = _start(show)
        try:
            yield
        finally:
            ended.set()
            if painter:
                painter.join()


def _start(function: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=function, name="pinpool-load", daemon=True)
    thread.start()
    return thread
