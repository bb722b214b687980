# SPDX-License-Identifier: MIT
"""Which of PyTorch's storages are pinpool's, and what lies under each."""

import mmap
import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from .. import _core

# The top bits of a /proc/self/pagemap entry: present, swapped, and of a file.
_PAGEMAP_SHIFT = 61
_PAGEMAP_FILE = 1
_PAGEMAP_ENTRIES = 1 << 18


@dataclass(frozen=True)
class Backing:
    """A storage's bytes: part of a buffer, or of a copy-on-write view of one."""

    buffer: _core.Handle
    offset: int
    size: int
    address: int
    private: bool
    batch: bool

    def is_shared(self) -> bool:
        """Whether the storage shows the buffer's own bytes, and no private writes."""
        return not self.private or not _copied_on_write(self.address, self.size)


# By the address of the StorageImpl, which owns the span that removes the entry.
backings: dict[int, tuple[Backing, "weakref.ref[_core.Span]"]] = {}


def wrap(
    span: _core.Span,
    dtype: torch.dtype,
    shape: Sequence[int],
    *,
    private: _core.Span | None = None,
    batch: bool = False,
) -> torch.Tensor:
    """A tensor with a storage of its own, over `span` or its twin in a private view."""
    if not span.size:
        return torch.empty(shape, dtype=dtype, device="cpu")
    owner = private or span
    # A reshape would make a view, which autograd and detach_() treat differently.
    tensor = torch.frombuffer(owner, dtype=dtype).resize_(shape)
    key, forget = tensor.untyped_storage()._cdata, backings.pop
    backing = Backing(span.handle, span.offset, span.size, owner.address, bool(private), batch)
    backings[key] = backing, weakref.ref(owner, lambda _: forget(key, None))
    return tensor


def backing_of(storage: torch.UntypedStorage) -> Backing | None:
    entry = backings.get(storage._cdata)
    return entry[0] if entry and entry[0].address == storage.data_ptr() else None


def _copied_on_write(address: int, size: int) -> bool:
    """Asks the kernel, since .data and NumPy write behind the version counter's back."""
    first, end = address // mmap.PAGESIZE, -(-(address + size) // mmap.PAGESIZE)
    try:
        with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
            for page in range(first, end, _PAGEMAP_ENTRIES):
                entries = bytearray(8 * min(_PAGEMAP_ENTRIES, end - page))
                if os.preadv(pagemap.fileno(), [entries], 8 * page) != len(entries):
                    return True
                state = torch.frombuffer(entries, dtype=torch.int64) >> _PAGEMAP_SHIFT
                if ((state != 0) & (state & _PAGEMAP_FILE == 0)).any():
                    return True
    except OSError:
        return True
    return False
