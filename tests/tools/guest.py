# SPDX-License-Identifier: MIT
"""Puts the guest into states that a host can be in. Each lasts until its test ends."""

import ctypes
import os
import shutil
import struct
from pathlib import Path

from harness import cleanup, run, scratch

MNT_DETACH = 2
MODULES = Path("/lib/modules", os.uname().release)


def module_bytes():
    return Path(os.environ["PINPOOL_VM_MODULE"]).read_bytes()


def signed(module, signer):
    """With a PKCS#7 signature and its trailer, as the kernel's sign-file appends them."""
    folder = scratch()
    (folder / "ko").write_bytes(module)
    script = """
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$0" \
            -keyout key -out cert
        openssl cms -sign -binary -noattr -nocerts -nosmimecap -md sha256 -outform DER \
            -in ko -signer cert -inkey key -out sig
    """
    run("sh", "-ec", script, signer, cwd=folder)
    signature = (folder / "sig").read_bytes()
    trailer = struct.pack(">2xB5xI", 2, len(signature))
    return module + signature + trailer + b"~Module signature appended~\n"


def install(module=None):
    if not (MODULES / "updates").exists():
        (MODULES / "updates").mkdir(parents=True)
        cleanup.callback(shutil.rmtree, MODULES)
    (MODULES / "updates/pinpool.ko").write_bytes(module or module_bytes())
    run("/sbin/depmod")


def reload():
    run("/sbin/rmmod", "pinpool", status=None)
    run(os.environ["PINPOOL_VM_LOAD"])


def unload():
    cleanup.callback(reload)
    run("/sbin/rmmod", "pinpool")


def uncover(path):
    """Not with umount(8), which needs /proc."""
    assert ctypes.CDLL(None).umount2(os.fsencode(path), MNT_DETACH) == 0, path


def cover(path, *how):
    run("mount", *how, path)
    cleanup.callback(uncover, path)


def empty(folder):
    cover(folder, "-t", "tmpfs", "-o", "mode=755", "empty")


def replace(path, text):
    """Returns the file that now stands for one of /proc or /sys."""
    stand_in = scratch() / "file"
    stand_in.write_text(text)
    cover(path, "--bind", stand_in)
    return stand_in
