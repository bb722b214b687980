# SPDX-License-Identifier: MIT
"""Collate under Paddle's own DataLoader."""

import collections
import gc
import os
import signal
import subprocess
import sys
import zlib
from itertools import filterfalse
from pathlib import Path

import numpy
import paddle
import pytest
from paddle.io import DataLoader, Dataset, IterableDataset
from support import MIB, is_mapped, wait_for

import pinpool
from pinpool.integrations.paddle import Collate

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
DTYPES = "bool uint8 int8 int16 uint16 int32 int64 float16 float32 float64 complex64 complex128"
Pair = collections.namedtuple("Pair", "left right")


class Made(Dataset):
    def __init__(self, make, length=10):
        self.make, self.length = make, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.make(index)


def image(index):
    return numpy.random.default_rng(index).random((3, 8, 8), "float32")


SAMPLES = {
    "an array": image,
    "image and label": lambda i: (image(i), i),
    "every dtype": lambda i: [(image(i) * 100).astype(name) for name in DTYPES.split()],
    "nested": lambda i: {"a": Pair(image(i), f"text {i}"), "b": {"c": [i / 2, i > 3, b"raw"]}},
    "strided": lambda i: (image(i).T, image(i)[::-1, ::2], numpy.array(i), numpy.float32(i)),
    "mixed dtypes": lambda i: image(i).astype("float64" if i % 2 else "float16"),
    "tensors": lambda i: [paddle.to_tensor(image(i)).astype(t) for t in ("float32", "bfloat16")],
}


def describe(batch, addresses):
    if isinstance(batch, paddle.Tensor):
        addresses.append(batch.data_ptr())
        facts = type(batch), batch.dtype, batch.shape, batch.strides, batch.stop_gradient
        return *facts, str(batch.place), zlib.crc32(batch.numpy().tobytes())
    if isinstance(batch, dict):
        return {key: describe(field, addresses) for key, field in batch.items()}
    return [describe(field, addresses) for field in batch] if isinstance(batch, list) else batch


def in_pool(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
        if start <= address < end:
            return line.split()[1] == "rw-s" and "pinpool" in line


def read(loader):
    """The batches, and whether their tensors lay in a pool. All are held until the end."""
    addresses, batches = [], [batch for batch in loader]
    return describe(batches, addresses), set(map(in_pool, addresses))


def assert_alike(dataset, collate_fn=None, reference=None, **options):
    collate, options = Collate(collate_fn=collate_fn), {"batch_size": 4, "num_workers": 2} | options
    expected, pooled = read(
        DataLoader(dataset, collate_fn=collate_fn, **options | (reference or {}))
    )
    assert expected and pooled == {False}
    loader = DataLoader(dataset, collate_fn=collate, **options)
    for _ in range(2):
        assert read(loader) == (expected, {options["num_workers"] > 0})
    # Paddle leaves a batch of one array in a reference cycle.
    gc.collect()
    # The reader of persistent workers keeps the last batch, whose 4 arrays are counted here.
    kept = 4 if options.get("persistent_workers") else 0
    wait_for(lambda: collate.pool.stats().buffers <= kept, 10)


@pytest.mark.parametrize("kind", SAMPLES)
def test_batches_are_the_default_ones_but_in_the_pool(kind):
    # With its default collate, Paddle's own workers often crash on samples that are tensors.
    assert_alike(Made(SAMPLES[kind]), reference={"num_workers": 0} if kind == "tensors" else None)


@pytest.mark.parametrize(
    "option",
    [
        {"use_shared_memory": False},
        {"use_buffer_reader": False},
        {"persistent_workers": True},
        {"num_workers": 0},
    ],
    ids=str,
)
def test_the_loaders_options_keep_their_meaning(option):
    assert_alike(Made(SAMPLES["nested"]), **option)


def test_an_iterable_dataset_loses_no_batch_when_its_workers_end():
    class Stream(IterableDataset):
        def __iter__(self):
            return map(image, range(paddle.io.get_worker_info().id, 21, 2))

    assert_alike(Stream())


def test_the_result_of_your_own_function_is_moved():
    def join(samples):
        return {"all": numpy.concatenate(samples), "rest": (numpy.array(1.5), "text", None)}

    assert_alike(Made(image), join)


def test_a_static_graph_gets_its_feed():
    with paddle.pir_utils.IrGuard(), paddle.static.program_guard(paddle.static.Program()):
        images = paddle.static.data("images", [None, 3, 8, 8], "float32")
        options = {"places": paddle.CPUPlace(), "return_list": False, "num_workers": 1}
        loader = DataLoader(Made(image), [images], batch_size=10, collate_fn=Collate(), **options)
        (feed,) = loader
    assert numpy.array_equal(feed[0]["images"], [image(index) for index in range(10)])


def test_a_model_learns_the_same():
    def losses(collate):
        paddle.seed(1)
        model = paddle.nn.Sequential(paddle.nn.Flatten(), paddle.nn.Linear(192, 10))
        optimizer, seen = paddle.optimizer.SGD(0.1, model.parameters()), []
        dataset = Made(lambda index: (image(index % 10), index % 10), 200)
        for images, labels in DataLoader(dataset, batch_size=10, num_workers=2, collate_fn=collate):
            loss = paddle.nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            seen.append(float(loss))
        return seen

    ours = losses(Collate())
    assert ours == losses(None) and ours[-1] < ours[0]


def test_a_batch_outlives_its_loader_and_unread_ones_come_back():
    collate = Collate()
    batches = iter(DataLoader(Made(image, 1000), batch_size=4, num_workers=2, collate_fn=collate))
    first = next(batches)
    wait_for(lambda: collate.pool.stats().buffers > 2)
    batches._try_shutdown_all()
    del batches
    gc.collect()
    wait_for(lambda: collate.pool.stats().buffers == 1)
    address = first.data_ptr()
    collate.pool.close()
    assert numpy.array_equal(first.numpy(), [image(index) for index in range(4)])
    del first
    pinpool.flush()
    wait_for(lambda: not is_mapped(address))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_batch_that_cannot_fit_stops_the_loader_with_an_error():
    collate = Collate(pinpool.Pool("2M", "2M"))
    dataset = Made(lambda index: numpy.zeros(MIB, "uint8"))
    with pytest.raises(SystemError, match="killed because the data reader raises"):
        list(DataLoader(dataset, batch_size=4, num_workers=1, collate_fn=collate))


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_buffer_comes_back_from_paddles_dlpack(pool, version):
    tensor = paddle.from_dlpack(pool.alloc(64).__dlpack__(max_version=version))
    assert pool.stats().buffers == 1
    del tensor
    assert pool.stats().buffers == 0


def test_a_wrong_argument_is_an_error():
    with pytest.raises(TypeError, match="goes in collate_fn="):
        Collate(sum)
    with pytest.raises(TypeError, match="must be a function"):
        Collate(collate_fn=3)


TRAINER = """
import multiprocessing, sys, numpy, paddle, pinpool
from pinpool.integrations.paddle import Collate

images = numpy.ones((64, 256, 1024), "float32")
collate = Collate(pinpool.join(sys.argv[1]))
batches = iter(paddle.io.DataLoader(images, batch_size=4, num_workers=2, collate_fn=collate))
held = next(batches)
# The worker of a loader without Collate inherits the pool and that batch.
others = iter(paddle.io.DataLoader(images[:, 0], num_workers=1, use_shared_memory=False))
print(*(worker.pid for worker in multiprocessing.active_children()), flush=True)
input()
"""


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


def test_nothing_is_left_after_the_trainer_is_killed():
    pool = pinpool.Pool("64M")
    command = [sys.executable, "-c", TRAINER, str(pool.invite())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as trainer:
        try:
            workers = list(map(int, trainer.stdout.readline().split()))
            assert len(workers) == 3
            wait_for(lambda: pool.stats().used >= 5 * 4 * MIB)
        finally:
            trainer.kill()
    try:
        wait_for(lambda: all(map(has_ended, workers)))
    finally:
        for pid in filterfalse(has_ended, workers):
            os.kill(pid, signal.SIGKILL)
    wait_for(lambda: pool.stats().members == 1)
    assert (pool.stats().used, pool.stats().tickets) == (0, 0)
    # Paddle names each of its segments after the process that made it.
    makers = tuple(f"paddle_{pid}_" for pid in (trainer.pid, *workers))
    assert not [name for name in os.listdir("/dev/shm") if name.startswith(makers)]
