# SPDX-License-Identifier: MIT
import re

import pytest
import safetensors.torch
import torch
from support import SOURCE

import pinpool

MANUAL = (SOURCE / "docs/python.md").read_text()
EXAMPLES = re.findall(r"^```python\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("number", range(len(EXAMPLES)))
def test_an_example_runs(number):
    exec(compile(EXAMPLES[number], "docs/python.md", "exec"), {"__name__": "__main__"})


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_the_readmes_example_runs(tmp_path, monkeypatch):
    readme = (SOURCE / "README.md").read_text()
    [example] = re.findall(r"^```python\n(.*?)^```", readme, re.DOTALL | re.MULTILINE)
    samples = torch.rand(16, 4)
    monkeypatch.chdir(tmp_path)
    safetensors.torch.save_file({"weight": samples}, "model.safetensors")
    names = {"__name__": "__main__", "dataset": torch.utils.data.TensorDataset(samples)}
    try:
        exec(compile(example, "README.md", "exec"), names)
        batches = [batch for [batch] in names["loader"]]
        assert names["loader"].collate_fn.pool.stats().used
        assert torch.equal(torch.cat(batches), samples)
        assert torch.equal(names["weights"]["weight"], samples)
        assert bytes(names["cache"].get("a prompt's hash")) == b"its KV block"
    finally:
        names.clear()


def test_every_public_name_is_in_the_manual():
    classes = (pinpool.Pool, pinpool.Growable, pinpool.Ring, pinpool.Ticket, pinpool.Events)
    names = {name for kind in classes for name in dir(kind) if not name.startswith("_")}
    names |= {name for name in pinpool.__all__ if name.islower()} | set(pinpool.torch.__all__)
    assert not names - set(re.findall(r"\w+", MANUAL))
