# SPDX-License-Identifier: MIT
"""Teaches PyTorch that a pool's storages are shared. It would move them to /dev/shm."""

import functools
from collections.abc import Callable, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing.reductions import reduce_storage, reduce_tensor
from torch.utils.data import get_worker_info

from .. import _core, _sender
from . import _cuda, _storage
from ._storage import Backing

# A ticket, the offset and size of a span, and Backing's `private` and `batch`.
_Sent = tuple[bytes, int, int, bool, bool]


def _receive(sent: _Sent, dtype: torch.dtype, shape: Sequence[int]) -> torch.Tensor:
    ticket, offset, size, private, batch = sent
    buffer = _core.claim(ticket, 0)
    span = _core.Span(buffer, offset, size)
    twin = None
    if private:
        twin = _core.Span(_core.map_private(buffer), offset, size)
    elif batch and _cuda.is_started():
        _cuda.register(buffer)
    return _storage.wrap(span, dtype, shape, private=twin, batch=batch)


def _rebuild(*sent: Any) -> torch.UntypedStorage:
    return _receive(sent, torch.uint8, [sent[2]]).untyped_storage()


def _send(backing: Backing) -> _Sent:
    span = backing.span
    # A DataLoader stops its workers only when it wants nothing more from them, so
    # a batch that it never read can go with its worker.
    from_worker = backing.batch and get_worker_info() is not None
    ticket = _sender.send_in_message(span.handle, _core.NO_GRACE if from_worker else 0)
    return ticket, span.offset, span.size, backing.private, backing.batch


def _reduce(storage: torch.UntypedStorage) -> Any:
    backing = _storage.backing_of(storage)
    if backing is None or not backing.is_shared():
        return reduce_storage(storage)
    return _rebuild, _send(backing)


def _reduce_tensor(reduce_otherwise: Callable[[torch.Tensor], Any], tensor: torch.Tensor) -> Any:
    """A short cut for a whole batch, past the storage objects that PyTorch would pickle."""
    backing = _storage.is_dense(tensor) and _storage.backing_of(tensor.untyped_storage())
    if backing and backing.batch and backing.span.size == tensor.nbytes:
        shape = tuple(tensor.shape)
        if tensor.stride() == _storage.contiguous_strides(shape):
            return _receive, (_send(backing), tensor.dtype, shape)
    return reduce_otherwise(tensor)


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
    before = vars(ForkingPickler)["_extra_reducers"].get(torch.Tensor, reduce_tensor)
    ForkingPickler.register(torch.Tensor, functools.partial(_reduce_tensor, before))
