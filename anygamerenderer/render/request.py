"""What is to be rendered, and the fingerprint that identifies its frames. It does not import torch."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from ..errors import InputError
from ..progress import Progress
from ..video.blockout import Blockout
from ..video.canvas import Frame
from .settings import Settings
from .windows import Window

_READING = "Reading the blockout"


def digest(*parts: object) -> str:
    """A 32-digit hash of JSON values. Every key of a saved window is one."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Request:
    """One take: all that decides it, apart from the weights."""

    blockout: Blockout
    caption: str
    settings: Settings

    @property
    def sampled(self) -> Blockout:
        """The blockout at the size that the network sees: smaller in a draft."""
        return self.settings.profile.sampled(self.blockout)


class Fingerprint:
    """The hash of each of a blockout's frames. Taking it decodes them all, so a damaged file is found early."""

    def __init__(
        self,
        blockout: Blockout,
        progress: Progress,
        on_frame: Callable[[Frame], None] = lambda _: None,
    ) -> None:
        self._blockout = blockout
        self._hashes: list[bytes] = []
        progress.update(_READING, 0, blockout.frame_count)
        for frame in blockout.frames():
            self._hashes.append(_frame_hash(frame))
            on_frame(frame)
            progress.update(_READING, len(self._hashes), blockout.frame_count)

    def content(self, window: Window | None = None) -> str:
        """One hash of the size and the frames of a window, or of the whole blockout."""
        hashes = self._hashes_of(window) if window else self._hashes
        return hashlib.sha256(str(self._blockout.size).encode() + b"".join(hashes)).hexdigest()

    def verified(self, frames: Iterable[Frame], window: Window) -> Iterator[Frame]:
        """Pass on a second reading of a window's frames, and refuse one that differs from the first."""
        for frame, expected in zip(frames, self._hashes_of(window), strict=True):
            if _frame_hash(frame) != expected:
                raise InputError(
                    f"{self._blockout.source.name}: gave other frames on a second reading. If it did not change "
                    "during the render, it cannot be read from the middle: export it as an MP4."
                )
            yield frame

    def _hashes_of(self, window: Window) -> list[bytes]:
        return self._hashes[window.first : window.first + window.geometry.frames]


def _frame_hash(frame: Frame) -> bytes:
    return hashlib.sha256(frame.data).digest()
