"""Seeded random weights for the miniature: the real network classes at a tiny width. Its picture is noise."""

import zlib
from collections.abc import Iterable

import torch
from torch import Tensor

from ..weights.lora import ALPHA, DOWN, UP, LayerShapes, lora_key

BLOCKS = 2
WIDTH = 48
HEADS = 2
HEAD_DIM = 32
MLP_WIDTH = 64
TEXT_WIDTH = 32
TIME_WIDTH = 16
ROPE_FREQUENCIES = 4
LORA_RANK = 4


def seeded(name: str, shape: Iterable[int]) -> Tensor:
    """Values that depend on the name alone, scaled so that a signal neither dies nor grows on its way through."""
    noise = torch.randn(
        tuple(shape), generator=torch.Generator().manual_seed(zlib.crc32(name.encode()))
    )
    if "conv_post" in name:  # the audio decoder's last layer: its noise should not be deafening
        noise *= 0.02
    if noise.ndim > 1:
        return noise / noise[0].numel() ** 0.5
    return 0.1 * noise + (
        1 if name.endswith("weight") else 0
    )  # a vector called weight is a norm's gain


def miniature_lora(layers: LayerShapes) -> dict[str, Tensor]:
    """In the real key format. Alpha differs from the rank, so that ignoring it shows."""
    lora = {}
    for layer, (outputs, inputs) in layers.items():
        key = lora_key(layer)
        lora[key + DOWN] = seeded(key + DOWN, (LORA_RANK, inputs))
        lora[key + UP] = seeded(key + UP, (outputs, LORA_RANK))
        lora[key + ALPHA] = torch.tensor(LORA_RANK / 2)
    return lora
