# SPDX-License-Identifier: MIT
"""A load gives the bytes of its own file, even if another agreed with it in every stat field."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from support import wait_for

import pinpool

SIZE = 200_000
BUSYBOX = "/run/vm/busybox"
UUID = "00112233-4455-6677-8899-aabbccddeeff"
FRACTION_NS = 1_700_000_000_123_456_789
TOP = Path("/run/identity")
NFSD = Path("/proc/fs/nfsd")
# No file can be opened during the server's grace time, and 10 s is the least.
NFSD_SETTINGS = {
    "versions": "-3 +4",
    "nfsv4gracetime": "10",
    "portlist": "tcp 2049",
    "threads": "1",
}
HAS_MOUNT_IDS = tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 8)


def run(*command):
    subprocess.run([str(word) for word in command], check=True)


def folder(name):
    path = TOP / name
    path.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def mounted(name, *arguments):
    run(BUSYBOX, "mount", *arguments, folder(name))
    try:
        yield folder(name)
    finally:
        # The NFS server lets go of its files in the background.
        wait_for(lambda: not subprocess.call([BUSYBOX, "umount", "-d", folder(name)]))


def build(kind, letter):
    """An image that differs from its fellows only in the bytes of its one file."""
    image, source = TOP / f"{letter}.{kind}", folder(letter)
    if image.exists():
        return image
    (source / "weights").write_text(letter * SIZE)
    os.utime(source / "weights", ns=(FRACTION_NS, FRACTION_NS))
    if kind == "squashfs":
        run(
            "mksquashfs",
            source,
            image,
            "-all-time",
            "0",
            "-quiet",
            "-no-progress",
            "-processors",
            "1",
            "-mem",
            "64M",
        )
    elif kind == "erofs":
        run("mkfs.erofs", "-U", UUID, image, source)
    elif letter == "A":
        run("/sbin/mkfs.ext4", "-U", UUID, "-d", source, image, "2M")
        run("/sbin/debugfs", "-w", "-R", "sif weights ctime_extra 4000", image)
    else:
        block = b"A" * 64
        image.write_bytes(build(kind, "A").read_bytes().replace(block, letter.encode() * 64))
    return image


def loop(kind, letter):
    return mounted("image", "-t", kind, "-o", "loop,ro", build(kind, letter))


@contextmanager
def rewritten_device(kind, letter):
    """The device stays attached, as a partition does that a new image is copied onto."""
    with open("/dev/loop7", "r+b") as device:
        device.write(build(kind, letter).read_bytes())
        os.fsync(device.fileno())
    run(BUSYBOX, "mount", "-t", kind, "-o", "ro", "/dev/loop7", folder("image"))
    try:
        yield folder("image")
    finally:
        run("umount", folder("image"))


@contextmanager
def overlay(kind, letter):
    with loop(kind, letter) as lower:
        options = f"lowerdir={lower}:{folder('empty')}"
        with mounted("merged", "-t", "overlay", "-o", options, "overlay") as merged:
            yield merged


@contextmanager
def fuse(kind, letter):
    run("squashfuse", build(kind, letter), folder("image"))
    try:
        yield folder("image")
    finally:
        run("umount", folder("image"))


def tell_nfsd(cache, line):
    Path(f"/proc/net/rpc/{cache}/channel").write_text(line + "\n")


@contextmanager
def exported(path):
    """Serves `path` to this guest alone. The kernel is told directly what mountd would say."""
    never, flags = int(time.time()) + 3600, 0x2403  # read-only, any port, no subtree check, fsid
    tell_nfsd("auth.unix.ip", f"nfsd 127.0.0.1 {never} guest")
    tell_nfsd("nfsd.export", f"guest {path} {never} {flags} 65534 65534 0")
    tell_nfsd("nfsd.fh", f"guest 1 \\x00000000 {never} {path}")
    options = "ro,vers=4.1,addr=127.0.0.1,clientaddr=127.0.0.1"
    try:
        run("mount", "-i", "-t", "nfs4", "-o", options, "127.0.0.1:/", folder("client"))
        yield folder("client")
    finally:
        subprocess.call(["umount", "-i", folder("client")])
        for cache in "nfsd.fh", "nfsd.export":
            Path(f"/proc/net/rpc/{cache}/flush").write_text("1\n")


@contextmanager
def nfs(kind, letter):
    with loop(kind, letter) as image, exported(image) as client:
        yield client


@pytest.fixture(scope="module", autouse=True)
def guest():
    run(BUSYBOX, "ip", "link", "set", "lo", "up")
    disk = folder("") / "disk"
    disk.write_bytes(bytes(4 << 20))
    run(BUSYBOX, "losetup", "/dev/loop7", disk)
    run("mount", "-i", "-t", "nfsd", "nfsd", NFSD)
    for name, text in NFSD_SETTINGS.items():
        (NFSD / name).write_text(text + "\n")
    yield
    (NFSD / "threads").write_text("0\n")
    run(BUSYBOX, "losetup", "-d", "/dev/loop7")


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.fixture(params=["module", "memfd"])
def load(request, monkeypatch):
    """Returns a buffer, which is held to the end of the test, and whether its file was read."""
    monkeypatch.setenv("PINPOOL_BACKEND", request.param)
    monkeypatch.setenv("PINPOOL_DIR", str(folder("names")))

    def load(path):
        before = bytes_read()
        buffer = pinpool.load(path)
        held.callback(buffer.release)
        return buffer, bytes_read() - before >= SIZE

    with ExitStack() as held:
        yield load
    shutil.rmtree(folder("names"))


def fields(path):
    st = path.stat()
    return st.st_dev, st.st_ino, st.st_size, st.st_mtime_ns, st.st_ctime_ns


def pool_id(buffer):
    return bytes(buffer.share())[8:16]


WAYS = [
    (loop, "squashfs"),
    (loop, "erofs"),
    (loop, "ext4"),
    (rewritten_device, "squashfs"),
    (rewritten_device, "ext4"),
    (overlay, "squashfs"),
    (overlay, "erofs"),
    (fuse, "squashfs"),
    (nfs, "squashfs"),
    (nfs, "ext4"),
]


@pytest.mark.parametrize(("mount", "kind"), WAYS)
def test_images_that_are_mounted_in_turn_give_their_own_bytes(load, mount, kind):
    seen, buffers = set(), []
    for letter in "ABB":
        with mount(kind, letter) as top:
            seen.add(fields(top / "weights"))
            buffers.append(load(top / "weights")[0])
            assert bytes(buffers[-1]) == letter.encode() * SIZE
    assert len(seen) == 1, "stat(2) told the files apart, so this shows nothing"
    assert bytes(buffers[0]) == b"A" * SIZE
    assert pool_id(buffers[1]) == pool_id(buffers[2])


@pytest.mark.parametrize(
    ("mount", "kind", "trusted"),
    [
        (loop, "ext4", True),
        (nfs, "ext4", True),
        (loop, "squashfs", HAS_MOUNT_IDS),
        (overlay, "squashfs", HAS_MOUNT_IDS),
        (overlay, "ext4", True),
        (fuse, "squashfs", False),
        (nfs, "squashfs", False),
    ],
)
def test_a_copy_is_shared_and_compared_only_where_it_has_no_origin(load, mount, kind, trusted):
    with mount(kind, "A") as top:
        first, second = load(top / "weights"), load(top / "weights")
    assert pool_id(first[0]) == pool_id(second[0])
    assert (first[1], second[1]) == (True, not trusted)


@pytest.mark.parametrize("mount", [loop, nfs])
def test_another_containers_bind_mount_finds_the_copy_without_reading(load, mount):
    with mount("ext4", "A") as top:
        first, _ = load(top / "weights")
        with mounted("volume", "-o", "bind", top) as volume:
            second, was_read = load(volume / "weights")
    assert (pool_id(second), was_read) == (pool_id(first), False)


def test_a_fuse_server_may_change_the_bytes_and_nothing_else(load):
    source, top, seen = folder("") / "mirrored", folder("mirror"), set()
    source.write_bytes(bytes(SIZE))
    run(sys.executable, Path(__file__).with_name("mirror.py"), source, top)
    try:
        for last in b"AB":
            source.write_bytes(bytes(SIZE - 1) + bytes([last]))
            seen.add(fields(top / "weights"))
            assert bytes(load(top / "weights")[0]) == source.read_bytes()
    finally:
        run("umount", top)
    assert len(seen) == 1
