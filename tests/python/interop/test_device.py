# SPDX-License-Identifier: MIT
"""CUDA as PyTorch would drive it. The driver is the stand-in, and torch.cuda is played here."""

import contextlib

import pytest
import samples
import torch
from safetensors.torch import save_file
from support import MIB, PATIENCE, scribble, wait_for
from tensors import describe, raw, tensors_of
from torch.utils.data import DataLoader, default_collate

import pinpool
from pinpool.torch import _cuda


class DeviceTensor:
    def __init__(self, gpu, like):
        self.gpu, self.size, self.pointer = gpu, like.nbytes, gpu.alloc(like.nbytes)

    def data_ptr(self):
        return self.pointer

    def read(self):
        return self.gpu.read(self.pointer, self.size)


@pytest.fixture
def cuda(gpu, monkeypatch):
    for name, value in {
        "is_available": True,
        "is_initialized": True,
        "current_device": 0,
        "current_stream": gpu,
        "device": contextlib.nullcontext(),
    }.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    monkeypatch.setattr(torch, "empty_like", lambda like, device: DeviceTensor(gpu, like))
    monkeypatch.setattr(_cuda, "_refused", False)
    return gpu


def one_worker(pool, **options):
    collate = pinpool.torch.Collate(pool)
    options.update(num_workers=1, multiprocessing_context="fork", timeout=PATIENCE)
    return DataLoader(samples.Nested(), 4, collate_fn=collate, **options)


def test_empty_is_registered_unless_told_not_to(cuda):
    ours, theirs = pinpool.torch.empty(MIB), pinpool.torch.empty(MIB, cuda=False)
    assert (cuda.is_registered(ours.data_ptr()), cuda.is_registered(theirs.data_ptr())) == (1, 0)


def test_a_trainer_without_cuda_registers_nothing(gpu, pool):
    assert not any(gpu.is_registered(t.data_ptr()) for t in tensors_of(list(one_worker(pool))))


def test_pin_memory_finds_every_batch_pinned(cuda, monkeypatch):
    def pin_memory(tensor):
        """As PyTorch's: a tensor is pinned if its storage's first byte is registered."""
        cuda.enter()
        pinned.append(not tensor.numel() or cuda.is_registered(tensor.untyped_storage().data_ptr()))
        return tensor

    pinned = []
    monkeypatch.setattr(torch.Tensor, "pin_memory", pin_memory)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 0)
    monkeypatch.setattr(torch.accelerator, "set_device_index", lambda _: None)
    pool = pinpool.Pool("64K", "8M")
    batches = list(one_worker(pool, pin_memory=True))
    assert pool.stats().size > 64 << 10
    assert len(pinned) >= len(tensors_of(batches)) and all(pinned)


def test_a_refused_registration_is_one_warning(cuda, pool):
    cuda.set("registers_left", 0)
    with pytest.warns(UserWarning, match="not pinned") as caught:
        assert len(list(one_worker(pool))) == 4
    assert sum("not pinned" in str(warning.message) for warning in caught) == 1


def test_a_range_registered_by_hand_only_puts_the_pools_turn_off(cuda, pool):
    with pool.alloc(4096) as by_hand:
        by_hand.register()
        assert not cuda.is_registered(pinpool.torch.empty(9, pool=pool).data_ptr())
    assert cuda.is_registered(pinpool.torch.empty(9, pool=pool).data_ptr())


def test_a_batch_can_be_dropped_as_soon_as_its_copy_is_queued(cuda, pool):
    batch = pinpool.torch.Collate(pool)([{"x": torch.rand(1000), "id": "a"}] * 3)
    batch["x"] = batch["x"][1:]
    expected, staged = raw(batch["x"]), cuda.get("pageable_copies")
    cuda.set("paused", 1)
    batch = pinpool.torch.to_device(batch)
    scribble(pool)
    cuda.set("paused", 0)
    assert cuda.get("pageable_copies") == staged
    assert (batch["x"].read(), batch["id"]) == (expected, ["a"] * 3)
    wait_for(lambda: pool.stats().buffers == 0)


def test_a_strided_tensor_is_held_for_pytorchs_own_copy(cuda, pool, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "to", lambda _, device, **options: options)
    pool.register()
    cuda.set("paused", 1)
    pool.alloc(1).copy_to_device(cuda.alloc(1), stream=cuda)
    copied = pinpool.torch.to_device(pinpool.torch.empty((3, 3), pool=pool).t())
    assert (copied, pool.stats().buffers) == ({"non_blocking": True}, 2)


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


def test_weights_go_from_the_pinned_copy_unless_they_were_written_to(cuda, tmp_path, monkeypatch):
    weights = {name: torch.rand(MIB // 4) for name in "abc"}
    save_file(weights, tmp_path / "model")
    loaded = pinpool.torch.load_safetensors(tmp_path / "model", cuda=True)
    loaded["c"].numpy()[-1] = -1
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: float(tensor[-1]))
    staged = cuda.get("pageable_copies")
    copied = pinpool.torch.to_device(loaded)
    assert cuda.get("pageable_copies") == staged
    assert (copied["a"].read(), copied["c"]) == (raw(weights["a"]), -1)


def test_to_device_keeps_the_structure(pool):
    items = [samples.Nested()[index] for index in range(4)]
    batch = pinpool.torch.to_device(pinpool.torch.Collate(pool)(items), "cpu")
    assert describe(batch) == describe(default_collate(items))
    assert all(tensor.is_meta for tensor in tensors_of(pinpool.torch.to_device(batch, "meta")))
