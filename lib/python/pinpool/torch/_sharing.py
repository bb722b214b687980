# SPDX-License-Identifier: MIT
"""Teaches PyTorch that a pool's storages are shared. It would move them to /dev/shm."""

import functools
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
    span = backing.span
    # A DataLoader stops its workers only when it wants nothing more from them, so
    # a batch that it never read can go with its worker.
    from_worker = backing.batch and get_worker_info() is not None
    ticket = _sender.send_in_message(span.handle, _core.NO_GRACE if from_worker else 0)
    return _rebuild, (ticket, span.offset, span.size, backing.private, backing.batch)


def _is_ours(storage: torch.UntypedStorage) -> bool:
    """Not so a copy-on-write storage, whose writes are meant to reach nobody."""
    backing = _storage.backing_of(storage)
    return backing is not None and not backing.private


def install() -> None:
    kind: Any = torch.UntypedStorage
    is_shared, share_memory = kind.is_shared, kind.share_memory_

    @functools.wraps(is_shared)
    def is_shared_or_ours(storage: torch.UntypedStorage) -> Any:
        return _is_ours(storage) or is_shared(storage)

    @functools.wraps(share_memory)
    def share_unless_ours(storage: torch.UntypedStorage, *args: Any, **keywords: Any) -> Any:
        return storage if _is_ours(storage) else share_memory(storage, *args, **keywords)

    kind.is_shared, kind.share_memory_ = is_shared_or_ours, share_unless_ours
    ForkingPickler.register(torch.UntypedStorage, _reduce)
