"""Solids as *spans*: runs of samples in one row, along which nearness (1 / depth) and shade change evenly.

A curved surface is cut into a few straight pieces, and its outline stays exact.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .crossings import Crossed, Crossings
from .look import lit
from .outlines import Balls, Planes
from .screen import COLUMNS, Screen, spread
from .table import Floats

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


def spans_of(crossed: list[Crossed], screen: Screen, rows: range, ground_nearness: Tensor, light: Floats) -> Spans:
    """The backdrop has a span the width of every row, so each sample is in at least one."""
    row = screen.count(rows.start, rows.stop)
    zero, level = torch.zeros_like(row), torch.zeros_like(ground_nearness)
    parts = [Spans(zero + BACKDROP, row, zero, zero + screen.columns, ground_nearness, level, level, level)]
    for surfaces, found in crossed:
        if isinstance(surfaces, Planes):
            parts.append(_flat(surfaces, found, screen))
        elif len(found.row):
            parts.append(_curved(surfaces, found, screen, light))
    return Spans(*(torch.cat(columns) for columns in zip(*parts, strict=True)))


def _flat(planes: Planes, found: Crossings, screen: Screen) -> Spans:
    across, upward, ahead = screen.pick(planes.nearness, found.which).T
    nearness = across * screen.right(found.start) + upward * screen.up(found.row) + ahead
    shade, nearing = lit(screen.pick(planes.facing, found.which)), across / (screen.focal * COLUMNS)
    return Spans(found.solid, found.row, found.start, found.stop, nearness, nearing, shade, torch.zeros_like(shade))


def _curved(balls: Balls, found: Crossings, screen: Screen, light: Floats) -> Spans:
    # Pieces that turn by equal angles, and as many as keep the depth right to about a pixel.
    pieces = ((found.stop - found.start) / (2 * COLUMNS)).sqrt().ceil().long()
    run, knot = spread(torch.zeros_like(pieces), pieces + 1)
    which, solid, row, start, stop, pieces = (part.index_select(0, run) for part in (*found, pieces))
    column = start + ((stop - start) * (0.5 - 0.5 * (math.pi * knot / pieces).cos())).round().long()

    forms, distance = screen.pick(balls.ray, which).permute(1, 2, 0).contiguous(), screen.pick(balls.distance, which)
    ray = forms[:, 0] * screen.right(column) + forms[:, 1] * screen.up(row) + forms[:, 2]
    beyond = screen.pick(balls.distance**2 - 1, which)
    root = (ray[0] ** 2 - beyond * (ray[1] ** 2 + ray[2] ** 2)).clamp_min(0).sqrt()
    nearness = ((root - distance * ray[0]) / beyond).clamp_min(1e-9)
    normal = forms[0] * (distance * nearness + ray[0]) + forms[1] * ray[1] + forms[2] * ray[2]
    facing = sum(part * share for part, share in zip(normal, light.tolist(), strict=True))
    shade = lit(facing / (normal[0] ** 2 + normal[1] ** 2 + normal[2] ** 2).sqrt().clamp_min(1e-20))

    length = column.diff()
    spans = Spans(solid, row, column, column[1:], nearness, nearness.diff() / length, shade, shade.diff() / length)
    return spans.take(((knot[1:] > 0) & (length > 0)).nonzero()[:, 0])
