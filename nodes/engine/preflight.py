"""What would waste a render, found from the MODEL before it is sampled."""

from typing import Any

import torch
from torch import Tensor

from ...anygamerenderer.errors import InputError
from ...anygamerenderer.render.recipe import AUDIO_SHIFT, VIDEO_SHIFT, schedule
from ...anygamerenderer.weights.catalogue import LORA_FILE
from ...anygamerenderer.weights.few_step import FewStepAdapter
from .applied_loras import BYPASS, applied_loras, our_loras
from .models import fl2va_warning

_SIGMA_TOLERANCE = 1e-3


def model_warnings(model: Any, lora_may_follow: bool = False) -> list[str]:
    """What is wrong with the checkpoint or its LoRA. `lora_may_follow` says that a later node may still apply it."""
    warnings = [fl2va_warning(model), _lora_warning(model, lora_may_follow)]
    return [warning for warning in warnings if warning]


def _lora_warning(model: Any, may_follow: bool) -> str | None:
    ours = our_loras(model)
    active = [lora for lora in ours if lora.strength]
    if len(active) > 1:
        times = "twice" if len(active) == 2 else f"{len(active)} times"
        strength = sum(lora.strength for lora in active)
        return f"The AnyGameRenderer LoRA is applied {times}, to a strength of {strength:g}. Keep one of its loaders."
    if active and active[0].mode == BYPASS and _has_int8_mlp(model):
        return "On int8 weights, Load LoRA (Bypass) leaves out the LoRA of every fc2 layer. Use Apply LoRA (AGR)."
    if active or may_follow:
        return None
    if ours:
        return "The AnyGameRenderer LoRA has a strength of 0, so this is the base model. It was trained at 1."
    remedy = f"Unless it is merged into the checkpoint, add Apply LoRA (AGR) with {LORA_FILE}."
    if applied_loras(model):
        return f"The AnyGameRenderer LoRA is missing: this model has no LoRA applied but others. {remedy}"
    return f"This model has no LoRA applied, so the AnyGameRenderer LoRA is missing. {remedy}"


def _has_int8_mlp(model: Any) -> bool:
    blocks = model.model.diffusion_model.blocks
    return any(
        getattr(block.mlp.fc2, "quant_format", None) == "int8_tensorwise" for block in blocks
    )


def check_schedule_kind(model: Any) -> None:
    """Refuse another model's kind of schedule, on which no sampler can run MiniMax-H3."""
    if not hasattr(model.get_model_object("model_sampling"), "audio_shift"):
        raise InputError(
            "model: another node, such as ModelSamplingSD3, has replaced its schedule with one that has no sigma "
            "shift for the sound. Remove that node: the LoRA's recipe has its own schedule."
        )


def changed_shifts(model: Any) -> str | None:
    """A message if another node has changed the sigma shifts."""
    check_schedule_kind(model)
    sampling = model.get_model_object("model_sampling")
    options = model.model_options["transformer_options"]
    told_to_network = (
        options.get("minimax_h3_sigma_shift_video", VIDEO_SHIFT),
        options.get("minimax_h3_sigma_shift_audio", AUDIO_SHIFT),
    )
    for video, audio in ((sampling.shift, sampling.audio_shift), told_to_network):
        if (video, audio) != (VIDEO_SHIFT, AUDIO_SHIFT):
            return (
                f"Another node has changed the model's schedule: its sigma shifts are {video} and {audio}, and the "
                f"LoRA's recipe has {VIDEO_SHIFT} and {AUDIO_SHIFT}. Remove that node."
            )
    return None


def changed_sigmas(sigmas: Tensor, adapter: FewStepAdapter | None = None) -> str | None:
    """A message if a sampler was given other sigmas than the recipe's. Part of a schedule cannot be judged."""
    given = sigmas.float().cpu()
    if len(given) < 2 or given[0] < 1 - _SIGMA_TOLERANCE or given[-1] > 0:
        return None
    expected = torch.tensor([level.video for level in schedule(len(given) - 1, adapter)])
    if len(given) == len(expected) and torch.allclose(
        given, expected, rtol=0, atol=_SIGMA_TOLERANCE
    ):
        return None
    if adapter:
        return (
            f"The sampler's sigmas are not those of {adapter.part.title}. "
            "Connect this model to Conditioning (AGR), and use its sigmas."
        )
    return "The sampler's sigmas are not the schedule of the LoRA's recipe. Connect the sigmas of Conditioning (AGR)."


def changed_rule(sampler: str | None, adapter: FewStepAdapter | None) -> str | None:
    """A message if the sampler of that name does not step as the adapter was trained to."""
    if adapter is None or sampler == adapter.sampler:
        return None
    return (
        f"The sampler is not {adapter.sampler}, which {adapter.part.title} is made for. "
        "Connect this model to Conditioning (AGR), and use its sampler."
    )
