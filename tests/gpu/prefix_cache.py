# SPDX-License-Identifier: MIT
"""Runs examples/kv_cache.py with a model that is made here, since the host has no network.

The stand-in runs no kernels, so a rehearsal computes on the CPU, and sends each block
through the GPU on its way into and out of the cache.
"""

import tempfile

import kv_cache
import tokenizers
import torch
import transformers
from step import REHEARSAL, report

import pinpool.torch

LAYERS, WIDTH, DAYS = (2, 128, 8) if REHEARSAL else (8, 2048, 120)


class Rehearsed(kv_cache.Server):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.cache.register()

    def upload(self, block):
        return pinpool.torch.to_device(super().upload(block), "cuda").cpu()

    def download(self, tensor, block):
        super().download(tensor.cuda(), block)


def make_model(folder):
    """A Llama with random weights, and a token for each character."""
    letters = tokenizers.models.BPE({chr(code): code for code in range(128)}, [])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(letters))
    tokenizer.save_pretrained(folder)
    config = transformers.LlamaConfig(
        vocab_size=128,
        hidden_size=WIDTH,
        intermediate_size=2 * WIDTH,
        num_hidden_layers=LAYERS,
        num_attention_heads=WIDTH // 64,
        num_key_value_heads=2,
        max_position_embeddings=16384,
        # With the usual small weights, the tokens would hardly depend on the cached blocks.
        initializer_range=2 / WIDTH**0.5,
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)


if __name__ == "__main__":
    device, kind = ("cpu", Rehearsed) if REHEARSAL else ("cuda", kv_cache.Server)
    with tempfile.TemporaryDirectory() as folder:
        make_model(folder)
        answers = kv_cache.tell(folder, device, kv_cache.logbook(DAYS), kind)
    names = "cold", "second_process", "after_kill"
    results = {name: answer._asdict() for name, answer in zip(names, answers, strict=True)}
    report(results, kv_cache.went_well(answers))
