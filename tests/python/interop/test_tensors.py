# SPDX-License-Identifier: MIT
import copy
import errno
import gc
import io
import sys

import pytest
import torch
from support import Child, fails_with, filled, is_mapped, noise, scribble, wait_for
from tensors import raw

import pinpool

DATA = noise(4096)
TENSORS = {
    "as_tensor": lambda buffer: pinpool.torch.as_tensor(buffer, (32, 32), torch.float32),
    "frombuffer": lambda buffer: torch.frombuffer(buffer, dtype=torch.int16),
    "asarray": lambda buffer: torch.asarray(buffer, dtype=torch.uint8),
    "dlpack": torch.from_dlpack,
    "legacy dlpack": lambda buffer: torch.from_dlpack(buffer.__dlpack__()),
}


@pytest.mark.parametrize("make", TENSORS.values(), ids=TENSORS)
def test_a_tensor_is_the_buffers_memory_and_keeps_it(pool, make):
    with filled(pool, DATA) as buffer:
        tensor = make(buffer)[:]
        assert tensor.data_ptr() == buffer.address
    scribble(pool)
    assert raw(tensor) == DATA
    del tensor
    assert pool.stats().buffers == 0


@pytest.mark.parametrize("shape", [(3, 5), 7, (), (0, 4), torch.Size([2, 2])])
@pytest.mark.parametrize("dtype", [None, torch.bfloat16, torch.bool])
def test_empty_is_shaped_like_pytorchs_and_zeroed(shape, dtype):
    tensor, expected = pinpool.torch.empty(shape, dtype=dtype), torch.zeros(shape, dtype=dtype)
    assert torch.equal(tensor, expected)
    assert (tensor.dtype, tensor.stride(), tensor._base) == (
        expected.dtype,
        expected.stride(),
        None,
    )


def test_a_big_tensors_memory_goes_with_it():
    tensor = pinpool.torch.empty((4, 1 << 20), dtype=torch.uint8, pages="thp")
    address = tensor.data_ptr()
    assert is_mapped(address)
    del tensor
    assert not is_mapped(address)


def test_bad_shapes_and_types_are_refused(pool):
    for call in (
        lambda: pinpool.torch.empty((-1, -1)),
        lambda: pinpool.torch.empty((2**62, 2**62)),
        lambda: pinpool.torch.empty(1, torch.qint8),
        lambda: pinpool.torch.empty(1, pages="thp", pool=pool),
        lambda: pinpool.torch.as_tensor(pool.alloc(10), dtype=torch.int32),
        lambda: pinpool.torch.as_tensor(pool.alloc(10), 1, torch.int32, offset=1),
        lambda: pinpool.torch.as_tensor(pool.alloc(10), 11),
    ):
        with pytest.raises(pinpool.InvalidError):
            call()
    with pytest.raises(TypeError):
        pinpool.torch.empty(1, "float")


def test_a_view_crosses_processes_without_a_copy(pool):
    child = Child(lambda pipe: pipe.send(pipe.recv().fill_(7).shape))
    tensor = pinpool.torch.empty((4, 6), pool=pool).zero_()
    address = tensor.data_ptr()
    child.send(tensor.t()[1:3])
    assert child.recv() == (2, 4)
    assert (tensor.data_ptr(), tensor[0].tolist()) == (address, [0, 7, 7, 0, 0, 0])
    del tensor
    wait_for(lambda: pool.stats().buffers == 0)


def test_pytorch_knows_that_a_pools_tensor_is_shared(pool):
    buffer = pool.alloc(64, zero=True)
    layer = torch.nn.Linear(4, 4)
    layer.weight.data = pinpool.torch.as_tensor(buffer, (4, 4), torch.float32)
    gc.collect()
    assert (layer.weight[1:].is_shared(), layer.bias.is_shared()) == (True, False)
    layer.share_memory()
    assert layer.weight.data_ptr() == buffer.address and layer.bias.is_shared()
    assert not layer.weight.clone().is_shared() and not copy.deepcopy(layer).weight.is_shared()


def test_a_copy_on_write_tensor_is_shared_only_once_pytorch_has_moved_it(pool):
    buffer = pool.alloc(4, zero=True)
    tensor = pinpool.torch.as_tensor(buffer, copy_on_write=True)
    assert not tensor.is_shared()
    child = Child(lambda pipe: pipe.send(pipe.recv().fill_(7).tolist()))
    child.send(tensor.share_memory_())
    assert child.recv() == tensor.tolist() == [7] * 4 and buffer[0] == 0


DROPPED = {
    "batch": lambda pool, _: pinpool.torch.Collate(pool)([1]),
    "tensor": lambda pool, _: pinpool.torch.empty(1, pool=pool),
    "own pool": lambda *_: pinpool.torch.empty(1),
    "growable": lambda _, host: pinpool.torch.as_tensor(host),
}


@pytest.mark.parametrize("make", DROPPED.values(), ids=DROPPED)
def test_dropping_a_tensor_runs_no_python_code_that_could_swallow_ctrl_c(pool, make):
    host, calls = pinpool.Growable("2M"), []
    host.extend(1)
    tensor = make(pool, host)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    del tensor
    sys.setprofile(None)
    assert (calls, pool.stats().buffers) == ([], 0)


def test_other_tensors_still_go_pytorchs_way():
    assert pinpool.torch.empty(1).numel()
    child = Child(lambda pipe: pipe.send(pipe.recv().fill_(7).is_shared()))
    child.send(tensor := torch.zeros(2))
    assert child.recv() and tensor.tolist() == [7, 7]


def test_saving_a_tensor_saves_its_data(pool):
    file = io.BytesIO()
    torch.save(pinpool.torch.as_tensor(filled(pool, DATA)), file)
    file.seek(0)
    assert raw(torch.load(file)) == DATA


def test_a_tensor_keeps_a_growable_buffer_from_being_cut():
    host = pinpool.Growable("16M")
    tensor = pinpool.torch.as_tensor(host, 100, offset=host.extend(100))
    with fails_with(errno.EBUSY):
        host.truncate(99)
    del tensor
    host.truncate(0)


def test_copies_of_a_tensor_share_what_pytorchs_own_do(pool):
    tensor = pinpool.torch.empty(4, pool=pool).fill_(1)
    shallow, deep = copy.copy(tensor), copy.deepcopy(tensor)
    tensor.fill_(2)
    del tensor
    scribble(pool)
    assert (shallow.tolist(), deep.tolist()) == ([2] * 4, [1] * 4)
