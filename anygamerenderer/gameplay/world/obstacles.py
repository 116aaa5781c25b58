"""The scene's blocks as the player meets them. Each is widened by the player's radius, who is then an upright line."""

import math
from typing import NamedTuple

from ..renderer.solids import CYLINDER, SPHERE, Point, SolidTable
from .staging import StagedScene

_RELIST_DISTANCE = 3.0  # metres that the player may go before the blocks nearby are listed again


class Obstacle(NamedTuple):
    """A block as the player meets it. `cos` and `sin` are of its yaw."""

    shape: int
    centre: Point
    half: Point
    cos: float
    sin: float

    def heights(self, x: float, z: float, radius: float) -> tuple[float, float] | None:
        """The heights of its bottom and top over this place, or None if it is not there."""
        across, along = self._local(x, z, radius)
        is_round = self.shape in (CYLINDER, SPHERE)
        out = math.hypot(across, along) if is_round else max(abs(across), abs(along))
        if out >= 1:
            return None
        half = self.half[1] * (math.sqrt(1 - out * out) if self.shape == SPHERE else 1)
        return self.centre[1] - half, self.centre[1] + half

    def normal(self, x: float, z: float, radius: float) -> tuple[float, float]:
        """The x and z of its level, outward unit normal, at a place on or near its side."""
        across, along = self._local(x, z, radius)
        if self.shape in (CYLINDER, SPHERE):
            across = across / (self.half[0] + radius)
            along = along / (self.half[2] + radius)
        elif abs(across) > abs(along):
            along = 0
        else:
            across = 0
        length = math.hypot(across, along) or 1
        normal_x = (across * self.cos + along * self.sin) / length
        normal_z = (along * self.cos - across * self.sin) / length
        return normal_x, normal_z

    def _local(self, x: float, z: float, radius: float) -> tuple[float, float]:
        """A place in the block's own frame, where it spans −1 to 1 once widened by `radius`."""
        x = x - self.centre[0]
        z = z - self.centre[2]
        across = x * self.cos - z * self.sin
        along = x * self.sin + z * self.cos
        return across / (self.half[0] + radius), along / (self.half[2] + radius)


def obstacles_of(blocks: SolidTable) -> list[Obstacle]:
    columns = blocks.shape, blocks.centre, blocks.half, blocks.turn[:, 0, 0], blocks.turn[:, 0, 2]
    return list(map(Obstacle, *(column.tolist() for column in columns)))


class Surroundings:
    """The obstacles near a moving place, less the blocks that are under `least` wide.

    It answers for places within `reach` of where it was last told to `follow`.
    """

    def __init__(self, stage: StagedScene, radius: float, reach: float, least: float = 0) -> None:
        self._least = least
        self._stage = stage
        self.radius = radius
        self._reach = reach + 1.5 * radius + _RELIST_DISTANCE
        self._place: Point = (math.inf, 0, 0)
        self._near: list[Obstacle] = []

    def follow(self, place: Point) -> None:
        if math.dist(place[::2], self._place[::2]) > _RELIST_DISTANCE:
            blocks = self._stage.blocks(place, self._reach)
            self._place = place
            self._near = obstacles_of(blocks[2 * blocks.half[:, ::2].max(1) >= self._least])

    def between(self, x: float, z: float, low: float, high: float) -> Obstacle | None:
        """An obstacle that is over this place between these heights, if there is one."""
        for obstacle in self._near:
            heights = obstacle.heights(x, z, self.radius)
            if heights and heights[1] > low + 1e-9 and heights[0] < high - 1e-9:
                return obstacle
        return None

    def floor_and_ceiling(self, x: float, z: float, height: float) -> tuple[float, float]:
        """The nearest surfaces below and above a `height` that is free."""
        floor = 0.0
        ceiling = math.inf
        for obstacle in self._near:
            heights = obstacle.heights(x, z, self.radius)
            if heights is None:
                continue
            bottom, top = heights
            if top <= height + 1e-9:
                floor = max(floor, top)
            else:
                ceiling = min(ceiling, bottom)
        return floor, ceiling
