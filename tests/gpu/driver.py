# SPDX-License-Identifier: MIT
"""The CUDA driver API through ctypes, for the real libcuda or the stand-in."""

import ctypes
import mmap

PORTABLE = 1
READ_ONLY = 8
MIB = 1 << 20

libc = ctypes.CDLL(None)


def word(value):
    """Passes an integer as a whole register, where ctypes would cut it to an int."""
    return ctypes.c_uint64(value) if isinstance(value, int) else value


def address_of(mapping):
    return ctypes.addressof(ctypes.c_char.from_buffer(mapping))


class Driver:
    """A started driver, with the primary context of GPU 0 current."""

    def __init__(self, path="libcuda.so.1"):
        self.library = ctypes.CDLL(path)
        self.mappings = []
        self.must("cuInit", 0)
        self.retain()

    def retain(self):
        self.context = self.get("cuDevicePrimaryCtxRetain", 0)
        self.must("cuCtxSetCurrent", self.context)

    def call(self, name, *arguments):
        """Returns the driver's result code."""
        return self.library[name](*map(word, arguments))

    def must(self, name, *arguments):
        if result := self.call(name, *arguments):
            raise RuntimeError(f"{name} answered {result}")

    def get(self, name, *arguments):
        """Calls a function whose first parameter receives its answer."""
        answer = ctypes.c_uint64()
        self.must(name, ctypes.byref(answer), *arguments)
        return answer.value

    def attribute(self, number):
        return ctypes.c_int32(self.get("cuDeviceGetAttribute", number, 0)).value

    def stream(self):
        return self.get("cuStreamCreate", 1)

    def memory(self, size):
        """Returns the address of new shared memory, which is never unmapped."""
        self.mappings.append(mmap.mmap(-1, size))
        return address_of(self.mappings[-1])

    def register(self, address, size, flags=PORTABLE):
        return self.call("cuMemHostRegister_v2", address, size, flags)

    def registered_memory(self, size):
        address = self.memory(size)
        self.must("cuMemHostRegister_v2", address, size, PORTABLE)
        return address

    def is_registered(self, address):
        kind = ctypes.c_uint()
        self.call("cuPointerGetAttribute", ctypes.byref(kind), 2, address)
        return kind.value == 1

    def hold_up(self, stream, seconds):
        """Keeps a stream busy, with a host function that sleeps."""
        self.must("cuLaunchHostFunc", stream, libc.usleep, int(seconds * 1e6))

    def is_busy(self, stream):
        return self.call("cuStreamQuery", stream) == 600
