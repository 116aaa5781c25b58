"""MiniMax-H3's folder in diffusers' layout. No torch."""

from pathlib import Path

from ..files import cache_folder
from .catalogue import HUB_MODEL

# `transformer` beside it is FL2VA, which has the same keys and ignores the blockout.
TRANSFORMER = "transformer_ref"
TEXT_ENCODER = "text_encoder"
VIDEO_VAE = "vae"
AUDIO_VAE = "audio_vae"
PROCESSOR = "processor"
NETWORKS = (TRANSFORMER, TEXT_ENCODER, VIDEO_VAE, AUDIO_VAE)
CONFIGS = tuple(f"{part}/config.json" for part in NETWORKS)


def download_folder() -> Path:
    """Where `agr download` puts the default model. It fetches `CONFIGS` last, so they mark a whole download."""
    return cache_folder("MiniMax-H3")


def model_folder(model: str) -> Path:
    """The folder that `model` stands for. If there is none, it may be a hub id."""
    if model == HUB_MODEL and all((download_folder() / config).is_file() for config in CONFIGS):
        return download_folder()
    return Path(model).expanduser()
