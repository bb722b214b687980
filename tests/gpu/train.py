# SPDX-License-Identifier: MIT
"""Trains a small network with and without Collate. The losses must be equal.

The GPU is kept far behind the loader, so that a buffer which is reused before its
copy has run changes the losses. The stand-in runs no kernels, so a rehearsal sends
each batch to the GPU and back, and trains on the CPU.
"""

import os

import lightning
import torch
from step import REHEARSAL, report
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import pinpool.torch

STEPS = 8 if REHEARSAL else 60
BATCH = 32
LAG_CYCLES = 40_000_000


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(
            nn.Conv2d(3, 8, 3, stride=2), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 15 * 15, 10)
        )
        self.losses = []
        self.pinned_batches = 0

    def on_before_batch_transfer(self, batch, dataloader_idx=0):
        self.pinned_batches += batch[0].is_pinned()
        if not REHEARSAL:
            torch.cuda._sleep(LAG_CYCLES)
        return batch

    def training_step(self, batch):
        images, labels = (part.to(self.device) for part in batch)
        loss = nn.functional.cross_entropy(self.layers(images), labels)
        self.losses.append(loss.detach())
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


def plain_loop(model, loader):
    optimizer = model.to("cpu" if REHEARSAL else "cuda").configure_optimizers()
    for batch in loader:
        batch = model.on_before_batch_transfer(batch)
        optimizer.zero_grad()
        model.training_step([part.to("cuda", non_blocking=True) for part in batch]).backward()
        optimizer.step()


def lightning_trainer(model, loader):
    accelerator = "cpu" if REHEARSAL else "gpu"
    trainer = lightning.Trainer(accelerator=accelerator, devices=1, max_epochs=1, barebones=True)
    trainer.fit(model, loader)


def main():
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    torch.cuda.init()
    torch.manual_seed(0)
    samples = STEPS * BATCH
    dataset = TensorDataset(torch.randn(samples, 3, 32, 32), torch.randint(10, (samples,)))

    results = {}
    for train in (plain_loop, lightning_trainer):
        default, ours = Classifier(), Classifier()
        train(default, DataLoader(dataset, BATCH, num_workers=2, pin_memory=True))
        train(ours, DataLoader(dataset, BATCH, num_workers=2, collate_fn=pinpool.torch.Collate()))
        results[train.__name__] = {
            "steps": len(ours.losses),
            "pinned_batches": ours.pinned_batches,
            "equal_losses": sum(map(torch.equal, default.losses, ours.losses)),
            "last_loss": ours.losses[-1].item(),
        }
    passed = all(
        each["equal_losses"] == each["pinned_batches"] == STEPS for each in results.values()
    )
    report(results, passed)


main()
