# SPDX-License-Identifier: MIT
"""Models of Hugging Face transformers whose parameters lie in the host's one shared copy."""

from __future__ import annotations

import copy
import errno
import os
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import torch
import transformers
from transformers.utils import hub

from .. import _args, _checkpoint
from ..torch import _storage, load_safetensors
from . import _version

__all__ = ["from_pretrained"]

_version.check("transformers", "5.17.0", transformers.__version__)

# The arguments of from_pretrained() that say where the files are, and their defaults.
_WHERE = {
    "cache_dir": None,
    "force_download": False,
    "local_files_only": False,
    "proxies": None,
    "revision": "main",
    "subfolder": "",
    "token": None,
}
# Some models keep a few small layers in float32, and that deserves no warning.
_PRIVATE_SHARE_MAX = 0.1


def from_pretrained(
    model_class: Any,
    name: str | os.PathLike[str],
    *model_args: Any,
    load_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """What model_class.from_pretrained(name, ...) gives, over the shared copy of the weights.

    `model_class` is an Auto class or a model's own, and `name` is a folder or a model on
    the hub. `load_options`, such as {"persistent": True}, go to load_safetensors().
    """
    if not (isinstance(model_class, type) and hasattr(model_class, "from_pretrained")):
        raise _args.wrong_type(model_class, "model_class", "a class such as AutoModel")
    if options.get("gguf_file") or options.get("use_safetensors") is False:
        raise _args.invalid("only weights in the safetensors format can be shared")
    name = os.fsdecode(name)
    where = {key: options.pop(key, default) for key, default in _WHERE.items()}
    wants_info = options.pop("output_loading_info", False)
    variant = options.pop("variant", None)

    model_class, config, options = _configure(model_class, name, where, options)
    weights = load_safetensors(_fetch(name, config, variant, where), **(load_options or {}))
    # transformers takes either a name or tensors, so what it would find by the name is given.
    model, info = model_class.from_pretrained(
        None, *model_args, config=config, state_dict=weights, output_loading_info=True, **options
    )
    model.name_or_path = model.config.name_or_path = name
    if model.can_generate() and options.get("generation_config") is None:
        trust = options.get("trust_remote_code")
        model.adjust_generation_fn(None, False, None, name, trust_remote_code=trust, **where)
    _warn_of_copies(model, {*info["missing_keys"], *(key for key, *_ in info["mismatched_keys"])})
    return (model, info) if wants_info else model


def _configure(
    model_class: Any, name: str, where: dict[str, Any], options: dict[str, Any]
) -> tuple[Any, Any, dict[str, Any]]:
    """The model's own class, its configuration, and the options that are not part of that."""
    is_auto = not issubclass(model_class, transformers.PreTrainedModel)
    code = {
        key: options.pop(key) for key in ("trust_remote_code", "code_revision") if key in options
    }
    # A configuration would swallow these, but they also decide how the weights are loaded.
    kept = {
        key: options.pop(key)
        for key in ("dtype", "torch_dtype", "quantization_config")
        if key in options
    }
    config = options.pop("config", None)
    if not isinstance(config, transformers.PreTrainedConfig):
        reader = transformers.AutoConfig if is_auto else model_class.config_class
        config, options = reader.from_pretrained(
            config or name,
            return_unused_kwargs=True,
            **where,
            **options,
            **(code if is_auto else {}),
        )
    if is_auto:
        # An Auto class tells its choice only by building a model. This one has no memory.
        with torch.device("meta"):
            chosen = model_class.from_config(copy.deepcopy(config), **code)
        model_class = type(chosen)
        if type(chosen.config) is not type(config):
            whole, config = config, copy.deepcopy(config.get_text_config())
            if quantization := getattr(whole, "quantization_config", None):
                config.quantization_config = quantization
    return (
        model_class,
        config,
        options | kept | {"trust_remote_code": code.get("trust_remote_code")},
    )


def _fetch(name: str, config: Any, variant: str | None, where: dict[str, Any]) -> str:
    """The path of the weights or of their index. They are downloaded if need be."""
    infix = f".{variant}" if variant else ""
    files = [f"model{infix}.safetensors", f"model.safetensors.index{infix}.json"]
    if explicit := getattr(config, "transformers_weights", None):
        try:
            files = [_checkpoint.inside(explicit)]
        except ValueError as error:
            raise _args.invalid(f"the configuration of {name!r} is not valid: {error}") from None
    # The weights must be of the same commit as the configuration.
    where = where | {"_commit_hash": getattr(config, "_commit_hash", None)}
    for file in files:
        if path := hub.cached_file(
            name, file, _raise_exceptions_for_missing_entries=False, **where
        ):
            # Reading the index first refuses a name that leaves the folder.
            if _checkpoint.find(path).index_path:
                hub.get_checkpoint_shard_files(name, path, **where)
            return str(path)
    raise FileNotFoundError(
        errno.ENOENT,
        f"{name!r} has no {' and no '.join(files)}; only weights in the safetensors format "
        "can be shared, and save_pretrained() writes that",
    )


def _warn_of_copies(model: torch.nn.Module, new: Collection[str]) -> None:
    """Parameters that are `new`, or on another device, are not expected to be shared."""
    loaded = [part for key, part in model.named_parameters() if part.is_cpu and key not in new]
    total = sum(part.nbytes for part in loaded)
    private = sum(part.nbytes for part in loaded if not _storage.backing_of(part.untyped_storage()))
    if private > total * _PRIVATE_SHARE_MAX:
        warnings.warn(
            f"{private / total:.0%} of this model's weights are private to this process, because "
            "transformers converted them to another dtype or layout. To share them, load the "
            "checkpoint as it is, or save it in the form that you need.",
            RuntimeWarning,
            stacklevel=3,
        )
