# SPDX-License-Identifier: MIT
"""Which of PyTorch's storages are pinpool's, and what lies under each."""

import mmap
import os
import warnings
import weakref
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from .. import _core
from .._buffer import range_of

# The top bits of a /proc/self/pagemap entry: present, swapped, and of a file.
_PAGEMAP_SHIFT = 61
_PAGEMAP_FILE = 1
_PAGEMAP_ENTRIES = 1 << 18


@dataclass(eq=False)
class Backing:
    """A storage's bytes: a span of a buffer, which it shows at `address`.

    That is the span's own address, or one in an alias or a `private` view of the buffer.
    """

    span: _core.Span
    address: int
    private: bool
    batch: bool

    def is_shared(self) -> bool:
        """Whether the storage shows the buffer's own bytes, and no private writes."""
        return not self.private or not _copied_on_write(self.address, self.span.size)


# Dropping a tensor must run no Python code, since a Ctrl-C that is raised there is lost.
# So a storage has its backing as an attribute, and these references call back a C method.
batches: set["weakref.ref[Backing]"] = set()


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether it is nothing but a block of host memory, perhaps under a subclass."""
    return (
        tensor.is_cpu
        and tensor.layout is torch.strided
        and not (tensor.is_nested or tensor.is_quantized or tensor.requires_grad)
        and type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    )


def contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= size
    return tuple(reversed(strides))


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
    if not private and _is_cut(span, batch):
        try:
            owner = _core.Span(_core.map_alias(span.handle), span.offset, span.size)
        except OSError as error:
            if batch:
                return torch.frombuffer(span, dtype=dtype).view(shape).clone()
            warnings.warn(
                "this tensor lies across two CUDA registrations, and pinpool could not map it "
                f"elsewhere ({error.strerror}); copy it with pinpool.torch.to_device()",
                stacklevel=3,
            )
    # A reshape would make a view, which autograd and detach_() treat differently.
    tensor = torch.frombuffer(owner, dtype=dtype).resize_(shape)
    backing = Backing(span, owner.address, bool(private), batch)
    vars(tensor.untyped_storage())["_pinpool"] = backing
    if batch:
        batches.add(weakref.ref(backing, batches.discard))
    return tensor


def _is_cut(span: _core.Span, batch: bool) -> bool:
    """Whether it lies across two registrations, other than by its maker's choice.

    PyTorch would call it pinned and then fail to copy it, so it gets an address that
    CUDA does not know. Whoever asks for cuts with cuda_block or cuda_chunk copies by
    blocks and wants them pinned, but nobody chooses where a batch lies.
    """
    return bool(_core.cuts(range_of(span))) and (batch or not _core.flags(span.handle) & _core.CUDA)


def backing_of(storage: torch.UntypedStorage) -> Backing | None:
    backing: Backing | None = getattr(storage, "_pinpool", None)
    return backing if backing and backing.address == storage.data_ptr() else None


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
