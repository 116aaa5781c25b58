"""The guard: a few query rows are also computed densely, and show how far each head's sparse result is off."""

import math

import torch
from torch import Tensor

from .queries import Queries

SHARE = 0.005
FEWEST_ROWS = 64
_STRIDE = 7919
"""How far the sample moves from one call to the next."""


class Sample:
    """Proxy rows first, up to half of the sample, and the rest spread over all other rows.

    The two are judged apart, so that an error on a small entity cannot hide in the scenery's average.
    """

    def __init__(self, queries: Queries, turn: int) -> None:
        count = max(FEWEST_ROWS, math.ceil(SHARE * len(queries.slots)))
        proxy = _spread(queries.proxy, count // 2, turn)
        self.places = torch.cat([proxy, _spread(queries.plain, count - len(proxy), turn)])
        self.slots = queries.slots[self.places]
        self._on_proxy = torch.arange(len(self.places), device=proxy.device) < len(proxy)

    def errors(self, got: Tensor, truth: Tensor, rows: slice = slice(None)) -> list[float]:
        """Each head's relative L2 error: the worse of the two groups'. `got` is [heads, `rows` of the sample, dim]."""
        truth = truth[:, rows].float()
        groups = torch.stack([self._on_proxy[rows], ~self._on_proxy[rows]], dim=1).float()
        wrong, whole = (got.float() - truth).square().sum(-1) @ groups, truth.square().sum(-1) @ groups
        return (wrong / whole.clamp_min(1e-30)).sqrt().amax(1).tolist()


def _spread(places: Tensor, count: int, turn: int) -> Tensor:
    if count >= len(places):
        return places
    return places[(torch.arange(count, device=places.device) * len(places) // count + turn * _STRIDE) % len(places)]
