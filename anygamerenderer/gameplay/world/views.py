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

_EYE = 0.9
_CROUCH = 0.8  # of the player's height
_PIVOT = 0.35
_BOOM = 6.5
_TILT = 11  # metres above the head, metres behind, and degrees down
_CLEAR = 0.2  # metres between the camera and any surface
_EASE = 0.25  # of what is left of a crouch, in each frame
_LAG = 0.06  # of a change in height, in each frame: so slow that a jump is seen as the player's
_REEL = 0.25  # metres a frame
_POLE = 0.8  # the camera does not come in for anything narrower, or in a forest it would never rest


class View(NamedTuple):
    camera: Camera
    player: Solid | None = None


def views_of(states: Iterable[PlayerState], stage: StagedScene, person: Person) -> list[View]:
    player = stage.scene.player
    world = Surroundings(stage, _CLEAR, _BOOM, _POLE)
    (width, height, depth) = player.size
    views = []
    booms = []
    level = player.at[1]
    for state in states:
        height += _EASE * (player.size[1] * (_CROUCH if state.sneaking else 1) - height)
        x, y, z = state.position
        if person == "first":
            views.append(
                View(Camera((x, y + _EYE * height, z), state.yaw, state.pitch, player.fov))
            )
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
    return views if person == "first" else list(map(_pulled_back, views, _gentle(np.array(booms))))


def _gentle(booms: Doubles) -> Doubles:
    """Never longer, and never changing faster than `_REEL`: the camera starts to come in before it has to."""
    ramp = _REEL * np.arange(len(booms))
    out = np.minimum.accumulate(booms - ramp) + ramp
    back = np.minimum.accumulate((booms + ramp)[::-1])[::-1] - ramp
    return np.minimum(out, back)


def _pulled_back(view: View, boom: float) -> View:
    camera = view.camera
    position = camera.position - boom * axes(camera.yaw, camera.pitch)[:, 2]
    return view._replace(camera=replace(camera, position=tuple(position.tolist())))


def _free_length(world: Surroundings, start: Doubles, direction: Doubles) -> float:
    def blocked(length: float) -> bool:
        x, y, z = (start + length * direction).tolist()
        return y < _CLEAR or world.between(x, z, y - _CLEAR, y + _CLEAR) is not None

    free = 0.0
    step = 1.25 * _CLEAR
    while free < _BOOM and not blocked(free + step):
        free += step
    for _ in range(6 if free < _BOOM else 0):
        step /= 2
        free += 0 if blocked(free + step) else step
    return free
