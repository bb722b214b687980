# SPDX-License-Identifier: MIT
"""The host allocator, as SGLang's own loader finds it by the entry point in pyproject.toml."""

import os
from pathlib import Path

import pytest
import tomllib
import torch
from servers import Remote
from sglang.srt.mem_cache.pool_host.common import HostTensorAllocator
from sglang.srt.plugins import load_plugins
from support import PATIENCE, SOURCE
from worker import PAGE, Worker

pytestmark = pytest.mark.patience(10 * PATIENCE)


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """Makes the metadata that pip would install."""
    groups = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]["entry-points"]
    folder = tmp_path / "pinpool-0.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("Name: pinpool\nVersion: 0\n")
    with (folder / "entry_points.txt").open("w") as file:
        for group, points in groups.items():
            print(f"[{group}]", *map(" = ".join, points.items()), sep="\n", file=file)
    monkeypatch.syspath_prepend(tmp_path)


class Server(Worker):
    """SGLang loads its plug-ins once in a process, so each of these needs its own."""

    def __init__(self):
        load_plugins()
        super().__init__()

    def set_variables(self, variables):
        os.environ.update(variables)

    def is_on_pinpool(self):
        for line in Path("/proc/self/maps").read_text().splitlines():
            start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
            if start <= self.pool.kv_buffer.data_ptr() < end:
                return "pinpool" in line
        raise AssertionError("the host pool is not mapped")

    def allocate(self, *dims):
        try:
            tensor = HostTensorAllocator().allocate(dims, dtype=torch.bfloat16, device="cpu")
        except OSError as error:
            return str(error)
        return tuple(tensor.shape), tensor.dtype, bool(tensor.any())


@pytest.mark.parametrize(
    ("names", "is_on"), [("pinpool", True), ("other, pinpool", True), ("", False), ("other", False)]
)
def test_host_pools_lie_on_pinpool_only_if_it_is_named(monkeypatch, names, is_on):
    monkeypatch.setenv("SGLANG_PLUGINS", names)
    server, prompt = Remote(Server), list(range(4 * PAGE))
    assert server.is_on_pinpool() == is_on
    pages = server.back_up(prompt)
    assert len(pages) == 4 and server.prefetch(prompt) == pages


def test_a_tensor_is_zeroed_and_one_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setenv("SGLANG_PLUGINS", "pinpool")
    server = Remote(Server)
    assert server.is_on_pinpool()
    assert server.allocate(2, 3, 1000) == ((2, 3, 1000), torch.bfloat16, False)
    assert server.allocate(2, 0, 8) == ((2, 0, 8), torch.bfloat16, False)
    assert "16 TiB" in server.allocate(1 << 43)


def test_pages_that_the_host_lacks_are_refused_only_if_sglang_requires_them(monkeypatch):
    free = Path("/sys/kernel/mm/hugepages/hugepages-1048576kB/free_hugepages")
    if free.exists() and int(free.read_text()):
        pytest.skip("this host has free pages of 1 GiB")
    monkeypatch.setenv("SGLANG_PLUGINS", "pinpool")
    server = Remote(Server)
    server.set_variables({"SGLANG_HUGEPAGE_SIZE": "1GB"})
    assert server.allocate(1000) == ((1000,), torch.bfloat16, False)
    server.set_variables({"SGLANG_HUGEPAGE_MODE": "required"})
    assert "1 GiB" in server.allocate(1000)
