"""SAM 2 in ComfyUI. A run and the page each have a copy, so that no request of the page's touches the GPU."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import comfy.model_management
import torch
from comfy.model_patcher import ModelPatcher

from ..anygamerenderer.conform.sam2 import Sam2, load_sam2
from ..anygamerenderer.errors import AGRError

_WORKING_BYTES = 2**30
_loading = threading.Lock()  # transformers changes torch's globals while it loads


@lru_cache(maxsize=2)
def _copy(name: str, is_for_runs: bool) -> Sam2:
    try:
        return load_sam2(name)
    except AGRError as error:
        raise type(error)(f'{error} In Conform (AGR), "By colour" sets that.') from error


@contextmanager
def lend_to_page(name: str) -> Iterator[Sam2]:
    """On the CPU, and unknown to ComfyUI, whose queue may be sampling."""
    with _loading:
        model = _copy(name, False)
    yield model


@contextmanager
def lend_to_run(name: str) -> Iterator[Sam2]:
    """ComfyUI makes room for it, and has that room back however the work ends."""
    with _loading:
        model = _copy(name, True)
    manager = comfy.model_management
    patcher = ModelPatcher(model.module, manager.get_torch_device(), torch.device("cpu"))
    try:
        # Its layers are not ComfyUI's, so they cannot be streamed.
        manager.load_models_gpu([patcher], _WORKING_BYTES, force_full_load=True)
        yield model
    finally:
        manager.unload_model_and_clones(patcher)
