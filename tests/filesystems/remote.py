# SPDX-License-Identifier: MIT
"""usage: remote.py KIND SOURCE FOLDER

A FUSE server that shows the files of SOURCE in FOLDER, as slowly as a remote store would.
Each request of 128 KiB takes 2 ms. KIND says what else costs time:

network  Each also waits 8 ms for the server, but they run side by side, as on NFS.
bucket   Each open file is one stream, as from an object store. A jump costs 30 ms.
disk     All files share one head, which reads 2 MiB ahead. Moving it costs 8 ms.
"""

import contextlib
import os
import sys
import threading
import time
from collections import defaultdict

import fusepy

KIND, SOURCE, FOLDER = sys.argv[1:]
SECONDS_PER_BYTE = 0.002 / (128 << 10)
# The kernel's read-ahead may deliver neighbouring requests out of order.
NEAR = 512 << 10
DISK_BLOCK = 2 << 20


class Remote(fusepy.Operations):
    def __init__(self):
        self.locks = defaultdict(threading.Lock)
        self.positions = {}
        self.head, self.blocks = None, set()

    def getattr(self, path, fh=None):
        status = os.stat(SOURCE + path)
        return {key: getattr(status, key) for key in ("st_mode", "st_nlink", "st_size")}

    def readdir(self, path, fh):
        return os.listdir(SOURCE + path)

    def open(self, path, flags):
        return os.open(SOURCE + path, os.O_RDONLY)

    def release(self, path, fh):
        self.positions.pop(fh, None)
        self.blocks = {block for block in self.blocks.copy() if block[0] != fh}
        os.close(fh)

    def network(self, fh, offset, size):
        return size * SECONDS_PER_BYTE + 0.008

    def bucket(self, fh, offset, size):
        jumps = fh not in self.positions or abs(offset - self.positions[fh]) > NEAR
        self.positions[fh] = offset + size
        return size * SECONDS_PER_BYTE + 0.03 * jumps

    def disk(self, fh, offset, size):
        block = fh, offset // DISK_BLOCK
        if block in self.blocks or offset < NEAR:
            return 0
        moves = self.head != (fh, block[1] - 1)
        self.head = block
        self.blocks.add(block)
        return DISK_BLOCK * SECONDS_PER_BYTE + 0.008 * moves

    def read(self, path, size, offset, fh):
        shared = self.locks[fh if KIND == "bucket" else None]
        with contextlib.nullcontext() if KIND == "network" else shared:
            time.sleep(getattr(self, KIND)(fh, offset, size))
        return os.pread(fh, size, offset)


fusepy.FUSE(Remote(), FOLDER, foreground=True, ro=True)
