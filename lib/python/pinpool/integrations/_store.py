# SPDX-License-Identifier: MIT
"""What the adapters of LLM servers share: their cache, its keys, and what an error means."""

from __future__ import annotations

import hashlib
import json
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from .. import _args
from .._cache import Cache

_log = logging.getLogger("pinpool")
_QUIET_SECONDS = 60


def open_cache(settings: object) -> Cache:
    """The cache that the user's "cache" setting describes, with the arguments of Cache."""
    if not isinstance(settings, Mapping) or "name" not in settings:
        raise _args.invalid(
            'pinpool\'s adapter needs a setting such as "cache": {"name": "kv", "size": "64G"}, '
            f'and its "cache" is {settings!r}'
        )
    return Cache(**settings)


class Namespace:
    """Turns a program's keys into keys of the cache.

    `facts` is everything besides the key that decides a block's bytes, such as the model and
    the layout. Programs that differ in any fact can share a cache, and never meet each other's
    blocks. The keys are digests, so neither the facts nor a program's keys have a length limit.
    """

    def __init__(self, *facts: Any) -> None:
        text = json.dumps(facts, sort_keys=True, default=str)
        self._prefix = hashlib.sha256(text.encode()).digest()

    def keys(self, keys: Iterable[str | bytes]) -> list[bytes]:
        prefix = self._prefix
        return [
            hashlib.sha256(prefix + (key.encode() if isinstance(key, str) else key)).digest()
            for key in keys
        ]


class Outcome(NamedTuple):
    """One answer for each block of a batch. After an error, `ok` is False."""

    answers: list[bool]
    ok: bool


_next_report: dict[type, float] = {}


def attempt(call: Callable[[], list[bool]], count: int) -> Outcome:
    """Make a call on a batch of `count` blocks. If it fails, every answer is False.

    A server can compute any block again, so an error must not stop it. A full cache fails
    every store, so each kind of error is logged at most once a minute.
    """
    try:
        return Outcome(call(), True)
    except Exception as error:
        if (now := time.monotonic()) >= _next_report.get(type(error), 0):
            _next_report[type(error)] = now + _QUIET_SECONDS
            _log.warning(
                "pinpool's cache skipped %d blocks: %s",
                count,
                error,
                exc_info=not isinstance(error, OSError),
            )
        return Outcome([False] * count, False)
