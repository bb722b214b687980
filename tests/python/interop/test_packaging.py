# SPDX-License-Identifier: MIT
"""pip's ways in. Each compiles the library, and fetches setuptools as it would for a user."""

import os
import shutil
import subprocess
import sys

import pytest
from support import SOURCE, run_python

pytestmark = pytest.mark.patience(900)
CLEAN = {
    name: value
    for name, value in os.environ.items()
    if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")
}


def run(*command, **options):
    return subprocess.run(command, check=True, env=CLEAN, stdout=subprocess.PIPE, **options).stdout


def pip(*args, **options):
    run(sys.executable, "-m", "pip", *args, "-q", "--no-deps", "--no-cache-dir", **options)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the sources alone, so that no build lands in the real one."""
    copy = tmp_path_factory.mktemp("checkout") / "pinpool"
    shutil.copytree(
        SOURCE, copy, ignore=shutil.ignore_patterns(".*", "build", "build-*", "*.egg-info")
    )
    run("git", "init", "-q", cwd=copy)
    run("git", "add", ".", cwd=copy)
    identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    run("git", *identity, "commit", "-q", "--no-gpg-sign", "-m", "test", cwd=copy)
    return copy


@pytest.mark.parametrize("way", ["root", "subdirectory", "git", "wheel of the sdist"])
def test_pip_gives_a_package_that_works_on_its_own(checkout, tmp_path, way):
    source = {"root": ".", "subdirectory": "lib/python", "git": f"git+file://{checkout}"}.get(way)
    if not source:
        sdist = "import sys, setuptools.build_meta as backend; backend.build_sdist(sys.argv[1])"
        run(sys.executable, "-c", sdist, tmp_path, cwd=checkout)
        pip("wheel", "-w", tmp_path, *tmp_path.glob("*.tar.gz"))
        (source,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    pip("install", "--target", site, source, cwd=checkout)
    output = run_python(
        """
        import pinpool
        buffer = pinpool.Pool("2M").alloc(2)
        buffer[:] = b"ok"
        print(pinpool.__file__, bytes(pinpool.claim(str(buffer.send()))).decode())
        assert "libpinpool" not in open("/proc/self/maps").read()
        """,
        cwd=tmp_path,
        env=CLEAN | {"PYTHONPATH": str(site)},
    )
    assert output == f"{site}/pinpool/__init__.py ok\n"
    for tool in ("stat", "ctl", "bench"):
        command = [site / f"bin/pinpool-{tool}", "--version"]
        version = subprocess.check_output(command, env=CLEAN | {"PYTHONPATH": str(site)})
        assert version.startswith(f"pinpool-{tool} ".encode())
    for name in ("py.typed", "_core.pyi", "torch/__init__.py"):
        assert (site / "pinpool" / name).exists()
