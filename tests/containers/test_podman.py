#!/usr/bin/python3 -B
# SPDX-License-Identifier: MIT
"""Real containers, started by Podman and crun with the CDI file that the project ships."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tools"))

import harness
from harness import (
    BASE,
    BUILD,
    CTL,
    DEVICE_GID,
    IN_VM,
    MIB,
    SOURCE,
    STAT,
    TESTER,
    Holder,
    cleanup,
    equal,
    has,
    main,
    only,
    parse_metrics,
    pool_named,
    run,
    says,
    scratch,
    set_limit,
    until,
    view,
)

# An emulated guest on a busy host can take minutes to start Podman for the first time.
harness.TIMEOUT = 600

ROOT = Path("/run/image")
IDS = Path("/run/tester")
DEVICE = "--device=pinpool.local/pinpool=device"
ALL = "--device=pinpool.local/pinpool=all"
ROOTLESS = {**TESTER, "cwd": "/", "env": {"HOME": "/run/tester", "PATH": os.defpath}}

# The guest has no systemd and no network.
CONTAINERS_CONF = """
[containers]
netns = "none"
log_driver = "none"
default_ulimits = []
default_sysctls = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "crun"
"""


def make_image():
    """A root that holds the tools, the holder, a shell and the libraries that they need."""
    programs = [STAT, CTL, BUILD / "tests/tools/holder"]
    (ROOT / "bin").mkdir(parents=True)
    (ROOT / "tmp").mkdir()
    for program in programs:
        shutil.copy(program, ROOT / "bin")
    shutil.copy("/run/vm/busybox", ROOT / "bin/sh")
    for library in set(re.findall(r"\s(/\S+) \(0x", run("ldd", *programs).stdout)):
        target = ROOT / library[1:]
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, target)
    (ROOT / "weights").write_text("contents")
    # The runtime adds its mount points, also when it runs as this user.
    shutil.copytree(ROOT, "/run/tester/image")
    run("chown", "-R", "tester:", "/run/tester/image")


def set_up_podman():
    Path("/etc/cdi").mkdir(exist_ok=True)
    shutil.copy(SOURCE / "dist/pinpool.cdi.yaml", "/etc/cdi/pinpool.yaml")
    Path("/etc/containers/containers.conf").write_text(CONTAINERS_CONF)
    Path("/etc/containers/storage.conf").write_text(
        '[storage]\ndriver = "vfs"\nrunroot = "/run/podman-run"\ngraphroot = "/run/podman-store"\n'
    )
    for ids in "subuid", "subgid":
        Path("/etc", ids).write_text("tester:100000:65536\n")
    os.chmod("/dev/shm", 0o1777)
    make_image()


def container(name, options, command, user):
    """The command line that starts a container. Each has a name of its own."""
    root = "/run/tester/image" if user else ROOT
    options = [f"--name={name}", f"--cidfile={IDS / name}", *options]
    return [
        "podman",
        "run",
        "-i",
        "--env=PINPOOL_BACKEND=module",
        *options,
        "--rootfs",
        root,
        *command,
    ]


def shell(name, script, *options, user=None):
    """Runs a script in a new container, and returns all that it printed."""
    user = user or {}
    command = ["/bin/sh", "-c", f"exec 2>&1; {script}"]
    return run(*container(name, options, command, user), status=None, **user).stdout


def holder(name, *options):
    """It ends with the test, when its input is closed."""
    member = Holder(argv=container(name, options, ["/bin/holder"], None))
    cleanup.callback(member.process.wait, harness.TIMEOUT)
    cleanup.callback(member.process.stdin.close)
    return member


def short_id(name):
    return (IDS / name).read_text()[:12]


def own_names():
    """The options that give a container a names folder other than the host's."""
    return DEVICE, f"--volume={scratch()}:/run/pinpool"


def test_a_container_neither_sees_nor_removes_what_it_was_not_given():
    run(CTL, "create", "hosts", "--size", "2M")
    holder("neighbour", DEVICE).enter("create", 2 * MIB, BASE, "neighbours")
    ids = [pool["id"] for pool in view("pools")]
    equal(len(ids), 2)
    removals = "; ".join(f"pinpool-ctl remove --id {pool}" for pool in ids)
    said = shell("prying", f"pinpool-stat --all; pinpool-ctl remove hosts; {removals}", DEVICE)
    says(said, "No pools.", "No cgroups.", "nothing has the name")
    equal(said.count("you have no pool with that id"), 2)
    assert "neighbours" not in said, said
    has(pool_named("hosts"), state="persistent")


def test_two_containers_share_a_pool_and_one_that_is_killed_holds_nothing():
    first, second = holder("first", ALL), holder("second", ALL, "--cap-drop=all")
    first.enter("open", 4 * MIB, text="shared")
    [buffer] = first.do("alloc", MIB)
    first.do("alloc", 2 * MIB)
    first.do("lock", 7)
    equal(second.enter("open", text="shared").pool, first.pool)
    second.do("hold", buffer)
    second.begin("lock", 7)

    name = short_id("first")
    has(pool_named("shared"), members=2, used=3 * MIB, made_in=name)
    has(view("cgroups")[0], name=name, kind="container", bytes=4 * MIB, ended=False)
    samples = parse_metrics(run(STAT, "--prometheus").stdout)
    pinned = {s.labels["name"]: s.value for s in samples if s.name == "pinpool_cgroup_pinned_bytes"}
    equal(pinned, {name: 4 * MIB, short_id("second"): 0})
    inside = json.loads(run("podman", "exec", "second", "pinpool-stat", "--json").stdout)
    has(only(inside["pools"]), id=first.pool)

    run("podman", "kill", "first")
    second.answer()
    has(pool_named("shared"), members=1, used=MIB)
    has(view("cgroups")[0], name=name, ended=True)
    second.process.stdin.close()
    until(lambda: not view("pools") and not view("cgroups"))


def test_a_restarted_container_gets_its_pool_back_and_no_second_share():
    set_limit("max_container_persistent_bytes", "6M")
    names = own_names()
    script = """
        if [ -e /run/pinpool/cache ]; then pinpool-ctl create more --size 4M; fi
        pinpool-ctl create cache --size 4M
        pinpool-stat -nro TITLE,ID
    """
    says(shell("server", script, *names), "cache ")
    pool = pool_named("cache")
    said = run("podman", "start", "--attach", "server").stdout
    says(said, "max_container_persistent_bytes, leaves 2 MiB of 6 MiB", f"cache {pool['id']}")
    has(only(view("cgroups")), name=short_id("server"), persistent_bytes=4 * MIB)

    # Kubernetes makes a new container instead, with the same volume.
    said = shell("successor", "pinpool-ctl remove cache", *names)
    says(said, "cache: removed; 4M freed")
    until(lambda: not view("pools"))


def test_limits_bound_each_container_and_leave_the_others_their_share():
    set_limit("max_user_bytes", "16M")
    set_limit("max_container_bytes", "12M")
    run(CTL, "quota", "/pod", "max_bytes=8M")
    cleanup.callback(run, CTL, "quota", "/pod", "max_bytes=none")
    script = "pinpool-ctl create a --size {0}M && pinpool-ctl create b --size 2M"
    says(shell("greedy", script.format(12), *own_names()), "max_container_bytes, leaves 0")
    said = shell("inpod", script.format(8), *own_names(), "--cgroup-parent=/pod")
    says(said, "quota of pinned memory leaves 0")
    equal([row["bytes"] for row in view("cgroups") if row["bytes"]], [12 * MIB, 8 * MIB])
    has(only(view("quotas")), cgroup="/pod", bytes=8 * MIB)


def test_a_memory_limit_refuses_a_pool_and_kills_nobody():
    script = """
        pinpool-ctl create big --size 128M; echo big $?
        pinpool-ctl create small --size 32M; echo small $?
        while read -r line; do echo "$line"; done </sys/fs/cgroup/memory.events
    """
    said = shell("limited", script, *own_names(), "--memory=64m")
    says(said, "the cgroup's memory limit leaves", "of 64 MiB", "big 1", "small 0", "oom_kill 0")
    has(only(view("pools")), title="small", size=32 * MIB)


def test_a_read_only_root_and_an_ordinary_user_are_enough():
    options = ["--read-only", "--read-only-tmpfs=false", "--cap-drop=all"]
    options += ["--user=1000:1000", f"--group-add={DEVICE_GID}", ALL]
    first, second = holder("reader1", *options), holder("reader2", *options)
    pool, _, text = first.do("load", text="/weights")
    equal(text, "contents")
    equal(second.do("load", text="/weights")[::2], [pool, "contents"])
    has(only(view("pools")), uid=1000, members=2, backend="module")


def test_a_rootless_container_is_kept_apart_and_charged_to_its_user():
    set_limit("max_user_bytes", "6M")
    run(CTL, "create", "users", "--size", "2M", **TESTER)
    theirs = pool_named("users")["id"]
    script = f"""
        pinpool-ctl create kept --size 4M; pinpool-ctl create more --size 2M
        pinpool-ctl remove --id {theirs}
        echo sees $(pinpool-stat -no TITLE 2>/dev/null).
    """
    said = shell("rootless", script, ALL, "--group-add=keep-groups", user=ROOTLESS)
    says(said, "max_user_bytes, leaves 0", "you have no pool with that id", "sees kept.")
    has(pool_named("kept"), owner="tester", state="persistent")
    run(CTL, "remove", "--id", pool_named("kept")["id"], **TESTER)


if IN_VM:
    set_up_podman()
main(globals(), vm_only=True)
