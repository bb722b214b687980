# SPDX-License-Identifier: MIT
"""Datasets, where spawned workers can import them."""

import collections
import dataclasses

import numpy
import torch

Pair = collections.namedtuple("Pair", "left right")
DTYPES = [
    *(torch.bool, torch.uint8, torch.int16, torch.uint16, torch.int64, torch.float16),
    *(torch.bfloat16, torch.float64, torch.complex64, torch.float8_e4m3fn),
]


class Nested:
    """Every kind of sample that the default collate takes. The sizes change every 4."""

    def __len__(self):
        return 14

    def __getitem__(self, index):
        rows = 1 + 37 * (index // 4)
        values = torch.arange(rows * 6.0).reshape(rows, 6) % 50 + index
        return {
            "dtypes": [values.to(dtype) for dtype in DTYPES],
            "channels last": values.view(rows, 2, 3).permute(2, 0, 1),
            "strided": values.t()[::2],
            "pair": Pair(numpy.full((2, rows), index, numpy.int32), (index, index / 3, index > 5)),
            "ordered": collections.OrderedDict(empty=torch.empty(0, 3), scalar=torch.tensor(index)),
            "numpy scalar": numpy.float32(index),
            "mixed": torch.ones(2, dtype=torch.int32 if index % 4 else torch.float32),
            "text": f"sample {index}",
        }


class Numbered:
    """Samples of 64 KiB that are filled with their index."""

    def __len__(self):
        return 400

    def __getitem__(self, index):
        return torch.full((16384,), float(index))


class Sized:
    """Samples of the given numbers of bytes, each filled with its index."""

    def __init__(self, sizes):
        self.sizes = sizes

    def __len__(self):
        return len(self.sizes)

    def __getitem__(self, index):
        return torch.full((self.sizes[index],), index % 256, dtype=torch.uint8)


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        worker = torch.utils.data.get_worker_info().id
        return (torch.tensor([worker, count]) for count in range(3 + 9 * worker))


class Picture(torch.Tensor):
    """A subclass that only labels a tensor: any operation on it gives a plain one."""

    __torch_function__ = torch._C._disabled_torch_function_impl


class Tagged(torch.Tensor):
    pass


@dataclasses.dataclass(frozen=True)
class Record:
    data: object
    note: str = "kept"


class Slotted:
    __slots__ = ("data",)

    def __init__(self, data):
        self.data = data


class Graph:
    def __init__(self, data):
        self.data = data

    def to(self, device):
        return Graph(self.data.to(device))
