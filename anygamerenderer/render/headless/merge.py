"""Merging the LoRA into diffusers' transformer, whose layers are cut differently from the original checkpoint's."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ...weights.lora import ALPHA, DOWN, REFINER, UP, LayerShapes, layer_names, lora_key


def _parts(transformer: Any, layer: str) -> list[nn.Linear]:
    """The layers whose outputs, stacked, are the original layer's."""
    owner, _, rest = layer.partition("blocks.")
    index, kind = rest.split(".", 1)
    is_refiner = owner.startswith(REFINER)
    blocks = (
        transformer.token_refiner.refiner_blocks if is_refiner else transformer.transformer_blocks
    )
    block = blocks[int(index)]
    return {
        "attn.qkv_proj": [block.attn.to_q, block.attn.to_k, block.attn.to_v],
        "attn.out_proj": [block.attn.to_out[0]],
        "mlp.fc1": [block.ff.net[0].proj],
        "mlp.fc2": [block.ff.net[2]],
    }[kind]


def adapted_layers(transformer: Any, with_refiner: bool = False) -> LayerShapes:
    """The shape of each layer that the LoRA adapts, as the original checkpoint has it."""
    refiner_blocks = len(transformer.token_refiner.refiner_blocks) if with_refiner else 0
    names = layer_names(len(transformer.transformer_blocks), refiner_blocks)
    parts = {layer: _parts(transformer, layer) for layer in names}
    return {
        layer: (sum(p.out_features for p in linears), linears[0].in_features)
        for layer, linears in parts.items()
    }


def merge_lora(
    transformer: Any, lora: Mapping[str, Tensor], device: torch.device, strength: float = 1
) -> None:
    """Merge in float32 on `device`, one layer at a time. The weights stay where they are, in their own type."""
    for layer in adapted_layers(transformer, with_refiner=True):
        if lora_key(layer) + DOWN not in lora:
            continue
        down, up, alpha = (
            lora[lora_key(layer) + part].to(device, torch.float32) for part in (DOWN, UP, ALPHA)
        )
        # The original has the gate's rows first, and diffusers has them second.
        if layer.endswith("fc1"):
            up = up.roll(len(up) // 2, dims=0)
        linears = _parts(transformer, layer)
        scale = strength * alpha.item() / len(down)
        for linear, rows in zip(linears, up.chunk(len(linears)), strict=True):
            merged = linear.weight.to(device, torch.float32).addmm(rows, down, alpha=scale)
            linear.weight.data = merged.to(linear.weight)
