"""The camera that goes with the player."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from ..renderer.solids import Camera, Doubles, Solid, axes
from .obstacles import Surroundings
from .player import PlayerState
from .staging import StagedScene

Person = Literal["first", "third"]

_EYE = 0.9  # the height of the eyes, as a share of the player's
_CROUCH = 0.8  # the height of a sneaking player, as a share of a standing one's
_EASE = 0.25  # the share of what is left of a crouch that is made in each frame

# The third-person camera is at the end of a boom, which turns about a pivot over the player.
_PIVOT = 0.35  # metres above the head
_BOOM = 6.5  # metres behind the pivot
_TILT = 11  # degrees down
_CLEAR = 0.2  # metres between the camera and any surface
_BOOM_SPEED = 0.25  # the most metres by which the boom's length changes in a frame
# The pivot follows this share of a change in height in a frame, so a jump is seen as the player's.
_LAG = 0.06
# The boom does not shorten for anything narrower than this, or in a forest it would never rest.
_LEAST_WIDTH = 0.8


class View(NamedTuple):
    """One frame's camera, and the player's proxy if it is seen."""

    camera: Camera
    player: Solid | None = None


def views_of(states: Iterable[PlayerState], stage: StagedScene, person: Person) -> list[View]:
    """The view for each of the player's states, in the first or the third person."""
    player = stage.scene.player
    world = Surroundings(stage, _CLEAR, _BOOM, _LEAST_WIDTH)
    width, height, depth = player.size
    views = []
    booms = []
    level = player.at[1]
    for state in states:
        height += _EASE * (player.size[1] * (_CROUCH if state.sneaking else 1) - height)
        x, y, z = state.position
        if person == "first":
            eyes = (x, y + _EYE * height, z)
            views.append(View(Camera(eyes, state.yaw, state.pitch, player.fov)))
            continue
        world.follow(state.position)
        ceiling = world.floor_and_ceiling(x, z, y + height / 2)[1]
        level = min(max(level + _LAG * (y - level), y - height), y + _PIVOT)
        pivot = (x, min(level + height + _PIVOT, ceiling - 2 * _CLEAR), z)
        pitch = min(90, state.pitch + _TILT)
        body = Solid(
            stage.scene.shape, state.position, (width, height, depth), state.yaw, player.color
        )
        views.append(View(Camera(pivot, state.yaw, pitch, player.fov), body))
        booms.append(_free_length(world, np.array(pivot), -axes(state.yaw, pitch)[:, 2]))
    if person == "first":
        return views
    return list(map(_pulled_back, views, _smoothed(np.array(booms))))


def _smoothed(booms: Doubles) -> Doubles:
    """The boom's lengths, shortened so that they never change faster than `_BOOM_SPEED`.

    The camera therefore starts to come in before it has to.
    """
    ramp = _BOOM_SPEED * np.arange(len(booms))
    out = np.minimum.accumulate(booms - ramp) + ramp
    back = np.minimum.accumulate((booms + ramp)[::-1])[::-1] - ramp
    return np.minimum(out, back)


def _pulled_back(view: View, boom: float) -> View:
    camera = view.camera
    position = camera.position - boom * axes(camera.yaw, camera.pitch)[:, 2]
    return view._replace(camera=replace(camera, position=tuple(position.tolist())))


def _free_length(world: Surroundings, start: Doubles, direction: Doubles) -> float:
    """How long the boom can be, from `start`, before the camera comes too near a surface."""

    def blocked(length: float) -> bool:
        x, y, z = (start + length * direction).tolist()
        return y < _CLEAR or world.between(x, z, y - _CLEAR, y + _CLEAR) is not None

    free = 0.0
    step = 1.25 * _CLEAR
    while free < _BOOM and not blocked(free + step):
        free += step
    if free < _BOOM:
        for _ in range(6):  # bisect the last step
            step /= 2
            if not blocked(free + step):
                free += step
    return free
