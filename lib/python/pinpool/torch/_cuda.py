# SPDX-License-Identifier: MIT
"""Registering memory for a PyTorch that uses CUDA, without being asked to.

Registering makes PyTorch's non-blocking copies asynchronous, so the memory must
outlive them. The hook in ext/hook.c sees to that. Where the hook cannot be used,
nothing is registered unasked, and CUDA stages each copy before it returns.
"""

import re
import warnings

import torch
from torch.utils.data import get_worker_info

from .. import _args, _core, _sender

# The versions of PyTorch that "make test-torch-versions" covers, each with the index
# of record_event() in the virtual table of its at::HostAllocator.
HOOK_SLOTS = {"2.11": 6, "2.12": 6, "2.13": 6, "2.14": 6, "2.15": 6, "2.16": 7}

_refused = False
_proven = False


def _install_hook() -> bool:
    release = re.fullmatch(r"(\d+\.\d+)\.\d+(\+.*)?", torch.__version__)
    slot = HOOK_SLOTS.get(release[1]) if release and torch.version.cuda else None
    return slot is not None and _core.hook_copies(slot)


# Installed at once, so that it also covers memory that users register themselves.
_hooked = _install_hook()


def is_usable() -> bool:
    forked = get_worker_info() is not None or torch.cuda._is_in_bad_fork()
    return not forked and torch.cuda.is_available()


def is_started() -> bool:
    """Receiving a tensor must not start CUDA: that takes a GPU, and spoils later forks."""
    return get_worker_info() is None and bool(torch.cuda.is_initialized())


def copies_are_held() -> bool:
    """Whether PyTorch's copies have been seen to hold the buffers that they use."""
    return _proven


def _device_in_use() -> int:
    """A GPU on which the process has a context, if there is one, as a new one costs memory."""
    has_context = vars(torch._C)["_cuda_hasPrimaryContext"]  # Only CUDA builds have it.
    devices: list[int] = [torch.cuda.current_device(), *range(torch.cuda.device_count())]
    return next((device for device in devices if has_context(device)), devices[0])


def _hook_works() -> bool:
    """Copy one byte, and see whether the hook learns its address and its stream."""
    stream, byte = torch.cuda.Stream(), torch.zeros(1, dtype=torch.uint8, device="cpu")
    with torch.cuda.stream(stream):
        byte.to("cuda", non_blocking=True)
    return _core.last_copy() == (byte.data_ptr(), stream.cuda_stream)


def _refuse(reason: object) -> None:
    global _refused
    _refused = True
    warnings.warn(f"pinpool's tensors are not pinned for CUDA: {reason}", stacklevel=4)


def register(buffer: _core.Handle, device: int = 0) -> None:
    """Register the buffer's pool. If that fails, the memory is merely slower to copy.

    `device` is the cuda_device of a pool that has no Pool object to tell it.
    """
    global _proven
    if _refused or _core.flags(buffer) & (_core.CUDA | _core.READ_ONLY):
        return
    if not _hooked:
        _refuse(
            f"it cannot follow the non-blocking copies of PyTorch {torch.__version__}, only those "
            f"of the CUDA builds of {', '.join(HOOK_SLOTS)}; "
            "pass pin_memory=True to the DataLoader, and PyTorch pins a copy of each batch"
        )
        return
    pool = _core.pool_of(buffer)
    device = device or _args.device(_sender.cuda_options(pool).get("cuda_device"))
    if device >= torch.cuda.device_count():
        _refuse(f"cuda_device is {device}, and there is no such GPU")
        return
    # The library takes the pool's own options, and otherwise the current device.
    with torch.cuda.device(device or _device_in_use()):
        if not _proven and torch.cuda.is_current_stream_capturing():
            return  # The trial copy would spoil the graph; a later tensor tries again.
        _proven = _proven or _hook_works()
        if not _proven:
            _refuse("PyTorch did not report a trial copy, so it could reuse memory under one")
            return
        try:
            _core.register_pool(pool, {})
        except FileExistsError:
            pass  # Ranges in it are registered by hand; a later tensor tries again.
        except OSError as error:
            _refuse(error)
