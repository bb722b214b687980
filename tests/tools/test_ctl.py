#!/usr/bin/python3 -B
# SPDX-License-Identifier: MIT
"""pinpool-ctl's commands on pools and limits."""

import os
from pathlib import Path

from harness import (
    CTL,
    DEVICE_GID,
    MIB,
    NEIGHBOUR,
    TESTER,
    Holder,
    equal,
    has,
    main,
    new_pool,
    only,
    pool_named,
    run,
    says,
    scratch,
    set_for_now,
    set_limit,
    until,
    view,
)

NAMES = Path("/run/pinpool")


def ctl(*args, **options):
    return run(CTL, *args, **options)


def limit(name):
    return int(Path("/sys/module/pinpool/parameters", name).read_text())


def test_a_created_pool_stays_and_its_group_can_join():
    done = ctl("create", "boot", "--size", "4 MiB", "--mode", "0660", "--group", "pinpool")
    says(done.stdout, "boot: created", "4M, 100% on huge pages")
    equal(done.stderr, "")
    has(pool_named("boot"), size=4 * MIB, state="persistent", members=0, idle_limit_ms=None)
    name = (NAMES / "boot").stat()
    equal((name.st_mode & 0o777, name.st_gid), (0o660, DEVICE_GID))
    Holder(**TESTER).enter("open", text="boot").do("alloc", MIB)


def test_sizes_are_read_as_people_type_them():
    for index, (text, size) in enumerate({"2M": 2, "2MB": 2, " 2 mib": 2, "1.5m": 1.5}.items()):
        ctl("create", f"p{index}", "--size", text, "--pages", "base")
        has(pool_named(f"p{index}"), size=size * MIB)


def test_creating_a_pool_that_exists_keeps_it_and_grows_it():
    ctl("create", "boot", "-s", "2M", "--max-size", "8M")
    pool = pool_named("boot")["id"]
    says(ctl("create", "boot", "-s", "2M", "-g", "tester").stdout, "exists")
    equal(((NAMES / "boot").stat().st_mode & 0o777, (NAMES / "boot").group()), (0o660, "tester"))
    says(ctl("create", "boot", "-s", "4M").stdout, "grown")
    says(ctl("create", "boot", "-s", "10M", status=1).stderr, "at most 8M", "--max-size")
    says(ctl("create", "boot", "-s", "2M", "--exclusive", status=1).stderr, "it names pool")
    done = ctl("create", "boot", "-s", "2M", "--pages", "1G", "--require-pages", status=1)
    says(done.stderr, "not on the required pages")
    has(only(view("pools")), id=pool, size=4 * MIB, persistent=True)


def test_pages_and_node_are_as_asked_or_it_says_so():
    set_for_now("/proc/sys/vm/nr_hugepages", 2)
    ctl("create", "near", "-s", "2M", "--pages", "2M", "--node", "1", "--require-node")
    has(pool_named("near"), pages="hugetlb", page_size=2 * MIB, placement="require", node=1)
    equal([node["used"] for node in view("nodes")], [0, 2 * MIB])
    wanted = ["create", "more", "-s", "8M", "--pages", "2M"]
    says(ctl(*wanted, "--require-pages", status=1).stderr, "huge")
    says(ctl(*wanted, "--quiet").stderr, "warning: more has unreserved pages")
    says(ctl("remove", "near").stdout, "2M freed", "hugepages-2048kB/nr_hugepages is lowered")


def test_a_create_that_fails_leaves_nothing():
    set_limit("max_persistent_bytes", "2M")
    says(ctl("create", "big", "-s", "4M", status=1).stderr, "max_persistent_bytes")
    done = ctl("create", "theirs", "-s", "2M", "--group", "root", status=1, **TESTER)
    says(done.stderr, "cannot set the group")
    until(lambda: not view("pools"))
    equal(list(NAMES.iterdir()), [])


def test_an_idle_pool_goes_by_itself():
    ctl("create", "long", "-s", "2M", "--idle", "1.5h")
    ctl("create", "short", "-s", "2M", "--idle", "100ms")
    until(lambda: len(view("pools")) == 1)
    has(pool_named("long"), idle_limit_ms=5400000)
    says(ctl("remove", "short").stdout, "stale name")


def test_trim_by_name_keeps_what_it_is_asked_to():
    ctl("create", "cache", "-s", "8M", "-g", "pinpool")
    says(ctl("trim", "cache", "-s", "6M", **TESTER).stdout, "cache: 2M freed; it has 6M")
    says(ctl("trim", "absent", "cache", "-s", "0", status=1).stdout, "6M freed")
    has(pool_named("cache"), size=0, max_size=8 * MIB, state="persistent")


def test_only_its_owner_and_root_trim_a_pool_by_its_id():
    pool = new_pool(**TESTER).pool
    says(ctl("trim", "--id", pool, status=1, **NEIGHBOUR).stderr, f"cannot trim pool {pool}")
    says(ctl("trim", "--id", pool).stdout, "4M freed")


def test_a_pool_without_members_trims_itself_if_it_was_made_to():
    ctl("create", "cache", "-s", "2M", "--max-size", "8M", "--trim-after", "1s")
    ctl("grow", "cache", "-s", "8M")
    until(lambda: pool_named("cache")["size"] == 2 * MIB)


def test_grow_takes_a_size_or_an_increase_and_never_shrinks():
    ctl("create", "cache", "-s", "2M", "--max-size", "8M", **TESTER)
    says(ctl("grow", "cache", "-s", "4M", **TESTER).stdout, "grown", "has 4M")
    says(ctl("grow", "cache", "-s", "+2M").stdout, "grown", "has 6M")
    says(ctl("grow", "cache", "-s", "2M").stdout, "large enough", "has 6M")
    says(ctl("grow", "cache", "-s", "+4M", status=1).stderr, "at most 8M")
    says(ctl("grow", "absent", "-s", "4M", status=1).stderr, "absent")
    has(only(view("pools")), size=6 * MIB)


def test_the_memory_is_back_when_remove_returns():
    ctl("create", "big", "-s", "64M")
    equal(ctl("remove", "big").stdout, "big: removed; 64M freed\n")
    has(view("limits")[0], limit="max_bytes", used=0)
    equal(list(NAMES.iterdir()), [])
    says(ctl("remove", "big", status=1).stderr, "big")
    equal(ctl("remove", "big", "--force").stdout, "")


def test_remove_names_who_holds_the_rest():
    ctl("create", "busy", "-s", "4M", "-g", "pinpool")
    user = Holder(**TESTER).enter("open", text="busy")
    user.do("alloc", MIB)
    lines = ctl("remove", "busy").stdout.splitlines()
    says(lines[0], "0B freed, 4M still held")
    equal(lines[2].split(), [str(user.pid), "tester", "holder", "1M", "member", "/"])
    user.do("alloc", MIB)
    user.kill()
    until(lambda: not view("pools"))


def test_remove_does_not_call_freed_what_a_forked_child_keeps():
    ctl("create", "forked", "-s", "4M")
    parent = Holder().enter("open", text="forked")
    [child] = parent.do("fork")
    parent.kill()
    says(ctl("remove", "forked").stdout, "0B freed, 4M still held", f"{child} root", "inherited")


def test_only_its_owner_or_root_removes_a_pool():
    ctl("create", "mine", "-s", "2M", "-g", "pinpool", **TESTER)
    pool = pool_named("mine")["id"]
    ctl("remove", "mine", "--force", status=1, **NEIGHBOUR)
    ctl("remove", "--id", pool, status=1, **NEIGHBOUR)
    has(pool_named("mine"), persistent=True)
    says(ctl("remove", "mine").stdout, "2M freed")


def test_a_pool_whose_name_was_deleted_is_removed_by_the_suggested_id():
    ctl("create", "lost", "-s", "2M", **TESTER)
    (NAMES / "lost").unlink()
    command = ctl("remove", "lost", status=1).stderr.split("run: pinpool-ctl")[1]
    says(ctl(*command.split()).stdout, "2M freed")


def test_a_preloaded_file_is_the_copy_that_programs_get():
    weights = scratch() / "model weights"
    weights.write_bytes(b"contents" + os.urandom(4 * MIB - 8))
    says(ctl("preload", weights, **TESTER).stdout, "loaded 4M")
    says(ctl("preload", weights, **TESTER).stdout, "already loaded")
    pool = pool_named(weights)
    has(pool, state="persistent", owner="tester", used=4 * MIB)
    engine = Holder(**TESTER)
    equal(engine.do("load", text=weights)[::2], [pool["id"], "contents"])
    engine.kill()
    says(ctl("remove", weights, status=1).stderr, f"remove --id {pool['id']}")
    equal(weights.stat().st_size, 4 * MIB)
    says(ctl("remove", "--file", weights, **TESTER).stdout, "4M freed")


def test_remove_never_deletes_a_file_that_is_no_name():
    for size in 0, 10, MIB:
        precious = scratch() / "data"
        precious.write_bytes(b"x" * size)
        if size:
            ctl("remove", "--force", precious, status=1)
            ctl("create", precious, "-s", "2M", status=1)
        else:
            ctl("preload", precious)
        equal(precious.read_bytes(), b"x" * size)


def test_preload_goes_on_past_a_bad_file():
    folder = scratch()
    (folder / "good").write_text("data")
    done = ctl("preload", folder / "absent", folder, folder / "good", status=1)
    equal(len(done.stderr.splitlines()), 2)
    has(only(view("pools")), title=str(folder / "good"))


def test_limits_are_shown_and_set():
    set_limit("max_bytes", "1G")
    set_limit("max_pools", 100)
    new_pool()
    done = ctl("limits", "max_bytes=2 MiB", "max-pools=7")
    equal(done.stdout, "max_bytes: was 1G, now 2M\nmax_pools: was 100, now 7\n")
    says(done.stderr, "4M is in use")
    equal((limit("max_bytes"), limit("max_pools")), (2 * MIB, 7))
    equal(ctl("limits", **TESTER).stdout.split("\n")[1].split()[:3], ["max_bytes", "4M", "2M"])


def test_limits_change_all_or_not_at_all():
    before = limit("max_bytes")
    ctl("limits", "max_bytes=1G", "max_pools=many", status=2)
    says(ctl("limits", "max_bytes=1G", status=1, **TESTER).stderr, "takes root")
    script = 'mount -o bind,ro "$1" "$1" && "$0" limits max_bytes=1G max_labels=5'
    labels = "/sys/module/pinpool/parameters/max_labels"
    says(run("unshare", "-m", "sh", "-c", script, CTL, labels, status=1).stderr, "max_labels")
    equal(limit("max_bytes"), before)


main(globals(), vm_only=True)
