# SPDX-License-Identifier: MIT
"""Finding the files of a safetensors checkpoint: in a folder, an index or a list."""

import errno
import json
import os
import re
import reprlib
import stat
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from . import _args
from ._args import Path

SHARDS_MAX = 100_000
INDEX_MAX = 100_000_000

# What transformers and diffusers look for, in their order.
_USUAL = (
    "model.safetensors",
    "model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors",
)
_NUMBERED = re.compile(r"(.*)-([0-9]{1,9})-of-([0-9]{1,9})(\..*)")
_NAMES_SHOWN = 8

_short = reprlib.Repr()
_short.maxstring = 200
quote = _short.repr


class Checkpoint(NamedTuple):
    """The paths of the shards and, if there is an index, the shard of each tensor in it."""

    shards: list[str]
    index_path: str | None = None
    homes: dict[str, str] = {}


def find(source: Path | Iterable[Path]) -> Checkpoint:
    """Symbolic links are not resolved, since the hub's cache names its files only by them."""
    if isinstance(source, Iterable) and not (
        isinstance(source, str | bytes | os.PathLike) or hasattr(source, "fileno")
    ):
        paths = [_text(path) for path in islice(source, SHARDS_MAX + 1)]
        if not 0 < len(paths) <= SHARDS_MAX:
            raise _args.invalid(f"a list of shards must have from 1 to {SHARDS_MAX} paths")
        return Checkpoint(list(dict.fromkeys(paths)))
    path = _text(source)
    if os.path.isdir(path):
        return _in_folder(snapshot(path))
    return _in_index(path) if path.lower().endswith(".json") else Checkpoint([path])


def _text(path: Any) -> str:
    return os.fsdecode(_args.text(path, "the path"))


def snapshot(folder: str) -> str:
    """For a model's folder in the hub's cache, that of its main branch. Otherwise `folder`."""
    reference = os.path.join(folder, "refs", "main")
    if not os.path.isfile(reference):
        return folder
    with open(reference, "rb") as file:
        commit = file.read(100).strip()
    if not commit.isalnum():
        raise _args.invalid(f"{reference!r} does not hold the hash of a commit")
    return os.path.join(folder, "snapshots", commit.decode())


def _in_folder(folder: str) -> Checkpoint:
    # Hidden files include the "._" companions that macOS leaves beside real ones.
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    files = [name for name in names if name.endswith(".safetensors")]
    indexes = [name for name in names if ".safetensors.index." in name and name.endswith(".json")]
    choices = [name for name in _USUAL if name in names][:1] or indexes or files
    if not choices:
        raise FileNotFoundError(
            errno.ENOENT,
            f"{folder!r} has no safetensors file and no index of them; it holds {_listed(names)}",
        )
    series = _series(choices)
    if series:
        return Checkpoint([os.path.join(folder, name) for name in series])
    if len(choices) > 1:
        raise _args.invalid(
            f"{folder!r} holds several checkpoints: {_listed(choices)}; "
            "pass one of them, or a list of the files that belong together"
        )
    path = os.path.join(folder, choices[0])
    return _in_index(path) if choices[0] in indexes else Checkpoint([path])


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(quote, names[:_NAMES_SHOWN])) + more or "nothing"


def _series(names: list[str]) -> list[str] | None:
    """If all are like model-00001-of-00003.safetensors, their series, with absent ones too."""
    parts = [match.groups() for match in map(_NUMBERED.fullmatch, names) if match]
    if len(parts) < len(names) or len({(stem, count, end) for stem, _, count, end in parts}) > 1:
        return None
    stem, first, count, end = parts[0]
    if int(count) > SHARDS_MAX:
        return None
    # Some count from 0, and then end either at the count or just before it.
    numbers = range(1, int(count) + 1) if int(first) else range(int(count))
    width = min(len(number) for _, number, _, _ in parts)
    return sorted({*names, *(f"{stem}-{number:0{width}}-of-{count}{end}" for number in numbers)})


def _in_index(index: str) -> Checkpoint:
    try:
        weights = _weight_map(index)
        folder = os.path.dirname(index)
        paths = {name: os.path.join(folder, inside(name)) for name in set(weights.values())}
        if len(paths) > SHARDS_MAX:
            raise ValueError(f"it names more than {SHARDS_MAX} shards")
    except (ValueError, RecursionError) as error:
        raise _args.invalid(f"{index!r} is not a valid safetensors index: {error}") from None
    homes = {tensor: paths[name] for tensor, name in weights.items()}
    return Checkpoint(sorted(set(paths.values())), index, homes)


def _weight_map(index: str) -> dict[str, str]:
    status = os.stat(index)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is not a regular file")
    if status.st_size > INDEX_MAX:
        raise ValueError(f"it has {status.st_size} bytes, and the limit is {INDEX_MAX}")
    with open(index, "rb") as file:
        data = file.read(INDEX_MAX)
    refuse_pointer(data)
    try:
        document = json.loads(data)
    except ValueError as error:
        raise ValueError(f"it is not JSON ({error})") from None
    weights = document.get("weight_map") if isinstance(document, dict) else None
    if not isinstance(weights, dict) or not weights:
        raise ValueError('it has no "weight_map" that gives the file of each tensor')
    for tensor, name in weights.items():
        if not isinstance(name, str):
            raise ValueError(f"tensor {quote(tensor)} has {quote(name)} for the name of its file")
    return weights


def inside(name: str) -> str:
    """A shard's name in its plain form. It may be in a subfolder."""
    if os.path.isabs(name) or os.pardir in name.split(os.sep):
        raise ValueError(f"the file {quote(name)} is outside the checkpoint's folder")
    if not name.strip("./") or b"\0" in os.fsencode(name):
        raise ValueError(f"{quote(name)} is not the name of a file")
    return os.path.normpath(name)


def refuse_pointer(start: bytes) -> None:
    """A clone that was made without Git LFS has small text files in place of large ones."""
    if start.startswith(b"version https://git-lfs"):
        raise ValueError("it is only a Git LFS pointer; run 'git lfs pull' to fetch the file")
