"""From solids' outlines to spans, row by row.

A *crossing* is where a surface crosses a row of samples. Every solid is convex, so that is one
interval. Crossings that are plainly hidden are dropped, and the rest become *spans*: runs of
samples along which nearness (1 / depth) and shade change evenly. A curved surface is cut into a few
straight spans, and its outline stays exact.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .look import lit
from .outlines import Balls, Cylinders, Faces, Outlines, Planes
from .screen import COLUMNS, ROWS, Interval, Screen, spread
from .solids import Doubles

BACKDROP = -1
"""The `solid` of a span of the ground or the sky."""

_CELL = 16 * COLUMNS  # samples across one cell of the quick test for hidden crossings
_MARGIN = 1.01  # more than any bias that settles surfaces which coincide


class Crossings(NamedTuple):
    """Intervals of samples, each where one surface crosses one row."""

    which: Tensor
    """An index into their surfaces."""
    solid: Tensor
    row: Tensor
    start: Tensor
    stop: Tensor

    def where(self, kept: Tensor) -> "Crossings":
        index = kept.nonzero()[:, 0]
        return Crossings(*(column.index_select(0, index) for column in self))


class ScanlineSpans(NamedTuple):
    """Runs of samples in one row each, along which nearness and shade change evenly."""

    solid: Tensor
    """An index into the outlines' solids, or BACKDROP."""
    row: Tensor
    start: Tensor
    stop: Tensor
    nearness: Tensor
    """The nearness at `start`."""
    nearing: Tensor
    """The change in nearness from one sample to the next."""
    shade: Tensor
    """The grey at `start`."""
    shading: Tensor
    """The change in shade from one sample to the next."""

    def take(self, index: Tensor) -> "ScanlineSpans":
        return ScanlineSpans(*(column.index_select(0, index) for column in self))

    def nearness_at(self, index: Tensor, column: Tensor) -> Tensor:
        """The nearness of each span in `index`, at its sample in `column`."""
        start = self.start.index_select(0, index)
        nearness = self.nearness.index_select(0, index)
        nearing = self.nearing.index_select(0, index)
        return nearness + nearing * (column - start)


Crossed = tuple[Planes | Balls, Crossings]
"""Surfaces of one kind, with their crossings."""

_Intervals = Iterator[tuple[Planes | Balls, Interval]]


def crossings(outlines: Outlines, screen: Screen, rows: range) -> Iterator[Crossed]:
    """Where the outlines' surfaces cross `rows`, one kind of surface at a time."""
    edges = screen.size.height * ROWS / 2 - 0.5 - outlines.heights * screen.focal * ROWS
    bounds = (np.floor(edges) + np.array([0, 2])).clip(rows.start, rows.stop).astype(np.int64)
    faces = outlines.faces
    spheres = outlines.spheres
    cylinders = outlines.cylinders
    for solid, cross in (
        (faces.planes.solid, partial(_cross_faces, faces)),
        (spheres.solid, partial(_cross_spheres, spheres)),
        (cylinders.sides.solid, partial(_cross_cylinders, cylinders)),
    ):
        first, stop = screen.tensor(bounds[solid]).T
        which, row = spread(first, stop - first)
        if len(which):
            for surfaces, inside in cross(screen, which, screen.up(row)):
                found = Crossings(which, screen.pick(solid, which), row, *inside)
                yield surfaces, found.where(found.start < found.stop)


def _cross_faces(faces: Faces, screen: Screen, which: Tensor, up: Tensor) -> _Intervals:
    yield faces.planes, screen.within_edges(screen.pick(faces.edges, which), up)


def _cross_spheres(spheres: Balls, screen: Screen, which: Tensor, up: Tensor) -> _Intervals:
    cones = spheres.ray.copy()
    cones[:, 0] /= -np.sqrt(spheres.distance**2 - 1)[:, None]
    yield spheres, screen.within_cone(screen.pick(cones, which), up)


def _cross_cylinders(cylinders: Cylinders, screen: Screen, which: Tensor, up: Tensor) -> _Intervals:
    """The intervals of each cylinder's nearer cap, and of its side to the left and right of that.

    The outline is that of two discs and the rectangle between them. The side is what the cap leaves
    of it.
    """
    cap = screen.within_cone(screen.pick(cylinders.discs[:, 0], which), up)
    far_cap = screen.within_cone(screen.pick(cylinders.discs[:, 1], which), up)
    rectangle = screen.within_edges(screen.pick(cylinders.edges, which), up)
    parts = cap, far_cap, rectangle
    starts = [torch.where(low < high, low, screen.columns) for low, high in parts]
    stops = [torch.where(low < high, high, 0) for low, high in parts]
    start = torch.stack(starts).amin(0)
    stop = torch.stack(stops).amax(0)
    capped = screen.pick(cylinders.cap_seen, which) & (cap[0] < cap[1])
    cap = torch.where(capped, cap[0], stop), torch.where(capped, cap[1], stop)
    outside = screen.pick(cylinders.sides.distance > 1 + 1e-6, which)
    yield cylinders.caps, cap
    yield cylinders.sides, (start, cap[0] * outside)
    yield cylinders.sides, (cap[1], stop * outside)


def without_hidden(
    crossed: list[Crossed], outlines: Outlines, screen: Screen, rows: range
) -> list[Crossed]:
    """Drop the crossings that are plainly hidden, as a quick first cut.

    One is dropped if, in each cell that it touches, it is wholly behind something that fills the
    cell.
    """
    cells = screen.columns // _CELL + 1
    nearest, farthest = screen.tensor(outlines.depths).T
    horizon = torch.full((len(rows) * cells,), torch.inf, device=screen.device)
    for _, found in crossed:
        first = -(-found.start // _CELL)
        stop = (found.stop + (found.stop == screen.columns) * _CELL) // _CELL
        run, cell = spread((found.row - rows.start) * cells + first, (stop - first).clamp_min(0))
        depth = farthest.index_select(0, found.solid).index_select(0, run)
        horizon.scatter_reduce_(0, cell, depth, "amin")
    kept = []
    for surfaces, found in crossed:
        first = found.start // _CELL
        last = (found.stop - 1) // _CELL
        run, cell = spread((found.row - rows.start) * cells + first, last + 1 - first)
        farthest_horizon = horizon.new_zeros(len(first))
        farthest_horizon.scatter_reduce_(0, run, horizon.index_select(0, cell), "amax")
        may_be_seen = nearest.index_select(0, found.solid) <= farthest_horizon * _MARGIN
        kept.append((surfaces, found.where(may_be_seen)))
    return kept


def spans_of(
    crossed: list[Crossed], screen: Screen, rows: range, ground_nearness: Tensor, light: Doubles
) -> ScanlineSpans:
    """The crossings as spans. The backdrop gets one across every row, so each sample is in at least one."""
    row = screen.count(rows.start, rows.stop)
    zero = torch.zeros_like(row)
    level = torch.zeros_like(ground_nearness)
    parts = [
        ScanlineSpans(
            zero + BACKDROP, row, zero, zero + screen.columns, ground_nearness, level, level, level
        )
    ]
    for surfaces, found in crossed:
        if isinstance(surfaces, Planes):
            parts.append(_flat_spans(surfaces, found, screen))
        elif len(found.row):
            parts.append(_curved_spans(surfaces, found, screen, light))
    return ScanlineSpans(*(torch.cat(columns) for columns in zip(*parts, strict=True)))


def _flat_spans(planes: Planes, found: Crossings, screen: Screen) -> ScanlineSpans:
    across, upward, ahead = screen.pick(planes.nearness, found.which).T
    nearness = across * screen.right(found.start) + upward * screen.up(found.row) + ahead
    shade = lit(screen.pick(planes.facing, found.which))
    nearing = across / (screen.focal * COLUMNS)
    return ScanlineSpans(
        found.solid,
        found.row,
        found.start,
        found.stop,
        nearness,
        nearing,
        shade,
        torch.zeros_like(shade),
    )


def _curved_spans(balls: Balls, found: Crossings, screen: Screen, light: Doubles) -> ScanlineSpans:
    # Pieces that turn by equal angles, and as many as keep the depth right to about a pixel.
    pieces = ((found.stop - found.start) / (2 * COLUMNS)).sqrt().ceil().long()
    run, knot = spread(torch.zeros_like(pieces), pieces + 1)
    which, solid, row, start, stop, pieces = (
        part.index_select(0, run) for part in (*found, pieces)
    )
    column = start + ((stop - start) * (0.5 - 0.5 * (math.pi * knot / pieces).cos())).round().long()

    forms = screen.pick(balls.ray, which).permute(1, 2, 0).contiguous()
    distance = screen.pick(balls.distance, which)
    ray = forms[:, 0] * screen.right(column) + forms[:, 1] * screen.up(row) + forms[:, 2]
    beyond = screen.pick(balls.distance**2 - 1, which)
    root = (ray[0] ** 2 - beyond * (ray[1] ** 2 + ray[2] ** 2)).clamp_min(0).sqrt()
    nearness = ((root - distance * ray[0]) / beyond).clamp_min(1e-9)
    normal = forms[0] * (distance * nearness + ray[0]) + forms[1] * ray[1] + forms[2] * ray[2]
    facing = sum(part * share for part, share in zip(normal, light.tolist(), strict=True))
    shade = lit(facing / (normal[0] ** 2 + normal[1] ** 2 + normal[2] ** 2).sqrt().clamp_min(1e-20))

    length = column.diff()
    spans = ScanlineSpans(
        solid,
        row,
        column,
        column[1:],
        nearness,
        nearness.diff() / length,
        shade,
        shade.diff() / length,
    )
    return spans.take(((knot[1:] > 0) & (length > 0)).nonzero()[:, 0])
