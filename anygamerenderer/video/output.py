"""Where a render's float frames and sound go: the writer that the pipeline is handed, and the one for each format."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..errors import InputError
from ..files import check_output
from .canvas import Size, scaled
from .sound import Sound
from .write import write_video

FloatFrame = NDArray[np.float32]
"""[height, width, 3]: RGB from 0 to 1."""
AddFrame = Callable[[FloatFrame], None]


def resized_floats(frame: FloatFrame, size: Size) -> FloatFrame:
    """A frame at another size, by Lanczos."""
    if frame.shape[:2] == (size.height, size.width):
        return frame
    planes = (Image.fromarray(np.ascontiguousarray(frame[..., index])) for index in range(3))
    resized = [np.asarray(plane.resize(size, Image.Resampling.LANCZOS)) for plane in planes]
    return np.stack(resized, axis=2).clip(0, 1)


class Writer(Protocol):
    """The destination of one video."""

    def open(
        self, size: Size, sound: Sound | None, metadata: Mapping[str, str]
    ) -> AbstractContextManager[AddFrame]:
        """Take frames at 24 fps until the block ends, and keep them only if it ends without an error.

        A draft's frames are smaller than `size`: they come as decoded, so that a writer scales only once.
        `sound` is decoded as it is taken, and is padded with silence to any length.
        """


@dataclass(frozen=True)
class Mp4Writer:
    """Writes 8-bit H.264 with AAC."""

    path: Path

    @contextmanager
    def open(
        self, size: Size, sound: Sound | None, metadata: Mapping[str, str]
    ) -> Iterator[AddFrame]:
        with write_video(self.path, size, sound, metadata) as video:

            def add_frame(frame: FloatFrame) -> None:
                pixels = np.rint(frame * 255).astype(np.uint8, order="C")
                if pixels.shape[:2] != (size.height, size.width):
                    pixels = scaled(Image.fromarray(pixels), size)
                video.add_frame(pixels)

            yield add_frame


WRITERS: dict[str, Callable[[Path], Writer]] = {".mp4": Mp4Writer}
"""The formats of a render, by the ending of the output's name.

A render on a server passes through none of them: `jobs/server/` fetches the MP4 that ComfyUI saved.
"""


def writer_for(path: Path) -> Writer:
    """The writer that the name of `path` asks for. Nothing is written until it is opened."""
    if path.suffix.lower() not in WRITERS:
        raise InputError(
            f"{path}: no format has that ending. End its name with {' or '.join(WRITERS)}."
        )
    return WRITERS[path.suffix.lower()](path)


def as_writer(out: Path | Writer) -> Writer:
    """The writer for a program's output. Programs may give an MP4 any name, such as `take.part`."""
    if isinstance(out, Path):
        return WRITERS.get(out.suffix.lower(), Mp4Writer)(out)
    return out


def check_render_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written, is one of the inputs, or has no writer."""
    check_output(path, inputs)
    writer_for(path)
