"""The scene's blocks as the player meets them. Each is widened by the player's radius, who is then an upright line."""

import math
from typing import NamedTuple

from ..renderer.solids import CYLINDER, SPHERE, Point, SolidTable
from .staging import StagedScene

_GATHER = 3.0  # metres that the player may go before the blocks nearby are listed again


class Obstacle(NamedTuple):
    shape: int
    centre: Point
    half: Point
    cos: float
    sin: float

    def heights(self, x: float, z: float, radius: float) -> tuple[float, float] | None:
        """Its bottom and top over this place, if it is there."""
        across, along = self._own(x, z, radius)
        out = (
            math.hypot(across, along)
            if self.shape in (CYLINDER, SPHERE)
            else max(abs(across), abs(along))
        )
        if out >= 1:
            return None
        half = self.half[1] * (math.sqrt(1 - out * out) if self.shape == SPHERE else 1)
        return self.centre[1] - half, self.centre[1] + half

    def normal(self, x: float, z: float, radius: float) -> tuple[float, float]:
        """Level, outward and of length 1, at a place on or near its side."""
        across, along = self._own(x, z, radius)
        if self.shape in (CYLINDER, SPHERE):
            across = across / (self.half[0] + radius)
            along = along / (self.half[2] + radius)
        else:
            across, along = (across, 0) if abs(across) > abs(along) else (0, along)
        length = math.hypot(across, along) or 1
        return (across * self.cos + along * self.sin) / length, (
            along * self.cos - across * self.sin
        ) / length

    def _own(self, x: float, z: float, radius: float) -> tuple[float, float]:
        x = x - self.centre[0]
        z = z - self.centre[2]
        across = x * self.cos - z * self.sin
        along = x * self.sin + z * self.cos
        return across / (self.half[0] + radius), along / (self.half[2] + radius)


def obstacles_of(blocks: SolidTable) -> list[Obstacle]:
    columns = blocks.shape, blocks.centre, blocks.half, blocks.turn[:, 0, 0], blocks.turn[:, 0, 2]
    return list(map(Obstacle, *(column.tolist() for column in columns)))


class Surroundings:
    """Answers for places within `reach` of where it was last told to `follow`. It knows no block under `least` wide."""

    def __init__(self, stage: StagedScene, radius: float, reach: float, least: float = 0) -> None:
        self._least = least
        self._stage = stage
        self.radius = radius
        self._reach = reach + 1.5 * radius + _GATHER
        self._place: Point = (math.inf, 0, 0)
        self._near: list[Obstacle] = []

    def follow(self, place: Point) -> None:
        if math.dist(place[::2], self._place[::2]) > _GATHER:
            blocks = self._stage.blocks(place, self._reach)
            self._place = place
            self._near = obstacles_of(blocks[2 * blocks.half[:, ::2].max(1) >= self._least])

    def between(self, x: float, z: float, low: float, high: float) -> Obstacle | None:
        """One that is in the way between these heights."""
        for obstacle in self._near:
            heights = obstacle.heights(x, z, self.radius)
            if heights and heights[1] > low + 1e-9 and heights[0] < high - 1e-9:
                return obstacle
        return None

    def floor_and_ceiling(self, x: float, z: float, height: float) -> tuple[float, float]:
        """The nearest surfaces below and above a `height` that is free."""
        floor = 0.0
        ceiling = math.inf
        for bottom, top in filter(
            None, (obstacle.heights(x, z, self.radius) for obstacle in self._near)
        ):
            if top <= height + 1e-9:
                floor = max(floor, top)
            else:
                ceiling = min(ceiling, bottom)
        return floor, ceiling
