#!/usr/bin/python3 -B
# SPDX-License-Identifier: MIT
"""Loading and unloading the module, and the tools without it."""

import os
import subprocess
from pathlib import Path

import guest
from harness import (
    CTL,
    MIB,
    STAT,
    TESTER,
    cleanup,
    equal,
    has,
    main,
    new_pool,
    only,
    run,
    says,
    scratch,
    start,
    stat,
)

MODULE = Path("/sys/module/pinpool")


def test_load_and_unload_can_each_be_repeated():
    guest.install()
    cleanup.callback(guest.reload)
    says(run(CTL, "unload-module").stdout, "is unloaded")
    assert not MODULE.exists()
    says(run(CTL, "unload-module").stdout, "was not loaded")
    says(run(CTL, "load-module", "max_bytes=1.5g").stdout, "is loaded")
    equal(int((MODULE / "parameters/max_bytes").read_text()), 1536 * MIB)
    says(run(CTL, "load-module", "max_pools=9").stdout, "loaded already", "now 9")


def test_load_takes_the_options_of_modprobe():
    guest.install()
    guest.unload()
    Path("/run/modprobe.d").mkdir(exist_ok=True)
    options = Path("/run/modprobe.d/pinpool.conf")
    cleanup.callback(options.unlink)
    options.write_text("options pinpool max_labels=3\n")
    run(CTL, "load-module")
    equal((MODULE / "parameters/max_labels").read_text(), "3\n")


def test_load_says_why_it_cannot():
    module = os.environ["PINPOOL_VM_MODULE"]
    says(run(CTL, "load-module", "--module", module, status=1).stderr, "unload it first")
    guest.unload()
    says(run(CTL, "load-module", status=1).stderr, "none is installed")
    says(run(CTL, "load-module", "--module", module, status=1, **TESTER).stderr, "takes root")
    junk = scratch() / "pinpool.ko"
    says(run(CTL, "load-module", "--module", junk, status=1).stderr, "No such file")
    junk.write_text("junk")
    says(run(CTL, "load-module", "--module", junk, status=1).stderr, "built for this kernel")
    run(CTL, "load-module", "--module", module)
    assert MODULE.exists()


def test_unload_says_what_keeps_the_module():
    cleanup.callback(guest.reload)
    says(run(CTL, "unload-module", status=1, **TESTER).stderr, "takes root")
    run(CTL, "create", "kept", "-s", "2M")
    user = new_pool("busy")
    says(
        run(CTL, "unload-module", status=1).stderr,
        "'kept' has 2M",
        "persistent",
        "'busy'",
        "2 pools",
    )
    run(CTL, "remove", "kept")
    user.kill()
    with open("/dev/pinpool"):
        says(run(CTL, "unload-module", status=1).stderr, "has /dev/pinpool open")
    run(CTL, "unload-module")


def test_a_watcher_does_not_keep_the_module():
    cleanup.callback(guest.reload)
    start(STAT, "--watch=1h", stdout=subprocess.PIPE).stdout.readline()
    run(CTL, "unload-module")


def test_without_the_module_stat_shows_memfd_and_ctl_says_what_to_run():
    guest.unload()
    owner = new_pool(env={})
    says(run(STAT).stderr, "the module is not loaded")
    report = stat()
    has(report, module=False, limits=[])
    has(only(report["pools"]), id=owner.pool, backend="memfd")
    for args in ["create", "a", "-s", "2M"], ["preload", STAT], ["limits"]:
        says(run(CTL, *args, status=1).stderr, "pinpool-ctl load-module")


main(globals(), vm_only=True)
