"""Knowing a MODEL, CLIP or VAE again after a restart, so that saved windows are never reused for other weights.

`patches_uuid` changes with every load, so this goes by the loader's files and by the contents of the patches.
"""

import hashlib
from enum import Enum
from pathlib import Path
from typing import Any

import torch
from comfy.weight_adapter import WeightAdapterBase

from ...anygamerenderer.render.engine import UnidentifiedError
from .models import is_quantised, loader_arguments
from .patches import WRAPPERS, RoutedAttention
from .side_branch import BRANCH_WRAPPERS, SideBranch

_OUR_WRAPPERS = (*WRAPPERS.values(), *BRANCH_WRAPPERS.values())
_PATCHES = (
    "patches",
    "object_patches",
    "weight_wrapper_patches",
    "model_options",
    "wrappers",
    "callbacks",
    "injections",
    "hook_patches",
    "forced_hooks",
    "additional_models",
)


def identify(name: str, patcher: Any) -> object:
    """A JSON value that changes with a patcher's files and patches. `name` is what an error calls it."""
    arguments = loader_arguments(patcher)
    if not arguments:
        raise UnidentifiedError(f"the {name}'s loader does not record its file")
    names = arguments[0] if isinstance(arguments[0], list) else arguments[:1]
    files = [Path(file) for file in names]
    try:
        stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    except OSError as error:
        raise UnidentifiedError(f"the {name}'s file is gone") from error
    patches = {kind: _describe(getattr(patcher, kind, None), name) for kind in _PATCHES}
    options = _describe(
        [argument for argument in arguments[1:] if isinstance(argument, dict)], name
    )
    return (
        stamps,
        options,
        str(patcher.model_dtype()),
        patcher.load_device.type,
        {kind: patch for kind, patch in patches.items() if patch},
    )


def may_have_merged_again(model: Any) -> bool:
    """Whether an earlier release could have added this model's patches several times.

    It resolved a streamed layer for every chunk. The fault took a GPU, and a float weight, which is patched in place.
    """
    if model.load_device.type == "cpu" or model.model_dtype().itemsize == 1:
        return False
    layers = (
        key.rpartition(".")[0] for key in model.patches if key.startswith("diffusion_model.blocks.")
    )
    return not all(is_quantised(model.model.get_submodule(layer)) for layer in layers)


def _describe(value: Any, name: str) -> object:
    """A patch as JSON. Data is described by its content. Code could do anything, so it cannot be identified."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, torch.dtype | torch.device | Enum):
        return str(value)
    if type(value) in (torch.Tensor, torch.nn.Parameter):
        data = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
        return str(value.dtype), list(value.shape), hashlib.sha256(data.data).hexdigest()
    if isinstance(value, WeightAdapterBase):
        return value.name, _describe(value.weights, name)
    if isinstance(value, list | tuple):
        return [
            _describe(part, name)
            for part in value
            if all(part is not ours for ours in _OUR_WRAPPERS)
        ]
    if isinstance(value, dict):
        # Empty tables are left out: ComfyUI adds and removes them as it runs.
        parts = {str(key): _describe(part, name) for key, part in value.items()}
        return {key: part for key, part in parts.items() if part not in ({}, [], None)}
    if isinstance(value, RoutedAttention):
        # The engine adds its choice of kernel, and the plan the speed.
        return _describe(value.other, name)
    if isinstance(branch := getattr(value, "model", None), SideBranch):
        return "side branch", branch.strength, _describe(branch.adapters, name)
    kind = getattr(value, "__qualname__", type(value).__name__)
    raise UnidentifiedError(f"the {name} has a patch that cannot be identified ({kind})")
