"""The render with a box on every entity: matched, missed or invented."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...progress import Progress
from ...video.blockout import Blockout
from ...video.canvas import Size
from ...video.write import write_video
from ..boxes import Boxes, rescaled
from ..tracks import by_frame
from .scorecard import Scorecard

# They differ in lightness too, for those who do not tell red from green.
MATCHED = (0, 200, 140)
MISSED = (235, 40, 50)
INVENTED = (255, 215, 0)
_MIN_SIDE = 640
_MOST_LABELS = 30


def write_overlay(card: Scorecard, render: Blockout, path: Path, progress: Progress) -> None:
    """With the render's sound. A small render is enlarged, so that the labels can be read."""
    zoom = max(1, -(-_MIN_SIDE // max(card.size)))
    size = Size(*(side * zoom + side * zoom % 2 for side in card.size))
    line = max(2, round(max(size) / 450))
    font = ImageFont.load_default(max(12, max(size) // 80))
    proxies, detected = (
        by_frame([entity.paired.track for entity in side], card.frame_count)
        for side in (card.proxies, card.detected)
    )
    with write_video(path, size, render.sound()) as writer:
        for number, frame in enumerate(replace(render, size=size).frames()):
            marks: dict[tuple[int, int, int], list[tuple[Boxes, str]]] = {
                MATCHED: [],
                MISSED: [],
                INVENTED: [],
            }
            picture = Image.fromarray(frame)
            draw = ImageDraw.Draw(picture)
            for index, place in proxies[number]:
                proxy = card.proxies[index]
                box = rescaled(proxy.paired.track.boxes[place], card.size, size)
                if proxy.paired.partners[place] < 0:
                    marks[MISSED].append(
                        (box, proxy.name + ", unrendered" * bool(proxy.unrendered[place]))
                    )
                else:  # where it should be, thinly, beside where it is
                    draw.rectangle(_corners(box), outline=MATCHED)
            for index, place in detected[number]:
                seen = card.detected[index].paired
                box = rescaled(seen.track.boxes[place], card.size, size)
                partner = seen.partners[place]
                if partner < 0:
                    marks[INVENTED].append((box, seen.track.label or card.detected[index].name))
                else:
                    marks[MATCHED].append((box, card.proxies[partner].name))
            for colour, boxes in marks.items():
                for box, name in boxes:
                    draw.rectangle(_corners(box), outline=colour, width=line)
                    if len(boxes) <= _MOST_LABELS:
                        _tag(draw, size, box[0], box[1], name[:40], colour, font)
            left = 0.0
            names = ("matched", "missed", "invented")
            legend = [
                (f"{len(marks[colour])} {name}", colour)
                for name, colour in zip(names, marks, strict=True)
            ]
            for text, colour in [(f"frame {number}", (235, 235, 235)), *legend]:
                left = _tag(draw, size, left, 0, text, colour, font)
            writer.add_frame(np.asarray(picture))
            progress.update("Drawing the overlay", number + 1, card.frame_count)


def _corners(box: Boxes) -> tuple[int, int, int, int]:
    left, top, right, bottom = map(round, box.tolist())
    return left, top, max(left, right - 1), max(top, bottom - 1)


def _tag(
    draw: ImageDraw.ImageDraw,
    size: Size,
    left: float,
    bottom: float,
    text: str,
    colour: tuple[int, int, int],
    font: ImageFont.FreeTypeFont | ImageFont.ImageFont,
) -> float:
    """Moved to lie within the picture. Gives its right edge."""
    width = draw.textlength(text := " ".join(text.split()), font) + 8
    height = font.getbbox("Ag")[3] + 3
    left = max(0, min(left, size.width - width))
    top = max(0, bottom - height)
    draw.rectangle((left, top, left + width, top + height), colour)
    draw.text((left + 4, top), text, "white" if colour == MISSED else "black", font)
    return left + width
