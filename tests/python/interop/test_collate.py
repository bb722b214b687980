# SPDX-License-Identifier: MIT
"""Collate with the collate functions that people already have, and in their pickles."""

import copy
import errno
import gc
import io
import pickle
import random
import threading
import types
import weakref

import pytest
import samples
import torch
from support import MIB, PATIENCE, fails_with, run_python, wait_for
from tensors import describe
from torch.nn.utils.rnn import pack_sequence, pad_sequence
from torch.utils.data import DataLoader, Subset, default_collate

import pinpool
from pinpool.torch import Collate, _nested

ROWS = [torch.arange(1.0, length) for length in range(9, 1, -1)]


def batches_of(dataset, collate, workers=1, context="fork"):
    options = {"multiprocessing_context": context, "timeout": PATIENCE} if workers else {}
    return list(DataLoader(dataset, 4, num_workers=workers, collate_fn=collate, **options))


def is_batch(tensor):
    backing = pinpool.torch._storage.backing_of(tensor.untyped_storage())
    return backing is not None and backing.batch


def forbid_shm(monkeypatch):
    for name in ("_new_using_fd_cpu", "_share_fd_cpu_", "_new_using_filename_cpu"):
        monkeypatch.setattr(torch.UntypedStorage, name, None)


def tagged(rows):
    tensor = pad_sequence(rows).as_subclass(samples.Tagged)
    tensor.tag = "kept"
    return tensor


FUNCTIONS = {
    "padding": lambda rows: {"ids": pad_sequence(rows, batch_first=True), "count": len(rows)},
    "packed": pack_sequence,
    "the samples": lambda rows: rows,
    "views": lambda rows: [pad_sequence(rows).t(), pad_sequence(rows)[1:, ::2], rows[0][3]],
    "expanded": lambda rows: rows[0].expand(3, -1),
    "conjugate": lambda rows: (rows[0] * 1j).conj().clone(),
    "dataclass": lambda rows: samples.Record((pad_sequence(rows), samples.Pair(rows[0], None))),
    "slots": lambda rows: samples.Slotted(pad_sequence(rows)),
    "namespace": lambda rows: types.SimpleNamespace(data={rows[0]}),
    "subclass": tagged,
    "parameter": lambda rows: torch.nn.Parameter(pad_sequence(rows), requires_grad=False),
    "the default inside": lambda rows: default_collate([(row[:1], 1) for row in rows]),
}


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_any_result_arrives_as_it_would_but_in_the_pool(pool, monkeypatch, function, workers):
    rows = [row.clone() for row in ROWS]
    expected = [function(rows[:4]), function(rows[4:])]
    forbid_shm(monkeypatch)
    batches = batches_of(rows, Collate(pool, collate_fn=function), workers)
    ours, theirs = (list(_nested.tensors_in(it)) for it in (batches, expected))
    assert [type(batch) for batch in batches] == [type(batch) for batch in expected]
    assert ours and describe(ours) == describe(theirs)
    assert [vars(tensor) for tensor in ours] == [vars(tensor) for tensor in theirs]
    assert all(map(is_batch, ours)) and not any(map(is_batch, rows))


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("kind", [samples.Picture, samples.Tagged])
def test_samples_of_a_subclass_need_no_dev_shm(pool, monkeypatch, kind, workers):
    dataset = [torch.rand(2, 3).as_subclass(kind) for _ in range(4)]
    expected = batches_of(dataset, None, workers)
    forbid_shm(monkeypatch)
    batches = batches_of(dataset, Collate(pool), workers)
    assert describe(batches) == describe(expected) and is_batch(batches[0])


def test_the_strides_are_the_defaults_for_samples_of_any_layout(pool):
    rng = random.Random(13)
    for _ in range(500):
        shape = [rng.randint(1, 3) for _ in range(rng.randint(1, 5))]
        order = rng.sample(range(len(shape)), len(shape))
        items = [torch.rand(shape).permute(order) for _ in range(rng.randint(1, 3))]
        assert describe(Collate(pool)(items)) == describe(default_collate(items)), (shape, order)


@pytest.mark.parametrize("odd", [torch.ones(2, requires_grad=True), torch.ones(2).double()])
def test_a_sample_that_is_unlike_the_first_gives_the_defaults_batch(pool, odd):
    ours, theirs = Collate(pool)([torch.ones(2), odd]), default_collate([torch.ones(2), odd])
    assert (ours.requires_grad, ours.dtype) == (theirs.requires_grad, theirs.dtype)
    assert torch.equal(ours, theirs) and pool.stats().buffers == is_batch(ours)


def large(index, shape=(3, 128, 128)):
    return torch.rand(shape, generator=torch.Generator().manual_seed(index))


LARGE_SAMPLES = {
    "tensor": large,
    "tuple": lambda i: (large(i), i, large(i + 9).permute(2, 0, 1), torch.ones(2), "name"),
    "dict": lambda i: {"image": large(i), None: [large(i + 9)], "label": i},
    "twice": lambda i: [large(i)] * 2,
    "mixed types": lambda i: (large(i).double() if i % 4 == 2 else large(i),),
    "subclass later": lambda i: large(i).as_subclass(samples.Picture) if i % 4 else large(i),
}


class Computed:
    """Notes how many of the tensors that it has returned are alive at each read."""

    def __init__(self, make):
        self.make, self.returned = make, []

    def __len__(self):
        return 7

    def __getitem__(self, index):
        alive = sum(reference() is not None for reference in self.returned)
        sample = self.make(index)
        self.returned += map(weakref.ref, _nested.tensors_in(sample))
        return sample if self.make is not large else (sample, alive)


@pytest.mark.parametrize("make", LARGE_SAMPLES.values(), ids=LARGE_SAMPLES)
def test_large_samples_give_the_defaults_batches(make):
    dataset, collate = Computed(lambda index: make(index)), Collate()
    ours, theirs = batches_of(dataset, collate), batches_of(dataset, None)
    assert describe(ours) == describe(theirs)
    assert collate.pool.stats().buffers == len(list(_nested.tensors_in(ours)))


@pytest.mark.parametrize("wrap", [lambda it: it, lambda it: Subset(it, range(7))])
@pytest.mark.parametrize("batches, alive", [(4, [0, 0, 0, 0]), (1, [0, 1, 2, 3])])
def test_a_worker_keeps_no_large_sample_unless_the_pool_is_tight(wrap, batches, alive):
    pool = pinpool.Pool(batches * 4 * large(0).nbytes + 4096, pages="base")
    loader = DataLoader(wrap(Computed(large)), 4, num_workers=1, collate_fn=Collate(pool))
    assert next(iter(loader))[1].tolist() == alive


def test_large_samples_of_unequal_shapes_are_the_defaults_error_and_leak_nothing():
    collate = Collate()
    with pytest.raises(RuntimeError, match="equal size"):
        batches_of(Computed(lambda index: large(index, (3 + index, 128, 128))), collate)
    gc.collect()
    wait_for(lambda: collate.pool.stats().buffers == 0)


def test_a_column_of_a_whole_dataset_takes_only_its_own_size(pool):
    table = torch.arange(4.0 * MIB).view(16, -1)
    batch = Collate(pool, collate_fn=lambda index: table[:, index])(5)
    assert torch.equal(batch, table[:, 5]) and pool.stats().used == 64


def test_what_holds_no_tensor_is_passed_on_as_it_is(pool):
    lock, tensor = threading.Lock(), torch.ones(2)
    sparse, tracked = tensor.to_sparse(), torch.ones(2, requires_grad=True) * 2
    parts = [lock, lambda: tensor, sparse, tracked]
    record = Collate(pool, collate_fn=samples.Record)([tensor, tensor, *parts])
    assert all(ours is theirs for ours, theirs in zip(record.data[2:], parts, strict=True))
    assert record.data[0] is record.data[1] and is_batch(record.data[0])


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_with_no_pool_it_makes_one_that_fits_the_batches(context):
    collate = Collate(collate_fn=pad_sequence)
    assert collate.pool.stats().size == 0
    rows = [torch.ones(4**power, dtype=torch.uint8) for power in range(12)]
    batches = batches_of(rows, collate, context=context)
    assert [len(batch) for batch in batches] == [4**3, 4**7, 4**11]
    assert collate.pool.stats().used == sum(batch.nbytes for batch in batches)


def test_with_no_timeout_it_waits_for_room():
    pool = pinpool.Pool("2M")
    whole = pool.alloc("2M")
    with pytest.raises(pinpool.OutOfMemoryError):
        Collate(pool, timeout=0)([1])
    threading.Timer(1.2, whole.release).start()
    assert Collate(pool, timeout=None)([1]).tolist() == [1]
    with fails_with(errno.EFBIG):
        Collate(pool, timeout=None)([torch.ones(MIB)])


def test_bad_arguments_are_refused(pool):
    with pytest.raises(TypeError, match="collate_fn="):
        Collate(pad_sequence)
    with pytest.raises(TypeError, match="callable"):
        Collate(pool, collate_fn=1)
    with pytest.raises(pinpool.InvalidError):
        Collate(pool, timeout=-1)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_a_copy_uses_the_same_pool(pool, duplicate):
    other = duplicate(Collate(pool, collate_fn=pad_sequence))
    batch = (pickle.loads(other) if duplicate is pickle.dumps else other)(ROWS)
    assert batch.shape == (8, 8) and pool.stats().buffers == 1


def test_a_checkpoint_with_a_collate_in_it_loads_in_a_later_run(tmp_path):
    first_run = """
        import sys, torch, pinpool.torch
        pad, closed = torch.nn.utils.rnn.pad_sequence, pinpool.Pool("2M")
        pools = [pinpool.Pool("2M"), None, closed]
        saved = [pinpool.torch.Collate(pool, collate_fn=pad) for pool in pools]
        closed.close()
        torch.save(saved, sys.argv[1])
    """
    run_python(first_run, tmp_path / "checkpoint")
    collates = torch.load(tmp_path / "checkpoint", weights_only=False)
    assert len(collates) == 3
    for collate in collates:
        batches = batches_of(ROWS, collate)
        assert torch.equal(batches[0], pad_sequence(ROWS[:4])) and is_batch(batches[0])


def test_a_pickle_from_the_first_release_still_loads(pool):
    class FirstRelease(pickle.Pickler):
        def reducer_override(self, item):
            if item is pool:
                return pinpool.join, (pool.invite(),)
            if isinstance(item, Collate):
                return object.__new__, (Collate,), {"_pool": pool, "_timeout": 1.0}
            return NotImplemented

    FirstRelease(file := io.BytesIO()).dump(Collate(pool))
    batch = pickle.loads(file.getvalue())([1, 2])
    assert batch.tolist() == [1, 2] and pool.stats().buffers == 1


def test_exit_prints_nothing_though_a_pool_that_was_sent_outlives_the_modules():
    run_python("""
        import os, torch, pinpool.torch
        from multiprocessing.reduction import ForkingPickler
        os.kept = pinpool.torch.Collate(pinpool.Pool("2M"))
        os.batch = ForkingPickler.loads(ForkingPickler.dumps(os.kept))([1])
    """)
