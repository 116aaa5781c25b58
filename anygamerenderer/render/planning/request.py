"""What is to be rendered. It does not import torch."""

import hashlib
import json
from dataclasses import dataclass

from ...video.blockout import Blockout
from ..retakes.retake import Retake
from ..settings import Settings
from .shots import ShotList


def digest(*parts: object) -> str:
    """A 32-digit hash of JSON values. Every key of a saved window is one."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Request:
    """One take: all that decides it, apart from the weights."""

    blockout: Blockout
    caption: str
    """The caption of every shot, unless there are `shots`."""
    settings: Settings
    shots: ShotList | None = None
    retake: Retake | None = None

    @property
    def sampled(self) -> Blockout:
        """The blockout at the size that the network sees: smaller in a draft."""
        return self.settings.profile.sampled(self.blockout)

    @property
    def shot_list(self) -> ShotList:
        return self.shots or ShotList.plain(self.caption)
