"""Calling diffusers' transformer: its packed rows in and out, and its attention through our dispatcher."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from diffusers.models.transformers.transformer_minimax_h3 import MiniMaxH3AttnProcessor
from diffusers.modular_pipelines.minimax_h3.before_denoise import (
    MiniMaxH3Ref2VAPrepareLayoutStep,
    MiniMaxH3SetTimestepsStep,
    patchify_video_latents,
)
from einops import rearrange
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from ...attention.kernels import Kernel
from ..engine import Conditioning
from ..recipe import REFERENCE_CLEAN, Latents, Sigmas

_PATCH = (1, 2, 2)
_VIDEO_TAG, _AUDIO_TAG = 0, 2


class _Routed(TorchFunctionMode):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self._kernel = kernel

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is not scaled_dot_product_attention:
            return func(*args, **kwargs)
        return self._kernel(*args[:3], *(kwargs[name] for name in ("query", "key", "value")[len(args) :]))


class _RoutedProcessor(MiniMaxH3AttnProcessor):
    """diffusers' own projections, norms and rotation. It has no hook for a kernel, so its SDPA call is redirected."""

    _attention_backend = "native"

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        with _Routed(self._kernel):
            return super().__call__(*args, **kwargs)


def route_attention(transformer: Any, kernel: Kernel) -> None:
    for block in transformer.transformer_blocks:
        block.attn.set_processor(_RoutedProcessor(kernel))


class Predictor:
    """The network, bound to one pass's conditioning."""

    def __init__(self, transformer: Any, conditioning: Conditioning, device: torch.device) -> None:
        self._transformer, self._conditioning, self._device = transformer, conditioning, device
        given = [latent for latent in (conditioning.guide, conditioning.reference) if latent is not None]
        self._given = torch.cat([patchify_video_latents(latent, _PATCH) for latent in given])

    def __call__(self, x: Latents, sigmas: Sigmas) -> Latents:
        prompt, given_rows = self._conditioning.prompt, len(self._given)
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
        positions, tags = torch.cat([positions, positions[guided]]), torch.cat([tags, tags[guided]])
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
            "hidden_states": torch.cat([self._given, patchify_video_latents(x.video, _PATCH)])[None],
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
            rearrange(target, "b (t h w) (c p q) -> b c t (h p) (w q)", t=frames, w=width // 2, p=2, q=2),
            rearrange(out.audio_sample, "b (side t) c -> b c side t", side=2),
        )
