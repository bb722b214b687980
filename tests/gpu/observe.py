# SPDX-License-Identifier: MIT
"""Asks the driver and the stand-in the same questions, and compares the answers.

A difference is a fault of the stand-in. Each question gets a new process.
"""

import ctypes
import json
import mmap
import os
import subprocess
import sys
import threading
import time

from driver import MIB, PORTABLE, READ_ONLY, Driver, libc
from step import REHEARSAL, report

STANDIN = os.path.join(os.environ["PINPOOL_BUILD"], "tests/cuda/libcuda.so.1")
BUSY_SECONDS = 0.6
QUESTIONS = {}


def question(function):
    QUESTIONS[function.__name__] = function
    return function


def copy_both_ways(cu, host, size):
    device, stream = cu.get("cuMemAlloc_v2", size), cu.stream()
    answers = {
        "to_device": cu.call("cuMemcpyHtoDAsync_v2", device, host, size, stream),
        "from_device": cu.call("cuMemcpyDtoHAsync_v2", host, device, size, stream),
    }
    cu.must("cuStreamSynchronize", stream)
    return answers


@question
def copy_across_two_registrations(cu):
    host = cu.memory(4 * MIB)
    for half in (host, host + 2 * MIB):
        cu.must("cuMemHostRegister_v2", half, 2 * MIB, PORTABLE)
    return copy_both_ways(cu, host, 4 * MIB)


@question
def copy_with_only_its_start_registered(cu):
    host = cu.memory(4 * MIB)
    cu.must("cuMemHostRegister_v2", host, 2 * MIB, PORTABLE)
    return copy_both_ways(cu, host, 4 * MIB)


@question
def copy_with_only_its_end_registered(cu):
    host = cu.memory(4 * MIB)
    cu.must("cuMemHostRegister_v2", host + 2 * MIB, 2 * MIB, PORTABLE)
    return copy_both_ways(cu, host, 4 * MIB)


@question
def register_again(cu):
    host = cu.memory(4 * MIB)
    cu.must("cuMemHostRegister_v2", host, 2 * MIB + 100, PORTABLE)
    return {
        "same": cu.register(host, 2 * MIB + 100),
        "inside": cu.register(host + MIB, 4096),
        "overlapping": cu.register(host + MIB, 2 * MIB),
        "rest_of_last_page": cu.register(host + 2 * MIB + 100, MIB),
    }


@question
def unregister_elsewhere_than_the_start(cu):
    return {
        "inside": cu.call("cuMemHostUnregister", cu.registered_memory(2 * MIB) + MIB),
        "never_registered": cu.call("cuMemHostUnregister", cu.memory(MIB)),
    }


@question
def register_a_read_only_mapping(cu):
    host = cu.memory(2 * MIB)
    ctypes.memset(host, 1, 2 * MIB)
    libc.mprotect(ctypes.c_void_p(host), 2 * MIB, mmap.PROT_READ)
    return {
        "attribute": cu.attribute(113),
        "without_the_flag": cu.register(host, 2 * MIB),
        "with_the_flag": cu.register(host, 2 * MIB, PORTABLE | READ_ONLY),
    }


@question
def register_an_inaccessible_mapping(cu):
    host = cu.memory(2 * MIB)
    libc.mprotect(ctypes.c_void_p(host), 2 * MIB, 0)
    return cu.register(host, 2 * MIB)


@question
def register_more_than_2_gib_at_once(cu):
    size = (2 if REHEARSAL else 2050) * MIB
    return cu.register(cu.memory(size), size)


@question
def registration_outlives_its_context(cu):
    host = cu.registered_memory(2 * MIB)
    before = cu.is_registered(host)
    cu.must("cuDevicePrimaryCtxRelease_v2", 0)
    cu.retain()
    return {"before": before, "after": cu.is_registered(host)}


@question
def calls_in_a_forked_child(cu):
    host = cu.memory(MIB)
    reader, writer = os.pipe()
    if not os.fork():
        answers = {"init": cu.call("cuInit", 0), "register": cu.register(host, MIB)}
        os.write(writer, json.dumps(answers).encode())
        os._exit(0)
    os.close(writer)
    return json.loads(os.read(reader, 4096))


@question
def waits_for_an_unrelated_stream(cu):
    host, stream = cu.memory(2 * MIB), cu.stream()
    cu.hold_up(stream, BUSY_SECONDS)
    cu.must("cuMemHostRegister_v2", host, 2 * MIB, PORTABLE)
    answers = {"register": not cu.is_busy(stream)}
    cu.hold_up(stream, BUSY_SECONDS)
    cu.must("cuMemHostUnregister", host)
    return answers | {"unregister": not cu.is_busy(stream)}


@question
def unregister_waits_for_a_queued_copy(cu):
    host, stream = cu.registered_memory(2 * MIB), cu.stream()
    device = cu.get("cuMemAlloc_v2", 2 * MIB)
    cu.hold_up(stream, BUSY_SECONDS)
    cu.must("cuMemcpyHtoDAsync_v2", device, host, 2 * MIB, stream)
    cu.must("cuMemHostUnregister", host)
    return not cu.is_busy(stream)


def waits_behind_unregistering(cu, work):
    """Whether another thread's unregistering, while it waits, holds up work()."""
    host, busy = cu.registered_memory(2 * MIB), cu.stream()

    def unregister():
        cu.must("cuCtxSetCurrent", cu.context)
        cu.must("cuMemHostUnregister", host)

    thread = threading.Thread(target=unregister)
    cu.hold_up(busy, BUSY_SECONDS)
    thread.start()
    time.sleep(BUSY_SECONDS / 6)
    start = time.monotonic()
    work()
    waited = time.monotonic() - start > BUSY_SECONDS / 2
    thread.join()
    return waited


@question
def waits_while_another_thread_unregisters(cu):
    host, other = cu.registered_memory(MIB), cu.memory(MIB)
    device, stream = cu.get("cuMemAlloc_v2", MIB), cu.stream()
    return {
        "copy": waits_behind_unregistering(
            cu, lambda: cu.must("cuMemcpyHtoDAsync_v2", device, host, MIB, stream)
        ),
        "register": waits_behind_unregistering(
            cu, lambda: cu.must("cuMemHostRegister_v2", other, MIB, PORTABLE)
        ),
    }


def ask(library, name, read_only=0):
    command = [sys.executable, __file__, library, name, str(read_only)]
    try:
        asked = subprocess.run(command, stdout=subprocess.PIPE, timeout=30)
    except subprocess.TimeoutExpired:
        return {"error": "no answer in time"}
    if asked.returncode:
        return {"error": f"exit status {asked.returncode}"}
    return json.loads(asked.stdout)


def answer(library, name, read_only):
    cu = Driver(library)
    if library == STANDIN:
        # This is a property of the GPU, so the stand-in is told what this one has.
        cu.library.standin_set(b"read_only", ctypes.c_longlong(int(read_only)))
    print(json.dumps(QUESTIONS[name](cu)))


def main():
    read_only = Driver().attribute(113)
    answers = {
        name: {"driver": ask("libcuda.so.1", name), "stand-in": ask(STANDIN, name, read_only)}
        for name in QUESTIONS
    }
    differences = [
        name
        for name, both in answers.items()
        if both["driver"] != both["stand-in"] or "error" in str(both)
    ]
    report({"differences": differences, "answers": answers}, not differences)


if len(sys.argv) > 1:
    answer(*sys.argv[1:])
else:
    main()
