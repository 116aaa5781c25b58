"""Calling diffusers' transformer: its packed rows in and out."""

from types import SimpleNamespace
from typing import Any

import torch
from diffusers.modular_pipelines.minimax_h3.before_denoise import (
    MiniMaxH3Ref2VAPrepareLayoutStep,
    MiniMaxH3SetTimestepsStep,
    patchify_video_latents,
)
from einops import rearrange

from ...attention.kernels.dense import Kernel
from ...attention.layout import RowLayout
from ..engine import Conditioning
from ..recipe import REFERENCE_CLEAN, Latents, Sigmas
from .blocks import RoutedProcessor

_PATCH = (1, 2, 2)
_VIDEO_TAG = 0
_AUDIO_TAG = 2


def route_attention(transformer: Any, kernel: Kernel) -> None:
    """For running diffusers' own blocks on one of our kernels."""
    for block in transformer.transformer_blocks:
        block.attn.set_processor(RoutedProcessor(kernel))


def packed_layout(conditioning: Conditioning, x: Latents) -> RowLayout:
    _, _, frames, height, width = x.video.shape
    guide_frames = 0 if conditioning.guide is None else conditioning.guide.shape[2]
    grid = (frames, height // _PATCH[1], width // _PATCH[2])
    audio_rows = x.audio[0, 0].numel()
    return RowLayout.packed(
        conditioning.prompt.tags, grid, audio_rows, guide_frames, conditioning.proxies
    )


class Predictor:
    """The network, bound to one pass's conditioning."""

    def __init__(self, transformer: Any, conditioning: Conditioning, device: torch.device) -> None:
        self._transformer = transformer
        self._conditioning = conditioning
        self._device = device
        given = [
            latent for latent in (conditioning.guide, conditioning.reference) if latent is not None
        ]
        self._given = torch.cat([patchify_video_latents(latent, _PATCH) for latent in given])

    def __call__(self, x: Latents, sigmas: Sigmas) -> Latents:
        prompt = self._conditioning.prompt
        given_rows = len(self._given)
        _, _, frames, height, width = x.video.shape
        positions, tags, video, audio, text, reference_rows, _ = (
            MiniMaxH3Ref2VAPrepareLayoutStep.build_ref2va_packed_sequence(
                text_token_tags=prompt.tags,
                references=[SimpleNamespace(kind="video", has_audio=False)],
                condition_latents=[self._conditioning.reference],
                audio_condition_latents=[],
                num_latent_frames=frames,
                latent_height=height,
                latent_width=width,
                num_audio_latents=x.audio.shape[-1],
                patch_size=_PATCH,
                audio_channels=2,
                audio_tag=_AUDIO_TAG,
                video_tag=_VIDEO_TAG,
            )
        )
        # diffusers lays out no guide beside a reference. Its rows have the positions of the target's first ones, and
        # go at the end, because only positions tell rows apart.
        guided = video[reference_rows:given_rows]
        video = torch.cat([len(positions) + torch.arange(len(guided)), video])
        positions = torch.cat([positions, positions[guided]])
        tags = torch.cat([tags, tags[guided]])
        times, time_of_row = MiniMaxH3SetTimestepsStep.build_row_timesteps(
            video_indices=video,
            audio_indices=audio,
            num_condition_video_rows=given_rows,
            num_condition_audio_rows=0,
            num_text_tokens=len(text),
            video_timestep=1 - sigmas.video,
            audio_timestep=1 - sigmas.audio,
            condition_video_timestep=max(1 - sigmas.video, REFERENCE_CLEAN),
            condition_audio_timestep=1.0,
        )
        inputs = {
            "hidden_states": torch.cat([self._given, patchify_video_latents(x.video, _PATCH)])[
                None
            ],
            "audio_hidden_states": rearrange(x.audio, "b c side t -> b (side t) c"),
            "encoder_hidden_states": prompt.states,
            "timestep": times,
            "timestep_indices": time_of_row,
            "token_tags": tags,
            "position_ids": positions,
            "video_indices": video,
            "audio_indices": audio,
            "text_indices": text,
        }
        out = self._transformer(**{name: value.to(self._device) for name, value in inputs.items()})
        target = out.sample[:, given_rows:]
        return Latents(
            rearrange(
                target, "b (t h w) (c p q) -> b c t (h p) (w q)", t=frames, w=width // 2, p=2, q=2
            ),
            rearrange(out.audio_sample, "b (side t) c -> b c side t", side=2),
        )
