# SPDX-License-Identifier: MIT
"""Huge-paged, pinned, shared and counted host memory for GPU programs."""

import importlib
from typing import TYPE_CHECKING

from . import _core
from ._buffer import Buffer, alloc, claim, load, unload
from ._cache import Cache, CacheStats, Reservation
from ._coord import Event, Events, Member, Turn
from ._core import InvalidError, OutOfMemoryError
from ._growable import Growable
from ._pool import Pool, Stats, flush, join, remove
from ._ring import Ring
from ._system import System, system
from ._ticket import Ticket

__version__ = _core.VERSION
__all__ = [
    "Buffer",
    "Cache",
    "CacheStats",
    "Event",
    "Events",
    "Growable",
    "InvalidError",
    "Member",
    "OutOfMemoryError",
    "Pool",
    "Reservation",
    "Ring",
    "Stats",
    "System",
    "Ticket",
    "Turn",
    "alloc",
    "claim",
    "flush",
    "join",
    "load",
    "remove",
    "system",
    "unload",
]

if TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        # PyTorch is optional and slow to import, so it waits for the first use.
        if name == "torch":
            return importlib.import_module(".torch", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
