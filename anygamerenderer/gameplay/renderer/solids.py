"""What the blockout renderer draws. Units are metres and degrees; y is up, and yaw 0 looks along +z, 90 along +x.

Many solids as arrays, so that thousands cost no more Python than one.
"""

import colorsys
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...prompt.spec import Color, Shape
from ...video.proxy_map import COLOURS, HUES

Point = tuple[float, float, float]


def proxy_rgb(color: Color) -> Point:
    return colorsys.hsv_to_rgb(HUES[color] / 360, 0.88, 0.92)


def axes(yaw: ArrayLike, pitch: ArrayLike = 0) -> NDArray[np.float64]:
    """[..., 3, 3], whose columns are right, up and forward."""
    yaw, pitch = np.broadcast_arrays(np.radians(yaw), np.radians(pitch))
    sin_y = np.sin(yaw)
    cos_y = np.cos(yaw)
    sin_p = np.sin(pitch)
    cos_p = np.cos(pitch)
    entries = [
        cos_y,
        sin_y * sin_p,
        sin_y * cos_p,
        0 * yaw,
        cos_p,
        -sin_p,
        -sin_y,
        cos_y * sin_p,
        cos_y * cos_p,
    ]
    return np.stack(entries, -1).reshape(*yaw.shape, 3, 3)


@dataclass(frozen=True)
class Solid:
    """Grey geometry, or with a `color` a proxy. Cylinders stand upright."""

    shape: Shape
    base: Point
    """The centre of its underside."""
    size: Point
    yaw: float = 0
    color: Color | None = None


@dataclass(frozen=True)
class Camera:
    position: Point
    yaw: float = 0
    """Positive turns right."""
    pitch: float = 0
    """Positive looks down."""
    fov: float = 70
    """Horizontal."""


Doubles = NDArray[np.float64]

SHAPES: tuple[Shape, ...] = get_args(Shape)
BOX, WIRE, CYLINDER, SPHERE = (
    SHAPES.index(shape) for shape in ("box", "wire", "cylinder", "sphere")
)

_TINT = 0.07
_GOLDEN = 0.618034  # the range of tints, and a step that keeps neighbours in a list apart
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_EDGES = np.array(
    [middle for middle in itertools.product((-1.0, 0.0, 1.0), repeat=3) if middle.count(0) == 1]
)


@dataclass(frozen=True)
class SolidTable:
    shape: NDArray[np.int64]
    """An index into SHAPES."""
    centre: Doubles
    half: Doubles
    turn: Doubles
    """[n, 3, 3]: each one's own axes, as columns."""
    colour: NDArray[np.int64]
    """0 for grey, or else 1 + its index in COLOURS."""
    owner: NDArray[np.int64]
    """Its index among the solids whose pixels are counted, or −1."""
    tint: Doubles
    """Added to its grey."""

    @classmethod
    def of(cls, solids: Iterable[Solid], counted: bool = False) -> "SolidTable":
        rows = [
            (
                SHAPES.index(s.shape),
                COLOURS.index(s.color) + 1 if s.color else 0,
                s.yaw,
                *s.base,
                *s.size,
            )
            for s in solids
        ]
        data = np.array(rows, np.float64).reshape(-1, 9)
        turn = axes(data[:, 2])
        half = data[:, 6:] / 2
        owner = np.arange(len(data)) if counted else np.full(len(data), -1)
        shape, colour = data[:, :2].astype(np.int64).T
        return cls(
            shape, data[:, 3:6] + half * [0, 1, 0], half, turn, colour, owner, np.zeros(len(data))
        )

    @classmethod
    def joined(cls, tables: Iterable["SolidTable"]) -> "SolidTable":
        parts = list(tables) or [cls.of([])]
        return cls(
            *(
                np.concatenate([getattr(part, field.name) for part in parts])
                for field in fields(cls)
            )
        )

    def __len__(self) -> int:
        return len(self.shape)

    def __getitem__(self, which: Any) -> "SolidTable":
        return SolidTable(*(getattr(self, field.name)[which] for field in fields(self)))

    def tinted(self) -> "SolidTable":
        """Each a slightly different grey, or two that face the same way would run together."""
        return replace(self, tint=_TINT * (np.arange(len(self)) * _GOLDEN % 1 - 0.5))

    def corners(self) -> Doubles:
        """[n, 8, 3]: of the box around each."""
        return self.centre[:, None] + (_CORNERS * self.half[:, None]) @ self.turn.transpose(0, 2, 1)

    def clearance(self, place: Point) -> Doubles:
        """Seen from above, how far `place` is outside the circle around each."""
        return np.hypot(*(self.centre - place)[:, ::2].T) - np.hypot(*self.half[:, ::2].T)

    def with_wires_as_beams(self, width: Doubles) -> "SolidTable":
        """Each wire box becomes its twelve edges, `width` thick."""
        wires = np.flatnonzero(self.shape == WIRE).repeat(len(_EDGES))
        beams = self[wires]
        edge = np.tile(_EDGES, (len(wires) // len(_EDGES), 1))
        thin = np.minimum(width[wires, None] / 2, beams.half)
        centre = beams.centre + np.einsum("nij,nj->ni", beams.turn, edge * (beams.half - thin))
        beams = replace(
            beams,
            shape=np.full(len(wires), BOX),
            centre=centre,
            half=np.where(edge, thin, beams.half),
        )
        return SolidTable.joined([self[self.shape != WIRE], beams])
