# SPDX-License-Identifier: MIT
"""What this host is, and which pages a pool gets on it."""

import ctypes
import os
import platform
import re
from importlib import metadata
from pathlib import Path

from driver import MIB, Driver
from step import REHEARSAL, report

import pinpool

PACKAGES = ["torch", "lightning", "transformers", "safetensors"]


def find(pattern, path):
    """Returns the pattern's group in the file, or None if either is missing."""
    match = os.path.exists(path) and re.search(pattern, Path(path).read_text(), re.MULTILINE)
    return match[1] if match else None


def gpu():
    cu, name = Driver(), ctypes.create_string_buffer(256)
    cu.must("cuDeviceGetName", name, len(name), 0)
    return {
        "name": name.value.decode(),
        "count": cu.get("cuDeviceGetCount"),
        "driver": find(r"\s(\d+\.\d+[.\d]*)\s", "/proc/driver/nvidia/version"),
        "cuda": cu.get("cuDriverGetVersion"),
        "numa_node": cu.attribute(134),
        "registers_read_only": bool(cu.attribute(113)),
    }


def huge_pages():
    settings = {
        name: find(r"\[(.*)\]", f"/sys/kernel/mm/transparent_hugepage/{name}")
        for name in ("enabled", "shmem_enabled", "defrag")
    }
    return settings | {"reserved": find(r"^HugePages_Total:\s*(\d+)", "/proc/meminfo")}


def pool():
    with pinpool.Pool((8 if REHEARSAL else 1024) * MIB) as made:
        stats = made.stats()
    fields = "backend", "pages", "page_size", "size", "huge_bytes"
    return {name: getattr(stats, name) for name in fields}


def installed_version(package):
    return next((each.version for each in metadata.distributions(name=package)), None)


report(
    {
        "gpu": gpu(),
        "kernel": re.match(r"[\d.]+", platform.release())[0],
        "cpu": find(r"^model name\s*: (.*)", "/proc/cpuinfo"),
        "cpus": len(os.sched_getaffinity(0)),
        "memory": find(r"^MemTotal:\s*(.*)", "/proc/meminfo"),
        "virtual_machine": bool(find(r"\b(hypervisor)\b", "/proc/cpuinfo")),
        "huge_pages": huge_pages(),
        "pool": pool(),
        "python": platform.python_version(),
        "packages": {name: installed_version(name) for name in PACKAGES},
    }
)
