# SPDX-License-Identifier: MIT
"""How a checkpoint's files are read depends on their file system."""

import os
import subprocess
import sys
from pathlib import Path

from support import MIB, noise, wait_for

import pinpool
from pinpool._shards import Shards


def test_on_fuse_each_file_has_one_reader_unless_the_caller_chooses(tmp_path):
    source, folder = tmp_path / "source", tmp_path / "a mount"
    for made in source, folder:
        made.mkdir()
    for name in "ab":
        (source / name).write_bytes(noise(MIB, name))
    command = [sys.executable, Path(__file__).with_name("remote.py"), "bucket", source, folder]
    with subprocess.Popen(command) as server:
        try:
            wait_for(lambda: os.path.ismount(folder))
            local, first, second = str(source / "a"), str(folder / "a"), str(folder / "b")
            assert Shards([local]).threads_for(local) == 0
            assert Shards([first]).threads_for(first) == 1
            assert Shards([first, second], threads=8).threads_for(first) == 4
            loaded = Shards([first, second]).each(pinpool.load)
            assert [bytes(copy) for copy in loaded.values()] == [noise(MIB, name) for name in "ab"]
        finally:
            server.terminate()
