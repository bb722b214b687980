# SPDX-License-Identifier: MIT
"""The one call that replaces from_pretrained(), on models from the hub and on small new ones."""

import errno
import json
import os

import pytest
import torch
import transformers
from support import MIB, Child, fails_with
from transformers import AutoModelForCausalLM

from pinpool.integrations.transformers import from_pretrained

GPT2 = "openai-community/gpt2"
TOKENS = torch.tensor([[5, 17, 3, 42, 8]])
SIZES = {
    "vocab_size": 64,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
}

pytestmark = [pytest.mark.patience(600), pytest.mark.filterwarnings("error::RuntimeWarning")]
# A forked child would wait forever for its parent's OpenMP threads.
torch.set_num_threads(1)


def mappings_under(model):
    """For each mapping that holds parameters: its file, and the bytes that were copied from it."""
    addresses = [part.data_ptr() for part in model.parameters()]
    found = {}
    with open("/proc/self/smaps") as smaps:
        for words in map(str.split, smaps):
            if not words[0].endswith(":"):
                start, end = (int(bound, 16) for bound in words[0].split("-"))
                used = any(start <= address < end for address in addresses)
                file = " ".join(words[3:])
            elif used and words[0] == "Anonymous:":
                found[file] = found.get(file, 0) + int(words[1]) * 1024
    return found


def is_shared(model):
    return all("pinpool" in file and not copied for file, copied in mappings_under(model).items())


def logits(model):
    extra = {"decoder_input_ids": TOKENS} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        return model(TOKENS, **extra).logits


def assert_alike(model_class, name, **options):
    ours = from_pretrained(model_class, name, **options)
    theirs = model_class.from_pretrained(name, **options)
    assert type(ours) is type(theirs) and not ours.training
    assert ours.name_or_path == theirs.name_or_path
    assert ours.config.to_dict() == theirs.config.to_dict()
    assert ours.config._attn_implementation == theirs.config._attn_implementation
    assert getattr(ours, "generation_config", None) == getattr(theirs, "generation_config", None)
    assert len(list(ours.parameters())) == len(list(theirs.parameters()))
    assert torch.equal(logits(ours), logits(theirs))
    return ours


def save_llama(folder, **options):
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(tie_word_embeddings=True, **SIZES)
    )
    model.generation_config.max_new_tokens = 7
    model.save_pretrained(folder, **options)
    return folder


def serve_gpt2(pipe):
    model = from_pretrained(AutoModelForCausalLM, GPT2)
    while True:
        pipe.send((logits(model).tolist(), mappings_under(model)))
        pipe.recv()


def test_two_processes_hold_one_copy_of_gpt2_and_give_the_logits_of_from_pretrained():
    theirs = AutoModelForCausalLM.from_pretrained(GPT2)
    expected = logits(theirs).tolist()
    assert not is_shared(theirs) and theirs.get_memory_footprint() > 470 * MIB
    first, second = Child(serve_gpt2), Child(serve_gpt2)
    answer = first.recv()
    assert second.recv() == answer and answer[0] == expected
    ((file, copied),) = answer[1].items()
    assert "pinpool" in file and copied == 0

    first.kill()
    second.send()
    assert second.recv() == answer
    assert mappings_under(assert_alike(AutoModelForCausalLM, GPT2)) == answer[1]


@pytest.mark.parametrize("model_class", [AutoModelForCausalLM, transformers.LlamaForCausalLM])
@pytest.mark.parametrize("shard_size", ["1GB", "10KB"])
def test_tied_weights_stay_tied_and_shared(tmp_path, model_class, shard_size):
    model = assert_alike(model_class, save_llama(tmp_path / "m", max_shard_size=shard_size))
    assert model.lm_head.weight is model.model.embed_tokens.weight and is_shared(model)
    assert (len(mappings_under(model)) > 1) == (shard_size == "10KB")
    assert model.generation_config.max_new_tokens == 7


def test_an_encoder_and_decoder_without_a_file_of_generation_settings(tmp_path):
    config = transformers.T5Config(d_model=16, d_ff=16, num_layers=1, decoder_start_token_id=0)
    transformers.T5ForConditionalGeneration(config).save_pretrained(tmp_path)
    (tmp_path / "generation_config.json").unlink()
    assert is_shared(assert_alike(transformers.AutoModelForSeq2SeqLM, tmp_path))


def test_the_options_of_from_pretrained_keep_their_meaning(tmp_path):
    save_llama(tmp_path / "inner", variant="small", max_shard_size="10KB")
    options = {"subfolder": "inner", "variant": "small", "attn_implementation": "eager"}
    model = assert_alike(AutoModelForCausalLM, tmp_path, rms_norm_eps=0.5, dtype="auto", **options)
    assert model.config.rms_norm_eps == 0.5 and is_shared(model)
    assert_alike(AutoModelForCausalLM, tmp_path, config=model.config, device_map="cpu", **options)


def test_a_model_with_code_of_its_own_is_loaded_only_if_it_is_trusted(tmp_path):
    folder = save_llama(tmp_path / "m")
    (folder / "own.py").write_text(
        "import transformers\nclass Own(transformers.LlamaForCausalLM): pass\n"
    )
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoModelForCausalLM": "own.Own"}
    (folder / "config.json").write_text(json.dumps(config))
    assert type(from_pretrained(AutoModelForCausalLM, folder)) is transformers.LlamaForCausalLM
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "code"))
        model = assert_alike(AutoModelForCausalLM, folder, trust_remote_code=True)
    assert type(model).__name__ == "Own" and is_shared(model)


def test_a_new_head_can_be_trained_and_the_shared_copy_does_not_change(tmp_path):
    folder = save_llama(tmp_path / "m")
    other = from_pretrained(AutoModelForCausalLM, folder)
    before = logits(other)
    model, info = from_pretrained(
        transformers.AutoModelForSequenceClassification,
        folder,
        num_labels=500,
        output_loading_info=True,
    )
    assert info["missing_keys"] == {"score.weight"} and is_shared(model.model)
    model(TOKENS, labels=torch.tensor([1])).loss.backward()
    torch.optim.SGD(model.parameters(), 1.0).step()
    assert not torch.equal(model.model.norm.weight, other.model.norm.weight)
    assert torch.equal(logits(other), before) and is_shared(other)


def test_weights_that_had_to_be_converted_are_right_and_give_a_warning(tmp_path):
    with pytest.warns(RuntimeWarning, match="100% of this model's weights are private"):
        assert_alike(AutoModelForCausalLM, save_llama(tmp_path / "m"), dtype=torch.bfloat16)


def test_load_options_reach_load_safetensors(tmp_path):
    folder, options = save_llama(tmp_path / "m"), {"copy_on_write": False}
    first, second = (
        from_pretrained(AutoModelForCausalLM, folder, load_options=options) for _ in range(2)
    )
    assert first.lm_head.weight.data_ptr() == second.lm_head.weight.data_ptr()


def test_what_cannot_be_shared_is_an_error_that_says_why(tmp_path):
    folder = save_llama(tmp_path / "m", max_shard_size="10KB")
    with pytest.raises(TypeError, match="a class such as AutoModel"):
        from_pretrained(folder, AutoModelForCausalLM)
    with fails_with(errno.EINVAL, "safetensors format"):
        from_pretrained(AutoModelForCausalLM, folder, use_safetensors=False)
    config = transformers.AutoConfig.from_pretrained(folder)
    config.transformers_weights = "../other.safetensors"
    with fails_with(errno.EINVAL, "other.safetensors' is outside"):
        from_pretrained(AutoModelForCausalLM, folder, config=config)
    shard = min(folder.glob("*.safetensors"))
    shard.unlink()
    with fails_with(errno.ENOENT, shard.name):
        from_pretrained(AutoModelForCausalLM, folder)
    os.unlink(folder / "model.safetensors.index.json")
    with fails_with(errno.ENOENT, "has no model.safetensors and no"):
        from_pretrained(AutoModelForCausalLM, folder)
