"""Reading each network from disk once, for an engine that renders many times."""

from itertools import chain
from typing import Any

from accelerate.hooks import remove_hook_from_module
from torch import nn

from ...weights.hub_layout import AUDIO_VAE, VIDEO_VAE
from . import memory
from .engine import HeadlessEngine


class KeepingEngine(HeadlessEngine):
    """A headless engine whose idle networks wait in host memory, if it has room for them all."""

    _kept: dict[str, Any] | None = None

    def keep_networks(self, share: float) -> None:
        """`share` is how much of the host's free memory this engine may take."""
        needed = memory.GIB + 1.15 * sum(need.weights for need in self.needs.values())
        free = share * self._free[1]
        if needed <= free:
            self._kept = {}
        elif share:
            self._progress.warn(
                f"Keeping every network loaded takes about {needed / memory.GIB:.0f} GiB of host memory, and there "
                f"is {free / memory.GIB:.0f} GiB. So each render reads them from disk in turn."
            )

    def _network(self, part: str) -> Any:
        if self._kept is None or part in self._loaded:
            return super()._network(part)
        self._loaded = {
            name: network
            for name, network in self._loaded.items()
            if {part, name} <= {VIDEO_VAE, AUDIO_VAE}
        }
        for name in self._kept.keys() - self._loaded.keys():
            to_host(self._kept[name])
        if part in self._kept:
            memory.place(
                self._kept[part], self._device, self.needs[part], memory.gpu_free(self._device)
            )
            self._loaded[part] = self._kept[part]
        self._kept[part] = super()._network(part)
        return self._kept[part]


def to_host(network: nn.Module) -> None:
    """Undo `memory.place`."""
    remove_hook_from_module(network, recurse=True)
    for tensor in chain(network.parameters(), network.buffers()):
        tensor.data = tensor.data.cpu()
