"""The blockout of a draft, at half the width and height. The writer enlarges its frames again."""

from collections.abc import Generator
from dataclasses import dataclass, replace

from PIL import Image

from ..geometry import draft_side
from ..video.blockout import Blockout
from ..video.canvas import Frame, Size, scaled


@dataclass(frozen=True)
class _Shrunk(Blockout):
    """A blockout that is fitted to the full canvas first, so that rounding the half size cannot move the crop."""

    full: Size

    def frames(self) -> Generator[Frame, None, None]:
        for frame in Blockout.frames(replace(self, size=self.full)):
            yield resized(frame, self.size)


def shrunk(blockout: Blockout) -> Blockout:
    half = Size(*map(draft_side, blockout.size))
    return _Shrunk(
        blockout.source, blockout.start, blockout.frame_count, half, blockout.fit, blockout.size
    )


def resized(frame: Frame, size: Size) -> Frame:
    if frame.shape[:2] == (size.height, size.width):
        return frame
    return scaled(Image.fromarray(frame), size)
