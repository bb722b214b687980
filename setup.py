# SPDX-License-Identifier: MIT
"""Compiles libpinpool into the package's extension; the rest is in pyproject.toml."""

from glob import glob
from pathlib import Path

from setuptools import Extension, setup

EXPORTS = "lib/python/ext/exports.map"
VERSION = Path("VERSION").read_text().strip()

core = Extension(
    "pinpool._core",
    sources=sorted(glob("lib/**/*.c", recursive=True)),
    depends=[
        "VERSION",
        EXPORTS,
        *sorted(glob("include/**/*.h", recursive=True)),
        *sorted(glob("lib/**/*.h", recursive=True)),
    ],
    include_dirs=["include", "include/uapi", "lib"],
    define_macros=[("_GNU_SOURCE", "1"), ("PINPOOL_BUILD_VERSION", f'"{VERSION}"')],
    extra_compile_args=["-std=gnu11", "-O2", "-pthread", "-fvisibility=hidden"],
    extra_link_args=["-pthread", f"-Wl,-z,nodelete,--version-script,{EXPORTS}"],
    libraries=["dl"],
)

setup(ext_modules=[core])
