# SPDX-License-Identifier: MIT
"""A collate_fn for Paddle's DataLoader, whose workers build their batches in a pool."""

from __future__ import annotations

import functools
import math
import multiprocessing.util
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy
import paddle
from paddle.io.dataloader.collate import default_collate_fn
from paddle.io.dataloader.worker import _worker_loop

from .. import _args, _core, _sender
from .._args import Seconds
from .._buffer import Buffer
from .._pool import Pool, unsized_pool
from . import _version

__all__ = ["Collate"]

_version.check("paddlepaddle", "3.3.1", paddle.__version__)

_WATCH_SECONDS = 0.5

# DLPack's code for each type that Paddle's DataLoader takes. It reads uint16 as bfloat16.
_TYPE_CODES = {
    numpy.dtype(name): code
    for code, names in (
        (0, "int8 int16 int32 int64"),
        (1, "uint8"),
        (2, "float16 float32 float64"),
        (4, "uint16"),
        (5, "complex64 complex128"),
        (6, "bool"),
    )
    for name in names.split()
}
_TENSOR_TYPES = {getattr(paddle, dtype.name.replace("uint16", "bfloat16")) for dtype in _TYPE_CODES}


class _Parcel(paddle.Tensor):  # type: ignore[misc]
    """An array in the pool, on its way out of a worker.

    The worker takes it for a tensor and pickles what get_tensor() returns. The trainer
    unpickles a real tensor over the same memory, and Paddle's reader handles that like
    any other, so it still checks it and moves it to the loader's device.
    """

    contents: tuple[Buffer, numpy.dtype[Any], tuple[int, ...]]

    def get_tensor(self) -> _Parcel:
        return self

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        buffer, dtype, shape = self.contents
        # A loader stops a worker only when it wants nothing more from it, so a batch
        # that it never read can go with its worker.
        ticket = _sender.send_in_message(buffer._live().handle, _core.NO_GRACE)
        # The worker refers to a batch until it has made the next one.
        buffer.release()
        return _receive, (ticket, _TYPE_CODES[dtype], 8 * dtype.itemsize, shape)


def _receive(ticket: bytes, code: int, bits: int, shape: tuple[int, ...]) -> Any:
    tensor = paddle.base.core.from_dlpack(_core.claim_dlpack(ticket, code, bits))
    tensor._set_dims(shape)
    return tensor


@functools.cache
def _end_with_trainer(worker: int) -> None:
    """Paddle's workers wait forever for a trainer that was killed, and would keep its pool."""
    trainer, parent = multiprocessing.parent_process(), os.getppid()

    def watch() -> None:
        # is_alive() alone is fooled by any other child that the trainer has forked since.
        while os.getppid() == parent and trainer and trainer.is_alive():
            trainer.join(_WATCH_SECONDS)
        os._exit(1)

    if trainer:
        threading.Thread(target=watch, name="pinpool-trainer", daemon=True).start()


def _after_fork(_: Collate) -> None:
    """A forked worker is in the pool even if it never collates, as that of another loader."""
    if getattr(multiprocessing.current_process(), "_target", None) is _worker_loop:
        _end_with_trainer(os.getpid())


class Collate:
    """What `collate_fn` gives, or Paddle's default collate, with its arrays in `pool`.

    With no pool it makes one that grows as needed. A pool that stays full for `timeout`
    seconds is an OutOfMemoryError. Outside a worker there is nothing to hand over, so
    there it only calls the function.
    """

    def __init__(
        self,
        pool: Pool | None = None,
        *,
        collate_fn: Callable[[Any], Any] | None = None,
        timeout: Seconds | None = 1.0,
    ) -> None:
        if pool is not None and not isinstance(pool, Pool):
            raise _args.wrong_type(pool, "pool", "a pinpool.Pool (a function goes in collate_fn=)")
        if collate_fn is not None and not callable(collate_fn):
            raise _args.wrong_type(collate_fn, "collate_fn", "a function")
        _args.timeout(timeout)
        self.pool = pool or unsized_pool("Paddle's Collate")
        self._collate_fn, self._timeout = collate_fn, timeout
        multiprocessing.util.register_after_fork(self, _after_fork)

    def __call__(self, samples: Sequence[Any]) -> Any:
        if paddle.io.get_worker_info() is None:
            return (self._collate_fn or default_collate_fn)(samples)
        _end_with_trainer(os.getpid())
        return self._move(self._collate_fn(samples)) if self._collate_fn else self._stack(samples)

    def _stack(self, samples: Sequence[Any]) -> Any:
        """Stacks arrays straight into the pool, and leaves every other case to Paddle."""
        first = samples[0]
        if isinstance(first, Mapping):
            return {key: self._stack([sample[key] for sample in samples]) for key in first}
        if isinstance(first, list | tuple) and all(len(other) == len(first) for other in samples):
            return [self._stack(field) for field in zip(*samples, strict=True)]
        if all(_is_plain(sample) and sample.dtype == first.dtype for sample in samples):
            parcel, array = self._empty((len(samples), *first.shape), first.dtype)
            numpy.stack(samples, out=array)
            return parcel
        return self._move(default_collate_fn(samples))

    def _move(self, batch: Any) -> Any:
        """Looks for arrays where Paddle does, which also makes lists and dicts of the rest."""
        if isinstance(batch, Mapping):
            return {key: self._move(field) for key, field in batch.items()}
        if isinstance(batch, Sequence) and not isinstance(batch, str | bytes):
            return [self._move(field) for field in batch]
        is_tensor = isinstance(batch, paddle.Tensor) and batch.dtype in _TENSOR_TYPES
        source = batch.numpy() if is_tensor else batch
        if not _is_plain(source):
            return batch
        parcel, array = self._empty(source.shape, source.dtype)
        array[...] = source
        return parcel

    def _empty(self, shape: tuple[int, ...], dtype: numpy.dtype[Any]) -> tuple[_Parcel, Any]:
        buffer = self.pool.alloc(math.prod(shape) * dtype.itemsize, timeout=self._timeout)
        parcel = _Parcel()
        parcel.contents = buffer, dtype, shape
        return parcel, numpy.frombuffer(buffer.view(), dtype).reshape(shape)


def _is_plain(item: Any) -> bool:
    return (
        type(item) in (numpy.ndarray, numpy.memmap) and item.dtype in _TYPE_CODES and item.size > 0
    )
