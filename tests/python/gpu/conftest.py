# SPDX-License-Identifier: MIT
"""Tests of PyTorch's CUDA build. They run on the stand-in driver under with-cuda-torch,
and with PINPOOL_TEST_GPU=1 on a real one.
"""

import ctypes
import gc

import pytest
import torch
from late import REAL, calibrate
from standin import Standin

from pinpool.torch import _cuda


@pytest.fixture(scope="session", autouse=True)
def started():
    torch.empty(1, device="cuda")
    assert (torch.cuda.get_device_name() != "stand-in") == REAL
    calibrate()


@pytest.fixture(autouse=True)
def idle(monkeypatch):
    monkeypatch.setattr(_cuda, "_refused", False)
    yield
    torch.cuda.synchronize()
    gc.collect()


@pytest.fixture
def standin():
    if REAL:
        pytest.skip("needs the stand-in's controls")
    driver = Standin()
    yield driver
    driver.reset()


@pytest.fixture
def graphs():
    """Capturing a graph launches kernels, for a random generator that no test uses."""
    if REAL:
        yield
        return
    skip = ctypes.c_bool.in_dll(ctypes.CDLL("libstandin_runtime.so"), "standin_skip_kernels")
    skip.value = True
    yield
    skip.value = False
