# SPDX-License-Identifier: MIT
"""PyTorch tensors in pinpool's memory. They cross multiprocessing queues without a copy."""

from ._collate import Collate
from ._device import to_device
from ._safetensors import load_safetensors, unload_safetensors
from ._tensor import as_tensor, empty

__all__ = ["Collate", "as_tensor", "empty", "load_safetensors", "to_device", "unload_safetensors"]
