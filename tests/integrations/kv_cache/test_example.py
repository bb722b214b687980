# SPDX-License-Identifier: MIT
"""examples/kv_cache.py, with its model from the hub."""

import re
import subprocess
import sys

import pytest
import torch
import transformers
from support import SOURCE

sys.path.insert(0, str(SOURCE / "examples"))
import kv_cache

MODEL = "distilbert/distilgpt2"
pytestmark = pytest.mark.patience(900)


@pytest.fixture(scope="module")
def generate():
    """What transformers answers by itself, without pinpool."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)

    def answer(prompt):
        tokens = torch.tensor([tokenizer.encode(prompt)])
        output = model.generate(tokens, max_new_tokens=kv_cache.NEW_TOKENS, do_sample=False)
        return tokenizer.decode(output[0, tokens.shape[1] :])

    return answer


def test_warm_servers_skip_the_prefill_and_answer_as_transformers_does(generate):
    printed = subprocess.check_output([sys.executable, kv_cache.__file__], text=True)
    rows = re.findall(r"(\d+) of (\d+) tokens cached, first token in +\d+ ms: (.*)", printed)
    assert [text for _, _, text in rows] == [repr(generate(kv_cache.logbook(53)))] * 3
    computed = [int(total) - int(cached) for cached, total, _ in rows]
    assert computed[0] > 800 and max(computed[1:]) <= kv_cache.BLOCK_TOKENS


def test_another_prompt_reuses_only_the_blocks_before_the_first_difference(generate):
    server, prompt = kv_cache.Server(MODEL, "cpu", "kv", "32M"), kv_cache.logbook(12)
    assert server.answer(prompt).cached_tokens == 0
    for other, blocks in (prompt.replace("day 6 ", "day 7 "), 1), ("In" + prompt[2:], 0), ("On", 0):
        answer = server.answer(other)
        assert answer.cached_tokens == blocks * kv_cache.BLOCK_TOKENS
        assert answer.text == generate(other)
