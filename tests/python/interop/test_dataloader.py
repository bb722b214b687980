# SPDX-License-Identifier: MIT
import gc
import multiprocessing
import os
import random
import signal
import threading
import time

import pytest
import samples
import torch
from children import OnLoad, die
from support import PATIENCE, Child, scribble, wait_for
from tensors import describe, tensors_of
from torch.utils.data import DataLoader, default_collate

import pinpool
from pinpool.torch import _inherited

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def loader(dataset, pool, **options):
    options = {"batch_size": 4, "num_workers": 2, **options}
    if options["num_workers"]:
        options = {"multiprocessing_context": "fork", "timeout": PATIENCE, **options}
    return DataLoader(dataset, collate_fn=pool and pinpool.torch.Collate(pool), **options)


def lies_in(pool, tensor):
    base = pinpool._core.base(pool._live())
    return base <= tensor.data_ptr() < base + pool.stats().size


def is_empty(pool):
    stats = pool.stats()
    return (stats.used, stats.buffers, stats.tickets) == (0, 0, 0)


@pytest.fixture
def pool():
    """Its grace is so long that a batch which waited for it would fail the test."""
    with pinpool.Pool("2M", "8M", grace=3600) as made:
        yield made
        gc.collect()
        wait_for(lambda: is_empty(made))


@pytest.fixture(scope="module")
def default_batches():
    return [describe(batch) for batch in loader(samples.Nested(), None, num_workers=1)]


@pytest.mark.parametrize("persistent", [False, True], ids=["fresh", "persistent"])
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_batches_are_the_default_ones_but_in_the_pool(pool, default_batches, method, persistent):
    batches = loader(
        samples.Nested(), pool, multiprocessing_context=method, persistent_workers=persistent
    )
    for _ in range(2 if persistent else 1):
        epoch = list(batches)
        assert [describe(batch) for batch in epoch] == default_batches
        assert all(lies_in(pool, tensor) for tensor in tensors_of(epoch))


def test_without_workers_batches_are_the_default_ones_too(pool):
    ours, theirs = (list(loader(samples.Nested(), it, num_workers=0)) for it in (pool, None))
    assert describe(ours) == describe(theirs)
    assert all(lies_in(pool, tensor) for tensor in tensors_of(ours))


def test_workers_never_make_shared_memory_of_pytorchs(pool, monkeypatch):
    for name in ("_new_using_fd_cpu", "_share_fd_cpu_", "_new_using_filename_cpu"):
        monkeypatch.setattr(torch.UntypedStorage, name, None)
    with pytest.raises(TypeError):
        list(loader(samples.Nested(), None))
    assert len(list(loader(samples.Nested(), pool))) == 4


@pytest.mark.parametrize(
    "batch",
    [[torch.ones(2), torch.ones(3)], [[1], [1, 2]], [None], [torch.eye(2).to_sparse()]],
    ids=["shapes", "lengths", "none", "sparse"],
)
def test_bad_samples_fail_as_they_do_by_default(pool, batch):
    errors = []
    for collate in (default_collate, pinpool.torch.Collate(pool)):
        try:
            collate(batch)
        except (RuntimeError, TypeError) as error:
            errors.append(repr(error))
    assert len(errors) == 2 and errors[0] == errors[1]


def test_gradients_are_left_to_pytorch(pool):
    sample = torch.ones(2, requires_grad=True)
    pinpool.torch.Collate(pool)([sample, sample]).sum().backward()
    assert sample.grad.tolist() == [2, 2]


def test_a_worker_that_finishes_early_loses_no_batch(pool):
    rows = torch.cat(list(loader(samples.Stream(), pool, batch_size=2))).tolist()
    assert sorted(rows) == [[0, count] for count in range(3)] + [[1, count] for count in range(12)]


def test_an_epoch_far_larger_than_the_pool_arrives_intact(pool):
    for number, batch in enumerate(loader(samples.Numbered(), pool)):
        assert batch[:, ::4095].tolist() == [[4 * number + row] * 5 for row in range(4)]


@pytest.mark.parametrize("persistent", [False, True], ids=["fresh", "persistent"])
def test_leaving_epochs_early_leaks_nothing(pool, persistent):
    batches = loader(samples.Numbered(), pool, batch_size=16, persistent_workers=persistent)
    for _ in range(4):
        epoch = iter(batches)
        assert next(epoch)[0, 0] == 0
        wait_for(lambda: pool.stats().buffers >= 3)
        del epoch


def test_unread_batches_of_ones_own_collate_come_back_too(pool):
    def pad(rows):
        return pinpool.torch.empty((len(rows), 8), pool=pool).fill_(rows[0])

    epoch = iter(
        DataLoader(range(9), num_workers=1, multiprocessing_context="fork", collate_fn=pad)
    )
    assert lies_in(pool, next(epoch))
    wait_for(lambda: pool.stats().tickets == 2)


@pytest.mark.parametrize("what", ["tensor", "buffer"])
def test_a_worker_does_not_wait_at_exit_for_batches_in_pools_of_their_own(what, monkeypatch):
    def collate(_):
        return pinpool.torch.empty(16) if what == "tensor" else pinpool.alloc(16)

    def could_vanish(*_):
        waited.value = True

    waited = multiprocessing.RawValue("b")
    monkeypatch.setattr(pinpool._sender, "_could_vanish", could_vanish)
    epoch = iter(
        DataLoader(range(9), num_workers=1, multiprocessing_context="fork", collate_fn=collate)
    )
    (worker,) = multiprocessing.active_children()
    assert len(next(epoch)) == 16
    wait_for(lambda: not epoch._data_queue.empty())
    epoch._shutdown_workers()
    worker.join()
    assert worker.exitcode == 0 and not waited.value


def test_a_killed_worker_is_an_error_and_its_batches_come_back(pool):
    epoch = iter(loader(samples.Numbered(), pool))
    wait_for(lambda: pool.stats().tickets == 4)
    with pytest.raises(RuntimeError, match="worker"):
        os.kill(multiprocessing.active_children()[0].pid, signal.SIGKILL)
        for _ in epoch:
            pass
    del epoch


def test_a_batch_that_cannot_be_pickled_comes_back_while_its_worker_lives(pool):
    def collate(rows):
        batch = pinpool.torch.empty(8, pool=pool).fill_(rows[0])
        return [batch, threading.Lock()] if rows == [1] else [batch]

    options = {"num_workers": 1, "multiprocessing_context": "fork", "persistent_workers": True}
    epoch = iter(DataLoader(range(3), collate_fn=collate, in_order=False, **options))
    assert [int(next(epoch)[0][0]) for _ in range(2)] == [0, 2]
    wait_for(lambda: is_empty(pool))
    assert all(worker.is_alive() for worker in epoch._workers)


def test_a_batch_that_cannot_be_unpickled_comes_back_while_its_worker_lives(pool):
    def collate(_):
        return [OnLoad(int, "x"), pinpool.torch.empty(8, pool=pool)]

    options = {"num_workers": 1, "multiprocessing_context": "fork", "persistent_workers": True}
    epoch = iter(DataLoader(range(1), collate_fn=collate, **options))
    with pytest.raises(ValueError, match="invalid literal"):
        next(epoch)
    wait_for(lambda: is_empty(pool))
    assert all(worker.is_alive() for worker in epoch._workers)


@pytest.mark.parametrize("when", ["before", "while", "after"])
def test_a_tensor_for_a_consumer_that_is_killed_as_it_reads_comes_back(when):
    pool = pinpool.Pool("64K", grace=0.05)
    consumer = Child(lambda pipe: (pipe.poll(None), when != "before" and pipe.recv(), die()))
    consumer.send([OnLoad(die) if when == "while" else None, pinpool.torch.empty(8, pool=pool)])
    wait_for(lambda: is_empty(pool))


def test_a_slow_trainer_loses_no_batch():
    pool = pinpool.Pool("2M", grace=0.001)
    epoch = iter(loader(samples.Numbered(), pool))
    wait_for(lambda: pool.stats().tickets == 4)
    time.sleep(0.5)
    firsts = [int(batch[0, 0]) for batch in epoch]
    assert firsts == list(range(0, len(samples.Numbered()), 4))


LARGEST = 1 << 20
ORDERS = {
    "rising": [LARGEST * step // 40 for step in range(1, 41)],
    "scattering": [LARGEST * tenths // 10 for tenths in (5, 9, 9, 10)] * 10,
    "random": random.Random(1).choices(range(LARGEST // 2, LARGEST + 1), k=100),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("workers", "prefetch"), [(1, 1), (2, 2)])
def test_room_for_the_batches_in_flight_is_enough_in_any_order(order, workers, prefetch):
    sizes = ORDERS[order]
    with pinpool.Pool("64K", (workers * prefetch + 2) * LARGEST, "base") as pool:
        options = {"batch_size": 1, "num_workers": workers, "prefetch_factor": prefetch}
        batches = loader(samples.Sized(sizes), pool, **options)
        got = [(batch.numel(), int(batch[0, -1])) for batch in batches]
    assert got == [(size, index) for index, size in enumerate(sizes)]


def test_scattered_room_counts_as_room_but_the_bound_holds():
    def batch_of(tenths):
        return collate([torch.zeros(LARGEST * tenths // 10, dtype=torch.uint8)])

    with pinpool.Pool(3 * LARGEST, pages="base") as pool:
        collate = pinpool.torch.Collate(pool, timeout=0)
        kept = [batch_of(5), batch_of(9), batch_of(9)][1:]
        kept.append(batch_of(10))
        assert [lies_in(pool, batch) for batch in kept] == [True, True, False]
        with pytest.raises(pinpool.OutOfMemoryError):
            batch_of(8)


def test_keeping_every_batch_is_an_error_that_names_the_trainer(pool):
    kept = []
    with pytest.raises(pinpool.OutOfMemoryError, match=f"pid {os.getpid()}"):
        kept.extend(loader(samples.Numbered(), pool, num_workers=1, prefetch_factor=1))
    assert [int(batch[0, 0]) for batch in kept] == list(range(0, 4 * len(kept), 4))
    kept.clear()


@pytest.mark.parametrize("ours", [True, False], ids=["Collate", "default"])
def test_forked_workers_do_not_hold_the_trainers_batches(pool, ours):
    kept = list(loader(samples.Nested(), pool))
    other = loader(range(8), pool if ours else None, persistent_workers=True)
    assert torch.cat(list(other)).tolist() == list(range(8))
    del kept
    wait_for(lambda: is_empty(pool))
    assert len(multiprocessing.active_children()) == 2


@pytest.mark.filterwarnings("error::UserWarning:pinpool")
@pytest.mark.parametrize("persistent", [False, True], ids=["fresh", "persistent"])
def test_an_ordinary_loop_over_a_large_dataset_holds_no_old_batch(pool, persistent, capfd):
    rows = [[index] * 9 for index in range(100_000)]
    train, check = (
        loader(rows, pool, sampler=range(16), persistent_workers=persistent) for _ in range(2)
    )
    for _ in range(2):
        for batch in train:
            logged = batch[0].numpy()
        epoch = iter(check)
        assert logged.tolist() == [12, 13, 14, 15]
        del batch, logged
        wait_for(lambda: pool.stats().buffers == pool.stats().tickets == 4 * 9)
        assert torch.cat([columns[8] for columns in epoch]).tolist() == list(range(16))
    assert capfd.readouterr().err == ""


def test_workers_hold_what_is_too_much_to_copy(pool, monkeypatch):
    monkeypatch.setattr(_inherited, "COPY_LIMIT", 3 << 16)
    kept = [pinpool.torch.Collate(pool)([torch.ones(1 << 14)]) for _ in range(5)]
    other = loader(kept, None, batch_size=1, sampler=range(5), persistent_workers=True)
    assert all(batch.eq(1).all() for batch in other)
    kept.clear()
    assert pool.stats().buffers == 2
    scribble(pool)
    assert [bool(batch.eq(1).all()) for batch in other] == [True] * 5


def test_a_buffer_on_the_same_page_as_a_batch_stays_shared_with_the_worker(pool):
    batch, counter = pinpool.torch.Collate(pool)([1]), pool.alloc(1, zero=True)
    assert counter.address - batch.data_ptr() < 4096
    list(loader(range(1), None, worker_init_fn=lambda _: counter.__setitem__(0, 7)))
    assert counter[0] == 7


SHELF = {}


class FromGlobal:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return SHELF["batch"][index]


FORMS = {
    "tensor": lambda tensor: tensor,
    "view": lambda tensor: tensor[:, 1:],
    "array": torch.Tensor.numpy,
    "from_numpy": lambda tensor: torch.from_numpy(tensor.numpy()),
    "from_dlpack": torch.from_dlpack,
}


@pytest.mark.parametrize("way", [*FORMS, "global"])
def test_a_worker_can_still_read_a_batch_that_its_dataset_uses(pool, way):
    SHELF["batch"] = pinpool.torch.Collate(pool)([torch.ones(9)] * 4)
    dataset = FromGlobal() if way == "global" else [*FORMS[way](SHELF["batch"])]
    batches = loader(dataset, pool, sampler=range(4), num_workers=1, persistent_workers=True)
    assert next(iter(batches)).eq(1).all()
    SHELF.clear()
    if way != "global":
        dataset.clear()
    assert is_empty(pool)
    scribble(pool)
    # The worker builds this batch in the very memory that the inherited one had.
    assert next(iter(batches)).eq(1).all()


def test_any_other_forked_child_keeps_every_batch(pool):
    kept = [pinpool.torch.Collate(pool)([torch.ones(9)])]
    child = Child(lambda pipe: (pipe.recv(), pipe.send(kept[0].tolist())))
    kept.clear()
    scribble(pool)
    child.send()
    assert child.recv() == [[1] * 9]
    child.join()
