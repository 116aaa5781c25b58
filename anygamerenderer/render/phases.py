"""Counting the units of one phase of a render, also from inside a network's single call."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from torch import Tensor, nn

from ..progress import Progress

T = TypeVar("T")


@dataclass
class Phase:
    """One phase's progress bar. As a context, it starts at 0 and ends full."""

    progress: Progress
    name: str
    total: int = 1
    done: int = 0

    def __enter__(self) -> "Phase":
        self.advance(0)
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind is None and self.done < self.total:
            self.advance(self.total)

    def advance(self, units: int = 1) -> None:
        self.done = min(self.total, self.done + units)
        self.progress.update(self.name, self.done, self.total)

    def counting(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            yield item
            self.advance()

    @contextmanager
    def counting_tiles(self, layer: nn.Module) -> Iterator[None]:
        """Count a unit for each tile that goes through a VAE's `layer`, which may get several in a batch."""

        def count(_: nn.Module, inputs: tuple[Tensor, ...], __: object) -> None:
            self.advance(len(inputs[0]))

        with layer.register_forward_hook(count):
            yield

    @contextmanager
    def counting_layers(self, model: nn.Module) -> Iterator[None]:
        """Count a unit for each layer of `model`'s main stack."""
        layers = main_stack(model)
        self.total = len(layers)
        with ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(layer.register_forward_hook(lambda *_: self.advance()))
            yield


def main_stack(model: nn.Module) -> nn.ModuleList:
    """A transformer's blocks: the list of layers that holds the most weights."""
    stacks: Iterable[nn.ModuleList] = (
        module for module in model.modules() if isinstance(module, nn.ModuleList)
    )
    return max(stacks, key=lambda stack: sum(parameter.numel() for parameter in stack.parameters()))
