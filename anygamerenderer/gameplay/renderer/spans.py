"""Where each surface crosses each row of samples. Every solid is convex, so that is one interval.

Solids as *spans*: runs of samples in one row, along which nearness (1 / depth) and shade change evenly.

A curved surface is cut into a few straight pieces, and its outline stays exact.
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

_CELL = 16 * COLUMNS
_MARGIN = 1.01  # more than any bias that settles surfaces which coincide


class Crossings(NamedTuple):
    which: Tensor
    """An index into their surfaces."""
    solid: Tensor
    row: Tensor
    start: Tensor
    stop: Tensor

    def where(self, kept: Tensor) -> "Crossings":
        index = kept.nonzero()[:, 0]
        return Crossings(*(column.index_select(0, index) for column in self))


Crossed = tuple[Planes | Balls, Crossings]


def crossings(outlines: Outlines, screen: Screen, rows: range) -> Iterator[Crossed]:
    edges = screen.size.height * ROWS / 2 - 0.5 - outlines.heights * screen.focal * ROWS
    bounds = (np.floor(edges) + np.array([0, 2])).clip(rows.start, rows.stop).astype(np.int64)
    faces = outlines.faces
    spheres = outlines.spheres
    cylinders = outlines.cylinders
    for solid, cross in (
        (faces.planes.solid, partial(_faces, faces)),
        (spheres.solid, partial(_spheres, spheres)),
        (cylinders.sides.solid, partial(_cylinders, cylinders)),
    ):
        first, stop = screen.tensor(bounds[solid]).T
        which, row = spread(first, stop - first)
        if len(which):
            for surfaces, inside in cross(screen, which, screen.up(row)):
                found = Crossings(which, screen.pick(solid, which), row, *inside)
                yield surfaces, found.where(found.start < found.stop)


_Found = Iterator[tuple[Planes | Balls, Interval]]


def _faces(faces: Faces, screen: Screen, which: Tensor, up: Tensor) -> _Found:
    yield faces.planes, screen.within_edges(screen.pick(faces.edges, which), up)


def _spheres(spheres: Balls, screen: Screen, which: Tensor, up: Tensor) -> _Found:
    cones = spheres.ray.copy()
    cones[:, 0] /= -np.sqrt(spheres.distance**2 - 1)[:, None]
    yield spheres, screen.within_cone(screen.pick(cones, which), up)


def _cylinders(cylinders: Cylinders, screen: Screen, which: Tensor, up: Tensor) -> _Found:
    """The outline is that of two discs and the rectangle between them. The side is what the cap leaves of it."""
    cap, far_cap = (
        screen.within_cone(screen.pick(cylinders.discs[:, end], which), up) for end in (0, 1)
    )
    parts = cap, far_cap, screen.within_edges(screen.pick(cylinders.edges, which), up)
    start = torch.stack([torch.where(low < high, low, screen.columns) for low, high in parts]).amin(
        0
    )
    stop = torch.stack([torch.where(low < high, high, 0) for low, high in parts]).amax(0)
    capped = screen.pick(cylinders.cap_seen, which) & (cap[0] < cap[1])
    cap = torch.where(capped, cap[0], stop), torch.where(capped, cap[1], stop)
    outside = screen.pick(cylinders.sides.distance > 1 + 1e-6, which)
    yield cylinders.caps, cap
    yield cylinders.sides, (start, cap[0] * outside)
    yield cylinders.sides, (cap[1], stop * outside)


def without_hidden(
    crossed: list[Crossed], outlines: Outlines, screen: Screen, rows: range
) -> list[Crossed]:
    """A quick first cut: drop what, in each cell that it touches, is wholly behind something that fills the cell."""
    cells = screen.columns // _CELL + 1
    (nearest, farthest) = screen.tensor(outlines.depths).T
    horizon = torch.full((len(rows) * cells,), torch.inf, device=screen.device)
    for _, found in crossed:
        first = -(-found.start // _CELL)
        stop = (found.stop + (found.stop == screen.columns) * _CELL) // _CELL
        run, cell = spread((found.row - rows.start) * cells + first, (stop - first).clamp_min(0))
        horizon.scatter_reduce_(
            0, cell, farthest.index_select(0, found.solid).index_select(0, run), "amin"
        )
    kept = []
    for surfaces, found in crossed:
        first = found.start // _CELL
        last = (found.stop - 1) // _CELL
        run, cell = spread((found.row - rows.start) * cells + first, last + 1 - first)
        open_to = horizon.new_zeros(len(first)).scatter_reduce_(
            0, run, horizon.index_select(0, cell), "amax"
        )
        kept.append(
            (surfaces, found.where(nearest.index_select(0, found.solid) <= open_to * _MARGIN))
        )
    return kept


BACKDROP = -1


class ScanlineSpans(NamedTuple):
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

    def take(self, index: Tensor) -> "ScanlineSpans":
        return ScanlineSpans(*(column.index_select(0, index) for column in self))

    def nearness_at(self, index: Tensor, column: Tensor) -> Tensor:
        start, nearness, nearing = (
            part.index_select(0, index) for part in (self.start, self.nearness, self.nearing)
        )
        return nearness + nearing * (column - start)


def spans_of(
    crossed: list[Crossed], screen: Screen, rows: range, ground_nearness: Tensor, light: Doubles
) -> ScanlineSpans:
    """The backdrop has a span the width of every row, so each sample is in at least one."""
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
            parts.append(_flat(surfaces, found, screen))
        elif len(found.row):
            parts.append(_curved(surfaces, found, screen, light))
    return ScanlineSpans(*(torch.cat(columns) for columns in zip(*parts, strict=True)))


def _flat(planes: Planes, found: Crossings, screen: Screen) -> ScanlineSpans:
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


def _curved(balls: Balls, found: Crossings, screen: Screen, light: Doubles) -> ScanlineSpans:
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
