# SPDX-License-Identifier: MIT
"""The stand-in for libcuda, as far as the Python tests drive it."""

import ctypes
import os
from ctypes import byref, c_longlong, c_size_t, c_uint64, c_void_p


class Standin:
    def __init__(self):
        self.lib = ctypes.CDLL(os.path.join(os.environ["PINPOOL_BUILD"], "tests/cuda/libcuda.so.1"))
        self.lib.standin_get.restype = c_longlong
        self.context, stream = c_void_p(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", byref(self.context), 0)
        self.enter()
        self.call("cuStreamCreate", byref(stream), 1)
        # Under this name, the object passes for a stream of PyTorch's.
        self.cuda_stream = stream.value

    def call(self, name, *args):
        assert getattr(self.lib, name)(*args) == 0, name

    def enter(self):
        self.call("cuCtxSetCurrent", self.context)

    def set(self, name, value):
        self.lib.standin_set(name.encode(), c_longlong(value))

    def get(self, name):
        return self.lib.standin_get(name.encode())

    def reset(self):
        self.lib.standin_reset()

    def synchronize(self):
        self.call("cuCtxSynchronize")

    def is_registered(self, address):
        return self.lib.cuMemHostGetFlags(byref(ctypes.c_uint()), c_void_p(address)) == 0

    def alloc(self, size):
        pointer = c_uint64()
        self.call("cuMemAlloc_v2", byref(pointer), c_size_t(size))
        return pointer.value

    def read(self, pointer, size):
        self.synchronize()
        data = ctypes.create_string_buffer(size)
        self.call("cuMemcpyDtoH_v2", data, c_uint64(pointer), c_size_t(size))
        return data.raw
