# SPDX-License-Identifier: MIT
"""Making a stream's copies run late, on a real GPU or on the stand-in."""

import contextlib
import ctypes
import os

import torch

REAL = os.environ.get("PINPOOL_TEST_GPU") == "1"
TRIAL_CYCLES = 20_000_000

_cycles_a_second = 0


def calibrate():
    global _cycles_a_second
    if REAL:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(TRIAL_CYCLES)
        start.record()
        torch.cuda._sleep(TRIAL_CYCLES)
        end.record()
        end.synchronize()
        _cycles_a_second = TRIAL_CYCLES * 1000 / start.elapsed_time(end)


def stall(seconds):
    """Keeps the current stream busy for that long."""
    if REAL:
        torch.cuda._sleep(int(seconds * _cycles_a_second))
        return
    stream, sleep = torch.cuda.current_stream().cuda_stream, ctypes.CDLL(None).usleep
    launch = ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc
    assert launch(ctypes.c_void_p(stream), sleep, ctypes.c_void_p(int(seconds * 1e6))) == 0


@contextlib.contextmanager
def stalled(stream=None, seconds=0.5):
    """The block's copies on `stream` run only after it ends. It fails if they ran sooner."""
    stream = stream or torch.cuda.current_stream()
    with torch.cuda.stream(stream):
        # A first allocation for a stream calls the driver, which may wait for the GPU.
        torch.empty(1 << 20, dtype=torch.uint8, device="cuda")
        stall(seconds)
        passed = stream.record_event()
        yield
        assert not passed.query(), "the stream did not run late, so the test shows nothing"
    stream.synchronize()
