"""Whether scores with a real detector tell a good render from bad ones.

    python benchmarks/detector.py h3-shepherd.mp4 [--detector HUB_ID|FOLDER] [--keep FOLDER]

The clip is the MiniMax-H3 Ref2VA example of a man among lambs (MiniMax-AI/MiniMax-H3), which is not shipped. It has no
blockout, so one is made to fit its first 24 frames. That blockout is model-labelled: a model read the boxes below off
the first and the last of those frames.
"""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer
from PIL import Image, ImageDraw

from anygamerenderer.cli.console import ConsoleProgress, emit
from anygamerenderer.entities.detection.choice import DEFAULT_DETECTOR, open_detector
from anygamerenderer.entities.scoring.overlay import write_overlay
from anygamerenderer.entities.scoring.scorer import as_recorded, score_render
from anygamerenderer.entities.scoring.table import HEADINGS, columns, percent, shares
from anygamerenderer.prompt.spec import Subject
from anygamerenderer.video.blockout import Blockout, open_source
from anygamerenderer.video.canvas import BLOCKOUT_GREY, TRAINED, Frame
from anygamerenderer.video.write import write_video

FRAMES = 24
SUBJECTS = [
    Subject(color="red", desc="a man in a pink suit"),
    Subject(color="blue", desc="a white sheep standing in the grass", many=True),
    Subject(color="yellow", desc="a black lamb held in his arms"),
]
RED = (235, 28, 28)
BLUE = (28, 76, 235)
YELLOW = (235, 214, 28)
# From far to near: left, top, right and bottom in the first frame, and in the last.
PROXIES = [
    (BLUE, (152, 400, 248, 474), (152, 408, 250, 484)),
    (BLUE, (308, 374, 412, 466), (308, 382, 416, 476)),
    (BLUE, (132, 522, 364, 720), (104, 542, 370, 756)),
    (BLUE, (378, 568, 492, 768), (348, 612, 480, 768)),
    (BLUE, (780, 642, 840, 768), (764, 682, 838, 768)),
    (RED, (482, 64, 816, 768), (436, 54, 810, 768)),
    (YELLOW, (500, 180, 826, 548), (452, 190, 818, 606)),
]


def blockout_frame(index: int) -> Frame:
    picture = Image.new("RGB", TRAINED, (228, 228, 228))
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 430, *TRAINED), BLOCKOUT_GREY)
    for colour, first, last in PROXIES:
        box = (np.array(first) + (np.array(last) - first) * index / (FRAMES - 1)).tolist()
        (draw.ellipse if colour == YELLOW else draw.rectangle)(box, colour)
    return np.asarray(picture)


def saved(frames: Iterable[Frame], path: Path) -> Blockout:
    with write_video(path, TRAINED) as writer:
        for frame in frames:
            writer.add_frame(np.ascontiguousarray(frame))
    return as_recorded(open_source(path))


def main(clip: Path, detector: str = DEFAULT_DETECTOR, keep: Path | None = None) -> None:
    """With --keep, the clips and their overlays are left in that folder."""
    real = as_recorded(open_source(clip)).part(0, FRAMES)
    rows = [["Render", "overall", *HEADINGS.values(), "offset"]]
    with ConsoleProgress() as progress, TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        blockout = saved(map(blockout_frame, range(FRAMES)), folder / "blockout.mp4")
        mirrored = saved((frame[:, ::-1] for frame in real.frames()), folder / "mirrored.mp4")
        for name, render in (("clip", real), ("mirrored", mirrored), ("blockout", blockout)):
            card = score_render(blockout, render, SUBJECTS, open_detector(detector), progress)
            rows.append(
                [name, percent(card.overall), *shares(card.scores), str(card.alignment.offset)]
            )
            if keep:
                write_overlay(card, render, keep / f"{name}_overlay.mp4", progress)
    emit(columns(rows, "<" + ">" * 9))


if __name__ == "__main__":
    typer.run(main)
