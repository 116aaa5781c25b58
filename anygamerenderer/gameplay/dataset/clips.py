"""A GF-Minecraft folder: `annotation.csv`, `metadata/NAME.json` and `video/NAME.mp4`."""

import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ...progress import log_warning
from ...video.canvas import Frame
from ...video.file import VideoFile
from ..actions.reading import load_actions
from ..actions.sequence import Actions
from .annotation import Annotation, read_annotations


@dataclass(frozen=True)
class ClipFrames:
    """The frames of a clip, at the video's own size. They are decoded each time that they are iterated."""

    video: VideoFile
    first: int
    count: int

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Frame]:
        rate = self.video.rate
        given = 0
        with closing(self.video.pictures(max(Fraction(0), (self.first - 1) / rate))) as pictures:
            for time, picture in pictures:
                if round(time * rate) >= self.first:
                    yield picture(self.video.size)
                    given += 1
                    if given == self.count:
                        return
        raise InputError(
            f"{self.video.name}: has no frame {self.first + given}. It may be truncated: copy it again."
        )


class DatasetClip(NamedTuple):
    frames: ClipFrames
    actions: Actions
    """The clip's actions. Entry n belongs to frame n."""
    prompt: str


def iterate_clips(
    folder: Path,
    on_error: Callable[[InputError], None] | None = None,
    warn: Callable[[str], None] = log_warning,
) -> Iterator[DatasetClip]:
    """A clip for each row of `annotation.csv`. With `on_error`, a bad one is passed to it, and the rest go on."""

    @lru_cache(maxsize=1)
    def recording(name: str) -> tuple[VideoFile, Actions]:
        video = VideoFile(folder / "video" / f"{name}.mp4")
        return video, load_actions(folder / "metadata" / f"{name}.json", warn=warn)

    for row in read_annotations(folder / "annotation.csv", warn):
        try:
            video, whole = recording(row.video)
            actions = _clip_actions(whole, row)
        except InputError as error:
            if on_error is None:
                raise
            on_error(error)
        else:
            yield DatasetClip(ClipFrames(video, row.start, len(actions)), actions, row.prompt)


def annotation_beside(metadata: Path) -> Path | None:
    """The `annotation.csv` of the dataset that this file is in."""
    folder = metadata.absolute().parent
    path = folder.parent / "annotation.csv"
    return path if folder.name in ("metadata", "metadata-detection") and path.is_file() else None


def load_clip(
    path: Path, fps: float | None = None, clip: int = 0, warn: Callable[[str], None] = log_warning
) -> Actions:
    """Load any file of actions, with its prompt if it is in a dataset. `clip` is as in `annotated`."""
    return annotated(load_actions(path, fps, warn), path.stem, annotation_beside(path), clip, warn)


def annotated(
    actions: Actions,
    video: str,
    table: Path | None,
    clip: int,
    warn: Callable[[str], None] = log_warning,
) -> Actions:
    """The actions of one of the video's clips in `table`, with its prompt.

    `clip` counts the video's rows from 1. 0 is the whole video, with its first clip's prompt.
    """
    video = unicodedata.normalize("NFC", video)
    annotations = read_annotations(table, warn) if table else []
    rows = [row for row in annotations if row.video == video]
    if not 0 <= clip <= len(rows):
        where = (
            f"{table.name} lists {len(rows)} for it"
            if table
            else "it is not in a dataset with an annotation.csv"
        )
        raise InputError(f"{actions.name}: has no clip {clip}, as {where}.")
    if clip:
        return _clip_actions(actions, rows[clip - 1])
    if not rows:
        if table:
            warn(f"{table}: has no row for {video}, so it gets no prompt. Check its name there.")
        return actions
    whole_video = min(rows)._replace(start=0, end=len(actions) - 1)
    return _clip_actions(actions, whole_video)


def _clip_actions(actions: Actions, row: Annotation) -> Actions:
    if row.start >= len(actions) or row.end > len(actions):
        raise InputError(
            f"{actions.name}: has frames 0 to {len(actions) - 1}, but annotation.csv asks for {row.start} to {row.end}."
        )
    part = actions.part(row.start, row.end + 1 - row.start)
    return replace(part, conditions=replace(actions.conditions, prompt=row.prompt))
