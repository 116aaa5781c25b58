"""diffusers' blocks, cut into the halves that our block function runs, and their attention through our kernels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from diffusers.models.transformers.transformer_minimax_h3 import MiniMaxH3AttnProcessor
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from ...attention.block import QKV, BlockLayers, inputs_of_attention
from ...attention.kernels.dense import Kernel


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
        return self._kernel(
            *args[:3], *(kwargs[name] for name in ("query", "key", "value")[len(args) :])
        )


class RoutedProcessor(MiniMaxH3AttnProcessor):
    """diffusers' own projections, norms and rotation. It has no hook for a kernel, so its SDPA call is redirected."""

    _attention_backend = "native"

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        with _Routed(self._kernel):
            return super().__call__(*args, **kwargs)


class DiffusersLayers:
    def __init__(
        self, block: Any, time: Tensor, kinds: Tensor, rotation: tuple[Tensor, Tensor]
    ) -> None:
        """`kinds` gives each row's line in the modulation tables."""
        self._block = block
        self._kinds = kinds
        self._rotation = rotation
        tables = block.adaln_proj(time)
        self._attention_tables = tables[:3]
        self._mlp_tables = tables[3:]

    def _modulated(self, normed: Tensor, tables: tuple[Tensor, ...], rows: slice) -> Tensor:
        shift, scale, _ = tables
        return normed.mul_((1 + scale)[self._kinds[rows]]).add_(shift[self._kinds[rows]])[None]

    def project(self, x: Tensor, rows: slice) -> QKV:
        attention = self._block.attn
        rotation = tuple(part[rows] for part in self._rotation)
        given = self._modulated(self._block.norm1(x), self._attention_tables, rows)
        return inputs_of_attention(
            lambda kernel: RoutedProcessor(kernel)(attention, given, rotation)
        )

    def finish(self, x: Tensor, attended: Tensor, rows: slice) -> None:
        block = self._block
        kinds = self._kinds[rows]
        x += block.attn.to_out[0](attended).mul_(self._attention_tables[2][kinds])
        x += block.ff(self._modulated(block.norm2(x), self._mlp_tables, rows))[0].mul_(
            self._mlp_tables[2][kinds]
        )


@contextmanager
def replaced_blocks(
    transformer: Any, run: Callable[[int, BlockLayers, Tensor], None]
) -> Iterator[None]:
    """A streamed block already has a `forward` of its own, which is put back."""

    def forward(index: int, block: Any, x: Tensor, *conditions: Any) -> Tensor:
        run(index, DiffusersLayers(block, *conditions), x[0])
        return x

    before = [(block, vars(block).get("forward")) for block in transformer.transformer_blocks]
    for index, (block, _) in enumerate(before):
        block.forward = partial(forward, index, block)
    try:
        yield
    finally:
        for block, own in before:
            del block.forward
            if own:
                block.forward = own
