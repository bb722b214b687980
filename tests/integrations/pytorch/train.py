# SPDX-License-Identifier: MIT
"""An ordinary training script, which knows nothing of pinpool. It prints a line of JSON."""

import json
import os
import sys

assert "torch" not in sys.modules
os.environ["OMP_NUM_THREADS"] = "1"

import torch  # noqa: E402
from torch.nn.utils.rnn import pad_sequence  # noqa: E402
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset  # noqa: E402


class Rows(list):
    pass


def file_under(tensor):
    with open("/proc/self/maps") as maps:
        for line in maps:
            start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
            if start <= tensor.data_ptr() < end:
                return line.split(maxsplit=5)[-1]


def main():
    torch.manual_seed(0)
    points = torch.randn(64, 1024)
    dataset = TensorDataset(points, points[:, :3].argmax(1))
    model, sampler = torch.nn.Linear(1024, 3), None
    if "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model)
        sampler = DistributedSampler(dataset)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    loader = DataLoader(dataset, 8, shuffle=not sampler, sampler=sampler, num_workers=2)
    losses, files = [], {"train": set()}
    for _ in range(2):
        for inputs, labels in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(inputs), labels)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            files["train"].add(file_under(inputs))
    assert loader.collate_fn is torch.utils.data.default_collate

    rows = Rows(torch.arange(length) for length in range(1, 9))
    others = {
        "padded": DataLoader(rows, 4, num_workers=1, collate_fn=pad_sequence),
        "no workers": DataLoader(points, 64),
        "own function, no workers": DataLoader(rows, 8, collate_fn=pad_sequence),
    }
    sums = {}
    for name, other in others.items():
        batches = list(other)
        sums[name] = [batch.sum().item() for batch in batches]
        files[name] = set(map(file_under, batches))
    pooled = [name for name in files if all("pinpool" in file for file in files[name])]
    facts = {"losses": losses, "sums": sums, "argv": sys.argv, "threads": torch.get_num_threads()}
    os.write(1, json.dumps([os.environ.get("RANK"), facts, pooled]).encode() + b"\n")
    if sampler:
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
