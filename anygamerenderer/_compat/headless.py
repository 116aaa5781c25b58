"""Adapters for callers of `render.headless` as it was released: diffusers' own blocks on one of our kernels."""

from collections.abc import Callable
from typing import Any

from diffusers.models.transformers.transformer_minimax_h3 import MiniMaxH3AttnProcessor
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from ..attention.kernels.dense import Kernel


class _Routed(TorchFunctionMode):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self._kernel = kernel

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func is not scaled_dot_product_attention:
            return func(*args, **kwargs)
        named = [kwargs[name] for name in ("query", "key", "value")[len(args) :]]
        return self._kernel(*args[:3], *named)


class RoutedProcessor(MiniMaxH3AttnProcessor):
    """diffusers' attention, with its SDPA call redirected to a kernel."""

    _attention_backend = "native"

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        with _Routed(self._kernel):
            return super().__call__(*args, **kwargs)


def route_attention(transformer: Any, kernel: Kernel) -> None:
    for block in transformer.transformer_blocks:
        block.attn.set_processor(RoutedProcessor(kernel))
