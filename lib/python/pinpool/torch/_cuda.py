# SPDX-License-Identifier: MIT
"""Registering memory for a PyTorch that uses CUDA, without being asked to."""

import warnings

import torch
from torch.utils.data import get_worker_info

from .. import _args, _core

_refused = False


def is_usable() -> bool:
    forked = get_worker_info() is not None or torch.cuda._is_in_bad_fork()
    return not forked and torch.cuda.is_available()


def is_started() -> bool:
    """Receiving a tensor must not start CUDA: that takes a GPU, and spoils later forks."""
    return get_worker_info() is None and bool(torch.cuda.is_initialized())


def register(buffer: _core.Handle, opts: _args.Opts | None = None) -> None:
    """Register the buffer's pool. If that fails, the memory is merely slower to copy."""
    global _refused
    if _refused or _core.flags(buffer) & (_core.CUDA | _core.READ_ONLY):
        return
    opts = dict(opts or {})
    opts["cuda_device"] = opts.get("cuda_device") or torch.cuda.current_device()
    try:
        _core.register_pool(_core.pool_of(buffer), opts)
    except FileExistsError:
        pass  # Ranges in it are registered by hand; a later tensor tries again.
    except OSError as error:
        _refused = True
        warnings.warn(f"pinpool's tensors are not pinned for CUDA: {error}", stacklevel=3)
