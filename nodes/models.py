"""Checking that what is plugged into a node is the right part of MiniMax-H3."""

from pathlib import Path
from typing import Any

import comfy.ldm.minimax.audio_vae
import comfy.ldm.minimax.vae
import comfy.model_base
import comfy.text_encoders.minimax

from ..anygamerenderer.errors import InputError
from ..anygamerenderer.progress import Progress


def check_model(model: Any) -> None:
    if not isinstance(model.model, comfy.model_base.MiniMaxH3):
        raise InputError(
            f"model: is {type(model.model).__name__}, not MiniMax-H3. "
            "Load a minimax_h3_ref2va file with Load Diffusion Model."
        )


def loader_arguments(patcher: Any) -> tuple[Any, ...]:
    """What ComfyUI's own loaders record of how they were called, the file first. Empty for other loaders."""
    _, arguments, *_ = getattr(patcher, "cached_patcher_init", None) or (None, ())
    return tuple(arguments)


def warn_if_fl2va(model: Any, progress: Progress) -> None:
    """FL2VA has Ref2VA's keys and shapes, so only its file name gives it away."""
    name = next((Path(argument).name for argument in loader_arguments(model) if isinstance(argument, str | Path)), "")
    if "fl2v" in name.lower():
        progress.warn(f"{name} looks like the FL2VA checkpoint, which ignores the blockout. Load a Ref2VA file.")


def check_clip(clip: Any) -> None:
    if not isinstance(clip.cond_stage_model, comfy.text_encoders.minimax.MiniMaxH3TEModel):
        raise InputError("clip: is not MiniMax-H3's text encoder. Load a qwen3vl_32b_minimax_h3 file with Load CLIP.")


def check_video_vae(vae: Any) -> None:
    if not isinstance(vae.first_stage_model, comfy.ldm.minimax.vae.MiniMaxH3VideoVAE):
        raise InputError("video_vae: is not MiniMax-H3's video VAE. Connect a minimax_h3_video_vae file.")


def check_audio_vae(vae: Any) -> None:
    if not isinstance(vae.first_stage_model, comfy.ldm.minimax.audio_vae.MiniMaxH3AudioVAE):
        raise InputError("audio_vae: is not MiniMax-H3's audio VAE. Connect a minimax_h3_audio_vae file.")
