# SPDX-License-Identifier: MIT
"""Follows the tickets that multiprocessing puts in its messages.

Its users never see those tickets, so they cannot revoke one that is lost. This
module wraps the methods that pickle and write a message, to do three things:

- If pickling or writing fails, the message's tickets are revoked.
- A message that was written is handed to the watch in _watch.py.
- The receiver claims all of a message's tickets before it unpickles anything
  else. So if unpickling fails, or the receiver is killed during it, the buffers
  are already the receiver's, and go with it.

A message without tickets is not changed.
"""

import functools
import io
import pickle
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import ForkingPickler
from typing import Any

from . import _watch


class _Call:
    """Is unpickled as function(*args)."""

    def __init__(self, function: Callable[..., object], args: tuple[object, ...]) -> None:
        self._reduced = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


class _Message:
    def __init__(self, has_preface: bool) -> None:
        self.has_preface = has_preface
        self.tickets: list[bytes] = []
        self.claims: list[_Call] = []


class _Thread(threading.local):
    # Set by dumps() for the dump() that it calls. Only dumps() can add a preface.
    in_dumps = False
    pickling: _Message | None = None
    # The last message with tickets, until this thread writes it or pickles another.
    unwritten: _Message | None = None


_thread = _Thread()


def carry(ticket: bytes, claim: Callable[..., object], *args: object) -> bool:
    """Note that the message being pickled has a sent ticket, which claim(*args) claims.

    Returns True if the receiver will make that call first, and hold its result while
    it unpickles the rest. The caller must then pickle a ticket that holds nothing.
    """
    message = _thread.pickling
    if message is None:
        return False
    message.tickets.append(ticket)
    message.claims.append(_Call(claim, args))
    return message.has_preface


def _preface(claims: list[_Call]) -> bytes:
    """Opcodes that make the claims, and leave the results on the unpickler's stack.

    Any pickle can follow them, since they use no frame and no entry of the memo.
    """
    file = io.BytesIO()
    pickler = pickle.Pickler(file, 3)
    pickler.fast = True
    pickler.dump(claims)
    return file.getvalue().removesuffix(pickle.STOP)


def _wrap_dump(dump: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(dump)
    def dump_or_revoke(pickler: ForkingPickler, obj: object) -> None:
        outer, message = _thread.pickling, _Message(_thread.in_dumps)
        try:
            _thread.pickling, _thread.in_dumps = message, False
            dump(pickler, obj)
        except BaseException:
            _watch.revoke(message.tickets)
            raise
        finally:
            _thread.pickling = outer
        _thread.unwritten = message if message.tickets else None
        if message.tickets and (popen := get_spawning_popen()) is not None:
            _watch.follow_launch(popen, message.tickets)

    return dump_or_revoke


def _wrap_dumps(dumps: Callable[..., memoryview]) -> Callable[..., memoryview]:
    @functools.wraps(dumps)
    def dumps_with_preface(cls: type, obj: object, protocol: int | None = None) -> memoryview:
        try:
            _thread.in_dumps, _thread.unwritten = True, None
            data = dumps(cls, obj, protocol)
        finally:
            _thread.in_dumps = False
        message: _Message | None = _thread.unwritten
        if message is None or not message.has_preface:
            return data
        return memoryview(_preface(message.claims) + data)

    return dumps_with_preface


def _wrap_write(write: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(write)
    def write_and_follow(connection: Any, buf: Any, *args: Any, **keywords: Any) -> None:
        message = _thread.unwritten
        data = buf.obj if message and isinstance(buf, memoryview) else buf
        if message is None or not isinstance(data, bytes) or message.tickets[0] not in data:
            return write(connection, buf, *args, **keywords)
        _thread.unwritten = None
        try:
            return write(connection, buf, *args, **keywords)
        except OSError:
            _watch.revoke(message.tickets)
            raise
        finally:
            # Another exception, such as a Ctrl-C, may have come after the write.
            _watch.follow_connection(connection, message.tickets)

    return write_and_follow


def _install(pickler: Any, connection: Any) -> None:
    pickler.dump = _wrap_dump(pickler.dump)
    pickler.dumps = classmethod(_wrap_dumps(pickler.dumps.__func__))
    # Every write ends in the second. Only the first sees that the connection is closed.
    connection.send_bytes = _wrap_write(connection.send_bytes)
    connection._send_bytes = _wrap_write(connection._send_bytes)


_install(ForkingPickler, Connection)
