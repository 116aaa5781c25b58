"""Cutting the rows into tiles, and the tiles that each one always keeps.

The tiles that ask queries in one call, and how many keys each may keep.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import groupby, product

import torch
from torch import Tensor

from ..layout import AlignedVideos, Grid, GuideRows, RowRanges

COLOUR_BITS = 9
SCENERY = 0.25
"""A colour on a larger share of the rows than this is a sky or a floor, not an entity."""
_DEEPEST = 8


def tile_size(grid: Grid) -> int:
    """Kernels run best on 256 rows. A small video would have too few of those to choose among."""
    return 256 if math.prod(grid) >= 64 * 256 else 128


@cache
def _slab(depth: int, height: int, width: int, size: int) -> tuple[float, int, int]:
    """The best way to cut `depth` frames into boxes: its cost, and the parts down and across.

    A kernel pays for a whole tile however full it is, so the cost is their number, with a penalty for thin ones.
    """
    cuts = []
    for rows in range(1, min(height, size // depth) + 1):
        down = math.ceil(height / rows)
        across = math.ceil(width / (size // (depth * rows)))
        cuts.append(
            (down * across * (2 + 1 / depth + down / height + across / width), down, across)
        )
    return min(cuts)


def cut(grid: Grid, size: int) -> Tensor:
    """[*grid]: the number of each row's tile. Tiles are boxes of at most `size` rows, in slabs of whole frames."""
    frames, height, width = grid
    best: list[tuple[float, list[int]]] = [(0, [])]
    for count in range(1, frames + 1):
        depths = range(1, min(count, size, _DEEPEST) + 1)
        best.append(
            min(
                (best[count - d][0] + _slab(d, height, width, size)[0], [d, *best[count - d][1]])
                for d in depths
            )
        )
    slabs = []
    tiles = 0
    for depth in sorted(best[frames][1], reverse=True):
        _, down, across = _slab(depth, height, width, size)
        numbers = (torch.arange(height) * down // height)[:, None] * across + torch.arange(
            width
        ) * across // width
        slabs.append((tiles + numbers).expand(depth, -1, -1))
        tiles += down * across
    return torch.cat(slabs)


class Tiling:
    """Every row is in one tile. The reference and the target are cut alike, so each tile has a twin."""

    def __init__(self, rows: int, videos: AlignedVideos, size: int) -> None:
        self.size = size
        self.tile_of = torch.full((rows,), -1)
        self.colours = torch.zeros(rows, dtype=torch.long)
        """[rows]: the entities' colours, as bits."""
        frames = videos.grid[0]
        entities = _entities(videos)
        placed = [
            self._add_video(video, entities)
            for video in (
                GuideRows(videos.reference, frames, 0),
                GuideRows(videos.target, frames, 0),
                *videos.guides,
            )
        ]
        start = 0
        for tag, run in groupby(videos.tags.tolist()):
            length = len(list(run))
            if tag == 0:
                self._add_run(torch.arange(start, start + length))
            start += length
        self.routed = self._count
        """The tiles from this one on hold the caption and the sound, which are exact as keys and as queries."""
        self._add_run((self.tile_of < 0).nonzero()[:, 0])

        self.lengths = self.tile_of.bincount()
        slot = torch.arange(size).minimum(self.lengths[:, None] - 1)
        self.rows = self.tile_of.argsort(stable=True)[
            (self.lengths.cumsum(0) - self.lengths)[:, None] + slot
        ]
        """[tiles, size]: each tile's rows, the last repeated to fill it."""
        self.forced = (
            self._touching(placed) | self._same_colour() | torch.eye(self._count, dtype=torch.bool)
        )
        """[query tiles, key tiles]"""
        self.forced[:, self.routed :] = self.forced[self.routed :] = True

    @property
    def _count(self) -> int:
        return int(self.tile_of.max()) + 1

    def _add_video(self, video: GuideRows, entities: Tensor) -> Tensor:
        """Returns its tiles' numbers on the target's grid, and -1 where it does not reach."""
        shown = slice(video.first, video.first + video.frames)
        placed = torch.full(entities.shape, -1)
        placed[shown] = self._count + cut(
            (video.frames, entities.shape[1], entities.shape[2]), self.size
        )
        rows = slice(video.start, video.start + placed[shown].numel())
        self.tile_of[rows] = placed[shown].flatten()
        self.colours[rows] = entities[shown].flatten()
        return placed

    def _add_run(self, rows: Tensor) -> None:
        if len(rows):
            self.tile_of[rows] = self._count + torch.arange(len(rows)) * math.ceil(
                len(rows) / self.size
            ) // len(rows)

    def _touching(self, placed: list[Tensor]) -> Tensor:
        """Tiles that lie at the same place or share a face, within a video or between two."""
        links = torch.zeros(
            self._count + 1, self._count + 1, dtype=torch.bool
        )  # -1 lands in the spare row
        for one, other in product(placed, repeat=2):
            links[one, other] = True
            for axis, side in enumerate(one.shape):
                links[one.narrow(axis, 0, side - 1), other.narrow(axis, 1, side - 1)] = True
        return (links | links.T)[:-1, :-1]

    def _same_colour(self) -> Tensor:
        shows = (
            (self.colours[self.rows][..., None] >> torch.arange(COLOUR_BITS) & 1).amax(1).float()
        )
        return shows @ shows.T > 0


def _entities(videos: AlignedVideos) -> Tensor:
    if videos.proxies is None:
        return torch.zeros(videos.grid, dtype=torch.long)
    proxies = videos.proxies.long().cpu()
    small = [bit for bit in range(COLOUR_BITS) if (proxies >> bit & 1).float().mean() <= SCENERY]
    return proxies & sum(1 << bit for bit in small)


class QueryTiles:
    """q holds only the rows that ask. A *place* is an index into those."""

    def __init__(
        self, tiling: Tiling, asking: RowRanges, densities: Sequence[float], device: torch.device
    ) -> None:
        rows = torch.cat([torch.arange(span.start, span.stop) for span in asking])
        place = torch.full_like(tiling.tile_of, -1).index_put((rows,), torch.arange(len(rows)))
        tiles = (place[tiling.rows[: tiling.routed, 0]] >= 0).nonzero()[:, 0]
        places = place[tiling.rows[tiles]]
        lengths = tiling.lengths[tiles]
        forced = tiling.forced[tiles]
        live = torch.arange(tiling.size) < lengths[:, None]
        routed = tiling.tile_of[rows] < tiling.routed
        on_proxy = tiling.colours[rows] > 0

        self.pairs = len(rows) * len(place)
        self.exact_pairs = int((~routed).sum()) * len(place)
        forced_keys = (forced * tiling.lengths).sum(1)

        def density(keys: int) -> float:
            return (
                self.exact_pairs + int((lengths * forced_keys.clamp_min(keys)).sum())
            ) / self.pairs

        self.least_density = density(0)
        # A tile that must keep more than its share does so at the others' expense.
        shares = [
            max(0, bisect_right(range(len(place) + 1), wanted, key=density) - 1)
            for wanted in densities
        ]
        self.budgets = torch.stack([forced_keys.clamp_min(share) for share in shares]).to(device)
        """[densities, tiles]: the key rows that each tile may keep."""
        self.places = places.flatten().to(device)
        self.lengths = lengths.to(device)
        self.forced = forced.to(device)
        slots = torch.zeros_like(rows).index_put((places[live],), live.flatten().nonzero()[:, 0])
        self.slots = slots.to(device)
        """For each routed place, where it lies among the tiles' rows."""
        self.exact, self.proxy, self.plain = (
            _where(chosen, device) for chosen in (~routed, on_proxy, routed & ~on_proxy)
        )


def _where(chosen: Tensor, device: torch.device) -> Tensor:
    return chosen.nonzero()[:, 0].to(device)
