"""What the blockout renderer draws. Units are metres and degrees; y is up, and yaw 0 looks along +z, 90 along +x."""

import colorsys
from dataclasses import dataclass

from ..prompt.spec import Color, Shape

Point = tuple[float, float, float]

HUES: dict[Color, int] = {
    "red": 0,
    "orange": 26,
    "yellow": 54,
    "yellow-green": 80,
    "green": 120,
    "cyan": 184,
    "blue": 226,
    "purple": 270,
    "magenta": 304,
}
"""The hues by which upstream names proxies."""


def proxy_rgb(color: Color) -> Point:
    return colorsys.hsv_to_rgb(HUES[color] / 360, 0.88, 0.92)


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
