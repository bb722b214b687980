# SPDX-License-Identifier: MIT
"""Tickets."""

from __future__ import annotations

from . import _args, _core


class Ticket:
    """Lets another process join a pool or hold a buffer. It holds the pool's secret.

    str() and bytes() give its two forms, and Ticket() takes either.
    """

    __slots__ = ("_bytes",)
    _bytes: bytes

    def __init__(self, form: Ticket | str | bytes | bytearray | memoryview) -> None:
        self._bytes = bytes_of(form)

    def revoke(self) -> None:
        """Drop an unclaimed ticket that this process sent."""
        _core.revoke(self._bytes)

    def __bytes__(self) -> bytes:
        return self._bytes

    def __str__(self) -> str:
        return _core.ticket_format(self._bytes)

    def __repr__(self) -> str:
        # Keeps the secret out of logs and tracebacks.
        return "<pinpool.Ticket>"

    def __eq__(self, other: object) -> bool:
        return self._bytes == other._bytes if isinstance(other, Ticket) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._bytes)

    def __reduce__(self) -> tuple[type[Ticket], tuple[bytes]]:
        return Ticket, (self._bytes,)


def bytes_of(form: Ticket | str | bytes | bytearray | memoryview) -> bytes:
    """The binary form of a ticket that is given in any form."""
    if isinstance(form, bytes) and len(form) == _core.TICKET_SIZE:
        return form
    if isinstance(form, Ticket):
        return form._bytes
    if isinstance(form, bytearray | memoryview):
        return bytes_of(bytes(form))
    if not isinstance(form, str | bytes):
        raise TypeError(f"expected a ticket or its text, not {type(form).__name__}")
    return _core.ticket_parse(_args.text(form, "a ticket"))
