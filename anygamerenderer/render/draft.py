"""The draft tier: few steps at half the width and height. Its frames are enlarged again as they are written."""

from collections.abc import Generator
from dataclasses import dataclass, replace

from PIL import Image

from ..geometry import draft_side
from ..video.blockout import Blockout
from ..video.canvas import Frame, Size, scaled


@dataclass(frozen=True)
class _Shrunk(Blockout):
    """Fitted to the full canvas first, so that rounding the half size cannot move the crop."""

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
    return (
        frame
        if frame.shape[:2] == (size.height, size.width)
        else scaled(Image.fromarray(frame), size)
    )
