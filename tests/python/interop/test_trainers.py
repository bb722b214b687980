# SPDX-License-Identifier: MIT
"""Stock trainers, with small real models, learn exactly the same with Collate as without."""

import random

import lightning
import pytest
import tokenizers
import torch
import transformers
from torch.utils.data import DataLoader, TensorDataset

import pinpool

pytestmark = pytest.mark.filterwarnings("ignore")


class Classifier(lightning.LightningModule):
    def __init__(self, collate):
        super().__init__()
        # This puts the Collate into each checkpoint.
        self.save_hyperparameters()
        self.layers = torch.nn.Sequential(
            torch.nn.Conv2d(3, 8, 3),
            torch.nn.BatchNorm2d(8),
            torch.nn.ReLU(),
            torch.nn.Flatten(),
            torch.nn.Linear(8 * 6 * 6, 3),
        )
        self.losses, self.in_pool = [], set()

    def training_step(self, batch, _):
        images, labels = batch
        loss = torch.nn.functional.cross_entropy(self.layers(images), labels)
        self.losses.append(loss.item())
        self.in_pool.add(hasattr(images.untyped_storage(), "_pinpool"))
        return loss

    validation_step = training_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.05)


def fit_with_lightning(collate, folder):
    lightning.seed_everything(1)
    images = torch.randn(128, 3, 8, 8)
    dataset = TensorDataset(images, images.mean((2, 3)).argmax(1))
    options = {"num_workers": 2, "persistent_workers": True, "collate_fn": collate}
    model = Classifier(collate)
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=3, logger=False, default_root_dir=folder
    )
    trainer.fit(
        model, DataLoader(dataset, 16, shuffle=True, **options), DataLoader(dataset, 64, **options)
    )
    return model, trainer.checkpoint_callback.best_model_path


def test_lightning(tmp_path):
    theirs, _ = fit_with_lightning(None, tmp_path / "theirs")
    ours, checkpoint = fit_with_lightning(pinpool.torch.Collate(), tmp_path / "ours")
    assert ours.losses == theirs.losses and len(ours.losses) == 2 + 3 * (8 + 2)
    assert ours.losses[-1] < ours.losses[0] / 2
    assert (ours.in_pool, theirs.in_pool) == ({True}, {False})
    loaded = Classifier.load_from_checkpoint(checkpoint, weights_only=False)
    assert loaded.hparams.collate([1, 2]).tolist() == [1, 2]


WORDS = ["[PAD]", "[MASK]", *(f"word{number}" for number in range(30))]


def make_tokenizer():
    model = tokenizers.models.WordLevel({word: number for number, word in enumerate(WORDS)})
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(model), pad_token="[PAD]", mask_token="[MASK]"
    )


TASKS = {
    "classification": (
        transformers.BertForSequenceClassification,
        transformers.DataCollatorWithPadding,
    ),
    "masked words": (transformers.BertForMaskedLM, transformers.DataCollatorForLanguageModeling),
}


def train_with_transformers(model_type, collate, folder):
    rng, rows = random.Random(1), []
    for _ in range(96):
        word = rng.randrange(2, 6)
        rows.append({"input_ids": [word] * rng.randint(8, 24), "labels": word % 2})
    transformers.set_seed(1)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    model = model_type(transformers.BertConfig(vocab_size=len(WORDS), num_hidden_layers=2, **sizes))
    arguments = transformers.TrainingArguments(
        folder,
        use_cpu=True,
        num_train_epochs=2,
        learning_rate=5e-3,
        logging_steps=1,
        dataloader_num_workers=2,
    )
    trainer = transformers.Trainer(model, arguments, data_collator=collate, train_dataset=rows)
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


@pytest.mark.parametrize("task", TASKS)
def test_transformers(tmp_path, task):
    model_type, collator_type = TASKS[task]
    collate = pinpool.torch.Collate(collate_fn=collator_type(make_tokenizer()))
    theirs = train_with_transformers(model_type, collator_type(make_tokenizer()), tmp_path / "a")
    ours = train_with_transformers(model_type, collate, tmp_path / "b")
    assert ours == theirs and len(ours) == 24 and ours[-1] < ours[0]
    assert (tmp_path / "b/checkpoint-24/tokenizer.json").exists()
    assert collate.pool.stats().size > 0 and collate.pool.stats().used == 0


def test_a_batch_of_hugging_faces_keeps_its_type_and_its_methods():
    collator = transformers.DataCollatorWithPadding(make_tokenizer())
    rows = [{"input_ids": [2] * length} for length in (1, 3)]
    collate = pinpool.torch.Collate(collate_fn=collator)
    (batch,) = DataLoader(rows, 2, num_workers=1, collate_fn=collate)
    assert type(batch) is transformers.BatchEncoding and collate.pool.stats().buffers == 2
    assert batch.attention_mask.tolist() == [[1, 0, 0], [1, 1, 1]]
    assert pinpool.torch.to_device(batch, "meta").input_ids.is_meta and batch.input_ids.is_cpu
