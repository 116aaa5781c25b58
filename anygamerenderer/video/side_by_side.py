"""Two clips in one video."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from .blockout import Blockout
from .canvas import Frame, Size
from .sound import Sound
from .write import write_video


def write_side_by_side(
    left: Blockout,
    right: Blockout,
    path: Path,
    sound: Sound | None = None,
    watch: Callable[[Frame, Frame], None] = lambda *_: None,
) -> None:
    """Write two blockouts, of the same height and number of frames, as one video.

    `watch` is given each pair of frames.
    """
    size = Size(left.size.width + right.size.width, left.size.height)
    with write_video(path, size, sound) as writer:
        for pair in zip(left.frames(), right.frames(), strict=True):
            writer.add_frame(np.concatenate(pair, axis=1))
            watch(*pair)
