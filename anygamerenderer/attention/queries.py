"""The tiles that ask queries in one call, and how many keys each may keep."""

from bisect import bisect_right
from collections.abc import Sequence

import torch
from torch import Tensor

from .layout import Spans
from .tiles import Tiling


class Queries:
    """q holds only the rows that ask. A *place* is an index into those."""

    def __init__(self, tiling: Tiling, asking: Spans, densities: Sequence[float], device: torch.device) -> None:
        rows = torch.cat([torch.arange(span.start, span.stop) for span in asking])
        place = torch.full_like(tiling.tile_of, -1).index_put((rows,), torch.arange(len(rows)))
        tiles = (place[tiling.rows[: tiling.routed, 0]] >= 0).nonzero()[:, 0]
        places, lengths, forced = place[tiling.rows[tiles]], tiling.lengths[tiles], tiling.forced[tiles]
        live = torch.arange(tiling.size) < lengths[:, None]
        routed, on_proxy = tiling.tile_of[rows] < tiling.routed, tiling.colours[rows] > 0

        self.pairs = len(rows) * len(place)
        self.exact_pairs = int((~routed).sum()) * len(place)
        forced_keys = (forced * tiling.lengths).sum(1)

        def density(keys: int) -> float:
            return (self.exact_pairs + int((lengths * forced_keys.clamp_min(keys)).sum())) / self.pairs

        self.least_density = density(0)
        # A tile that must keep more than its share does so at the others' expense.
        shares = [max(0, bisect_right(range(len(place) + 1), wanted, key=density) - 1) for wanted in densities]
        self.budgets = torch.stack([forced_keys.clamp_min(share) for share in shares]).to(device)
        """[densities, tiles]: the key rows that each tile may keep."""
        self.places, self.lengths, self.forced = places.flatten().to(device), lengths.to(device), forced.to(device)
        slots = torch.zeros_like(rows).index_put((places[live],), live.flatten().nonzero()[:, 0])
        self.slots = slots.to(device)
        """For each routed place, where it lies among the tiles' rows."""
        self.exact, self.proxy, self.plain = (
            _where(chosen, device) for chosen in (~routed, on_proxy, routed & ~on_proxy)
        )


def _where(chosen: Tensor, device: torch.device) -> Tensor:
    return chosen.nonzero()[:, 0].to(device)
