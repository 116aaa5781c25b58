"""Each solid's outline on the screen, as inequalities. This part is small, and is done in double precision.

A ray is r = (right, up, 1) in the camera's frame, and a *form* is three numbers f, which give f · r. In a solid's own
frame, where it spans −1 to 1, each coordinate of the ray is a form. So is the *nearness*, 1 / depth, of any plane.
Nothing is divided by depth, so a solid that reaches behind the camera needs no clipping.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .look import LIGHT
from .solids import BOX, CYLINDER, SPHERE, Doubles, SolidTable

# A wire is as thick as the greater of these.
_WIRE_METRES = 0.05
_WIRE_PIXELS = 2


class Planes(NamedTuple):
    """Flat surfaces: each one's solid, the form of its nearness, and its cosine to the light."""

    solid: NDArray[np.int64]
    nearness: Doubles
    facing: Doubles


class Faces(NamedTuple):
    """The faces of boxes that are turned towards the eye."""

    planes: Planes
    edges: Doubles
    """The forms of each face's edges, as [n, 4, 3]. A ray hits where all four are positive."""


class Balls(NamedTuple):
    """Spheres, or the sides of cylinders, each turned so that the eye is at (`distance`, 0, 0)."""

    solid: NDArray[np.int64]
    ray: Doubles
    distance: Doubles


class Cylinders(NamedTuple):
    """Cylinders, each outlined by its two caps and the rectangle between them."""

    sides: Balls
    edges: Doubles
    """The edges of the rectangle between the two lines where rays graze the side."""
    discs: Doubles
    """The cones of the cap that is nearer to the eye, and of the other, as [n, 2, 3, 3]."""
    cap_seen: NDArray[np.bool_]
    caps: Planes


@dataclass(frozen=True)
class Outlines:
    solids: SolidTable
    """The solids that are in view, in the camera's frame."""
    heights: Doubles
    """The greatest and least `up` that each solid can reach, as [n, 2]."""
    depths: Doubles
    """The least and greatest depth of each solid, as [n, 2]."""
    light: Doubles
    faces: Faces
    spheres: Balls
    cylinders: Cylinders


def outlines(
    solids: SolidTable, eye: Doubles, view: Doubles, reach: tuple[float, float], focal: float
) -> Outlines:
    """Outline the solids that are in view. `reach` is the `right` and `up` of the picture's corner."""
    solids = replace(solids, centre=(solids.centre - eye) @ view, turn=view.T @ solids.turn)
    solids = solids[_in_view(solids.corners(), reach) & (solids.half > 0).all(1)]
    solids = solids.with_wires_as_beams(
        np.maximum(_WIRE_METRES, _WIRE_PIXELS * solids.centre[:, 2] / focal)
    )
    _, up, depth = solids.corners().transpose(2, 0, 1)
    slope = up / np.maximum(depth, 1e-6)
    ahead = (depth > 1e-6).all(1)
    heights = np.where(
        ahead[:, None], np.stack([slope.max(1), slope.min(1)], 1), [reach[1], -reach[1]]
    )

    ray = solids.turn.transpose(0, 2, 1) / solids.half[:, :, None]
    origin = -np.einsum("nij,nj->ni", ray, solids.centre)
    light = LIGHT @ view
    facing = light @ solids.turn
    boxes = np.flatnonzero(solids.shape == BOX)
    cylinders = np.flatnonzero(solids.shape == CYLINDER)
    spheres = np.flatnonzero(solids.shape == SPHERE)
    spheres = spheres[np.linalg.norm(origin[spheres], axis=1) > 1 + 1e-6]
    return Outlines(
        solids,
        heights,
        np.stack([depth.min(1), depth.max(1)], 1),
        light,
        _faces(boxes, ray, origin, facing),
        _balls(spheres, ray[spheres], origin[spheres]),
        _cylinders(cylinders, ray[cylinders], origin[cylinders], facing[cylinders, 1]),
    )


def _in_view(corners: Doubles, reach: tuple[float, float]) -> NDArray[np.bool_]:
    limit = corners[..., 2:] * reach
    outside = np.concatenate([corners[..., :2] > limit, corners[..., :2] < -limit], 2)
    return outside.sum(1).max(1) < corners.shape[1]


def _faces(boxes: NDArray[np.int64], ray: Doubles, origin: Doubles, facing: Doubles) -> Faces:
    """The visible faces of the boxes.

    Two faces that meet get exactly opposite forms for their shared edge, so no ray slips between
    them.
    """
    which, axis = np.nonzero(np.abs(origin[boxes]) > 1 + 1e-9)
    solid = boxes[which]
    side = np.sign(origin[solid, axis])[:, None]
    gap = side - origin[solid, axis, None]
    towards = ray[solid, axis]
    edges = [
        -side * end * ((end - origin[solid, other, None]) * towards - gap * ray[solid, other])
        for other in ((axis + 1) % 3, (axis + 2) % 3)
        for end in (-1, 1)
    ]
    return Faces(Planes(solid, towards / gap, side[:, 0] * facing[solid, axis]), np.stack(edges, 1))


def _balls(solid: NDArray[np.int64], ray: Doubles, origin: Doubles) -> Balls:
    x, y, z = origin.T
    around = np.arctan2(z, x)[:, None]
    above = np.arctan2(y, np.hypot(x, z))[:, None]
    level = np.cos(around) * ray[:, 0] + np.sin(around) * ray[:, 2]
    turned = [
        np.cos(above) * level + np.sin(above) * ray[:, 1],
        np.cos(above) * ray[:, 1] - np.sin(above) * level,
        np.cos(around) * ray[:, 2] - np.sin(around) * ray[:, 0],
    ]
    return Balls(solid, np.stack(turned, 1), np.linalg.norm(origin, axis=1))


def _cylinders(
    solid: NDArray[np.int64], ray: Doubles, origin: Doubles, facing: Doubles
) -> Cylinders:
    sides = _balls(solid, ray, origin * [1, 0, 1])
    out, up, across = sides.ray.transpose(1, 0, 2)
    distance = sides.distance[:, None]
    height = origin[:, 1:2]
    outside = np.maximum(distance, 1 + 1e-6)
    nearness = out / (1 / outside - outside)
    width = np.sqrt(1 - outside**-2)
    edges = [
        form
        for end in (-1, 1)
        for form in (width * nearness + end * across, nearness + end * (height * nearness + up))
    ]
    side = np.where(height < 0, -1.0, 1.0)
    gaps = [
        np.where(np.abs(gap) < 1e-5, side * 1e-5, gap) for gap in (side - height, -side - height)
    ]
    discs = [np.stack([up / gap, distance * up / gap + out, across], 1) for gap in gaps]
    return Cylinders(
        sides._replace(ray=sides.ray * [[1], [0], [1]]),
        np.stack(edges, 1),
        np.stack(discs, 1),
        np.abs(height[:, 0]) >= 1 + 1e-5,
        Planes(solid, up / gaps[0], side[:, 0] * facing),
    )
