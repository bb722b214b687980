# SPDX-License-Identifier: MIT
"""The benchmarks that compare kinds of pinned memory. The argument names one."""

import ctypes
import functools
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time

from driver import MIB, Driver
from kinds import CPUS, KINDS, threads
from step import REHEARSAL, report_benchmark
from turns import compare

import pinpool

SIZE = 8 * MIB if REHEARSAL else 2048 * MIB
ROUNDS = 2 if REHEARSAL else 7
WINDOW = MIB if REHEARSAL else 64 * MIB
MARK = b"the last 16 byte"

cu = Driver()
device = cu.get("cuMemAlloc_v2", SIZE)
stream = cu.stream()


def timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    cu.must("cuStreamSynchronize", stream)
    return time.perf_counter() - start


def to_device(address, size=SIZE, offset=0):
    cu.must("cuMemcpyHtoDAsync_v2", device + offset, address, size, stream)


def from_device(address):
    cu.must("cuMemcpyDtoHAsync_v2", address, device, SIZE, stream)


def check_and_wipe_the_mark():
    """Fails unless the mark has reached the end of the device's memory."""
    found, end = ctypes.create_string_buffer(len(MARK)), device + SIZE - len(MARK)
    cu.must("cuMemcpyDtoH_v2", found, end, len(MARK))
    if found.raw != MARK:
        raise RuntimeError("the GPU did not get the right bytes")
    cu.must("cuMemcpyHtoD_v2", end, bytes(len(MARK)), len(MARK))
    cu.must("cuCtxSynchronize")


def marked(memory):
    ctypes.memmove(memory.address + SIZE - len(MARK), MARK, len(MARK))
    return memory


def time_until_copied(make):
    """From nothing until the GPU has copied the end of what make() returns."""
    start = time.perf_counter()
    memory = make()
    to_device(memory.address + SIZE - len(MARK), len(MARK), SIZE - len(MARK))
    cu.must("cuStreamSynchronize", stream)
    seconds = time.perf_counter() - start
    check_and_wipe_the_mark()
    memory.free()
    return seconds


def for_each_kind(sample, kinds=KINDS):
    return {kind.name: functools.partial(sample, kind) for kind in kinds}


def ready():
    return for_each_kind(lambda kind: time_until_copied(lambda: marked(kind(cu, SIZE))))


@functools.cache
def lasting(kind, size=SIZE):
    memory = kind(cu, size)
    ctypes.memset(memory.address, 1, size)
    return marked(memory) if size == SIZE else memory


def be_the_second_process(fd):
    link = socket.socket(fileno=fd)
    while (received := socket.recv_fds(link, 4096, 1))[0]:
        kind, message = KINDS[received[0][0]], received[0][1:]
        attach = functools.partial(kind.attach, cu, SIZE, message, received[1])
        link.send(struct.pack("d", time_until_copied(attach)))


@functools.cache
def link_to_a_second_process(kind):
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        fd = theirs.fileno()
        subprocess.Popen([sys.executable, __file__, str(fd)], pass_fds=[fd])
    return ours


def second_process():
    def sample(kind):
        link = link_to_a_second_process(kind)
        message, fds = lasting(kind).offer()
        socket.send_fds(link, [bytes([KINDS.index(kind)]) + message], fds)
        return struct.unpack("d", link.recv(8))[0]

    return for_each_kind(sample, [kind for kind in KINDS if hasattr(kind, "offer")])


def copy_to_gpu():
    return for_each_kind(lambda kind: timed(to_device, lasting(kind).address))


def copy_from_gpu():
    return for_each_kind(lambda kind: timed(from_device, lasting(kind).address))


def read_through_two_windows(fd, address):
    """Threads read into one window while the other is on its way to the GPU."""
    view = memoryview((ctypes.c_char * (2 * WINDOW)).from_address(address))
    step = -(-WINDOW // CPUS)
    for position in range(0, SIZE, WINDOW):
        start = position % (2 * WINDOW)
        window = view[start : start + WINDOW]
        reads = [
            threads.submit(os.preadv, fd, [window[at : at + step]], position + at)
            for at in range(0, WINDOW, step)
        ]
        for read in reads:
            read.result()
        cu.must("cuStreamSynchronize", stream)
        to_device(address + start, WINDOW, position)


def file_to_gpu():
    fd, path = tempfile.mkstemp()
    os.unlink(path)
    block = os.urandom(WINDOW - len(MARK)) + MARK
    for _ in range(SIZE // WINDOW):
        os.write(fd, block)
    os.fsync(fd)
    ring = pinpool.Ring(2 * WINDOW)

    def sample(kind):
        if kind.name == "pinpool":
            seconds = timed(lambda: ring.read_file(fd, size=SIZE, to=device, stream=stream))
        else:
            seconds = timed(read_through_two_windows, fd, lasting(kind, 2 * WINDOW).address)
        check_and_wipe_the_mark()
        return seconds

    return for_each_kind(sample)


BENCHMARKS = {
    "ready": ready,
    "second-process": second_process,
    "copy-to-gpu": copy_to_gpu,
    "copy-from-gpu": copy_from_gpu,
    "file-to-gpu": file_to_gpu,
}

if sys.argv[1].isdigit():
    be_the_second_process(int(sys.argv[1]))
else:
    report_benchmark(compare(BENCHMARKS[sys.argv[1]](), ROUNDS), bytes=SIZE, rounds=ROUNDS)
