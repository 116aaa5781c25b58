"""From actions to a blockout: choose the scene, move the player, and point the camera."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from ..errors import InputError
from ..geometry import FPS
from ..progress import Progress
from ..video.blockout import MAX_SECONDS
from ..video.timeline import exact_span
from .actions.sequence import COLLISION, Actions, Conditions
from .world.builtin import NAMES, builtin_name, builtin_scene
from .world.player import PlayerState, simulate
from .world.scene import Scene
from .world.staging import StagedScene
from .world.views import Person, View, views_of

AUTO = "auto"

_WEATHER = {"clear": "under a clear sky", "rain": "in steady rain", "thunder": "in a thunderstorm"}
# The first entry whose key is in the metadata's `start_time` gives the phrase.
_HOURS = {
    "midnight": "at midnight",
    "beginning of night": "at nightfall",
    "night": "at night",
    "sunset": "at sunset",
    "sunrise": "at sunrise",
    "afternoon": "in the afternoon",
    "noon": "at noon",
    "of a day": "in the early morning",
    "morning": "in the morning",
}


@dataclass(frozen=True)
class Playthrough:
    """What came of playing actions in a scene, frame by frame."""

    stage: StagedScene
    states: list[PlayerState]
    views: list[View]
    actions: Actions
    """The actions at 24 fps, with the collisions that they met and the path that they took."""


def choose_scene(name: str = AUTO, seed: int = 0, told: Conditions | None = None) -> Scene:
    """The built-in scene `name`, or with `auto` the one for the biome that the metadata has `told`.

    Its setting gains the weather and the hour that are `told`, and the prompt too, unless that is
    of another place.
    """
    told = told or Conditions()
    biome = builtin_name(told.biome)
    auto = name.strip().lower() == AUTO
    scene = builtin_scene((biome or NAMES[0]) if auto else name, seed)
    same_place = auto or builtin_name(name) == biome
    place = scene.setting
    if auto and told.biome and not biome:
        place = f"a landscape of {told.biome.replace('_', ' ')}"
    phrases = [place]
    if time := told.time.lower():
        phrases.append(next((phrase for word, phrase in _HOURS.items() if word in time), time))
    if weather := told.weather.lower():
        phrases.append(_WEATHER.get(weather, f"in {weather} weather"))
    setting = ", ".join(phrases)
    if same_place and told.prompt:
        setting = f"{setting}. {told.prompt}"
    return scene.model_copy(update={"setting": setting})


def span(actions: Actions, start: float = 0, duration: float = 0) -> Actions:
    """The part of `actions` that lasts `duration` seconds from `start`. A `duration` of 0 runs to the end."""
    begin, length = exact_span(start, duration, actions.name)
    first = math.floor(begin * actions.rate)
    if first >= len(actions):
        raise InputError(
            f"{actions.name}: start is {start:g} s, past the end at {float(actions.seconds):.2f} s. Start earlier."
        )
    return actions.part(first, math.ceil(length * actions.rate) or len(actions))


def play(
    actions: Actions,
    scene: Scene,
    person: Person = "first",
    replay: bool = False,
    progress: Progress | None = None,
) -> Playthrough:
    """Play the actions in the scene. With `replay`, the player follows the recorded path instead of the keys."""
    if person not in get_args(Person):
        raise InputError(
            f'view "{person}" is not known. Use one of: {", ".join(get_args(Person))}.'
        )
    if actions.seconds > MAX_SECONDS:
        raise InputError(
            f"{actions.name}: lasts {float(actions.seconds):.0f} s, and one job takes at most 30 minutes."
        )
    actions = actions.resampled(FPS)
    stage: StagedScene
    if replay:
        from .world.replay import ClearedScene, recorded_states

        states = recorded_states(actions, scene)
        stage = ClearedScene(scene, states)
    else:
        stage = StagedScene(scene)
        states = list(_with_progress(simulate(actions, stage), len(actions), "Playing", progress))
    table = actions.table.copy()
    table[:, COLLISION] = [state.collided for state in states]
    poses = np.array([(*state.position, state.pitch, state.yaw) for state in states])
    poses[:, 0] = 0 - poses[:, 0]  # as Minecraft has it
    played = replace(actions, table=table, poses=poses, timed=True)
    views = views_of(
        _with_progress(states, len(states), "Placing the camera", progress), stage, person
    )
    return Playthrough(stage, states, views, played)


def _with_progress(
    states: Iterable[PlayerState], total: int, phase: str, progress: Progress | None
) -> Iterator[PlayerState]:
    """Yield `states`, reporting every thousandth: only a long clip takes long enough to report."""
    for done, state in enumerate(states, 1):
        yield state
        if progress and not done % 1000:
            progress.update(phase, done, total)
