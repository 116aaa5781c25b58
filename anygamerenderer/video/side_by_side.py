"""A blockout and its render in one video."""

from pathlib import Path

import numpy as np

from .blockout import Blockout
from .canvas import Size
from .write import write_video


def write_side_by_side(left: Blockout, right: Blockout, path: Path) -> None:
    """Both must have the same height and number of frames."""
    with write_video(path, Size(left.size.width + right.size.width, left.size.height)) as writer:
        for pair in zip(left.frames(), right.frames(), strict=True):
            writer.add_frame(np.concatenate(pair, axis=1))
