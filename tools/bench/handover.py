# SPDX-License-Identifier: MIT
"""The batch-iceoryx rows of the benchmark: a hand-over from Python, beside iceoryx2's.

A batch is filled, handed to another process, read and freed. Both methods use the same
two processes, which wake each other through pipes. Prints a JSON list of rows.
"""

import argparse
import contextlib
import ctypes
import functools
import json
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import iceoryx2
from rows import Row, compare

import pinpool

ROWS = {
    "batch-iceoryx-64k": (64 << 10, None),
    "batch-iceoryx": (1 << 20, 1.0),
    "batch-iceoryx-32m": (32 << 20, None),
}
SAMPLE_NS = 50e6
FILL_BYTE = 0x5A
# Any other message is one of pinpool's tickets.
PUBLISHED, STOP, DONE = b"p", b"s", b"d"

libc = ctypes.CDLL(None)
libc.memchr.argtypes = ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t
libc.memchr.restype = ctypes.c_void_p


@contextlib.contextmanager
def open_service(folder: str, size: int) -> Iterator[Any]:
    """Payloads of a fixed size are iceoryx2's fastest, and no queue is longer than needed."""

    class Batch(ctypes.Structure):
        _fields_ = (("data", ctypes.c_uint8 * size),)

    iceoryx2.set_log_level(iceoryx2.LogLevel.Error)
    config = iceoryx2.config.default()
    config.global_cfg.root_path = iceoryx2.Path.new(folder)
    config.global_cfg.prefix = iceoryx2.FileName.new(Path(folder).name)
    node = iceoryx2.NodeBuilder.new().config(config).create(iceoryx2.ServiceType.Ipc)
    yield (
        node.service_builder(iceoryx2.ServiceName.new("batches"))
        .publish_subscribe(Batch)
        .payload_alignment(iceoryx2.Alignment.new(4096))
        .max_publishers(1)
        .max_subscribers(1)
        .subscriber_max_buffer_size(1)
        .subscriber_max_borrowed_samples(1)
        .open_or_create()
    )


def read_all(address: int, size: int) -> None:
    if libc.memchr(address, 0, size):
        raise SystemExit("the data did not arrive")


def consume(folder: str, size: int, requests: int, answers: int) -> None:
    with open_service(folder, size) as service:
        subscriber = service.subscriber_builder().create()
        while os.write(answers, DONE) and (message := os.read(requests, 64)) != STOP:
            if message == PUBLISHED:
                sample = subscriber.receive()
                read_all(sample.payload_ptr, size)
                sample.delete()
            else:
                buffer = pinpool.claim(message)
                read_all(buffer.address, size)
                buffer.release()


def mean_time(hand_over: Callable[[], None]) -> float:
    start, count = time.perf_counter_ns(), 0
    while (elapsed := time.perf_counter_ns() - start) < SAMPLE_NS:
        hand_over()
        count += 1
    return elapsed / count


def measure(folder: str, name: str, rounds: int) -> Row:
    size, target = ROWS[name]
    (their_requests, requests), (answers, their_answers) = os.pipe(), os.pipe()
    consumer = multiprocessing.get_context("fork").Process(
        target=consume, args=(folder, size, their_requests, their_answers), daemon=True
    )
    consumer.start()
    os.close(their_answers)

    def deliver(message: bytes) -> None:
        os.write(requests, message)
        if not os.read(answers, 1):
            raise SystemExit("the consumer failed")

    def by_iceoryx() -> None:
        sample = publisher.loan_uninit()
        ctypes.memset(sample.payload_ptr, FILL_BYTE, size)
        sample.assume_init().send()
        deliver(PUBLISHED)

    def by_pinpool() -> None:
        buffer = pool.alloc(size)
        ctypes.memset(buffer.address, FILL_BYTE, size)
        deliver(bytes(buffer.send()))

    os.read(answers, 1)
    with open_service(folder, size) as service, pinpool.Pool(max(4 * size, 2 << 20)) as pool:
        publisher = service.publisher_builder().max_loaned_samples(1).create()
        baseline, ours = (functools.partial(mean_time, way) for way in (by_iceoryx, by_pinpool))
        row = compare(name, baseline, ours, target, rounds)
        os.write(requests, STOP)
        consumer.join()
        publisher.delete()
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=25, help="samples of each side (25)")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("it takes at least 1 round")
    rows = []
    for name in ROWS:
        with tempfile.TemporaryDirectory(prefix="pinpool-bench-") as folder:
            try:
                rows.append(measure(folder, name, args.rounds))
            finally:
                # iceoryx2 leaves a segment behind, even when all goes well.
                for segment in Path("/dev/shm").glob(f"{Path(folder).name}*"):
                    segment.unlink(missing_ok=True)
    print(json.dumps(rows))


if __name__ == "__main__":
    main()
