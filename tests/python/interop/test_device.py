# SPDX-License-Identifier: MIT
"""What to_device() moves. The "meta" device stands for a GPU; ../gpu has the copies."""

import collections
import dataclasses
import functools
import types

import numpy
import pytest
import samples
import torch
from tensors import describe, tensors_of
from torch.nn.utils.rnn import pack_sequence
from torch.utils.data import default_collate

import pinpool
from pinpool.torch import _nested


def test_to_device_keeps_the_structure(pool):
    items = [samples.Nested()[index] for index in range(4)]
    batch = pinpool.torch.to_device(pinpool.torch.Collate(pool)(items), "cpu")
    assert describe(batch) == describe(default_collate(items))
    assert all(tensor.is_meta for tensor in tensors_of(pinpool.torch.to_device(batch, "meta")))


@dataclasses.dataclass
class Derived:
    data: object

    def __post_init__(self):
        self.first = self.data[0]
        assert self.last is not None

    @functools.cached_property
    def last(self):
        return self.data[-1]


class Row(tuple):
    pass


CONTAINERS = {
    "frozen dataclass": samples.Record,
    "dataclass with more than fields": Derived,
    "own to()": samples.Graph,
    "own to() in a list": lambda tensor: [samples.Graph(tensor), "text", b"bytes", range(3)],
    "defaultdict": lambda tensor: collections.defaultdict(list, data=tensor),
    "UserDict": lambda tensor: collections.UserDict(data=tensor),
    "read-only mapping": lambda tensor: types.MappingProxyType({"data": tensor}),
    "deque": lambda tensor: collections.deque([tensor]),
    "tuple subclass": lambda tensor: Row([tensor]),
    "result of max()": lambda tensor: tensor.max(0),
    "subclass": lambda tensor: tensor.as_subclass(samples.Tagged),
}


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
def test_a_container_keeps_its_type_and_the_original_stays_where_it_is(pool, make):
    batch = make(pinpool.torch.empty((3, 2), pool=pool))
    moved = pinpool.torch.to_device(batch, "meta")
    assert type(moved) is type(batch)
    assert {tensor.device.type for tensor in _nested.tensors_in(moved)} == {"meta"}
    assert {tensor.device.type for tensor in _nested.tensors_in(batch)} == {"cpu"}


def test_a_packed_sequence_keeps_its_sizes_on_the_host():
    moved = pinpool.torch.to_device(pack_sequence([torch.ones(3), torch.ones(2)]), "meta")
    assert moved.data.is_meta and moved.batch_sizes.tolist() == [2, 2, 1]


UNMOVABLE = {
    "slots": samples.Slotted,
    "set": lambda item: {item},
    "namespace": lambda item: types.SimpleNamespace(data=[item]),
    "array of objects": lambda item: numpy.fromiter([item], object),
}


@pytest.mark.parametrize("make", UNMOVABLE.values(), ids=UNMOVABLE)
def test_an_object_that_cannot_be_moved_is_an_error_only_if_it_has_to_be(make):
    stuck, harmless = make(torch.ones(2)), make("text")
    with pytest.raises(pinpool.InvalidError, match=f"{type(stuck).__name__} to meta; give it a to"):
        pinpool.torch.to_device({"data": stuck}, "meta")
    assert pinpool.torch.to_device([stuck], "cpu")[0] is stuck
    assert pinpool.torch.to_device([harmless], "meta")[0] is harmless


@pytest.mark.parametrize("way", ["frombuffer", "dlpack", "numpy", "own"])
def test_memory_that_no_stream_holds_is_copied_before_the_return(pool, monkeypatch, way):
    tensor = {
        "frombuffer": lambda: torch.frombuffer(pool.alloc(64), dtype=torch.uint8),
        "dlpack": lambda: torch.from_dlpack(pool.alloc(64)),
        "numpy": lambda: torch.from_numpy(pinpool.torch.empty(4, pool=pool).numpy()),
        "own": lambda: torch.ones(4),
    }[way]()
    monkeypatch.setattr(torch.Tensor, "to", lambda _, device, non_blocking=False: non_blocking)
    assert pinpool.torch.to_device(tensor[1:]) is (way == "own")
