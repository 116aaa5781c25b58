"""What the user chooses for a render, and the checks that need no model."""

from dataclasses import dataclass
from typing import Literal, get_args

from ..errors import InputError
from ..geometry import FPS, MAX_FRAMES, Geometry
from ..video.blockout import Blockout

Speed = Literal["exact"]

MINIATURE = "miniature"
HUB_MODEL = "MiniMaxAI/MiniMax-H3"

MAX_SEED = 2**64 - 1
MAX_STEPS = 1000


@dataclass(frozen=True)
class Settings:
    seed: int = 42
    steps: int = 20
    speed: Speed = "exact"

    def __post_init__(self) -> None:
        if not 0 <= self.seed <= MAX_SEED:
            raise InputError(f"seed is {self.seed}. Give a whole number from 0 to {MAX_SEED}.")
        if not 1 <= self.steps <= MAX_STEPS:
            raise InputError(f"steps is {self.steps}. Give 1 to {MAX_STEPS}; the LoRA is meant for 20.")
        if self.speed not in get_args(Speed):
            raise InputError(f'speed "{self.speed}" is not known. Use {", ".join(get_args(Speed))}.')


def single_pass(blockout: Blockout) -> Geometry:
    """The pass that renders the whole of `blockout`."""
    if blockout.frame_count > MAX_FRAMES:
        raise InputError(
            f"{blockout.source.name}: is {blockout.frame_count / FPS:.1f} s long, and one pass takes at most "
            f"{MAX_FRAMES} frames (15 s). Choose a part, with start and duration."
        )
    return Geometry.covering(blockout.frame_count, *blockout.size)
