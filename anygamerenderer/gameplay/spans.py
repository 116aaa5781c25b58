"""Solids as *spans*: runs of samples in one row, along which nearness (1 / depth) and shade change evenly.

Every solid is convex, so it meets a row in one interval, which is solved for. A curved one is then cut into a few
straight pieces; its outline stays exact.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .look import lit
from .outlines import Balls, Outlines
from .screen import COLUMNS, ROWS, Interval, Screen, spread

BACKDROP = -1


class Spans(NamedTuple):
    solid: Tensor
    """An index into the outlines' solids, or BACKDROP."""
    row: Tensor
    start: Tensor
    stop: Tensor
    nearness: Tensor
    """At `start`."""
    nearing: Tensor
    """Its change from one sample to the next."""
    shade: Tensor
    shading: Tensor

    def take(self, index: Tensor) -> "Spans":
        return Spans(*(column.index_select(0, index) for column in self))

    def nearness_at(self, index: Tensor, column: Tensor) -> Tensor:
        start, nearness, nearing = (part.index_select(0, index) for part in (self.start, self.nearness, self.nearing))
        return nearness + nearing * (column - start)


class Band:
    """Makes the spans of some rows of samples."""

    def __init__(self, outlines: Outlines, screen: Screen, rows: range) -> None:
        self._outlines, self._screen, self._rows = outlines, screen, rows
        edges = screen.size.height * ROWS / 2 - 0.5 - outlines.heights * screen.focal * ROWS
        self._bounds = (np.floor(edges) + np.array([0, 2])).clip(rows.start, rows.stop).astype(np.int64)

    def spans(self, ground_nearness: Tensor) -> Spans:
        """The backdrop has a span the width of every row, so each sample is in at least one."""
        row = self._screen.count(self._rows.start, self._rows.stop)
        zero, flat = torch.zeros_like(row), torch.zeros_like(ground_nearness)
        backdrop = Spans(zero + BACKDROP, row, zero, zero + self._screen.columns, ground_nearness, flat, flat, flat)
        parts = [backdrop, *self._faces(), *self._spheres(), *self._cylinders()]
        return Spans(*(torch.cat(columns) for columns in zip(*parts, strict=True)))

    def _by_row(self, solid: NDArray[np.int64]) -> tuple[Tensor, Tensor, Tensor]:
        """Each of these solids in each row that it can reach: its place in `solid`, the row, and the row's `up`."""
        first, stop = self._screen.tensor(self._bounds[solid]).T
        which, row = spread(first, stop - first)
        return which, row, self._screen.up(row)

    def _pick(self, array: NDArray[np.generic], which: Tensor) -> Tensor:
        return self._screen.tensor(array).index_select(0, which)

    def _faces(self) -> Iterator[Spans]:
        faces = self._outlines.faces
        which, row, up = self._by_row(faces.solid)
        if len(which):
            inside = self._screen.within_edges(self._pick(faces.edges, which), up)
            yield self._flat(faces.solid, faces.nearness, faces.facing, which, row, inside)

    def _spheres(self) -> Iterator[Spans]:
        spheres = self._outlines.spheres
        which, row, up = self._by_row(spheres.solid)
        if len(which):
            cones = spheres.ray.copy()
            cones[:, 0] /= -np.sqrt(spheres.distance**2 - 1)[:, None]
            yield self._curved(spheres, which, row, self._screen.within_cone(self._pick(cones, which), up))

    def _cylinders(self) -> Iterator[Spans]:
        screen, (sides, edges, discs, cap_seen, cap_nearness, cap_facing) = self._screen, self._outlines.cylinders
        which, row, up = self._by_row(sides.solid)
        if not len(which):
            return
        cap, far_cap = (screen.within_cone(self._pick(discs[:, end], which), up) for end in (0, 1))
        parts = cap, far_cap, screen.within_edges(self._pick(edges, which), up)
        start = torch.stack([torch.where(low < high, low, screen.columns) for low, high in parts]).amin(0)
        stop = torch.stack([torch.where(low < high, high, 0) for low, high in parts]).amax(0)
        capped = self._pick(cap_seen, which) & (cap[0] < cap[1])
        cap = torch.where(capped, cap[0], stop), torch.where(capped, cap[1], stop)
        yield self._flat(sides.solid, cap_nearness, cap_facing, which, row, cap)
        stops = torch.cat([cap[0], stop]) * self._pick(sides.distance > 1 + 1e-6, which).repeat(2)
        yield self._curved(sides, which.repeat(2), row.repeat(2), (torch.cat([start, cap[1]]), stops))

    def _flat(
        self,
        solid: NDArray[np.int64],
        nearness: NDArray[np.float64],
        facing: NDArray[np.float64],
        which: Tensor,
        row: Tensor,
        inside: Interval,
    ) -> Spans:
        which, row, start, stop = _filled(which, row, inside)
        across, upward, ahead = self._pick(nearness, which).T
        first = across * self._screen.right(start) + upward * self._screen.up(row) + ahead
        shade, nearing = lit(self._pick(facing, which)), across / (self._screen.focal * COLUMNS)
        return Spans(self._pick(solid, which), row, start, stop, first, nearing, shade, torch.zeros_like(shade))

    def _curved(self, balls: Balls, which: Tensor, row: Tensor, inside: Interval) -> Spans:
        which, row, start, stop = _filled(which, row, inside)
        # Pieces that turn by equal angles, and as many as keep the depth right to about half a pixel.
        pieces = ((stop - start) / COLUMNS).sqrt().ceil().long()
        run, knot = spread(torch.zeros_like(pieces), pieces + 1)
        which, row, start, stop, pieces = (part.index_select(0, run) for part in (which, row, start, stop, pieces))
        column = start + ((stop - start) * (0.5 - 0.5 * (math.pi * knot / pieces).cos())).round().long()

        forms, distance = self._pick(balls.ray, which).permute(1, 2, 0), self._pick(balls.distance, which)
        ray = forms[:, 0] * self._screen.right(column) + forms[:, 1] * self._screen.up(row) + forms[:, 2]
        beyond = self._pick(balls.distance**2 - 1, which)
        root = (ray[0] ** 2 - beyond * (ray[1] ** 2 + ray[2] ** 2)).clamp_min(0).sqrt()
        nearness = ((root - distance * ray[0]) / beyond).clamp_min(1e-9)
        normal = forms[0] * (distance * nearness + ray[0]) + forms[1] * ray[1] + forms[2] * ray[2]
        facing = sum(part * light for part, light in zip(normal, self._outlines.light.tolist(), strict=True))
        shade = lit(facing / (normal[0] ** 2 + normal[1] ** 2 + normal[2] ** 2).sqrt().clamp_min(1e-20))

        length = column.diff()
        nearing, shading = nearness.diff() / length, shade.diff() / length
        spans = Spans(self._pick(balls.solid, which), row, column, column[1:], nearness, nearing, shade, shading)
        return spans.take(((knot[1:] > 0) & (length > 0)).nonzero()[:, 0])


def _filled(which: Tensor, row: Tensor, inside: Interval) -> Iterator[Tensor]:
    kept = (inside[0] < inside[1]).nonzero()[:, 0]
    return (part.index_select(0, kept) for part in (which, row, *inside))
