# SPDX-License-Identifier: MIT
"""usage: mirror.py FILE FOLDER

A FUSE server whose one file, FOLDER/weights, shows FILE's bytes and constant times.
"""

import os
import stat
import sys
from pathlib import Path

import fusepy

TIME = 1_700_000_000.25


class Mirror(fusepy.Operations):
    def getattr(self, path, fh=None):
        mode = stat.S_IFDIR | 0o555 if path == "/" else stat.S_IFREG | 0o444
        return {
            "st_mode": mode,
            "st_nlink": 1,
            "st_size": os.path.getsize(sys.argv[1]),
            "st_mtime": TIME,
            "st_ctime": TIME,
        }

    def read(self, path, size, offset, fh):
        return Path(sys.argv[1]).read_bytes()[offset : offset + size]


fusepy.FUSE(Mirror(), sys.argv[2], nothreads=True)
