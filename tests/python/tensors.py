# SPDX-License-Identifier: MIT
import torch
from torch.utils._pytree import tree_flatten


def raw(tensor):
    return tensor.contiguous().flatten().view(torch.uint8).numpy().tobytes()


def describe(batch):
    """Equal for two batches of the same structure, types, strides and bits."""
    leaves, structure = tree_flatten(batch)
    return structure, [
        (type(leaf), leaf.dtype, leaf.shape, leaf.stride(), raw(leaf))
        if torch.is_tensor(leaf)
        else leaf
        for leaf in leaves
    ]


def tensors_of(batch):
    return [leaf for leaf in tree_flatten(batch)[0] if torch.is_tensor(leaf) and leaf.numel()]
