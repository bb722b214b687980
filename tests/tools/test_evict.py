#!/usr/bin/python3 -B
# SPDX-License-Identifier: MIT
"""Evictable pools and copies make room for new ones, on both back ends."""

import errno
import os
import time

from apps import NOBODY, App, Keeper, names, set_env, weights
from harness import (
    CTL,
    MIB,
    cleanup,
    equal,
    has,
    main,
    new_cgroup,
    pool_named,
    run,
    says,
    set_limit,
)

NAMES = "abcde"


def keep(name, size="16M", evictable=True):
    return f"Pool({size!r}, name={name!r}, persistent=True, evictable={evictable}).close()"


def left(folder):
    return "".join(name for name in NAMES if (folder / name).exists())


def on_module(limit="max_bytes"):
    """Returns a folder of names and a program, with room for three pools of 16 MiB."""
    folder = names()
    set_env(PINPOOL_BACKEND="module")
    set_limit(limit, 56 * MIB)
    return folder, App()


def on_memfd(*options):
    """Does the same with a cgroup, and a keeper that the program cannot see in /proc."""
    folder = names()
    Keeper(*NAMES, *options, box=True)
    app = App()
    cgroup, _ = new_cgroup(f"evict-{app.pid}")
    (cgroup / "memory.max").write_text(str(64 * MIB))
    (cgroup / "cgroup.procs").write_text(str(app.pid))
    return folder, app


def in_turn(app, *steps):
    """Idle times count in milliseconds, so no two steps may end in the same one."""
    for step in steps:
        app.do(step)
        time.sleep(0.05)


def the_longest_idle_goes_first(folder, app):
    in_turn(app, keep("a"), keep("b"), keep("c"), "Pool(name='a').close()", keep("d"))
    equal(left(folder), "acd")
    app.refused("Pool(name='b')", errno.ENOENT)
    app.do("cache = pinpool.Cache('e', '32M')")
    equal(left(folder), "de")


def only_unused_evictable_pools_go(folder, app, full):
    in_turn(app, keep("a", evictable=False), keep("b"), "b = Pool(name='b')", keep("c"))
    equal(app.get("b.stats().evictable"), True)
    # Evicting c would not make room for this, so c stays.
    app.refused(keep("d", "32M"), full)
    equal(left(folder), "abc")
    app.do(keep("d"))
    equal(left(folder), "abd")
    app.do(keep("d", evictable=False))
    app.refused(keep("e"), full)
    equal(left(folder), "abd")


def test_the_longest_idle_pool_goes_first_on_the_module():
    the_longest_idle_goes_first(*on_module())


def test_the_longest_idle_pool_goes_first_on_memfd():
    the_longest_idle_goes_first(*on_memfd())


def test_only_unused_evictable_pools_go_on_the_module():
    only_unused_evictable_pools_go(*on_module(), errno.EDQUOT)


def test_only_unused_evictable_pools_go_on_memfd():
    only_unused_evictable_pools_go(*on_memfd(), errno.ENOMEM)


def test_copies_make_room_under_the_limit_on_persistent_memory():
    folder, app = on_module("max_persistent_bytes")
    files = [weights(bytes([number]) * 24 * MIB) for number in range(3)]
    run(CTL, "preload", "--evictable", files[0])
    in_turn(app, *(f"load({file!r}, persistent=True, evictable=True)" for file in files[1:]))
    app.refused(f"pinpool.unload({files[0]!r})", errno.ENOENT)
    for file in files[1:]:
        has(pool_named(file), state="persistent", evictable=True)
    equal(len(list(folder.glob(".copy-*"))), 2)
    assert all(link.exists() for link in folder.glob(".path-*"))


def test_a_keeper_can_mark_the_pools_that_it_takes_over():
    folder, app = on_memfd("--evictable")
    in_turn(app, *(f"Pool('16M', name={name!r}).close()" for name in "abcd"))
    equal(left(folder), "bcd")


def test_root_does_not_evict_the_pools_of_another_user():
    folder, app = on_module()
    folder.chmod(0o777)
    cleanup.callback(os.chmod, "/dev/pinpool", 0o660)
    os.chmod("/dev/pinpool", 0o666)
    stranger = App(user=NOBODY)
    stranger.do(keep("a", "48M"))
    app.refused(keep("b"), errno.EDQUOT)
    equal(left(folder), "a")


def test_a_pool_that_could_never_be_evicted_is_refused():
    folder, app = on_module()
    says(app.refused("Pool('2M', name='a', evictable=True)", errno.EINVAL), "persistent")
    says(app.refused(keep(str(folder / "a")), errno.EINVAL), "without a slash")
    equal(left(folder), "")


main(globals(), vm_only=True)
