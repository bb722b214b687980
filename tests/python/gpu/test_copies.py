# SPDX-License-Identifier: MIT
"""PyTorch's own non-blocking copies never meet memory that has been reused."""

import ctypes
import os
import re
import threading
from pathlib import Path

import pytest
import torch
from late import stall, stalled
from support import Child, run_python, scribble, wait_for

import pinpool
from pinpool.torch import _cuda

VALUES = torch.arange(64 * 256, dtype=torch.int32).view(64, 256)


def pinned(pool):
    tensor = pinpool.torch.empty(VALUES.shape, VALUES.dtype, pool=pool).copy_(VALUES)
    assert tensor.is_pinned()
    return tensor


def upload(tensor):
    return tensor.to("cuda", non_blocking=True)


def comes_back(pool):
    wait_for(lambda: pool.stats().buffers == 0)


def test_a_copy_that_pinpool_does_not_hear_of_arrives_wrong(pool):
    """The control: without the hook, every test here would fail in this way."""
    tensor, target = pinned(pool), torch.empty_like(VALUES, device="cuda")
    with stalled():
        stream = torch.cuda.current_stream().cuda_stream
        numbers = target.data_ptr(), tensor.data_ptr(), tensor.nbytes, stream
        copy = ctypes.CDLL("libcuda.so.1").cuMemcpyHtoDAsync_v2
        assert copy(*map(ctypes.c_void_p, numbers)) == 0
        del tensor
        scribble(pool)
    assert target.cpu().view(torch.uint8).eq(0xEE).all()


UPLOADS = {
    "to": upload,
    "cuda": lambda tensor: tensor.cuda(non_blocking=True),
    "copy_": lambda tensor: torch.empty_like(tensor, device="cuda").copy_(tensor, True),
    "storage": lambda tensor: torch.empty(0, dtype=tensor.dtype, device="cuda").set_(
        tensor.untyped_storage().cuda(non_blocking=True), 0, tensor.shape
    ),
    "to_device": pinpool.torch.to_device,
}


@pytest.mark.parametrize("side", [False, True], ids=["default stream", "side stream"])
@pytest.mark.parametrize("copy", UPLOADS.values(), ids=UPLOADS)
def test_a_tensor_can_be_dropped_as_soon_as_its_copy_is_queued(pool, copy, side):
    tensor = pinned(pool)
    with stalled(torch.cuda.Stream() if side else None):
        copied = copy(tensor)
        del tensor
        scribble(pool)
    assert torch.equal(copied.cpu(), VALUES)
    comes_back(pool)


VIEWS = {
    "slice": lambda tensor: tensor[7:9],
    "last item": lambda tensor: tensor[-1, -1],
    "transposed": torch.Tensor.t,
    "bytes": lambda tensor: tensor.view(torch.uint8)[3, 1:],
    "numpy": lambda tensor: torch.from_numpy(tensor.numpy()[5:]),
    "dlpack": lambda tensor: torch.from_dlpack(tensor[5:]),
}


def test_so_can_any_view_of_it(pool):
    tensors = [pinned(pool) for _ in VIEWS]
    with stalled():
        copies = [upload(view(tensors.pop())) for view in VIEWS.values()]
        scribble(pool)
    for copied, (name, view) in zip(copies, VIEWS.items(), strict=True):
        assert torch.equal(copied.cpu(), view(VALUES)), name
    comes_back(pool)


def test_so_can_a_plain_buffer_of_a_pool_that_was_registered_unasked(pool):
    pinned(pool)
    tensor = torch.frombuffer(pool.alloc(VALUES.nbytes), dtype=VALUES.dtype)
    tensor.copy_(VALUES.flatten())
    with stalled():
        copied = upload(tensor)
        del tensor
        scribble(pool)
    assert torch.equal(copied.cpu(), VALUES.flatten())


def test_a_tensor_in_a_pool_of_its_own_stays_mapped_under_its_copy():
    tensor = pinpool.torch.empty(VALUES.shape, VALUES.dtype).copy_(VALUES)
    assert tensor.is_pinned()
    with stalled():
        copied = upload(tensor)
        del tensor
    assert torch.equal(copied.cpu(), VALUES)


@pytest.mark.parametrize("side", [False, True], ids=["default stream", "side stream"])
def test_a_copy_to_the_host_never_writes_into_a_later_buffer(pool, side):
    source, tensor = VALUES.cuda(), pinned(pool)
    with stalled(torch.cuda.Stream() if side else None):
        tensor[1:].copy_(source[1:], non_blocking=True)
        del tensor
        later = pinned(pool).zero_()
    assert not later.any()
    del later
    comes_back(pool)


def test_a_buffer_waits_for_the_slowest_of_its_streams(pool):
    tensor, quick = pinned(pool), torch.cuda.Stream()
    with torch.cuda.stream(quick):
        upload(tensor)
    with stalled(torch.cuda.Stream(), 1):
        late = upload(tensor)
        with torch.cuda.stream(quick):
            upload(tensor)
        del tensor
        quick.synchronize()
        scribble(pool)
    assert torch.equal(late.cpu(), VALUES)
    comes_back(pool)


def test_a_buffer_waits_for_its_own_copy_and_not_for_later_work(pool):
    tensor = pinned(pool)
    upload(tensor)
    with stalled(seconds=1):
        del tensor
        comes_back(pool)


def test_one_thread_may_copy_while_another_drops(pool):
    tensors, copies = [pinned(pool)], []
    with stalled():
        thread = threading.Thread(target=lambda: copies.append(upload(tensors[0])))
        thread.start()
        thread.join()
        tensors.clear()
        scribble(pool)
    assert torch.equal(copies[0].cpu(), VALUES)


@pytest.mark.parametrize("first", [0, 1, 2])
def test_overlapping_tensors_of_one_buffer_can_go_in_any_order(pool, first):
    pinned(pool)
    buffer = pool.alloc(VALUES.nbytes)
    tensors = [
        pinpool.torch.as_tensor(
            pinpool.claim(buffer.share()), dtype=VALUES.dtype, offset=1024 * row
        )
        for row in range(3)
    ]
    tensors[0].copy_(VALUES.flatten())
    del buffer, tensors[first]
    with stalled():
        copied = upload(tensors[-1][-256:])
        tensors.clear()
        scribble(pool)
    assert torch.equal(copied.cpu(), VALUES[-1])
    comes_back(pool)


def test_a_copy_holds_no_neighbour(pool):
    before, tensor, after = (pinned(pool) for _ in range(3))
    with stalled():
        upload(tensor[0, 0]), upload(tensor[-1, -1])
        del before, tensor, after
        assert (pool.stats().buffers, pool.stats().used) == (1, VALUES.nbytes)


def test_a_growable_buffer_is_cut_only_after_its_copies():
    host = pinpool.Growable("16M", cuda=True)
    for _ in range(2):
        offset = host.extend(VALUES.nbytes)
    tensor = pinpool.torch.as_tensor(host, VALUES.shape, VALUES.dtype, offset=offset).copy_(VALUES)
    stall(0.3)
    copied = upload(tensor)
    del tensor
    host.replace_last(64, zero=True)
    assert torch.equal(copied.cpu(), VALUES)


def test_pytorchs_own_pinned_memory_is_still_held(pool):
    pinned(pool)
    tensor, _ = VALUES.pin_memory(), VALUES.pin_memory()
    del _
    with stalled():
        copied = upload(tensor)
        del tensor
        torch.zeros_like(VALUES).pin_memory()
    assert torch.equal(copied.cpu(), VALUES)


def test_a_graph_keeps_the_memory_that_it_copies_from(pool, graphs):
    tensor, target = pinned(pool), torch.empty_like(VALUES, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        target.copy_(tensor, non_blocking=True)
        del tensor
    scribble(pool)
    graph.replay()
    assert torch.equal(target.cpu(), VALUES)


def test_dropping_a_copied_tensor_does_not_spoil_a_capture(pool, graphs):
    tensor, target, stream = pinned(pool), VALUES.cuda(), torch.cuda.Stream()
    theirs, graph = (VALUES + 1).pin_memory(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        upload(tensor)
    with torch.cuda.graph(graph, stream=stream):
        target.copy_(theirs, non_blocking=True)
        del tensor
        comes_back(pool)
    graph.replay()
    assert torch.equal(target.cpu(), VALUES + 1)


def test_a_forked_child_holds_its_tensors_but_not_its_parents_copies(pool):
    kept, dropped = [pinned(pool)], pinned(pool)
    stall(0.3)
    upload(kept[0]), upload(dropped)
    del dropped
    child = Child(lambda pipe: (pipe.recv(), pipe.send(kept.pop().tolist()), pipe.recv()))
    kept.clear()
    wait_for(lambda: pool.stats().buffers == 1)
    scribble(pool)
    child.send()
    assert child.recv() == VALUES.tolist()
    comes_back(pool)
    child.send()
    child.join()


def test_a_copy_is_waited_for_if_its_stream_cannot_hold_the_buffer(pool, standin):
    tensor = pinned(pool)
    standin.set("events_left", 0)
    stall(0.3)
    copied = upload(tensor)
    del tensor
    assert pool.stats().buffers == 0
    scribble(pool)
    assert torch.equal(copied.cpu(), VALUES)


def test_exit_under_a_queued_copy_is_silent():
    program = """
        import torch, late, pinpool.torch
        tensor = pinpool.torch.Collate()([torch.ones(9)])
        tensor = pinpool.torch.empty(9)
        late.calibrate()
        late.stall(0.3)
        tensor.cuda(non_blocking=True)
    """
    run_python(program, cwd=os.path.dirname(__file__))


def test_the_hooks_slot_is_the_one_in_pytorchs_headers():
    def virtual_methods(header, name):
        text = (Path(torch.__file__).parent / "include" / header).read_text()
        body = re.search(rf"^struct \w+ {name} .*?^}};", text, re.MULTILINE | re.DOTALL)[0]
        return re.findall(r"^ *virtual [^(]*?([~\w]+)\(", body, re.MULTILINE)

    # A virtual destructor takes two slots.
    table = ["~", *virtual_methods("c10/core/Allocator.h", "Allocator")]
    table += virtual_methods("ATen/core/CachingHostAllocator.h", "HostAllocator")
    version = ".".join(torch.__version__.split(".")[:2])
    assert table[_cuda.HOOK_SLOTS[version]] == "record_event" and len(table) <= 64
