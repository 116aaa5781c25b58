"""What we change on a clone of the model: who runs its blocks and attention, and the memory it is thought to need."""

import math
from collections.abc import Callable
from contextlib import closing
from typing import Any

from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ...anygamerenderer.attention.kernels.dense import AUTO
from ...anygamerenderer.attention.kernels.dispatch import Dispatcher
from ...anygamerenderer.attention.record import Tier, describe_fast
from ...anygamerenderer.attention.tuning import Tuning
from ...anygamerenderer.errors import InputError
from ...anygamerenderer.progress import Progress, log
from .blocks import ATTENTION_SLOT
from .models import compute_dtype
from .preflight import changed_shifts, changed_sigmas, check_schedule_kind, model_warnings
from .run import SamplerRun

_KEY = "anygamerenderer"
TIER = "anygamerenderer_tier"
"""Among the transformer's options: our own sampler's `Tier` for one pass."""


class RoutedAttention:
    """ComfyUI has one slot for an attention patch. Another node's stays in charge, with ours as its plain attention."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        other: Callable[..., Tensor] | None,
        speed: str,
        tuning: Tuning,
        progress: Progress,
    ) -> None:
        self.dispatcher = dispatcher
        self.other = other
        self.speed = speed
        self.tuning = tuning
        self.progress = progress

    @staticmethod
    def of(model: Any) -> "RoutedAttention | None":
        patch = model.model_options["transformer_options"].get(ATTENTION_SLOT)
        return patch if isinstance(patch, RoutedAttention) else None

    def __call__(self, stock: Callable[..., Tensor], *args: Any, **options: Any) -> Tensor:
        def attend(
            q: Tensor, k: Tensor, v: Tensor, heads: int, mask: Tensor | None = None, **kwargs: Any
        ) -> Tensor:
            if (
                mask is not None
                or kwargs.get("scale") is not None
                or not kwargs.get("skip_reshape")
            ):
                return stock(q, k, v, heads, mask=mask, **kwargs)  # not one of H3's own calls
            out = self.dispatcher(q, k, v)
            return out if kwargs.get("skip_output_reshape") else out.transpose(1, 2).flatten(2)

        return self.other(attend, *args, **options) if self.other else attend(*args, **options)


def _given_values(cond: dict[str, Any]) -> int:
    given = [*cond.get("minimax_refs", ()), *cond.get("minimax_keyframes", ())]
    return sum(item["latent"].numel() for item in given if item.get("latent") is not None)


def count_reference(
    executor: Any, model: Any, shape: Any, conds: dict[str, Any], *args: Any, **kwargs: Any
) -> Any:
    """ComfyUI leaves room for activations by the target's size alone, which is under half of the rows here."""
    extra = max(
        (_given_values(cond) for group in conds.values() for cond in group or ()), default=0
    )
    return executor(model, (shape[0], 1, math.prod(shape[1:]) + extra), conds, *args, **kwargs)


def _check_schedule(executor: Any, *args: Any, **kwargs: Any) -> Any:
    """Before ComfyUI reads it: a node after ours may have replaced it."""
    check_schedule_kind(executor.class_obj.model_patcher)
    return executor(*args, **kwargs)


def _open_run(
    executor: Any,
    guider: Any,
    sigmas: Tensor,
    extra_args: dict[str, Any],
    *args: Any,
    **kwargs: Any,
) -> Any:
    """The options here are this run's own copy."""
    options = extra_args["model_options"]["transformer_options"]
    ours = options.get(ATTENTION_SLOT)
    if not isinstance(ours, RoutedAttention):
        log.warning(
            "AnyGameRenderer: a later node has replaced the model's attention, so Attention (AGR) does nothing."
        )
        return executor(guider, sigmas, extra_args, *args, **kwargs)
    if (
        TIER not in options
    ):  # another pack's sampler, whose model may have been through more nodes since ours
        model = guider.model_patcher
        schedule = changed_shifts(model) or changed_sigmas(sigmas)
        ours.progress.replace_warnings([*model_warnings(model), *([schedule] if schedule else [])])
    tier = options.get(TIER) or Tier(ours.tuning if ours.speed == "fast" else None)
    with closing(SamplerRun(ours.dispatcher, tier, ours.progress, ours.other is not None)) as run:
        options[_KEY] = run
        result = executor(guider, sigmas, extra_args, *args, **kwargs)
    if tier.tuning and run.records and TIER not in options:
        ours.progress.result(describe_fast(run.records))
    return result


def _evaluate(
    executor: Any, x: Any, time: Tensor, text: Tensor, options: dict[str, Any], **more: Any
) -> Any:
    run = options.get(_KEY)
    return (
        run.evaluate(executor, x, time, text, options, **more)
        if run
        else executor(x, time, text, options, **more)
    )


WRAPPERS: dict[str, object] = {
    WrappersMP.OUTER_SAMPLE: _check_schedule,
    WrappersMP.PREPARE_SAMPLING: count_reference,
    WrappersMP.SAMPLER_SAMPLE: _open_run,
    WrappersMP.DIFFUSION_MODEL: _evaluate,
}


def patch_model(
    model: Any, kernel: str, progress: Progress, speed: str = "exact", tuning: Tuning | None = None
) -> tuple[Any, Dispatcher]:
    ours = RoutedAttention.of(model)
    other = ours.other if ours else model.model_options["transformer_options"].get(ATTENTION_SLOT)
    if other and kernel != AUTO:
        raise InputError(
            f"Another node already replaces this model's attention, so {kernel} may not run. Remove one."
        )
    if other:
        progress.warn(
            "Another node's attention patch is kept. Our kernel gets only the calls that it passes on."
        )
    dispatcher = Dispatcher(kernel, progress)
    dispatcher.check_available(model.load_device, compute_dtype(model))
    patched = model.clone()
    patched.model_options["transformer_options"][ATTENTION_SLOT] = RoutedAttention(
        dispatcher, other, speed, tuning or Tuning(), progress
    )
    for kind, wrapper in WRAPPERS.items():
        patched.remove_wrappers_with_key(kind, _KEY)
        patched.add_wrapper_with_key(kind, _KEY, wrapper)
    return patched, dispatcher
