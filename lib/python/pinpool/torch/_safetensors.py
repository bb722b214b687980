# SPDX-License-Identifier: MIT
"""Tensors of a safetensors checkpoint, over the one shared copy of each of its files."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable
from typing import TYPE_CHECKING

import torch

from .. import _args, _checkpoint, _core, _shards
from .._args import Options, Path, Seconds, Size
from .._buffer import Buffer, load, unload
from .._checkpoint import Checkpoint, quote
from . import _header, _storage
from ._header import Entry, Header

if TYPE_CHECKING:
    from typing_extensions import Unpack


def load_safetensors(
    path: Path | Iterable[Path],
    *,
    copy_on_write: bool = True,
    persistent: bool = False,
    idle: Seconds | None = None,
    evictable: bool = False,
    drop_cache: bool = False,
    progress: bool | None = None,
    pages: Size = "auto",
    cuda: bool = False,
    **options: Unpack[Options],
) -> dict[str, torch.Tensor]:
    """The tensors of a checkpoint by name, as views of the copies that pinpool.load() shares.

    `path` is a file, a model's folder, an index of shards, or a list of shards. A long
    load shows its `progress`, by default only if standard error is a terminal.

    Writing to a tensor copies the pages touched, and no other process sees it. Without
    `copy_on_write` they lie in the protected copy itself, where a write is a SIGSEGV.
    """
    checkpoint = _checkpoint.find(path)
    shards = _shards.Shards(checkpoint.shards, _args.number(options.get("threads") or 0, "threads"))
    # Refuse a broken checkpoint before gigabytes of it are loaded, and perhaps kept.
    headers = shards.each(_read_header)
    _choose(checkpoint, headers)

    if (cuda or options.get("node") == "gpu") and len(headers) > 1:
        # The current GPU is a property of this thread, and others will load too.
        options["cuda_device"] = _args.device(options.get("cuda_device") or "cuda")

    def load_shard(shard: str) -> Buffer:
        own: Options = {**options, "threads": shards.threads_for(shard)}
        return load(
            shard,
            persistent=persistent,
            idle=idle,
            evictable=evictable,
            drop_cache=drop_cache,
            pages=pages,
            cuda=cuda,
            **own,
        )

    with contextlib.ExitStack() as stack:
        with shards.showing_progress({shard: headers[shard].size for shard in headers}, progress):
            buffers = {
                shard: stack.enter_context(buffer)
                for shard, buffer in shards.each(load_shard).items()
            }
        # Look again, in case a file was replaced in between.
        headers = {shard: _header_in(shard, buffers[shard], headers[shard]) for shard in headers}
        tensors = {}
        for shard, entries in _choose(checkpoint, headers).items():
            tensors.update(_tensors(buffers[shard], entries, copy_on_write))
    return tensors


def unload_safetensors(path: Path | Iterable[Path]) -> int:
    """pinpool.unload() for each file of a checkpoint that is loaded. Returns the bytes freed."""
    freed = 0
    for shard in _checkpoint.find(path).shards:
        with contextlib.suppress(FileNotFoundError):
            freed += unload(shard)
    return freed


def _read_header(path: str) -> Header:
    if not stat.S_ISREG(os.stat(path).st_mode):
        load(path).release()  # This refuses it, and says what it is.
    with open(path, "rb") as file:
        fd = file.fileno()
        return _header.parse(
            path, lambda start, size: os.pread(fd, size, start), os.fstat(fd).st_size
        )


def _header_in(path: str, buffer: Buffer, known: Header) -> Header:
    return _header.parse(path, lambda start, size: buffer[start : start + size], len(buffer), known)


def _choose(checkpoint: Checkpoint, headers: dict[str, Header]) -> dict[str, list[Entry]]:
    """The tensors to take from each shard. Where two have a name, only an index can decide."""
    chosen: dict[str, list[Entry]] = {shard: [] for shard in headers}
    found: dict[str, str] = {}
    for shard, header in headers.items():
        for entry in header.entries:
            if checkpoint.homes.get(entry.name, shard) != shard:
                continue
            if found.setdefault(entry.name, shard) != shard:
                raise _args.invalid(
                    f"tensor {quote(entry.name)} is in both {found[entry.name]!r} and {shard!r}"
                )
            chosen[shard].append(entry)
    for name, shard in checkpoint.homes.items():
        if name not in found:
            raise _args.invalid(
                f"{checkpoint.index_path!r} puts tensor {quote(name)} in {shard!r}, which lacks it"
            )
    return chosen


def _tensors(buffer: Buffer, entries: list[Entry], copy_on_write: bool) -> dict[str, torch.Tensor]:
    view = buffer._map_private() if copy_on_write else None
    tensors = {}
    for start, end, name, dtype, shape in entries:
        span = buffer._part(start, end - start)
        twin = view and _core.Span(view, span.offset, span.size)
        tensors[name] = _storage.wrap(span, dtype, shape, private=twin)
    return tensors
