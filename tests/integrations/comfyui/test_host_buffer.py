# SPDX-License-Identifier: MIT
"""Growable against ComfyUI's own HostBuffer, from the comfy-aimdo package.

That package is GPL-3.0. It is only called here, and nothing of it is in pinpool.
"""

import ctypes
import importlib
import random

import pytest
from comfy_aimdo import control
from support import KIB, MIB, noise

import pinpool

MAX_SIZE = 256 * MIB
FILE = noise(9 * MIB)


@pytest.fixture(scope="module")
def aimdo():
    # init_devices() would start the threads that read files, but it needs a GPU.
    assert control.init("cuda")
    control.lib.xfer_file_init()
    # This module binds to the library as it is imported.
    yield importlib.import_module("comfy_aimdo.host_buffer")
    control.lib.xfer_file_cleanup()


@pytest.fixture
def host_buffer(aimdo):
    """Makes HostBuffers, and empties them at the end. Freeing a full one would call CUDA."""
    made = []

    def make(*arguments):
        made.append(aimdo.HostBuffer(*arguments))
        return made[-1]

    yield make
    for buffer in made:
        if buffer.size:
            buffer.truncate(0, do_unregister=False)


class Twins:
    """Does each operation on both buffers."""

    def __init__(self, host_buffer, file, rng):
        prewarm = rng.choice([0, 8 * MIB])
        self.theirs = host_buffer(0, prewarm, MAX_SIZE)
        self.ours = pinpool.Growable(MAX_SIZE, prewarm=prewarm)
        self.file, self.rng = file, rng
        # HostBuffer keeps the length of its last piece after a truncation, even if that
        # piece is gone, and may crash if it is asked to replace it then.
        self.has_last_piece = False

    def size(self):
        unit = self.rng.choice([1, 1, 4 * KIB, 2 * MIB])
        return max(unit * self.rng.randrange(3) + self.rng.choice([-1, 0, 0, 1, 12345]), 1)

    def fill(self, start):
        """Neither promises what new bytes hold, so both get the same ones."""
        size = max(len(self.ours) - start, 0)
        data = FILE[self.rng.randrange(MIB) :][:size]
        self.ours[start : start + size] = data
        ctypes.memmove(self.theirs.get_raw_address() + start, data, size)

    def add(self, ours, reallocate):
        size, end = self.size(), len(self.ours)
        address = self.theirs.extend(size, reallocate=reallocate, register=False)
        assert ours(size) == address - self.theirs.get_raw_address()
        self.has_last_piece = True
        self.fill(end)

    def extend(self):
        self.add(self.ours.extend, False)

    def replace_last(self):
        if self.has_last_piece:
            self.add(self.ours.replace_last, True)

    def truncate(self):
        if not len(self.ours):
            return  # HostBuffer refuses a truncation that removes nothing.
        size = self.rng.randrange(len(self.ours)) if self.rng.randrange(5) else 0
        self.theirs.truncate(size, do_unregister=False)
        self.ours.truncate(size)
        self.has_last_piece = False

    def read_file(self):
        size = min(self.size(), len(self.ours))
        offset, position = self.rng.randint(0, len(self.ours) - size), self.rng.randrange(MIB)
        self.theirs.read_file_slice(self.file, position, size, offset)
        self.ours.read_file(self.file, position, offset=offset, size=size)
        assert self.ours[offset : offset + size] == FILE[position : position + size]


@pytest.mark.parametrize("seed", range(8))
def test_random_operations_give_the_same_offsets_and_bytes(host_buffer, tmp_path, seed):
    (tmp_path / "weights").write_bytes(FILE)
    rng = random.Random(seed)
    with open(tmp_path / "weights", "rb") as file:
        twins = Twins(host_buffer, file, rng)
        twins.extend()
        address = twins.ours.address
        operations = [twins.extend, twins.replace_last, twins.truncate, twins.read_file]
        for step, operation in enumerate(rng.choices(operations, [4, 2, 1, 2], k=100)):
            operation()
            assert (len(twins.ours), twins.ours.address) == (twins.theirs.size, address)
            same = twins.ours[:] == ctypes.string_at(
                twins.theirs.get_raw_address(), len(twins.ours)
            )
            assert same, f"the bytes differ after step {step}, {operation.__name__}"


def test_both_refuse_to_grow_past_their_maximum_and_keep_their_length(host_buffer):
    theirs, ours = host_buffer(0, 0, 4 * MIB), pinpool.Growable(4 * MIB)
    theirs.extend(10, register=False)
    ours.extend(10)
    with pytest.raises(RuntimeError):
        theirs.extend(4 * MIB, register=False)
    with pytest.raises(OSError):
        ours.extend(4 * MIB)
    assert theirs.size == len(ours) == 10
