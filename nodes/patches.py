"""What we change on a clone of the model: where its attention goes, and how much memory it is thought to need."""

import math
from collections.abc import Callable
from typing import Any

from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ..anygamerenderer.attention.dispatch import Dispatcher
from ..anygamerenderer.attention.kernels import AUTO
from ..anygamerenderer.errors import InputError
from ..anygamerenderer.progress import Progress

_SLOT = "optimized_attention_override"
_KEY = "anygamerenderer"


class RoutedAttention:
    """ComfyUI has one slot for an attention patch. Another node's stays in charge, with ours as its plain attention."""

    def __init__(self, dispatcher: Dispatcher, other: Callable[..., Tensor] | None) -> None:
        self.dispatcher, self.other = dispatcher, other

    @staticmethod
    def of(model: Any) -> "RoutedAttention | None":
        patch = model.model_options["transformer_options"].get(_SLOT)
        return patch if isinstance(patch, RoutedAttention) else None

    def __call__(self, stock: Callable[..., Tensor], *args: Any, **options: Any) -> Tensor:
        def attend(q: Tensor, k: Tensor, v: Tensor, heads: int, mask: Tensor | None = None, **kwargs: Any) -> Tensor:
            if mask is not None or kwargs.get("scale") is not None or not kwargs.get("skip_reshape"):
                return stock(q, k, v, heads, mask=mask, **kwargs)  # not one of H3's own calls
            out = self.dispatcher(q, k, v)
            return out if kwargs.get("skip_output_reshape") else out.transpose(1, 2).flatten(2)

        return self.other(attend, *args, **options) if self.other else attend(*args, **options)


def _given_values(cond: dict[str, Any]) -> int:
    given = [*cond.get("minimax_refs", ()), *cond.get("minimax_keyframes", ())]
    return sum(item["latent"].numel() for item in given if item.get("latent") is not None)


def count_reference(executor: Any, model: Any, shape: Any, conds: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
    """ComfyUI leaves room for activations by the target's size alone, which is under half of the rows here."""
    extra = max((_given_values(cond) for group in conds.values() for cond in group or ()), default=0)
    return executor(model, (shape[0], 1, math.prod(shape[1:]) + extra), conds, *args, **kwargs)


def patch_model(model: Any, kernel: str, progress: Progress) -> tuple[Any, Dispatcher]:
    ours = RoutedAttention.of(model)
    other = ours.other if ours else model.model_options["transformer_options"].get(_SLOT)
    if other and kernel != AUTO:
        raise InputError(f"Another node already replaces this model's attention, so {kernel} may not run. Remove one.")
    if other:
        progress.warn("Another node's attention patch is kept. Our kernel gets only the calls that it passes on.")
    dispatcher = Dispatcher(kernel, progress)
    dispatcher.check_available(model.load_device, model.model.get_dtype_inference())
    patched = model.clone()
    patched.model_options["transformer_options"][_SLOT] = RoutedAttention(dispatcher, other)
    patched.remove_wrappers_with_key(WrappersMP.PREPARE_SAMPLING, _KEY)
    patched.add_wrapper_with_key(WrappersMP.PREPARE_SAMPLING, _KEY, count_reference)
    return patched, dispatcher
