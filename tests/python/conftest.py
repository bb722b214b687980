# SPDX-License-Identifier: MIT
import faulthandler
import gc
import multiprocessing
import os

import pytest
from standin import Standin
from support import PATIENCE

import pinpool

STDERR = pytest.StashKey()


def pytest_configure(config):
    config.stash[STDERR] = os.dup(2)
    config.addinivalue_line("markers", "patience(seconds): may take longer than most")
    config.addinivalue_line("filterwarnings", "error::pytest.PytestUnraisableExceptionWarning")


def pytest_collection_finish():
    # Spares each of the tests' collections a walk through PyTorch.
    gc.freeze()


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    """Gives the test its own names, and turns a deadlock into a traceback."""
    names = tmp_path / "names"
    names.mkdir(mode=0o700)
    monkeypatch.setenv("PINPOOL_DIR", str(names))
    marker = request.node.get_closest_marker("patience")
    seconds = marker.args[0] if marker else 3 * PATIENCE
    faulthandler.dump_traceback_later(seconds, exit=True, file=request.config.stash[STDERR])
    yield
    faulthandler.cancel_dump_traceback_later()
    for child in multiprocessing.active_children():
        child.kill()
        child.join()
    pinpool.flush()


@pytest.fixture
def pool():
    with pinpool.Pool("4M", "32M") as made:
        yield made


@pytest.fixture
def module():
    if pinpool.system().backend != "module":
        pytest.skip("needs the module")


@pytest.fixture(scope="session")
def started_standin():
    return Standin()


@pytest.fixture
def gpu(started_standin):
    yield started_standin
    started_standin.reset()
    started_standin.synchronize()
