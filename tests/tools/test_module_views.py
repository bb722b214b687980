#!/usr/bin/python3 -B
# SPDX-License-Identifier: MIT
"""What pinpool-stat shows that only the module knows."""

import os

from harness import (
    BASE,
    CTL,
    HUGETLB,
    MIB,
    NEIGHBOUR,
    OUTSIDER,
    STAT,
    TESTER,
    THP,
    cleanup,
    equal,
    has,
    main,
    new_cgroup,
    new_pool,
    only,
    parse_metrics,
    pool_named,
    run,
    says,
    set_for_now,
    set_limit,
    stat,
    until,
    view,
)

# By their labels. This only ever grows.
METRICS = {
    "": "module_up partial",
    "limit": "limit_used limit_max",
    "node": "node_used_bytes node_total_bytes",
    "page_size": "pages_used_bytes pages_reserved_bytes pages_spare_bytes",
    "user uid": "user_pools user_used_bytes",
    "name kind cgroup": """cgroup_pools cgroup_pinned_bytes cgroup_persistent_bytes cgroup_ended
        cgroup_kernel_bytes""",
    "cgroup": """quota_used_bytes quota_max_bytes quota_persistent_bytes
        quota_max_persistent_bytes""",
    "pool title owner": """pool_size_bytes pool_max_size_bytes pool_used_bytes pool_huge_bytes
        pool_members pool_buffers pool_tickets pool_labels pool_persistent pool_idle_seconds
        pool_evictable""",
    "pool title member pid command": """member_held_bytes member_buffers
        member_heartbeat_age_seconds""",
    "pool title lock": "lock_held_seconds lock_waiters lock_waited_seconds",
    "pool title": """fragmentation_free_bytes fragmentation_largest_free_bytes
        fragmentation_free_ranges fragmentation_segments""",
}


def set_quota(cgroup, *settings):
    cleanup.callback(run, CTL, "quota", cgroup, "max_bytes=none", "max_persistent_bytes=none")
    return run(CTL, "quota", cgroup, *settings)


def test_use_stands_beside_each_limit_node_and_page_size():
    set_limit("max_bytes", "40M")
    set_for_now("/proc/sys/vm/nr_hugepages", 3)
    busy = new_pool("thp", 6 * MIB, THP, **TESTER)
    busy.do("alloc", 64, 3)
    new_pool("hugetlb", 2 * MIB, HUGETLB)
    new_pool("base", 2 * MIB, BASE)
    report = stat()
    limits = {row["limit"]: row for row in report["limits"]}
    equal(set(limits), set(os.listdir("/sys/module/pinpool/parameters")))
    has(limits["max_bytes"], used=10 * MIB, max=40 * MIB, used_percent=25)
    has(limits["max_user_bytes"], used=6 * MIB, heaviest="tester")
    has(limits["max_user_kernel_bytes"], per="user", heaviest="root")
    assert 4096 < limits["max_user_kernel_bytes"]["used"] < MIB
    has(limits["max_pools"], used=2, heaviest="root")
    has(limits["max_buffers"], used=3, heaviest=str(busy.pool))
    equal([node["node"] for node in report["nodes"]], [0, 1])
    equal(sum(node["used"] for node in report["nodes"]), 10 * MIB)
    has(report["pages"][0], page_size=4096, used=2 * MIB, reserved=None)
    has(report["pages"][1], page_size=2 * MIB, used=8 * MIB, reserved=6 * MIB, spare=4 * MIB)
    equal([pool["huge_percent"] for pool in report["pools"]], [100, 100, 0])


def test_root_sees_every_pool_and_a_user_only_their_own():
    mine, theirs = new_pool("mine", **TESTER), new_pool("private", **NEIGHBOUR)
    theirs.do("alloc", 100)
    theirs.do("label", text="private")
    report = stat("--all")
    has(report, partial=False)
    equal([pool["owner"] for pool in report["pools"]], ["tester", "61002"])
    has(only(view("pools", "--user", "tester")), id=mine.pool)
    done = run(STAT, "--all", "--output-all", **TESTER)
    says(done.stdout, "mine")
    says(done.stderr, "not shown: 1 of other users' or containers' pools")
    assert "private" not in done.stdout and "61002" not in done.stdout
    report = stat("--members", "--pool", theirs.pool, status=1, **TESTER)
    has(report, partial=True, members=[])


def test_a_user_without_the_device_is_told_so():
    says(run(STAT, status=1, **OUTSIDER).stderr, "Permission denied", "--check")


def test_memfd_pools_are_listed_beside_the_modules():
    new_pool("kernel")
    new_pool("fallback", 2 * MIB, env={"PINPOOL_BACKEND": "memfd"})
    done = run(STAT, "-no", "TITLE,BACKEND")
    equal(done.stdout.split(), ["kernel", "module", "fallback", "memfd"])
    says(done.stderr, "outside the limits: 1")
    new_pool("theirs", 2 * MIB, env={"PINPOOL_BACKEND": "memfd"}, **TESTER).bring()
    says(run(STAT).stderr, "not shown: 2M in 1 memfd pool of tester; run: sudo -u '#61000'")


def test_a_member_shows_its_cgroup_and_heartbeat():
    owner = new_pool(**new_cgroup("trainer")[1])
    has(only(view("members")), cgroup="/trainer", heartbeat_ms=None)
    owner.do("heartbeat")
    row = only(view("members"))
    assert 0 <= row["heartbeat_ms"] < row["age_ms"], row


def test_memory_is_shown_by_container_and_unit():
    long_id = "0123456789ab" + "f" * 52
    box = new_cgroup(f"cri-containerd-{long_id}.scope")[1]
    new_cgroup("llm.service")
    unit = new_cgroup("llm.service/workers")[1]
    new_pool("served", 2 * MIB, **unit)
    run(CTL, "create", "second", "-s", "2M", **unit)
    assert "container" not in run(STAT).stdout
    run("unshare", "--pid", "--fork", CTL, "create", "left", "-s", "6M", **box)
    left, service = view("cgroups")
    has(left, name="0123456789ab", kind="container", ended=True, persistent_bytes=6 * MIB)
    has(service, name="llm.service", kind="host", ended=None, cgroup="/llm.service/workers")
    has(service, pools=2, bytes=4 * MIB, persistent_bytes=2 * MIB)
    has(pool_named("left"), made_in="0123456789ab", cgroup=left["cgroup"])
    equal(view("cgroups", "--pool", "served"), [service])
    limits = {row["limit"]: row for row in view("limits")}
    has(limits["max_container_bytes"], used=6 * MIB, per="container", heaviest="0123456789ab")
    has(limits["max_user_bytes"], used=6 * MIB, heaviest="0123456789ab")
    says(run(STAT).stdout, "max_container_bytes", "0123456789ab container")


def test_a_quota_is_set_by_any_spelling_of_its_cgroup_and_shown_with_its_use():
    job = new_cgroup("job")[1]
    says(set_quota("/later", "max_bytes=1G").stdout, "does not exist now")
    set_quota("/sys/fs/cgroup/job/", "max_bytes=4M")
    done = set_quota(" 0::/job\r\n", "max-persistent-bytes=2 MiB")
    equal(done.stdout, "/job: max_bytes=4M max_persistent_bytes=2M\n")
    run(CTL, "create", "kept", "-s", "2M", **job)
    done = run(CTL, "create", "more", "-s", "2M", status=1, **job)
    says(done.stderr, "quota of persistent memory leaves 0 bytes of 2 MiB", "pinpool-ctl quota")
    says(run(CTL, "create", "big", "-s", "4M", status=1, **job).stderr, "quota of pinned memory")
    used, later = until(lambda: (rows := view("quotas"))[0]["bytes"] == 2 * MIB and rows)
    has(used, cgroup="/job", max_bytes=4 * MIB, used_percent=50, persistent_bytes=2 * MIB)
    has(later, cgroup="/later", bytes=0, max_persistent_bytes=None)
    says(run(CTL, "quota").stdout, "/job", "/later")
    says(run(STAT, "--check", status=None).stdout, "quota max_persistent_bytes of /job")
    says(set_quota("/job", "max_bytes=1M").stderr, "past the quota")
    says(run(CTL, "quota", "/job", "max_bytes=1G", status=1, **TESTER).stderr, "host's root")


def test_a_lock_shows_its_holder_its_queue_and_a_death():
    holder = new_pool()
    waiters = [holder.bring(), holder.bring()]
    holder.do("lock", 7)
    for count, waiter in enumerate(reversed(waiters), 1):
        waiter.begin("lock", 7)
        lock = until(lambda n=count: [row for row in view("locks") if row["waiters"] == n])
    has(only(lock), id=7, pid=holder.pid, command="holder", holder_died=False)
    has(only(lock), queue=[waiters[1].pid, waiters[0].pid])
    holder.kill()
    waiters[1].answer()
    lock = only(view("locks", "--pid", waiters[0].pid))
    has(lock, pid=waiters[1].pid, previous=holder.member, holder_died=True, sequence=2)


def test_the_metrics_and_their_labels_are_frozen():
    run("unshare", "--pid", "--fork", CTL, "create", "idle", "-s", "2M")
    set_quota("/", "max_bytes=1G", "max_persistent_bytes=1G")
    holder = new_pool()
    holder.do("heartbeat")
    holder.do("lock", 7)
    holder.bring().begin("lock", 7)
    until(lambda: only(view("locks"))["waiters"])
    text = run(STAT, "--prometheus", "--all").stdout
    frozen = {
        (f"pinpool_{name}", *sorted(labels.split()))
        for labels, names in METRICS.items()
        for name in names.split()
    }
    equal({(sample.name, *sorted(sample.labels)) for sample in parse_metrics(text)} ^ frozen, set())
    equal(text.count("# TYPE "), len(frozen))


def test_each_placement_is_shown_by_its_word():
    for word, args in {
        "any": [],
        "prefer": ["--node", 1],
        "require": ["--node", 1, "--require-node"],
        "interleave": ["--node", "interleave"],
    }.items():
        run(CTL, "create", word, "-s", "2M", *args)
        has(pool_named(word), placement=word)


def test_a_pool_that_only_a_ticket_keeps_lingers():
    sender = new_pool()
    sender.do("alloc", 100)
    sender.do("send")
    sender.kill()
    has(pool_named(sender.pool), state="lingering", members=0, tickets=1)
    ticket = only(view("tickets"))
    assert ticket["sender_pid"] is None and 0 < ticket["expires_ms"] <= 600000, ticket


def test_a_child_that_keeps_a_dead_parents_pool_is_found():
    parent = new_pool()
    [child] = parent.do("fork")
    parent.kill()
    report = stat("--pid", child)
    has(only(report["pools"]), id=parent.pool, state="lingering", members=0)
    has(only(report["members"]), pid=child, state="inherited", id=None, command="holder")


def test_a_member_in_another_pid_namespace_has_no_pid():
    new_pool()
    done = run(
        "unshare", "--pid", "--fork", "--mount-proc", STAT, "--members", "-nro", "PID,CGROUP"
    )
    equal(done.stdout, "- -\n")


main(globals(), vm_only=True)
