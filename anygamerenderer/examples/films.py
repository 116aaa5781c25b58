"""The examples that are scenes: one that is played, and two that have cameras of their own."""

from ..gameplay.actions.script import parse_script
from ..gameplay.dressing import Dresser
from ..gameplay.film import Film
from ..gameplay.play import play
from ..gameplay.world.builtin import builtin_scene
from ..gameplay.world.scene import load_scene
from ..video.canvas import Size
from . import SCENES

_RACE = """
forward 24f
sprint + turn left 5 10f; sprint + turn right 9 18f; sprint + turn left 4 12f
sprint 36f; forward + turn right 3 24f
"""


def films() -> dict[str, Film]:
    """The film of each example, by the name of its file."""
    race = play(parse_script(_RACE), builtin_scene("race-track"), "third")
    return {
        "agr_kart_race": Film(race.stage, race.views),
        **{f"agr_{path.stem}": Film.of(load_scene(path)) for path in sorted(SCENES.glob("*.json"))},
    }


def raw_capture() -> Dresser:
    """The kart race, dressed."""
    race = films()["agr_kart_race"]
    return Dresser(Film(race.stage, race.views, Size(896, 512)), seed=7)
