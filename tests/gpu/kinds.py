# SPDX-License-Identifier: MIT
"""The ways to get host memory that a GPU can copy: pinpool's, and its peers'.

Each class gives `size` bytes at `address` until it is freed. One that another
process can use has offer(), whose result that process passes to attach().
"""

import ctypes
import mmap
import os
import struct
from concurrent.futures import ThreadPoolExecutor

import torch
from driver import MIB, PORTABLE, address_of, libc

import pinpool

HUGE = 2 * MIB
DEVICEMAP = 2
MADV_POPULATE_READ, MADV_POPULATE_WRITE, MADV_COLLAPSE = 22, 23, 25
CPUS = len(os.sched_getaffinity(0))
threads = ThreadPoolExecutor(CPUS)


class Pinpool:
    name = "pinpool"

    def __init__(self, cu, size):
        self.buffer = pinpool.alloc(size, cuda=True)
        self.address = self.buffer.address

    def offer(self):
        return bytes(self.buffer.share()), []

    @classmethod
    def attach(cls, cu, size, message, fds):
        self = cls.__new__(cls)
        self.buffer = pinpool.claim(message, cuda=True)
        self.address = self.buffer.address
        return self

    def free(self):
        self.buffer.release()
        pinpool.flush()


class HostAlloc:
    name = "cuMemHostAlloc"

    def __init__(self, cu, size):
        self.cu = cu
        self.address = cu.get("cuMemHostAlloc", size, PORTABLE | DEVICEMAP)

    def free(self):
        self.cu.must("cuMemFreeHost", self.address)


class PinMemory:
    name = "pin_memory=True"

    def __init__(self, cu, size):
        self.tensor = torch.empty(size, dtype=torch.uint8, pin_memory=True)
        self.address = self.tensor.data_ptr()

    def free(self):
        del self.tensor
        torch._C._host_emptyCache()


def advise(address, size, advice):
    return libc.madvise(ctypes.c_void_p(address), ctypes.c_size_t(size), advice) == 0


class ByHand:
    """Private huge pages, faulted in by a thread for each CPU and then registered."""

    name = "huge pages by hand"

    def __init__(self, cu, size):
        self.reserve(cu, size)
        self.finish(self.fault_in)

    def reserve(self, cu, size, fd=None):
        self.cu, self.size, self.fd = cu, size, fd
        self.room = mmap.mmap(-1, size + HUGE, mmap.MAP_PRIVATE)
        self.address = -(-address_of(self.room) // HUGE) * HUGE
        if fd is not None:
            start, length = ctypes.c_void_p(self.address), ctypes.c_size_t(size)
            shared_and_fixed = mmap.MAP_SHARED | 0x10
            libc.mmap(start, length, 3, shared_and_fixed, fd, ctypes.c_long(0))
        advise(self.address, size, mmap.MADV_HUGEPAGE)

    def finish(self, prepare):
        step = -(-self.size // (CPUS * HUGE)) * HUGE
        parts = [(self.address + at, min(step, self.size - at)) for at in range(0, self.size, step)]
        list(threads.map(lambda part: prepare(*part), parts))
        self.cu.must("cuMemHostRegister_v2", self.address, self.size, PORTABLE | DEVICEMAP)

    def fault_in(self, address, size):
        if not advise(address, size, MADV_POPULATE_WRITE):
            ctypes.memset(address, 0, size)

    def free(self):
        self.cu.must("cuMemHostUnregister", self.address)
        self.room.close()
        if self.fd is not None:
            os.close(self.fd)


class SharedByHand(ByHand):
    """The same on a memfd, which needs MADV_COLLAPSE to get huge pages."""

    name = "shared huge pages by hand"

    def __init__(self, cu, size):
        fd = libc.memfd_create(b"by-hand", 0)
        os.ftruncate(fd, size)
        self.reserve(cu, size, fd)
        self.finish(self.collapse)

    def collapse(self, address, size):
        start = address - address_of(self.room)
        self.room[start : start + size : HUGE] = bytes(size // HUGE)
        if not advise(address, size, MADV_COLLAPSE):
            self.fault_in(address, size)

    def offer(self):
        return b"", [self.fd]

    @classmethod
    def attach(cls, cu, size, message, fds):
        self = cls.__new__(cls)
        self.reserve(cu, size, fds[0])
        self.finish(lambda address, size: advise(address, size, MADV_POPULATE_READ))
        return self


class MemCreate:
    """NVIDIA's own shared pinned memory, on the GPU's NUMA node."""

    name = "cuMemCreate"
    PINNED, AS_FD, ON_DEVICE, ON_HOST_NODE, READ_WRITE = 1, 1, 1, 3, 3

    def __init__(self, cu, size):
        where = self.ON_HOST_NODE, max(cu.attribute(134), 0)
        properties = struct.pack("iiii16x", self.PINNED, self.AS_FD, *where)
        self.map(cu, size, cu.get("cuMemCreate", size, properties, 0), [])

    def map(self, cu, size, handle, fds):
        self.cu, self.size, self.handle, self.fds = cu, size, handle, fds
        self.address = cu.get("cuMemAddressReserve", size, HUGE, 0, 0)
        cu.must("cuMemMap", self.address, size, 0, handle, 0)
        host = self.ON_HOST_NODE, max(cu.attribute(134), 0), self.READ_WRITE
        access = struct.pack("6i", *host, self.ON_DEVICE, 0, self.READ_WRITE)
        cu.must("cuMemSetAccess", self.address, size, access, 2)

    def offer(self):
        self.fds.append(self.cu.get("cuMemExportToShareableHandle", self.handle, self.AS_FD, 0))
        return b"", self.fds[-1:]

    @classmethod
    def attach(cls, cu, size, message, fds):
        self = cls.__new__(cls)
        self.map(cu, size, cu.get("cuMemImportFromShareableHandle", fds[0], cls.AS_FD), fds)
        return self

    def free(self):
        self.cu.must("cuMemUnmap", self.address, self.size)
        self.cu.must("cuMemAddressFree", self.address, self.size)
        self.cu.must("cuMemRelease", self.handle)
        for fd in self.fds:
            os.close(fd)


KINDS = [Pinpool, HostAlloc, ByHand, SharedByHand, MemCreate, PinMemory]
