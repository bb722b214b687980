# SPDX-License-Identifier: MIT
"""Reading files straight to a GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _args, _core
from ._args import File, Options, ReadOptions, Size, Stream

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Ring:
    """Pinned slots through which files go to a GPU. Threads and streams can share it."""

    def __init__(
        self, size: Size = "64M", *, pages: Size = "auto", **options: Unpack[Options]
    ) -> None:
        self._handle: _core.Handle | None = _core.ring_create(
            _args.size(size, "the size"), _args.opts(options, pages, use_cuda=False)
        )

    def read_file(
        self,
        file: File,
        position: Size = 0,
        *,
        size: Size,
        to: int,
        stream: Stream = None,
        **options: Unpack[ReadOptions],
    ) -> None:
        """Read `size` bytes to the device address `to`. The last copy is left queued."""
        handle = self._handle
        if handle is None:
            raise _args.invalid("the ring is closed")
        with _args.descriptor(file) as fd:
            _core.ring_read(
                handle,
                _args.size(size, "the size"),
                fd,
                _args.size(position, "the position"),
                _args.address(to),
                _args.stream(stream),
                _args.read_opts(options),
            )

    def close(self) -> None:
        """Wait for the ring's copies, and free it."""
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
