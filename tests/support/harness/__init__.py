"""A custom node for the tests alone. It shrinks ComfyUI's fixed-size H3 classes, so that the stock loaders load the
miniature, and runs the tests' functions inside the server. Nothing of ComfyUI's is replaced by a mock."""

import runpy
from dataclasses import dataclass
from functools import partialmethod

import torch
from comfy.ldm.minimax import audio_vae, vae
from comfy.text_encoders import qwen3vl

from .host import Host


def _shrink(network, **sizes):
    network.__init__ = partialmethod(network.__init__, **sizes)


_shrink(vae.MiniMaxH3VideoVAE, ch=32, ch_mult=(1,) * 6, num_res_blocks=(0, 0, 0, 0, 0, 1))
_shrink(vae.ViT3DDecoder, num_layers=1, heads=2, dim_head=16)
_shrink(audio_vae.MiniMaxH3AudioVAE, encoder_dim=2, latent_dim=32, decoder_dim=128)


@dataclass
class _TinyQwen(qwen3vl.QWEN3VL_CONFIGS["qwen3vl_32b"]):
    hidden_size: int = 32
    intermediate_size: int = 32
    num_attention_heads: int = 1
    num_key_value_heads: int = 1


qwen3vl.QWEN3VL_CONFIGS["qwen3vl_32b"] = _TinyQwen
qwen3vl.QWEN3VL_VISION["qwen3vl_32b"] = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "depth": 1,
    "num_heads": 2,
    "deepstack_visual_indexes": [0],
}


class TestCall:
    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "call", True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"stem": ("STRING",), "function": ("STRING",)}}

    def call(self, stem, function):
        torch.save(runpy.run_path(f"{stem}.py")[function](Host(), *torch.load(f"{stem}.in")), f"{stem}.out")
        return ()


NODE_CLASS_MAPPINGS = {"TestCall": TestCall}
