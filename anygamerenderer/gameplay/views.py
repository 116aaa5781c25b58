"""The camera that goes with the player."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from .obstacles import Surroundings
from .scene import Camera, Solid, axes
from .stage import Stage
from .table import Floats
from .world import State

Person = Literal["first", "third"]

_EYE, _CROUCH = 0.9, 0.8  # of the player's height
_PIVOT, _BOOM, _TILT = 0.35, 6.5, 11  # metres above the head, metres behind, and degrees down
_CLEAR = 0.2  # metres between the camera and any surface
_EASE = 0.25  # of the way left, in each frame


class View(NamedTuple):
    camera: Camera
    player: Solid | None = None


def views_of(states: Iterable[State], stage: Stage, person: Person) -> Iterator[View]:
    player = stage.scene.player
    world, (width, height, depth), boom = Surroundings(stage, _CLEAR, _BOOM), player.size, _BOOM
    for state in states:
        height += _EASE * (player.size[1] * (_CROUCH if state.sneaking else 1) - height)
        x, y, z = state.position
        if person == "first":
            yield View(Camera((x, y + _EYE * height, z), state.yaw, state.pitch, player.fov))
            continue
        world.follow(state.position)
        ceiling = world.floor_and_ceiling(x, z, y + height / 2)[1]
        pivot, pitch = (x, min(y + height + _PIVOT, ceiling - 2 * _CLEAR), z), min(90, state.pitch + _TILT)
        back = -axes(state.yaw, pitch)[:, 2]
        # It comes in at once before what would hide the player, and goes out again gently.
        boom = min(boom + _EASE * (_BOOM - boom), _free_length(world, np.array(pivot), back))
        camera = Camera(tuple((pivot + boom * back).tolist()), state.yaw, pitch, player.fov)
        yield View(camera, Solid(stage.scene.shape, state.position, (width, height, depth), state.yaw, player.color))


def _free_length(world: Surroundings, start: Floats, direction: Floats) -> float:
    def blocked(length: float) -> bool:
        x, y, z = (start + length * direction).tolist()
        return y < _CLEAR or world.between(x, z, y - _CLEAR, y + _CLEAR) is not None

    free, step = 0.0, 1.25 * _CLEAR
    while free < _BOOM and not blocked(free + step):
        free += step
    for _ in range(6 if free < _BOOM else 0):
        step /= 2
        free += 0 if blocked(free + step) else step
    return free
