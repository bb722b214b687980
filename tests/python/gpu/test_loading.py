# SPDX-License-Identifier: MIT
"""A DataLoader with Collate, feeding a GPU that runs late."""

import os

import pytest
import torch
from late import stall
from support import MIB, PATIENCE
from torch.utils.data import DataLoader

import pinpool

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

BATCHES, BATCH_BYTES = 32, MIB // 4
VALUES = torch.arange(BATCHES * BATCH_BYTES // 4, dtype=torch.int32).view(BATCHES * 4, -1)


def documented_pool(workers):
    """Of the size that the manual asks for, with the default prefetch_factor of 2."""
    return pinpool.Pool((workers * 2 + 2) * BATCH_BYTES, pages="base")


def loader(collate, dataset=VALUES, workers=2, context="fork", **options):
    if workers:
        options.update(multiprocessing_context=context, timeout=PATIENCE)
    return DataLoader(dataset, 4, num_workers=workers, collate_fn=collate, **options)


def arrived(copies):
    return torch.cat([copy.cpu() for copy in copies])


@pytest.mark.parametrize("pin_memory", [False, True], ids=["plain", "pin_memory"])
@pytest.mark.parametrize("workers", [0, 2])
def test_no_batch_arrives_wrong(workers, pin_memory):
    pool, copies = pinpool.Pool("2M", "64M"), []
    base = pinpool._core.base(pool._live())
    for batch in loader(pinpool.torch.Collate(pool), workers=workers, pin_memory=pin_memory):
        assert batch.is_pinned() and 0 <= batch.data_ptr() - base < 64 * MIB
        stall(0.02)
        copies.append(batch.to("cuda", non_blocking=True))
    assert torch.equal(arrived(copies), VALUES)


@pytest.mark.parametrize(
    "options",
    [{}, {"pin_memory": True}, {"workers": 0}, {"context": "spawn", "workers": 1}],
    ids=["fork", "pin_memory", "no workers", "spawn"],
)
def test_a_gpu_that_is_far_behind_slows_the_workers_down(options):
    pool, copies = documented_pool(options.get("workers", 2)), []
    # An array, since a tensor would reach a spawned worker through /dev/shm.
    batches = loader(pinpool.torch.Collate(pool, timeout=0.1), VALUES.numpy(), **options)
    for number, batch in enumerate(batches):
        if number == 1:
            stall(1)
            caught_up = torch.cuda.current_stream().record_event()
        copies.append(batch.to("cuda", non_blocking=True))
    assert caught_up.query() and torch.equal(arrived(copies), VALUES)


def test_a_trainer_that_keeps_the_whole_pool_gets_an_error_once_the_gpu_is_done():
    kept, epoch = [], iter(loader(pinpool.torch.Collate(documented_pool(2), timeout=0.1)))
    with pytest.raises(pinpool.OutOfMemoryError, match=f"pid {os.getpid()}"):
        for batch in epoch:
            stall(0.1)
            batch.to("cuda", non_blocking=True)
            kept.append(batch)
    epoch._shutdown_workers()
    assert kept


def test_workers_that_start_under_queued_copies_hold_none_of_them():
    collate = pinpool.torch.Collate(documented_pool(2), timeout=0.5)
    copies = []
    for _ in range(2):
        for number, batch in enumerate(loader(collate)):
            if number == BATCHES - 4:
                stall(0.5)
            copies.append(batch.to("cuda", non_blocking=True))
    assert torch.equal(arrived(copies), VALUES.repeat(2, 1))


def lightning_mover():
    from lightning.pytorch.strategies import SingleDeviceStrategy

    return SingleDeviceStrategy("cuda:0").batch_to_device


def accelerate_mover():
    operations = pytest.importorskip("accelerate.utils.operations")
    return lambda batch: operations.send_to_device(batch, "cuda", non_blocking=True)


@pytest.mark.parametrize("mover", [lightning_mover, accelerate_mover])
def test_a_frameworks_own_way_of_moving_a_batch_gives_no_wrong_one(mover):
    move, copies = mover(), []
    for batch in loader(pinpool.torch.Collate(), [{"x": row} for row in VALUES]):
        assert batch["x"].is_pinned()
        stall(0.02)
        copies.append(move(batch)["x"])
    assert torch.equal(arrived(copies), VALUES)


def test_nor_does_the_loader_of_a_transformers_trainer(tmp_path):
    pytest.importorskip("accelerate")
    import transformers

    arguments = transformers.TrainingArguments(
        tmp_path,
        per_device_eval_batch_size=4,
        dataloader_num_workers=2,
        accelerator_config={"non_blocking": True},
        remove_unused_columns=False,
    )
    arguments._n_gpu = 1
    collate = pinpool.torch.Collate(collate_fn=transformers.default_data_collator)
    trainer = transformers.Trainer(torch.nn.Identity(), arguments, data_collator=collate)
    copies = []
    for batch in trainer.get_eval_dataloader([{"x": row} for row in VALUES]):
        assert batch["x"].is_cuda
        stall(0.02)
        copies.append(trainer._prepare_inputs(batch)["x"])
    assert collate.pool.stats().cuda and torch.equal(arrived(copies), VALUES)


def test_to_device_lets_a_batch_move_itself_without_waiting():
    from transformers import BatchEncoding

    batch = BatchEncoding(pinpool.torch.Collate()([{"x": row} for row in VALUES[:4]]))
    pinpool.torch.to_device(batch)
    stall(0.5)
    moved = pinpool.torch.to_device(batch)
    assert not torch.cuda.current_stream().query()
    assert type(moved) is BatchEncoding and batch["x"].is_cpu
    assert moved["x"].is_cuda and torch.equal(moved["x"].cpu(), VALUES[:4])
