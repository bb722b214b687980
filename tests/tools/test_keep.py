#!/usr/bin/python3 -B
# SPDX-License-Identifier: MIT
"""pinpool-ctl keep: persistence on memfd, and joining from other containers and users."""

import contextlib
import errno
import json
import os
import re
import resource
import shlex
import signal
import socket
import subprocess
from pathlib import Path

from apps import NOBODY, STRANGER, App, Keeper, names, need_root, weights
from harness import (
    CTL,
    MIB,
    SOURCE,
    Skip,
    cleanup,
    equal,
    has,
    main,
    pool_named,
    run,
    says,
    scratch,
    until,
)

OPEN = "pool = Pool('4M', name='cache')"
PERSIST = "pool = Pool('4M', name='cache', persistent=True)"


def filled(code=PERSIST, **how):
    app = App(**how)
    app.do(f"{code}; store(pool, 'index', b'kept')")
    return app


def finds_it(**how):
    app = App(**how)
    equal(app.get("bytes((pool := Pool(name='cache')).lookup('index'))"), b"kept")
    return app


def held_by(process):
    links = []
    for entry in Path(f"/proc/{process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.append(os.readlink(entry))
    return [link for link in links if link.startswith("/memfd:pinpool-")]


def test_without_a_keeper_persistence_is_refused_with_the_command_to_run():
    folder = names()
    app = App()
    says(app.refused(PERSIST, errno.EOPNOTSUPP), f'pinpool-ctl keep "{folder}/cache"')
    says(app.refused(f"load({weights()!r}, persistent=True)", errno.EOPNOTSUPP), "pinpool-ctl keep")
    equal(list(folder.iterdir()), [])
    app.do(OPEN)
    app.refused(PERSIST, errno.EOPNOTSUPP)
    Keeper("another")
    app.refused(PERSIST, errno.EOPNOTSUPP)
    equal(app.get("pool.stats().persistent"), False)


def test_a_persistent_pool_outlives_its_members_until_it_is_removed():
    names()
    keeper = Keeper("cache")
    app = filled()
    equal(app.get("pool.stats().persistent, pool.stats().members"), (True, 1))
    pool = app.get("pool.stats().id")
    app.do("lost = pool.alloc('1M')")
    app.kill()
    has(pool_named(str(pool)), state="persistent", members=0, backend="memfd", buffers=1)
    finds_it().kill()
    says(run(CTL, "remove", "cache").stdout, "removed; 4")
    equal(held_by(keeper), [])
    App().refused("Pool(name='cache')", errno.ENOENT)

    # The keeper serves the next pool of that name too.
    filled().kill()
    finds_it()


def test_names_may_lie_on_overlayfs_as_a_container_s_tmp_does():
    need_root()
    folder, layers = names(), [scratch("/dev/shm") for _ in range(3)]
    options = "lowerdir={},upperdir={},workdir={}".format(*layers)
    if run("mount", "-t", "overlay", "-o", options, "none", folder, status=None).returncode:
        raise Skip("it needs a kernel that lets it mount overlayfs")
    cleanup.callback(run, "umount", "--lazy", folder)
    first = filled(OPEN, box=True)
    App(box=True).refused(OPEN, errno.EHOSTUNREACH)
    Keeper("cache")
    first.do(PERSIST)
    first.kill()
    finds_it()


def test_a_keeper_makes_the_pool_if_it_is_given_a_size():
    names()
    Keeper("cache", "--size", "6M", "--max-size", "10M", box=True)
    app = App(box=True)
    app.do("stats = Pool(name='cache').stats()")
    equal(app.get("stats.size, stats.max_size, stats.members"), (6 * MIB, 10 * MIB, 1))


def test_containers_share_a_pool_and_its_tickets():
    names()
    Keeper("cache", box=True)
    first = filled(OPEN, box=True)
    second = finds_it(box=True)
    first.do("out = pool.alloc(5); memoryview(out)[:] = b'batch'")
    ticket = first.get("str(out.send())")
    # This one has never heard of the name.
    third = App(box=True)
    equal(third.get(f"bytes(got := pinpool.claim({ticket!r}))"), b"batch")
    equal(second.get("pool.stats().members, pool.stats().buffers"), (3, 2))
    third.kill()
    equal(second.get("pool.stats().members, pool.stats().buffers"), (2, 1))


def test_containers_that_start_together_get_one_pool_and_one_copy():
    names()
    path = weights()
    Keeper("cache", box=True)
    apps = [App(box=True) for _ in range(4)]
    for app in apps:
        app.begin(f"{OPEN}; copy = load({path!r}); value = pool.stats().id, pool_of(copy)")
    answers = {app.answer() for app in apps}
    equal(len(answers), 1)
    equal([app.warnings for app in apps], [[]] * 4)
    assert all(answers.pop()[0])


def test_members_lose_nothing_with_their_keeper_and_the_next_takes_over():
    names()
    keeper = Keeper("cache")
    app = filled()
    app.do(f"copy = load({(path := weights())!r}, persistent=True)")
    copy = app.get("pool_of(copy)")
    keeper.kill()
    equal(app.get("bytes(pool.lookup('index')), len(pool.alloc('1M'))"), (b"kept", MIB))
    equal(app.get("pool.stats().persistent"), False)
    late = App()
    late.do(PERSIST)

    # Stopped members cannot offer the pools, so the keeper must fetch them.
    for member in app, late:
        os.kill(member.pid, signal.SIGSTOP)
    Keeper("cache")
    app.kill()
    late.kill()
    app = finds_it()
    equal(app.get(f"pool_of(load({path!r}))"), copy)


def test_members_give_their_pools_to_a_new_keeper_in_another_container():
    names()
    keeper = Keeper("cache", box=True)
    app = filled(box=True)
    app.do(f"copy = load({(path := weights())!r}, persistent=True)")
    copy = app.get("pool_of(copy)")
    keeper.kill()
    os.kill(app.pid, signal.SIGSTOP)
    keeper = Keeper("cache", "--size", "4M", box=True)
    says(keeper.log, "waiting for one to offer it")
    says(App(box=True).refused(OPEN, errno.EHOSTUNREACH), "its keeper does not have it yet")
    os.kill(app.pid, signal.SIGCONT)
    keeper.expect("keeping pool")
    keeper.expect("keeping pool")
    app.kill()
    equal(finds_it(box=True).get(f"pool_of(load({path!r}))"), copy)


def test_a_pool_ends_with_its_keeper_and_its_last_member():
    folder = names()
    keeper = Keeper("cache")
    filled().kill()
    equal(keeper.kill(signal.SIGTERM), 0)
    equal([path.name for path in folder.iterdir()], ["cache"])
    App().refused("Pool(name='cache')", errno.ENOENT)


def test_a_stopped_keeper_holds_up_only_those_who_need_it():
    names()
    keeper = Keeper("cache", box=True)
    ticket = filled().get("str(pool.invite())")
    os.kill(keeper.pid, signal.SIGSTOP)
    finds_it()
    far, other = App(box=True), App(box=True)
    other.begin(f"pinpool.join({ticket!r})")
    says(far.refused(OPEN, errno.EHOSTUNREACH), "its keeper does not answer")
    equal(other.answer()[1], errno.EHOSTUNREACH)
    os.kill(keeper.pid, signal.SIGCONT)
    equal(far.get("bytes(Pool(name='cache').lookup('index'))"), b"kept")


def test_a_pool_goes_after_its_idle_time_or_with_its_name():
    folder = names()
    keeper = Keeper("cache", "other")
    app = filled("pool = Pool('4M', name='cache', persistent=True, idle=0.1)")
    app.do("Pool('2M', name='other', persistent=True).close()")
    (folder / "other").unlink()
    keeper.expect("its name was deleted")
    equal(app.get("pool.stats().persistent"), True)
    app.kill()
    keeper.expect("it has no members")
    equal(held_by(keeper), [])


def test_only_a_persistent_copy_outlives_its_holders():
    names()
    keeper = Keeper()
    kept, passing = weights(b"kept"), weights(b"passing")
    app = App(box=True)
    app.do(f"copies = load({kept!r}, persistent=True), load({passing!r})")
    ids = app.get("[pool_of(copy) for copy in copies]")
    app.kill()
    keeper.expect(f"let pool {ids[1]} go")
    app = App(box=True)
    equal(app.get(f"pool_of(load({kept!r}))"), ids[0])

    # A changed file displaces its old copy.
    Path(kept).write_bytes(b"newer")
    equal(app.get(f"bytes(load({kept!r}, persistent=True))"), b"newer")
    keeper.expect(f"let pool {ids[0]} go")
    app.kill()
    assert App().get(f"pinpool.unload({kept!r})") > 0
    equal(held_by(keeper), [])


def test_a_second_keeper_stands_by_for_the_copies():
    names()
    first, second = Keeper("one"), Keeper("two")
    app = App()
    app.do(f"copy = load({weights()!r}, persistent=True)")
    equal(held_by(second), [])
    first.kill(signal.SIGTERM)
    second.expect(f"keeping pool {app.get('pool_of(copy)')}")


def test_create_and_preload_use_a_keeper():
    names()
    Keeper("cache")
    path = weights()
    says(run(CTL, "create", "cache", "--size", "4M").stdout, "created")
    says(run(CTL, "create", "cache", "--size", "4M").stdout, "exists")
    loaded = run(CTL, "preload", path).stdout
    says(loaded, "loaded 7", f"pool {App().get(f'pool_of(load({path!r}))')} ")
    says(run(CTL, "remove", "--file", path).stdout, "removed")


def test_workers_that_dropped_root_share_one_copy_through_root_s_keeper():
    names()
    need_root()
    Keeper()
    path = weights()
    workers = App(user=NOBODY), App(user=NOBODY)
    ids = {worker.get(f"pool_of(copy := load({path!r}))") for worker in workers}
    equal(len(ids), 1)


def test_other_users_get_in_only_as_the_name_s_mode_allows():
    folder = names()
    need_root()
    Keeper("cache", "--size", "4M", "--group", NOBODY)
    owner = filled(OPEN)
    finds_it(user=NOBODY)
    stranger = App(user=STRANGER)
    stranger.refused("Pool(name='cache')", errno.EACCES)
    # The keeper's descriptors could write, so a read-only ticket is not enough.
    ticket = owner.get("str(pool.invite(read_only=True))")
    stranger.refused(f"pinpool.join({ticket!r})", errno.EACCES)
    equal(App(box=True).get(f"pinpool.join({ticket!r}).stats().read_only"), True)
    stranger.refused("pinpool.remove('cache')", errno.EPERM)
    assert (folder / "cache").exists()


def test_a_socket_of_another_user_is_not_told_the_secret():
    folder = names()
    need_root()
    listener = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
    listener.bind(str(folder / "cache.keep.sock"))
    listener.listen()
    listener.setblocking(False)
    os.chown(folder / "cache.keep.sock", STRANGER, STRANGER)
    app = App()
    app.do(OPEN)
    app.refused(PERSIST, errno.EOPNOTSUPP)
    try:
        listener.accept()
    except BlockingIOError:
        return
    raise AssertionError("the library connected")


def test_a_keeper_survives_bad_requests_and_keeps_none_of_their_descriptors():
    folder = names()
    keeper = Keeper("cache")
    filled().kill()
    before = len(os.listdir(f"/proc/{keeper.pid}/fd"))
    ticket = finds_it().get("bytes(pool.invite(read_only=True))")
    bodies = [b"", b"x", bytes(4096), b"\xff" * 328]
    bodies += [verb.to_bytes(8, "little") + ticket + b".copy-/../x" for verb in (0, 2, 9)]
    for name in "cache", f".copies-{os.geteuid()}":
        for body in bodies:
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
                link.connect(str(folder / f"{name}.keep.sock"))
                socket.send_fds(link, [b"ppr1\0\0\0\0" + body], [link.fileno()])
                assert link.recv(64).strip(b"\0") != b"ppr1", f"{body} was accepted"
    until(lambda: len(os.listdir(f"/proc/{keeper.pid}/fd")) == before)
    finds_it(box=True)


def test_a_keeper_at_its_descriptor_limit_refuses_more_and_serves_the_rest():
    names()
    Keeper("cache", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48)))
    app = filled()
    for _ in range(16):
        app.begin(f"load({weights()!r}, persistent=True)")
        _, code, message = app.answer()
    equal(code, errno.EMFILE)
    says(message, "raise ulimit -n")
    finds_it(box=True)


def test_a_keeper_replaces_a_socket_that_was_deleted():
    folder = names()
    Keeper("cache")
    filled().kill()
    (folder / "cache.keep.sock").unlink()
    until((folder / "cache.keep.sock").exists)
    finds_it(box=True)


def test_misuse_is_refused():
    folder = names()
    Keeper("cache")
    says(run(CTL, "keep", "cache", status=1).stderr, "already has a keeper")
    says(run(CTL, "keep", weights(), status=1).stderr, "pinpool-ctl preload FILE")
    says(run(CTL, "keep", "n" * 236, status=1).stderr, "at most 235 bytes")
    says(run(CTL, "keep", folder / "absent/name", status=1).stderr, "its folder must exist")
    says(run(CTL, "keep", "a", "b", "--size", "2M", status=2).stderr, "exactly one NAME")
    says(run(CTL, "keep", "a", "--mode", "660", status=2).stderr, "needs --size")
    Keeper("n" * 235)
    App().do("Pool('2M', name='n' * 235, persistent=True)")


def test_the_unit_s_command_tells_systemd_when_the_pool_is_ready():
    folder = names()
    systemd = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    systemd.bind(str(folder / "notify"))
    unit = (SOURCE / "dist/pinpool-keep@.service.in").read_text()
    command = re.search(r"^ExecStart=@BINDIR@/pinpool-ctl keep (.*)", unit, re.M)[1]
    for old, new in ("%i", "cache"), ("${SIZE}", "4M"), ("$OPTIONS", ""), ("pinpool", os.getegid()):
        command = command.replace(old, str(new))
    Keeper(*shlex.split(command), env={**os.environ, "NOTIFY_SOCKET": str(folder / "notify")})
    equal(systemd.recv(64), b"READY=1")
    equal((folder / "cache").stat().st_mode & 0o777, 0o660)
    equal(App().get("Pool(name='cache').stats().size"), 4 * MIB)


def test_the_sidecar_s_command_satisfies_its_probe():
    folder = names()
    pod = (SOURCE / "dist/pinpool-keep.pod.yaml").read_text().replace("/run/pinpool", str(folder))
    command, probe = map(json.loads, re.findall(r"command: (.*)", pod))
    equal(command[:2], ["pinpool-ctl", "keep"])
    assert subprocess.run(probe).returncode
    Keeper(*command[2:], box=True)
    run(*probe)
    filled(box=True).kill()
    finds_it(box=True)


main(globals())
