# SPDX-License-Identifier: MIT
"""A plug-in that takes the memory of SGLang's host pools from pinpool.

SGLang loads the plug-ins of every installed package. So this one imports nothing heavy, and
does nothing unless SGLANG_PLUGINS names it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _args
from . import _version

if TYPE_CHECKING:
    import torch

__all__ = ["register"]

TESTED = "1.0.1"


def _allocate(
    allocator: Any, dims: tuple[int, ...], dtype: torch.dtype, device: str
) -> torch.Tensor:
    from sglang.srt.mem_cache.storage.mmap import mmap_allocator

    from ..torch import empty

    if device != "cpu":
        raise _args.invalid(f"a host pool must be on the CPU, not on {device!r}")
    allocator.dims, allocator.dtype = dims, dtype
    page_size = mmap_allocator.hugepage_size_requested()
    mode = mmap_allocator.hugepage_mode(page_size)
    pages = page_size if page_size and mode != mmap_allocator.HUGEPAGE_MODE_OFF else "auto"
    required = mode == mmap_allocator.HUGEPAGE_MODE_REQUIRED
    # SGLang registers the tensor with CUDA itself, and a second registration would fail.
    return empty(dims, dtype, pages, require_pages=required, cuda=False, title="sglang")


def register() -> None:
    """The entry point "pinpool" of the group sglang.srt.plugins."""
    from sglang.srt.environ import envs
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    if "pinpool" in map(str.strip, (envs.SGLANG_PLUGINS.get() or "").split(",")):
        _version.check("sglang", TESTED)
        target = "sglang.srt.mem_cache.pool_host.common.HostTensorAllocator.allocate"
        HookRegistry.register(target, _allocate, HookType.REPLACE)
