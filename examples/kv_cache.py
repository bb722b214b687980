# SPDX-License-Identifier: MIT
"""Servers of a language model share the KV blocks of a long prompt through a pinpool.Cache.

The first server computes the blocks. A second one skips that work, and so does the first
after it is killed and started again. All three must produce the same tokens.
"""

import argparse
import contextlib
import hashlib
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import torch
import transformers

import pinpool
from pinpool.integrations.transformers import from_pretrained

BLOCK_TOKENS = 64
NEW_TOKENS = 12


class Answer(NamedTuple):
    tokens: list[int]
    text: str
    prompt_tokens: int
    cached_tokens: int
    seconds_to_first_token: float


def block_keys(tokens: list[int]) -> Iterator[bytes]:
    """A block depends on every token up to its end, so its key is a hash of all of those.

    The last token is in no block, since the model needs one to predict the next from.
    """
    digest = hashlib.sha256()
    for end in range(BLOCK_TOKENS, len(tokens), BLOCK_TOKENS):
        digest.update(repr(tokens[end - BLOCK_TOKENS : end]).encode())
        yield digest.digest()


class Server:
    """A model whose layers all keep keys and values of one shape, as most do."""

    def __init__(self, name: str, device: str, cache_name: str, cache_size: str) -> None:
        transformers.logging.disable_progress_bar()
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
        self.model = from_pretrained(transformers.AutoModelForCausalLM, name).to(device)
        self.device = device
        # One block warms the model up, and shows what a block looks like.
        past = transformers.DynamicCache()
        self.predict([0] * BLOCK_TOKENS, past)
        sample = self.cut_block(past, 0)
        self.shape, self.dtype = sample.shape, sample.dtype
        # The tag keeps out a server whose blocks would mean something else.
        tag = f"{name} {self.dtype} {list(self.shape)}"
        self.cache = pinpool.Cache(cache_name, cache_size, tag=tag, cuda=device != "cpu")

    @torch.no_grad()
    def predict(self, tokens: list[int], past: Any) -> int:
        """Adds the tokens' keys and values to `past`, and returns the likeliest next token."""
        inputs = torch.tensor([tokens], device=self.device)
        output = self.model(inputs, past_key_values=past, use_cache=True, logits_to_keep=1)
        return int(output.logits[0, -1].argmax())

    def cut_block(self, past: Any, number: int) -> torch.Tensor:
        """Its dimensions are: keys and values of each layer, batch, head, token, feature."""
        parts = [part for layer in past.layers for part in (layer.keys, layer.values)]
        return torch.stack([part.narrow(-2, number * BLOCK_TOKENS, BLOCK_TOKENS) for part in parts])

    def upload(self, block: pinpool.Buffer) -> Any:
        tensor = pinpool.torch.as_tensor(block, self.shape, self.dtype)
        return pinpool.torch.to_device(tensor, self.device)

    def download(self, tensor: torch.Tensor, block: pinpool.Buffer) -> None:
        pinpool.torch.as_tensor(block, self.shape, self.dtype).copy_(tensor, non_blocking=True)

    def restore(self, keys: list[bytes]) -> Any:
        """The model's past, for as many of the first keys as the cache has."""
        past = transformers.DynamicCache()
        blocks = self.cache.get_many(keys, prefix=True)
        if blocks:
            parts = torch.cat([self.upload(block) for block in blocks if block is not None], dim=-2)
            for layer in range(len(parts) // 2):
                past.update(parts[2 * layer], parts[2 * layer + 1], layer)
        return past

    def store(self, keys: list[bytes], past: Any) -> None:
        for number, key in enumerate(keys):
            with self.cache.reserve(key, self.shape.numel() * self.dtype.itemsize) as block:
                if block is not None:  # Otherwise it is there, or another server is writing it.
                    self.download(self.cut_block(past, number), block)

    def answer(self, prompt: str) -> Answer:
        began = time.perf_counter()
        tokens = self.tokenizer.encode(prompt)
        keys = list(block_keys(tokens))
        past = self.restore(keys)
        cached, in_blocks = past.get_seq_length(), len(keys) * BLOCK_TOKENS
        if cached < in_blocks:
            self.predict(tokens[cached:in_blocks], past)
        # The rest is a step of its own, so that rounding is the same with and without hits.
        new = [self.predict(tokens[in_blocks:], past)]
        seconds = time.perf_counter() - began
        self.store(keys, past)
        while len(new) < NEW_TOKENS:
            new.append(self.predict(new[-1:], past))
        return Answer(new, self.tokenizer.decode(new), len(tokens), cached, seconds)


def serve(pipe: Connection, kind: type[Server], *arguments: str) -> None:
    server = kind(*arguments)
    pipe.send("ready")
    with contextlib.suppress(EOFError):
        while True:
            pipe.send(server.answer(pipe.recv()))


class Process:
    """A server in a new interpreter, which inherits nothing but the cache's name."""

    def __init__(self, kind: type[Server], *arguments: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, kind, *arguments), daemon=True)
        self.process.start()
        theirs.close()

    def receive(self) -> Any:
        try:
            return self.pipe.recv()
        except EOFError:
            sys.exit("A server has failed, and its error is above.")

    def ask(self, prompt: str, title: str) -> Answer:
        self.pipe.send(prompt)
        answer: Answer = self.receive()
        print(
            f"{title:34}{answer.cached_tokens:5} of {answer.prompt_tokens} tokens cached,"
            f" first token in {1000 * answer.seconds_to_first_token:5.0f} ms: {answer.text!r}",
            flush=True,
        )
        return answer

    def kill(self) -> None:
        self.process.kill()
        self.process.join()


def logbook(days: int) -> str:
    skies = "clear", "grey", "stormy", "foggy", "bright"
    text = ""
    for day in range(1, days + 1):
        sky, miles = skies[day % 5], 40 + day * 7 % 50
        text += f"On day {day} the sky was {sky}, and the ship sailed {miles} miles.\n"
    return text + "On day"


def tell(model: str, device: str, prompt: str, kind: type[Server] = Server) -> list[Answer]:
    """This process never opens the cache. It lives for as long as some server does."""
    arguments = model, device, f"kv-example-{os.getpid()}", "256M"
    first, second = Process(kind, *arguments), Process(kind, *arguments)
    first.receive()
    second.receive()
    answers = [first.ask(prompt, "The first server, cold:")]
    answers.append(second.ask(prompt, "A second server:"))
    first.kill()
    first = Process(kind, *arguments)
    first.receive()
    answers.append(first.ask(prompt, "The first again, after kill -9:"))
    first.kill()
    second.kill()
    return answers


def went_well(answers: list[Answer]) -> bool:
    cold, *warm = answers
    in_blocks = (cold.prompt_tokens - 1) // BLOCK_TOKENS * BLOCK_TOKENS
    return cold.cached_tokens == 0 and all(
        (answer.tokens, answer.cached_tokens) == (cold.tokens, in_blocks) for answer in warm
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    answers = tell(options.model, options.device, logbook(53))
    if not went_well(answers):
        sys.exit("The warm servers missed blocks, or produced other tokens.")
    cold, *warm = (answer.seconds_to_first_token for answer in answers)
    print(f"The tokens are the same, and the first came {cold / max(warm):.0f} times as fast.")


if __name__ == "__main__":
    main()
