"""Where each surface crosses each row of samples. Every solid is convex, so that is one interval."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .outlines import Balls, Cylinders, Faces, Outlines, Planes
from .screen import COLUMNS, ROWS, Interval, Screen, spread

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
    faces, spheres, cylinders = outlines.faces, outlines.spheres, outlines.cylinders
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
    cap, far_cap = (screen.within_cone(screen.pick(cylinders.discs[:, end], which), up) for end in (0, 1))
    parts = cap, far_cap, screen.within_edges(screen.pick(cylinders.edges, which), up)
    start = torch.stack([torch.where(low < high, low, screen.columns) for low, high in parts]).amin(0)
    stop = torch.stack([torch.where(low < high, high, 0) for low, high in parts]).amax(0)
    capped = screen.pick(cylinders.cap_seen, which) & (cap[0] < cap[1])
    cap = torch.where(capped, cap[0], stop), torch.where(capped, cap[1], stop)
    outside = screen.pick(cylinders.sides.distance > 1 + 1e-6, which)
    yield cylinders.caps, cap
    yield cylinders.sides, (start, cap[0] * outside)
    yield cylinders.sides, (cap[1], stop * outside)


def without_hidden(crossed: list[Crossed], outlines: Outlines, screen: Screen, rows: range) -> list[Crossed]:
    """A quick first cut: drop what, in each cell that it touches, is wholly behind something that fills the cell."""
    cells, (nearest, farthest) = screen.columns // _CELL + 1, screen.tensor(outlines.depths).T
    horizon = torch.full((len(rows) * cells,), torch.inf, device=screen.device)
    for _, found in crossed:
        first, stop = -(-found.start // _CELL), (found.stop + (found.stop == screen.columns) * _CELL) // _CELL
        run, cell = spread((found.row - rows.start) * cells + first, (stop - first).clamp_min(0))
        horizon.scatter_reduce_(0, cell, farthest.index_select(0, found.solid).index_select(0, run), "amin")
    kept = []
    for surfaces, found in crossed:
        first, last = found.start // _CELL, (found.stop - 1) // _CELL
        run, cell = spread((found.row - rows.start) * cells + first, last + 1 - first)
        open_to = horizon.new_zeros(len(first)).scatter_reduce_(0, run, horizon.index_select(0, cell), "amax")
        kept.append((surfaces, found.where(nearest.index_select(0, found.solid) <= open_to * _MARGIN)))
    return kept
