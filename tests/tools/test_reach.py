#!/usr/bin/python3 -B
# SPDX-License-Identifier: MIT
"""Without a keeper: pools that are out of reach, private copies, and where names live."""

import errno
import os
from pathlib import Path

from apps import NOBODY, App, names, need_root, set_env, weights
from harness import CTL, equal, main, run, says, scratch

OPEN = "pool = Pool('4M', name='cache')"


def keeps_its_name(folder, **how):
    before = (folder / "cache").read_bytes()
    outsider = App(**how)
    for call in OPEN, "Pool(name='cache')", "pinpool.remove('cache')":
        says(outsider.refused(call, errno.EHOSTUNREACH), "alive", "pinpool-ctl keep")
    equal((folder / "cache").read_bytes(), before)
    return outsider


def loads_privately(app, path, *reasons):
    equal(app.get(f"bytes(copy := load({path!r}))"), Path(path).read_bytes())
    equal(len(app.warnings), 1)
    says(app.warnings[0], "no other process shares", *reasons)


def test_a_live_pool_in_another_container_keeps_its_name_until_it_ends():
    folder = names()
    first = App(box=True)
    first.do(OPEN)
    second = keeps_its_name(folder, box=True)
    first.kill()
    second.do(OPEN)


def test_a_member_that_came_by_ticket_keeps_the_name_alive():
    folder = names()
    maker, guest = App(), App()
    maker.do(OPEN)
    guest.do(f"pool = pinpool.join({maker.get('str(pool.invite())')!r})")
    maker.kill()
    outsider = keeps_its_name(folder, box=True)
    guest.do("pool.close()")
    outsider.do(OPEN)


def test_a_forked_child_keeps_the_name_alive():
    folder = names()
    parent = App(box=True)
    parent.do(OPEN)
    parent.do("import signal; os.fork() or signal.pause(); pool.close()")
    keeps_its_name(folder, box=True)


def test_members_that_are_not_dumpable_keep_the_name_alive():
    folder = names()
    maker = App(user=NOBODY)
    maker.do(OPEN)
    maker.do("import signal; child = os.fork() or signal.pause(); pool.close()")
    child = maker.get("child")
    try:
        before = (folder / "cache").read_bytes()
        says(App(user=NOBODY).refused(OPEN, errno.EACCES), "alive", "pinpool-ctl keep")
        maker.kill()
        equal((folder / "cache").read_bytes(), before)
        keeps_its_name(folder, user=NOBODY)
    finally:
        os.kill(child, 9)


def test_a_name_is_free_as_soon_as_its_last_member_is_killed():
    names()
    heir = App()
    for _ in range(5):
        dying = App()
        dying.do("pool = Pool('4M', name='cache'); ballast = b'x' * (128 << 20)")
        dying.process.kill()
        heir.do(f"{OPEN}; pool.close()")


def test_another_container_gets_its_own_copy_and_leaves_the_shared_one_alone():
    names()
    path = weights()
    first, second = App(), App(box=True)
    shared = first.get(f"pool_of(copy := load({path!r}))")
    equal(first.warnings, [])
    loads_privately(second, path, "pinpool-ctl keep")
    # By now it has surveyed /proc, in which the shared copy is not to be seen.
    other = weights()
    App(box=True).do(f"load({other!r})")
    second.do(f"load({other!r})")
    loads_privately(second, path)
    equal(App().get(f"pool_of(load({path!r}))"), shared)

    # An outdated copy does not stand in the way of the new one.
    Path(path).write_bytes(b"newer")
    equal(second.get(f"bytes(load({path!r}))"), b"newer")
    equal(second.warnings, [])
    equal(first.get("bytes(copy)"), b"weights")


def test_workers_that_dropped_root_each_get_the_bytes():
    names()
    path = weights()
    first, second = App(user=NOBODY), App(user=NOBODY)
    first.do(f"copy = load({path!r})")
    loads_privately(second, path, "not dumpable")


def test_no_fault_of_a_name_fails_a_load():
    folder = names()
    path = weights()
    app = App()
    app.do(f"load({path!r}).release()")
    (name,) = folder.glob(".copy-*")
    for text, reason in ("pinpool-name 1\n", "damaged"), ("pinpool-name 2\n", "later version"):
        name.write_text(text)
        loads_privately(app, path, reason)
        equal(name.read_text(), text)
    name.unlink()
    name.symlink_to("elsewhere")
    loads_privately(app, path, "symbolic link")
    name.unlink()
    folder.rmdir()
    loads_privately(app, path, "its folder must exist")
    equal(app.get("copy.read_only"), True)
    app.refused(f"load({path!r}, persistent=True)", errno.ENOENT)
    app.refused(f"load({path + '.absent'!r})", errno.ENOENT)
    folder.mkdir()


def app_with(tmp):
    """Its /run is empty and its /tmp is the folder `tmp`, or is read-only if that is None."""
    need_root()
    mount = f"--bind {tmp}" if tmp else "-t tmpfs -o ro none"
    script = f"mount -n -t tmpfs none /run && mount -n {mount} /tmp"
    # The package is imported first, since the build folder may be under /tmp.
    app = App(before=["unshare", "--mount"])
    equal(app.get(f"os.system({script!r})"), 0)
    return app


def outside_tmp():
    """Returns a folder that stays visible when /tmp is covered, and a file in it."""
    names()
    set_env(PINPOOL_DIR=None, TMPDIR=None)
    folder = scratch("/dev/shm")
    (folder / "weights").write_bytes(b"weights")
    return folder, str(folder / "weights")


def test_with_a_read_only_tmp_a_copy_is_private_unless_there_is_a_tmpdir():
    folder, path = outside_tmp()
    app = app_with(None)
    loads_privately(app, path, "Read-only file system", "TMPDIR")
    says(app.refused(OPEN, errno.EROFS), "TMPDIR")
    set_env(TMPDIR=f"{folder}/")
    apps = app_with(None), app_with(None)
    equal(len({app.get(f"pool_of(copy := load({path!r}))") for app in apps}), 1)
    apps[0].do(OPEN)
    assert (folder / "pinpool-0/cache").exists()


def test_a_tmpdir_that_cannot_be_used_is_passed_over():
    folder, _ = outside_tmp()
    (folder / "open/pinpool-0").mkdir(parents=True)
    (folder / "open/pinpool-0").chmod(0o777)
    for value in "", ".", folder / "absent", folder / "weights", folder / "open", "/" + "x" * 5000:
        tmp = scratch("/dev/shm")
        set_env(TMPDIR=value)
        app_with(tmp).do(OPEN)
        assert (tmp / "pinpool-0/cache").exists(), value


def test_what_was_stored_in_tmp_is_found_whatever_tmpdir_says():
    folder, path = outside_tmp()
    tmp = scratch("/dev/shm")
    old = app_with(tmp)
    look = f"(pool := Pool('4M', name='cache')).stats().id, pool_of(copy := load({path!r}))"
    ids = old.get(look)
    set_env(TMPDIR=folder)
    new = app_with(tmp)
    equal(new.get(look), ids)
    new.do(f"pinpool.unload({path!r}); pool.close()")
    equal([name.name for name in (tmp / "pinpool-0").iterdir()], ["cache"])

    # Once its pool has gone, the name moves.
    old.kill()
    new.do(OPEN)
    equal(list((tmp / "pinpool-0").iterdir()), [])
    assert (folder / "pinpool-0/cache").exists()


def test_ctl_does_not_remove_the_name_of_a_pool_that_it_cannot_reach():
    folder = names()
    App().do(OPEN)
    need_root()
    done = run("unshare", "-pf", "--mount-proc", CTL, "remove", "--force", "cache", status=1)
    says(done.stderr, "out of reach")
    assert (folder / "cache").exists()


main(globals())
