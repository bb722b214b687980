#!/usr/bin/python3 -B
# SPDX-License-Identifier: MIT
"""The flags, keys and exit statuses that scripts rely on, and the pages that describe them."""

import re

from harness import CTL, SOURCE, STAT, equal, main, run, says, scratch, stat

# These lists only ever grow.
FLAGS = {
    STAT: """--limits --nodes --pages --users --pools --members --buffers --labels --tickets
        --locks --fragmentation --cgroups --quotas --caches
        -a --all --check -P --pool -p --pid -u --user -b --bytes
        -J --json -n --noheadings -o --output --output-all -r --raw --prometheus -w --watch
        -H --list-columns -h --help -V --version""",
    CTL: """-s --size --max-size -m --mode -g --group --exclusive --pages --require-pages --node
        --require-node --idle --trim-after --drop-cache --id --file --module -f --force -q --quiet
        --cache --tag --evictable -h --help -V --version""",
}
COMMANDS = "create keep grow trim clear preload remove limits quota load-module unload-module"
KEYS = {
    "limits": "limit used max used_percent per heaviest",
    "nodes": "node used free total used_percent",
    "pages": "page_size used reserved spare",
    "users": "user uid pools used used_percent",
    "cgroups": "name kind pools bytes persistent_bytes ended cgroup kernel_bytes",
    "quotas": "bytes max_bytes used_percent persistent_bytes max_persistent_bytes cgroup",
    "caches": "pool title size keys bytes hits misses hit_percent evictions tag reserved version",
    "pools": """id title owner size used used_percent huge_percent members idle_ms state uid
        backend max_size huge_bytes pages page_size placement node pinned persistent buffers
        tickets labels age_ms idle_limit_ms grace_ms made_in cgroup evictable""",
    "members": """pool title id pid user command bytes buffers heartbeat_ms state cgroup uid
        read_only tickets locks age_ms""",
    "buffers": "pool title id offset size refs tickets pids label",
    "labels": "pool title buffer size label",
    "tickets": "pool title id buffer size sender_pid to_pid expires_ms sender to age_ms",
    "locks": """pool title id pid command held_ms waiters waited_ms holder_died queue holder
        previous sequence""",
    "fragmentation": "pool title size free largest_free free_ranges segments fragmented_percent",
}
HEADINGS = {
    "limits": "LIMIT USED MAX USE% PER HEAVIEST",
    "nodes": "NODE USED FREE TOTAL USE%",
    "pages": "PAGE USED RESERVED SPARE",
    "users": "USER UID POOLS USED USE%",
    "cgroups": "NAME KIND POOLS PINNED PERSISTENT ENDED CGROUP KERNEL",
    "quotas": "PINNED MAX USE% PERSISTENT MAX-PERSISTENT CGROUP",
    "caches": "POOL TITLE SIZE KEYS BYTES HITS MISSES HIT% EVICTIONS TAG RESERVED VERSION",
    "pools": """ID TITLE OWNER SIZE USED USE% HUGE% MEMBERS IDLE STATE UID BACKEND MAX-SIZE HUGE
        PAGES PAGE PLACEMENT NODE PINNED PERSISTENT BUFFERS TICKETS LABELS AGE IDLE-LIMIT GRACE
        MADE-IN CGROUP EVICTABLE""",
    "members": """POOL TITLE ID PID USER COMMAND HELD BUFFERS BEAT STATE CGROUP UID READ-ONLY
        TICKETS LOCKS AGE""",
    "buffers": "POOL TITLE ID OFFSET SIZE REFS TICKETS PIDS LABEL",
    "labels": "POOL TITLE BUFFER SIZE LABEL",
    "tickets": "POOL TITLE ID BUFFER SIZE SENDER-PID TO-PID EXPIRES SENDER TO AGE",
    "locks": "POOL TITLE LOCK PID COMMAND HELD WAITERS WAITED DIED QUEUE HOLDER PREVIOUS SEQUENCE",
    "fragmentation": "POOL TITLE SIZE FREE LARGEST RANGES SEGMENTS FRAG%",
}
# Some states last only a moment, so the words are read where the source has them.
STATE_OF = r"\*state_of\(.*?\n}"
WORDS = [
    ("tools/stat/view_pools.c", STATE_OF, "active persistent growing lingering freeing"),
    ("tools/stat/view_pools.c", r"backings\[\] = .*?}", "thp hugetlb base"),
    ("tools/stat/view_pools.c", r"placements\[\] = .*?}", "any prefer require interleave"),
    ("tools/stat/view_members.c", STATE_OF, "member guest exiting inherited"),
    ("tools/stat/view_cgroups.c", r"\*kind_of\(.*?\n}", "container host"),
    ("lib/**/*.c", r"struct pp_backend \w+ = {.*?}", "module memfd"),
    ("tools/stat/finding.c", r"words\[\] = .*?}", "ok warn fail"),
    (
        "tools/stat/check*.c",
        r"checkup->check = .*?;",
        """installed secure-boot signed loaded version device group names huge-pages limits
        memlock cgroup memory cuda""",
    ),
    (
        "tools/common/limit.c",
        r"\[LIMIT_\w+\] = {.*?}",
        """host user pool max_bytes max_user_bytes max_persistent_bytes max_pools max_members
        max_buffers max_tickets max_labels max_segments max_user_kernel_bytes container
        max_container_bytes max_container_persistent_bytes""",
    ),
]
MANUALS = {STAT: "tools/stat/pinpool-stat.1", CTL: "tools/ctl/pinpool-ctl.8"}


def flags_in(usage):
    """Those of the indented lines, since the prose may name another tool's."""
    text = "\n".join(re.findall(r"^ .*", usage, re.MULTILINE))
    return set(re.findall(r"(?<![\w-])(?:--[a-z][a-z-]+|-[a-zA-Z](?=,))", text))


def manual(tool):
    return (SOURCE / MANUALS[tool]).read_text().replace("\\-", "-")


def complete(tool, *words):
    script = """
        . /usr/share/bash-completion/bash_completion
        . "$1"; shift
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE=$* COMP_POINT=${#COMP_LINE}
        "_pinpool_${1##*-}" "$1" "${!#}"
        printf '%s\n' "${COMPREPLY[@]}"
    """
    kind = tool.rsplit("-", 1)[1]
    source = SOURCE / f"tools/{kind}/pinpool-{kind}.bash"
    return set(run("bash", "-c", script, "bash", source, tool, *words).stdout.split())


def test_the_flags_are_frozen():
    for tool, flags in FLAGS.items():
        equal(flags_in(run(tool, "--help").stdout), set(flags.split()))
        for flag in flags.split():
            assert "unknown" not in run(tool, flag, "-h", "-h", status=None).stderr, flag


def test_the_json_keys_are_frozen():
    equal(list(stat("--all")), ["module", "partial", *KEYS])
    equal(list(stat()), ["module", "partial", "limits", "nodes", "pages", "caches", "pools"])
    for name, keys in KEYS.items():
        lines = run(STAT, f"--{name}", "--list-columns").stdout.splitlines()[1:]
        equal([line.split()[1] for line in lines], keys.split())
    report = stat("--check", status=None)
    equal(list(report), ["ready", "checks"])
    equal(list(report["checks"][0]), ["check", "status", "detail", "fix"])


def test_the_headings_that_choose_columns_are_frozen():
    equal(list(HEADINGS), list(KEYS))
    for name, headings in HEADINGS.items():
        lines = run(STAT, f"--{name}", "--list-columns").stdout.splitlines()[1:]
        equal([line.split()[0] for line in lines], headings.split())
        run(STAT, f"--{name}", "-o", ",".join(headings.split()))


def test_the_enumerated_values_are_frozen():
    for files, place, words in WORDS:
        source = "".join(path.read_text() for path in SOURCE.glob(files))
        code = "".join(re.findall(place, source, re.DOTALL))
        equal(set(re.findall(r'"(.*?)"', code)), set(words.split()))


def test_help_advises_removal_by_id_since_a_title_is_no_name():
    says(run(STAT, "--help").stdout, "pinpool-ctl remove --id ID")


def test_help_fits_a_terminal_and_the_version_is_the_projects():
    version = (SOURCE / "VERSION").read_text()
    for tool in FLAGS:
        assert max(map(len, run(tool, "-h").stdout.splitlines())) <= 80
        equal(run(tool, "--version").stdout, f"{tool.rsplit('/', 1)[1]} {version}")


def test_the_manuals_are_well_formed_and_name_every_flag():
    for tool, flags in FLAGS.items():
        equal(run("mandoc", "-Tlint", "-Wwarning", SOURCE / MANUALS[tool]).stdout, "")
        says(manual(tool), *flags.split())
    says(manual(CTL), *COMMANDS.split(), "/tmp/pinpool-UID")


def test_completion_offers_every_flag_command_and_column():
    long_flags = {tool: {f for f in FLAGS[tool].split() if f[1] == "-"} for tool in FLAGS}
    equal(complete(STAT, "--"), long_flags[STAT])
    equal(complete(CTL, ""), set(COMMANDS.split()))
    offered = set().union(*(complete(CTL, command, "--") for command in COMMANDS.split()))
    equal(offered, long_flags[CTL] - {"--version"})
    equal(complete(STAT, "--members", "-o", "PID,CG"), {"PID,CGROUP"})
    equal(complete(CTL, "limits", "max_u"), {"max_user_bytes=", "max_user_kernel_bytes="})
    equal(complete(CTL, "create", "a", "--pages", "h"), {"hugetlb"})


def test_misuse_of_stat_is_refused_by_name():
    for args, reason in [
        (["--poool"], "'--poool'"),
        (["-z"], "'-z'"),
        (["--pool"], "--pool needs a value"),
        (["--json=yes"], "--json takes no value"),
        (["--pool", ""], "1 to 255 bytes"),
        (["--pool", "x" * 256], "1 to 255 bytes"),
        (["--pid", "-1"], "'-1'"),
        (["--pid", "1,x"], "'x'"),
        (["--pid", ""], "empty"),
        (["--pid", "2147483648"], "1 to 2147483647"),
        (["--pid", "1," * 257], "at most 256"),
        (["--user", "no such"], "no user 'no such'"),
        (["-o", "SIZE,colour"], "no column 'colour'"),
        (["-o", ","], "empty"),
        (["--pools", "--members", "-o", "TITLE"], "one view"),
        (["--json", "--prometheus"], "do not go together"),
        (["--prometheus", "--buffers"], "no metrics"),
        (["--prometheus", "out.prom"], "--prometheus=FILE"),
        (["--watch", "5"], "--watch=TIME"),
        (["--watch=0"], "between 100ms and 1d"),
        (["--watch=1,5"], "'1,5' is not a time"),
        (["--watch=1e3"], "'1e3' is not a time"),
        (["--watch=nan"], "'nan' is not a time"),
        (["--check", "--pools"], "only with --json"),
    ]:
        done = run(STAT, *args, status=2)
        says(done.stderr, reason, "--help")
        equal(done.stdout, "")


def test_misuse_of_ctl_is_refused_by_name():
    create = ["create", scratch() / "name"]
    sized = [*create, "-s", "1M"]
    for args, reason in [
        ([], "give a command"),
        (["list"], "no command 'list'"),
        (["create"], "needs a NAME"),
        (create, "needs --size"),
        ([*create, "-s", "2", "MiB"], "unexpected 'MiB'"),
        ([*create, "-s", "lots"], '"lots" is not a size'),
        ([*create, "-s", "1,5G"], '"1,5G" is not a size'),
        ([*create, "-s", "-1"], '"-1" is not a size'),
        ([*create, "-s", "0"], "'0' is not between"),
        ([*create, "-s", "65T"], "and 64T"),
        ([*create, "-s", "99999999P"], "64 bits"),
        ([*create, "-s", "+1M"], "without a '+'"),
        ([*sized, "--max-size", "4K"], "less than --size"),
        ([*sized, "--pages", "3M"], "--pages: '3M'"),
        ([*sized, "--node", "1024"], "--node: '1024'"),
        ([*sized, "--require-node"], "needs --node"),
        ([*sized, "--mode", "rw"], "--mode: 'rw'"),
        ([*sized, "--mode", "4660"], "--mode: '4660'"),
        ([*sized, "--group", "no such"], "no group 'no such'"),
        ([*sized, "--idle", "400d"], "and 366d"),
        ([*sized, "--force"], "create takes no --force"),
        ([*sized, "--tag", "model"], "--tag needs --cache"),
        ([*sized, "--cache", "--max-size", "2M"], "one fixed --size"),
        (["clear"], "needs a NAME"),
        (["grow", create[1]], "needs --size"),
        (["trim"], "needs a NAME or --id"),
        (["trim", create[1], "-s", "+1M"], "without a '+'"),
        (["remove"], "needs a NAME"),
        (["remove", "--id", "0"], "--id: '0'"),
        (["load"], "no command 'load'"),
        (["load-module", "--file", "a"], "takes no --file"),
        (["remove", "--module", "a"], "takes no --module"),
        (["limits", "max_bytes"], "LIMIT=VALUE"),
        (["limits", "max_colour=1"], "no limit 'max_colour'"),
        (["limits", "max_bytes=much"], "max_bytes: "),
        (["limits", "max_pools=1.5"], "max_pools: '1.5'"),
        (["quota", "max_bytes=1G"], "not a cgroup's path"),
        (["quota", "", "max_bytes=1G"], "not a cgroup's path"),
        (["quota", "/a/../b"], "a part that is '..'"),
        (["quota", "/" + "a" * 382], "382 bytes"),
        (["quota", "/a", "1G"], "LIMIT=VALUE"),
        (["quota", "/a", "max_pools=1"], "no limit 'max_pools'"),
        (["quota", "/a", "max_bytes=much"], "max_bytes: "),
    ]:
        says(run(CTL, *args, status=2).stderr, reason)


def test_pasted_values_may_have_spaces_and_line_ends():
    run(STAT, "--pid", " 1\r\n2 ", "--user", " 0 ", "-o", "size, title\r")
    for time in " 10\u00a0MIN \r", "600 ", "0.5 hours":
        run(STAT, "--list-columns", f"--watch={time}")


def test_an_argument_cannot_drive_the_terminal_through_an_error():
    evil = b"\x1b[2J\xff\xc2\x9b"
    for args in [STAT, b"--" + evil], [STAT, "-o", evil], [STAT, "-P", evil], [CTL, evil]:
        says(run(*args, status=None).stderr, r"\x1b[2J\xff\xc2\x9b")


def test_output_that_cannot_be_written_is_a_failure():
    says(run("sh", "-c", '"$0" --json >/dev/full', STAT, status=1).stderr, "cannot write")


main(globals())
