# SPDX-License-Identifier: MIT
"""Revokes the tickets that this process sent and that will never be claimed.

A ticket in a message follows a route: the pipe or socket that the message was
written to, or the new process that gets it as an argument. While anyone can still
read from the route, the ticket stays, however slow that reader is. Once nobody
can, the pool's grace starts, as it does when a sender has gone.

One thread does the watching, and runs only while there are unclaimed tickets.
"""

import _thread
import array
import contextlib
import fcntl
import math
import os
import select
import stat
import termios
import threading
import time
import weakref
from collections.abc import Iterable
from multiprocessing.connection import Connection
from typing import Any

from . import _core
from ._patience import patience

_POLL_SECONDS = 0.05
# The pause grows with the tickets, so that checking them takes little of a core.
_SECONDS_PER_TICKET = 20e-6


def _poll(fd: int) -> int:
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    return sum(events for _, events in poller.poll(0))


class _Route:
    def __init__(self) -> None:
        self.tickets: list[bytes] = []

    def has_ended(self) -> bool:
        """Whether nobody is left to read from it."""
        raise NotImplementedError

    def must_close(self) -> bool:
        """Whether watching it any longer would disturb the program."""
        return False

    def close(self) -> None:
        pass


class _Channel(_Route):
    """A pipe or a socket, watched through a duplicate of the sender's descriptor.

    The duplicate lets the watch go on after the sender has closed its connection.
    The reader cannot notice that while it has messages left to read.
    """

    def __init__(self, connection: "Connection[Any, Any]") -> None:
        super().__init__()
        self._connection = weakref.ref(connection)
        self._file = os.fstat(connection.fileno())
        self._fd = os.dup(connection.fileno())

    def _is_ours(self) -> bool:
        """A program that closes all its descriptors may have reused the number."""
        try:
            return os.path.samestat(os.fstat(self._fd), self._file)
        except OSError:
            return False

    def has_ended(self) -> bool:
        return self._is_ours() and bool(_poll(self._fd) & (select.POLLHUP | select.POLLERR))

    def must_close(self) -> bool:
        if not self._is_ours():
            return True
        connection = self._connection()
        if connection is not None and not connection.closed:
            return False
        # The peer may now be waiting for the end of the file, or for room to write.
        unread = array.array("i", [0])
        is_pipe = stat.S_ISFIFO(self._file.st_mode)
        with contextlib.suppress(OSError):
            fcntl.ioctl(self._fd, termios.FIONREAD if is_pipe else termios.TIOCOUTQ, unread)
        return not unread[0] or bool(_poll(self._fd))

    def close(self) -> None:
        if self._is_ours():
            os.close(self._fd)


class _Launch(_Route):
    """A process that is being spawned, known by multiprocessing's Popen object."""

    def __init__(self, popen: Any) -> None:
        super().__init__()
        self._popen = popen

    def has_ended(self) -> bool:
        # It has no pid while it is being started. Popen.poll() is not thread-safe.
        popen = self._popen
        return hasattr(popen, "pid") and (
            popen.returncode is not None or bool(_poll(popen.sentinel) & select.POLLHUP)
        )


class _Watch:
    """The state of the watch. A forked child starts with a new one."""

    def __init__(self) -> None:
        # Reentrant, since a finalizer or a signal handler may send a message.
        self.lock = threading.RLock()
        self.deadlines: dict[bytes, float] = {}
        self.routes: dict[object, _Route] = {}
        self.running = False

    def add(self, tickets: Iterable[bytes], deadline: float = math.inf) -> None:
        """Needs the lock. A ticket keeps the earliest deadline that it is given."""
        for ticket in tickets:
            self.deadlines[ticket] = min(deadline, self.deadlines.get(ticket, math.inf))
        if not self.running:
            # It is refused once the interpreter has begun to exit.
            with contextlib.suppress(RuntimeError):
                _thread.start_new_thread(self._run, ())
                self.running = True

    def _run(self) -> None:
        # A pool that a stopped process blocks is tried again in the next round.
        _core.set_patience(0)
        stranded: list[bytes] = []
        while True:
            time.sleep(_POLL_SECONDS + len(self.deadlines) * _SECONDS_PER_TICKET)
            self._forget_claimed()
            stranded += self._check_routes()
            stranded = [ticket for ticket in stranded if not self._start_grace(ticket)]
            now = time.monotonic()
            revoke(ticket for ticket, due in self.deadlines.copy().items() if due <= now)
            with self.lock:
                if not self.deadlines and not self.routes:
                    self.running = False
                    return

    def _start_grace(self, ticket: bytes) -> bool:
        try:
            grace = _core.get_stats(_core.join(ticket, {}))["grace_ms"] / 1000
        except TimeoutError:
            return False
        except OSError:
            grace = math.inf
        with self.lock:
            self.add([ticket], time.monotonic() + grace)
        return True

    def _forget_claimed(self) -> None:
        tickets = list(self.deadlines)
        for ticket, unclaimed in zip(tickets, _core.unclaimed(b"".join(tickets)), strict=True):
            if not unclaimed:
                del self.deadlines[ticket]

    def _check_routes(self) -> list[bytes]:
        """Drops the routes that need no more watching, and returns the stranded tickets."""
        stranded = []
        with self.lock:
            for key, route in self.routes.copy().items():
                route.tickets = [ticket for ticket in route.tickets if ticket in self.deadlines]
                if route.tickets and not route.has_ended() and not route.must_close():
                    continue
                # Ask again, as the route may have ended since it was first asked.
                if route.has_ended():
                    stranded += route.tickets
                elif route.tickets:
                    self._give_up(route.tickets)
                self.routes.pop(key).close()
        return stranded

    def _give_up(self, tickets: list[bytes]) -> None:
        for ticket in tickets:
            if self.deadlines.get(ticket) == math.inf:
                del self.deadlines[ticket]


_watch = _Watch()


def revoke(tickets: Iterable[bytes]) -> None:
    """Take back those of the tickets that are still unclaimed."""
    for ticket in tickets:
        try:
            with patience():
                _core.revoke(ticket)
        except OSError as error:
            if isinstance(error, TimeoutError):
                expire(ticket, 0)


def expire(ticket: bytes, seconds: float) -> None:
    """Revoke the ticket if it is still unclaimed after this long."""
    with _watch.lock:
        _watch.add([ticket], time.monotonic() + seconds)


def follow_connection(connection: "Connection[Any, Any]", tickets: list[bytes]) -> None:
    """Watch tickets that were written to a connection. The message is sent even if this fails."""
    key = weakref.ref(connection)
    with _watch.lock, contextlib.suppress(OSError):
        if key not in _watch.routes:
            _watch.routes[key] = _Channel(connection)
        _watch.routes[key].tickets += tickets
        _watch.add(tickets)
        if not _watch.running:
            _watch.routes.pop(key).close()


def follow_launch(popen: Any, tickets: list[bytes]) -> None:
    """Watch tickets in the arguments of a process that is being spawned."""
    with _watch.lock:
        _watch.routes.setdefault(popen, _Launch(popen)).tickets += tickets
        _watch.add(tickets)


def _start_afresh() -> None:
    global _watch
    for route in _watch.routes.values():
        route.close()
    _watch = _Watch()


# A child must not keep a duplicate, so no fork happens while one is being recorded.
os.register_at_fork(
    before=lambda: _watch.lock.acquire(),
    after_in_parent=lambda: _watch.lock.release(),
    after_in_child=_start_afresh,
)
