#!/usr/bin/python3 -B
# SPDX-License-Identifier: MIT
"""Every finding of --check. Its remedy is run wherever the guest can run it."""

import os
import re
import shutil
from pathlib import Path

import guest
from harness import (
    BUILD,
    MIB,
    OUTSIDER,
    SOURCE,
    STAT,
    TESTER,
    cleanup,
    equal,
    has,
    main,
    new_cgroup,
    new_pool,
    only,
    run,
    says,
    scratch,
    set_for_now,
    set_limit,
    stat,
)

VERSION = (SOURCE / "VERSION").read_text().strip()
GPUS = {"LD_LIBRARY_PATH": str(BUILD / "tests/cuda")}
THP_DIR = "/sys/kernel/mm/transparent_hugepage"


def finding(name, status, *phrases, **who):
    """Returns the remedy."""
    report = stat("--check", status=None, **who)
    row = only([row for row in report["checks"] if row["check"] == name])
    has(row, status=status)
    says(row["detail"], *phrases)
    equal(report["ready"], all(row["status"] != "fail" for row in report["checks"]))
    equal(row["fix"] is None, status == "ok")
    return row["fix"]


def apply(remedy):
    run("sh", "-ec", 'sudo() { "$@"; }; ' + remedy, env={"PATH": f"{BUILD}:/usr/sbin:/usr/bin"})


def cured(name, status, *phrases, **who):
    apply(finding(name, status, *phrases, **who))
    finding(name, "ok", **who)


def test_a_host_that_is_set_up_is_ready():
    guest.install()
    for who in {}, TESTER:
        lines = run(STAT, "--check", env=GPUS, **who).stdout.splitlines()
        names = """installed secure-boot signed loaded version device group names huge-pages
            limits cgroup memory cuda"""
        equal([line.split()[:2] for line in lines[:-2]], [["ok", name] for name in names.split()])
        equal(lines[-1], "Ready.")


def test_a_module_that_is_not_installed():
    says(finding("installed", "warn", "after a reboot"), "make install")
    guest.unload()
    says(finding("installed", "fail"), f"install linux-headers-{os.uname().release} && make")
    guest.empty("/usr/src")
    Path(f"/usr/src/pinpool-{VERSION}").mkdir()
    (guest.MODULES / "build").mkdir(parents=True)
    cleanup.callback(shutil.rmtree, guest.MODULES)
    (guest.MODULES / "build/Makefile").touch()
    equal(finding("installed", "fail", **TESTER), f"sudo dkms install pinpool/{VERSION}")


def test_a_module_that_is_not_loaded():
    guest.install()
    guest.unload()
    says(
        run(STAT, "--check", status=1).stdout,
        "fix:  pinpool-ctl load-module",
        "Not ready: 1 failure.",
    )
    cured("loaded", "fail", **TESTER)


def test_a_kernel_that_loads_no_modules():
    guest.unload()
    guest.replace("/proc/sys/kernel/modules_disabled", "1\n")
    says(finding("loaded", "fail", "modules_disabled"), "modules-load.d")
    guest.empty("/proc")
    says(finding("loaded", "fail", "cannot load modules"), "PINPOOL_BACKEND=memfd")


def test_a_user_who_chose_memfd_needs_no_module():
    guest.unload()
    env = {**os.environ, "PINPOOL_BACKEND": "memfd"}
    finding("loaded", "ok", "PINPOOL_BACKEND=memfd", env=env)
    run(STAT, "--check", env=env)


def test_a_loaded_module_that_is_not_the_installed_one():
    module = guest.module_bytes()
    cleanup.callback(guest.reload)
    newer = "9" + VERSION[1:]
    guest.install(module.replace(f"{VERSION}\0".encode(), f"{newer}\0".encode()))
    cured("version", "warn", f"{VERSION} is loaded, but {newer} is installed")
    guest.reload()
    guest.install(re.sub(rb"srcversion=....", b"srcversion=ZZZZ", module))
    cured("version", "warn", "another build")


def test_secure_boot_needs_a_signature_by_an_enrolled_key():
    guest.install()
    guest.unload()
    finding("secure-boot", "ok", "off", "unsigned")
    guest.empty("/sys/firmware")
    variables = Path("/sys/firmware/efi/efivars")
    variables.mkdir(parents=True)
    (variables / "SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c").write_bytes(b"\6\0\0\0\1")
    finding("secure-boot", "ok", "on,", "only signed")
    says(finding("signed", "fail", "requires it"), f"dkms build --force pinpool/{VERSION}")
    guest.install(guest.signed(guest.module_bytes(), "Test key"))
    says(finding("signed", "fail", "by Test key", "not enrolled"), "mokutil --import")
    finding("signed", "warn", "root can tell", **TESTER)
    guest.replace("/proc/keys", "1 I------ 1 perm 1f010000 0 0 asymmetri Test key: 01: X509.rsa\n")
    finding("signed", "ok", "by Test key")


def test_a_kernel_that_enforces_signatures_without_secure_boot():
    guest.install()
    guest.empty("/sys/kernel/security")
    Path("/sys/kernel/security/lockdown").write_text("[none] integrity confidentiality\n")
    finding("signed", "ok", "need not be")
    Path("/sys/kernel/security/lockdown").write_text("none [integrity] confidentiality\n")
    finding("signed", "fail")
    Path("/sys/kernel/security/lockdown").unlink()
    guest.empty("/sys/module/module/parameters")
    Path("/sys/module/module/parameters/sig_enforce").write_text("Y\n")
    finding("signed", "fail")


def test_a_device_that_is_missing_or_has_the_wrong_rights():
    os.unlink("/dev/pinpool")
    cleanup.callback(guest.reload)
    cleanup.callback(Path("/dev/pinpool").unlink, missing_ok=True)
    says(run(STAT).stderr, "cannot open /dev/pinpool")
    cured("device", "fail", "not here", **TESTER)
    finding("group", "ok", **TESTER)
    os.chmod("/dev/pinpool", 0o666)
    cured("device", "warn", "any user")
    os.chown("/dev/pinpool", 0, 0)
    finding("device", "warn", "no group but root's")
    cured("device", "fail", **TESTER)


def test_a_user_who_is_not_in_the_group_or_has_not_logged_in_since():
    cleanup.callback(Path("/etc/group").write_text, Path("/etc/group").read_text())
    apply(finding("group", "fail", "nobody is not in the group pinpool", **OUTSIDER))
    says(finding("group", "fail", "after logging in", **OUTSIDER), "newgrp pinpool")
    finding("group", "ok", **{**OUTSIDER, "extra_groups": os.getgrouplist("nobody", 65534)})


def test_a_device_that_its_mode_allows_and_a_sandbox_does_not():
    guest.cover("/dev/pinpool", "-o", "bind,nodev", "/dev/pinpool")
    says(finding("group", "fail", "the mode allows it"), "--device", "DeviceAllow")


def test_a_folder_for_names_that_is_missing_or_closed():
    shutil.rmtree("/run/pinpool")
    cured("names", "warn", "missing")
    os.chmod("/run/pinpool", 0o755)
    cured("names", "warn", "only root")


def test_no_huge_pages():
    giant = "/sys/kernel/mm/hugepages/hugepages-1048576kB"
    set_for_now(f"{THP_DIR}/shmem_enabled", "deny")
    finding("huge-pages", "ok", "1G spare")
    guest.empty(giant)
    cured("huge-pages", "warn", "off for shared memory")
    set_for_now("/proc/sys/vm/nr_hugepages", 0)
    guest.empty(THP_DIR)
    cured("huge-pages", "warn", "no transparent ones")


def test_a_limit_that_is_nearly_reached():
    new_pool().do("alloc", 64, 9)
    set_limit("max_bytes", "4M")
    cured("limits", "warn", "4M of max_bytes=4M")
    set_limit("max_buffers", 10)
    cured("limits", "warn", "9 of max_buffers=10")
    set_limit("max_persistent_bytes", 0)
    cured("limits", "warn", "max_persistent_bytes=0B")


def test_a_limit_is_not_raised_past_what_the_host_can_spare():
    new_pool()
    set_limit("max_bytes", "4M")
    guest.replace("/proc/meminfo", "MemTotal: 4500 kB\nMemAvailable: 400 kB\n")
    says(finding("limits", "warn"), "pinpool-stat --pools")


def test_a_low_memlock_limit_matters_only_without_the_module():
    guest.unload()
    finding("memlock", "ok")
    says(finding("memlock", "warn", "past 8M", **TESTER), "sudo prlimit --memlock=unlimited")


def test_a_cgroup_with_little_room_is_found_above_the_callers():
    parent, _ = new_cgroup("small jobs")
    (parent / "memory.max").write_text(str(64 * MIB))
    cured("cgroup", "warn", "of its 64M", **new_cgroup("small jobs/one")[1])


def test_a_host_that_is_short_of_memory():
    set_for_now("/proc/sys/vm/nr_hugepages", 8)
    guest.empty("/sys/kernel/mm/hugepages/hugepages-1048576kB")
    guest.replace("/proc/meminfo", "MemTotal: 1048576 kB\nMemAvailable: 1024 kB\n")
    apply(finding("memory", "warn", "16M of reserved huge pages lies unused"))
    says(finding("memory", "warn", "1M of 1G"), "pinpool-stat --pools --members")


def test_the_cuda_driver_is_absent_a_stub_or_without_gpus():
    finding("cuda", "ok", "2 GPUs", env=GPUS)
    says(finding("cuda", "warn"), "install nvidia-driver")
    stub = {"LD_LIBRARY_PATH": str(scratch())}
    shutil.copy(BUILD / "libpinpool.so", Path(stub["LD_LIBRARY_PATH"], "libcuda.so.1"))
    equal(finding("cuda", "warn", env=stub), "unset LD_LIBRARY_PATH")
    none = {**GPUS, "LD_PRELOAD": str(BUILD / "tests/tools/no_gpu.so")}
    says(finding("cuda", "warn", env=none), "nvidia-smi")
    hidden = {**none, "CUDA_VISIBLE_DEVICES": ""}
    equal(finding("cuda", "warn", env=hidden), "unset CUDA_VISIBLE_DEVICES")


main(globals(), vm_only=True)
