# SPDX-License-Identifier: MIT
import pytest
from support import run_python

from pinpool.integrations import _version


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(version):
        folder = tmp_path / f"engine-{version}.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: engine\nVersion: {version}\n")
        monkeypatch.syspath_prepend(tmp_path)

    return install


@pytest.mark.parametrize("version", ["1.2.3", "1.2.3+cu129"])
def test_the_tested_version_gives_no_warning(install, recwarn, version):
    install(version)
    _version.check("engine", "1.2.3")
    assert not recwarn.list


@pytest.mark.parametrize("version", ["1.2.30", "1.2.3rc1", "1.2"])
def test_another_version_gives_a_warning_that_names_both(install, version):
    install(version)
    with pytest.warns(RuntimeWarning, match=f"engine 1.2.3, and this is {version}\\. "):
        _version.check("engine", "1.2.3")


def test_a_program_that_pip_did_not_install_gives_a_warning():
    with pytest.warns(RuntimeWarning, match="unknown version"):
        _version.check("engine", "1.2.3")


def test_the_package_imports_no_adapter():
    source = "import sys, pinpool.integrations; print([m for m in sys.modules if 'tions.' in m])"
    assert "pinpool" not in run_python(source)
