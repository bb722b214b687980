# SPDX-License-Identifier: MIT
"""Storages through multiprocessing, as tickets. PyTorch would move them to /dev/shm."""

from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing.reductions import reduce_storage
from torch.utils.data import get_worker_info

from .. import _core, _sender
from . import _cuda, _storage


def _rebuild(
    ticket: bytes, offset: int, size: int, private: bool, batch: bool
) -> torch.UntypedStorage:
    buffer = _core.claim(ticket, 0)
    span = _core.Span(buffer, offset, size)
    twin = None
    if private:
        twin = _core.Span(_core.map_private(buffer), offset, size)
    elif batch and _cuda.is_started():
        _cuda.register(buffer)
    return _storage.wrap(span, torch.uint8, [size], private=twin, batch=batch).untyped_storage()


def _reduce(storage: torch.UntypedStorage) -> Any:
    backing = _storage.backing_of(storage)
    if backing is None or not backing.is_shared():
        return reduce_storage(storage)
    # A DataLoader stops its workers only when it wants nothing more from them, so
    # a batch that it never read can go with its worker.
    from_worker = backing.batch and get_worker_info() is not None
    ticket = _sender.send(backing.buffer, flags=_core.NO_GRACE if from_worker else 0)
    return _rebuild, (ticket, backing.offset, backing.size, backing.private, backing.batch)


def install() -> None:
    ForkingPickler.register(torch.UntypedStorage, _reduce)
