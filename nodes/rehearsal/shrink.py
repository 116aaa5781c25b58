"""Shrinking the classes whose sizes ComfyUI fixes, so that its stock loaders take a miniature's files.

It lasts for the life of the process. The tests' server runs this file too, so it imports nothing of ours.
"""

from dataclasses import make_dataclass
from functools import partialmethod
from typing import Any

from comfy.ldm.minimax import audio_vae, vae
from comfy.text_encoders import qwen3vl

_TEXT_ENCODER = "qwen3vl_32b"


def _fix_arguments(network: Any, **sizes: Any) -> None:
    network.__init__ = partialmethod(network.__init__, **sizes)


def shrink_fixed_networks() -> None:
    _fix_arguments(
        vae.MiniMaxH3VideoVAE, ch=32, ch_mult=(1,) * 6, num_res_blocks=(0, 0, 0, 0, 0, 1)
    )
    _fix_arguments(vae.ViT3DDecoder, num_layers=1, heads=2, dim_head=16)
    _fix_arguments(audio_vae.MiniMaxH3AudioVAE, encoder_dim=2, latent_dim=32, decoder_dim=128)
    # Only the widest of the three parallel residual blocks, so it sees as far as the real one.
    _fix_arguments(
        audio_vae.BigVGAN, resblock_kernel_sizes=(11,), resblock_dilation_sizes=((1, 3, 5),)
    )
    sizes = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
    }
    fields = [(name, int, size) for name, size in sizes.items()]
    full_size = qwen3vl.QWEN3VL_CONFIGS[_TEXT_ENCODER]
    qwen3vl.QWEN3VL_CONFIGS[_TEXT_ENCODER] = make_dataclass("TinyQwen", fields, bases=(full_size,))
    qwen3vl.QWEN3VL_VISION[_TEXT_ENCODER] = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "depth": 1,
        "num_heads": 2,
        "deepstack_visual_indexes": [0],
    }
