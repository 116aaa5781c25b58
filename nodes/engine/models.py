"""Checking that what is plugged into a node is the right part of MiniMax-H3."""

from pathlib import Path
from typing import Any

import comfy.ldm.minimax.audio_vae
import comfy.ldm.minimax.vae
import comfy.model_base
import comfy.text_encoders.minimax
import torch
from comfy.quant_ops import QuantizedTensor

from ...anygamerenderer.errors import InputError
from ...anygamerenderer.progress import Progress
from ...anygamerenderer.weights.few_step import FewStepAdapter
from ...anygamerenderer.weights.lora import layer_names

FEW_STEP = "anygamerenderer_few_step"
"""The key of a MODEL's few-step adapter among its attachments, which every clone inherits."""


def check_model(model: Any) -> None:
    if not isinstance(model.model, comfy.model_base.MiniMaxH3):
        raise InputError(
            f"model: is {type(model.model).__name__}, not MiniMax-H3. "
            "Load a minimax_h3_ref2va file with Load Diffusion Model."
        )


def few_step_adapter(model: Any) -> FewStepAdapter | None:
    return model.get_attachment(FEW_STEP)


def loader_arguments(patcher: Any) -> tuple[Any, ...]:
    """What ComfyUI's own loaders record of how they were called, the file first. Empty for other loaders."""
    _, arguments, *_ = getattr(patcher, "cached_patcher_init", None) or (None, ())
    return tuple(arguments)


def compute_dtype(model: Any) -> torch.dtype:
    """The type of the activations. The network itself knows of ModelComputeDtype's choice only once it is loaded."""
    return model.get_model_object("manual_cast_dtype") or model.model_dtype()


def is_quantised(layer: Any) -> bool:
    """Whether a layer's weight is in one of ComfyUI's quantised formats, or plain fp8."""
    return isinstance(layer.weight, QuantizedTensor) or layer.weight.dtype.itemsize == 1


def has_quantised_weights(model: Any) -> bool:
    """Whether the file is quantised, or the loader's `weight_dtype`, which dynamic VRAM applies only as it fetches."""
    network = model.model.diffusion_model
    layers = map(network.get_submodule, layer_names(len(network.blocks)))
    return model.model_dtype().itemsize == 1 or any(map(is_quantised, layers))


def fl2va_warning(model: Any) -> str | None:
    """A warning for the FL2VA checkpoint. It has Ref2VA's keys and shapes, so only its file name gives it away."""
    files = [argument for argument in loader_arguments(model) if isinstance(argument, str | Path)]
    name = Path(files[0]).name if files else ""
    if "fl2v" in name.lower():
        return f"{name} looks like the FL2VA checkpoint, which ignores the blockout. Load a Ref2VA file."
    return None


def warn_if_fl2va(model: Any, progress: Progress) -> None:
    if warning := fl2va_warning(model):
        progress.warn(warning)


def check_clip(clip: Any) -> None:
    if not isinstance(clip.cond_stage_model, comfy.text_encoders.minimax.MiniMaxH3TEModel):
        raise InputError(
            "clip: is not MiniMax-H3's text encoder. Load a qwen3vl_32b_minimax_h3 file with Load CLIP."
        )


def _is_video_vae(vae: Any) -> bool:
    return isinstance(vae.first_stage_model, comfy.ldm.minimax.vae.MiniMaxH3VideoVAE)


def _is_audio_vae(vae: Any) -> bool:
    return isinstance(vae.first_stage_model, comfy.ldm.minimax.audio_vae.MiniMaxH3AudioVAE)


def check_video_vae(vae: Any) -> None:
    if not _is_video_vae(vae):
        given = ", but its audio VAE" if _is_audio_vae(vae) else ""
        raise InputError(
            f"video_vae: is not MiniMax-H3's video VAE{given}. Connect a minimax_h3_video_vae file."
        )


def check_audio_vae(vae: Any) -> None:
    if not _is_audio_vae(vae):
        given = ", but its video VAE" if _is_video_vae(vae) else ""
        raise InputError(
            f"audio_vae: is not MiniMax-H3's audio VAE{given}. Connect a minimax_h3_audio_vae file."
        )


def check_vaes(video_vae: Any, audio_vae: Any) -> None:
    if _is_audio_vae(video_vae) and _is_video_vae(audio_vae):
        raise InputError(
            "video_vae: is not MiniMax-H3's video VAE: it and audio_vae are swapped. Exchange the two."
        )
    check_video_vae(video_vae)
    check_audio_vae(audio_vae)
