# SPDX-License-Identifier: MIT
"""Compiles the package's extension and the tools; the rest is in pyproject.toml."""

import os
from glob import glob
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

EXPORTS = "lib/python/ext/exports.map"
VERSION = Path("VERSION").read_text().strip()
INCLUDES = ["include", "include/uapi", "lib"]
MACROS = [("_GNU_SOURCE", "1"), ("PINPOOL_BUILD_VERSION", f'"{VERSION}"')]
FLAGS = ["-std=gnu11", "-O2", "-pthread", "-fvisibility=hidden"]

# scripts/build-wheel sets this, for one extension that serves every supported Python.
ABI3 = bool(os.environ.get("PINPOOL_ABI3"))

LIBRARY = sorted(set(glob("lib/**/*.c", recursive=True)) - set(glob("lib/python/ext/*.c")))
HEADERS = sorted(glob("include/**/*.h", recursive=True) + glob("lib/**/*.h", recursive=True))
NEED_LIBRARIES = ["tools/common/module.c", "tools/common/table_text.c"]
COMMON = sorted(set(glob("tools/common/*.c")) - set(NEED_LIBRARIES))
TOOLS = {
    "stat": ([*glob("tools/stat/*.c"), *NEED_LIBRARIES], ["smartcols", "kmod"]),
    "ctl": ([*glob("tools/ctl/*.c"), *NEED_LIBRARIES], ["smartcols", "kmod"]),
    "bench": (glob("tools/bench/*.c"), ["m"]),
}


class BuildWithTools(build_ext):  # type: ignore[misc]
    """The library is compiled once, for the extension and for the tools."""

    def compile(self, sources: list[str]) -> list[str]:
        includes = [*INCLUDES, "tools/common", "/usr/include/libsmartcols"]
        objects: list[str] = self.compiler.compile(
            sorted(sources), self.build_temp, MACROS, includes, extra_postargs=FLAGS
        )
        return objects

    def build_extension(self, extension: Extension) -> None:
        extension.extra_objects = self.compile(LIBRARY)
        super().build_extension(extension)

        self.compiler.create_static_lib(
            self.compile(COMMON) + extension.extra_objects, "tools", self.build_temp
        )
        folder = Path(self.get_ext_fullpath(extension.name)).parent / "bin"
        for name, (sources, libraries) in TOOLS.items():
            try:
                self.compiler.link_executable(
                    [*self.compile(sources), f"{self.build_temp}/libtools.a"],
                    f"pinpool-{name}",
                    str(folder),
                    libraries=[*libraries, "dl"],
                    extra_postargs=["-pthread"],
                )
            except (CompileError, LinkError):
                # The package works without it, and the command says what to install.
                self.warn(f"pinpool-{name} was not built")


core = Extension(
    "pinpool._core",
    sources=sorted(glob("lib/python/ext/*.c")),
    depends=["VERSION", EXPORTS, *LIBRARY, *HEADERS],
    include_dirs=INCLUDES,
    define_macros=[*MACROS, *([("Py_LIMITED_API", "0x030B0000")] if ABI3 else [])],
    extra_compile_args=FLAGS,
    extra_link_args=["-pthread", f"-Wl,-z,nodelete,--version-script,{EXPORTS}"],
    libraries=["dl"],
    py_limited_api=ABI3,
)

setup(
    ext_modules=[core],
    cmdclass={"build_ext": BuildWithTools},
    options={"bdist_wheel": {"py_limited_api": "cp310"}} if ABI3 else {},
)
