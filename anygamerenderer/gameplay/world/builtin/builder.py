"""What the built-in scenes are put together with."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

from ..scene import PERSON, Scene

LANE = 2.0
"""Metres that stay free on each side of the line x = 0."""


def subject(color: str, desc: str, motion: str) -> dict[str, str]:
    return {"color": color, "desc": desc, "motion": motion}


def _rounded(values: Sequence[float]) -> list[float]:
    return [round(value, 2) + 0.0 for value in values]


class SceneBuilder:
    """Collects the blocks and entities of a scene, with random numbers that depend on the seed alone."""

    def __init__(self, seed: int) -> None:
        # `random` is the one method whose sequence Python promises to keep.
        self._random = random.Random(str(seed)).random
        self._blocks: list[dict[str, Any]] = []
        self._entities: list[dict[str, Any]] = []
        self._taken: list[tuple[float, float, float]] = []

    def between(self, low: float, high: float) -> float:
        """A random number from `low` to `high`."""
        return low + (high - low) * self._random()

    def chance(self, share: float) -> bool:
        """True with the probability `share`."""
        return self._random() < share

    def scatter(self, period: float, cells: int, room: float) -> Iterator[tuple[float, float]]:
        """A random place in each cell of a square about the origin, if `room` metres around it are free."""
        for cell in itertools.product(range(cells), repeat=2):
            x, z = (
                (index + self.between(0.1, 0.9)) * period / cells - period / 2 for index in cell
            )
            is_free = all(
                math.hypot(x - taken_x, z - taken_z) > room + radius
                for taken_x, taken_z, radius in self._taken
            )
            if abs(x) > LANE + room and is_free:
                yield x, z

    def reserve(self, x: float, z: float, radius: float) -> None:
        """Keep `scatter` out of this circle."""
        self._taken.append((x, z, radius))

    def block(self, shape: str, at: Sequence[float], size: Sequence[float], yaw: float = 0) -> None:
        turned = {"yaw": round(yaw, 1)} if yaw else {}
        self._blocks.append({"shape": shape, "at": _rounded(at), "size": _rounded(size), **turned})

    def tree(self, x: float, z: float, trunk: float, crown: float) -> None:
        self.block("cylinder", (x, 0, z), (crown / 8, trunk + crown / 4, crown / 8))
        self.block("sphere", (x, trunk, z), (crown, crown * self.between(0.7, 1), crown))

    def boulder(self, x: float, z: float, width: float) -> None:
        size = width, width * self.between(0.6, 0.9), width * self.between(0.6, 1)
        self.block("sphere", (x, -size[1] / 3, z), size, self.between(0, 180))

    def patrol(
        self,
        color: str,
        stops: Sequence[tuple[float, float]],
        speed: float,
        size: Sequence[float] = PERSON,
        smooth: bool = False,
    ) -> None:
        """Add an entity that goes round `stops` for ever."""
        ring = [*stops, stops[0]]
        times = itertools.accumulate(
            (math.dist(*leg) / speed for leg in itertools.pairwise(ring)), initial=0.0
        )
        path = [_rounded((time, x, 0, z)) for time, (x, z) in zip(times, ring, strict=True)]
        self._entities.append(
            {"color": color, "size": size, "path": path, "loop": True, "smooth": smooth}
        )

    def wander(
        self, color: str, x: float, z: float, speed: float, size: Sequence[float] = PERSON
    ) -> None:
        """Add an entity that circles in a patch, which is then kept free."""
        start = self.between(0, math.tau)
        way = 1 if self.chance(0.5) else -1
        radius = self.between(1.5, 2.5)
        angles = [start + way * step * math.tau / 4 for step in range(4)]
        stops = [(x + radius * math.sin(angle), z + radius * math.cos(angle)) for angle in angles]
        self.patrol(color, stops, speed, size, smooth=True)
        self.reserve(x, z, radius + 1)

    def scene(self, **fields: Any) -> Scene:
        return Scene.model_validate({**fields, "entities": self._entities, "blocks": self._blocks})
