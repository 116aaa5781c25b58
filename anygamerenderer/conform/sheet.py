"""Conform's sheet: each shot's frames before and after, with times and rulers, and its numbered candidates."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw

from ..geometry import FPS
from ..inspection.sheet import FAINT, INK, PAPER, font, swatch
from ..video.blockout import Blockout
from ..video.canvas import Size
from ..vision.proxies.proxy_map import COLOURS
from .candidates import Candidate
from .conformer import Conformed, Conformer, frame_of
from .doubts import when
from .plan import ConformPlan

_COLUMNS = 4
_SIDE = 440  # of a frame's picture
_CARD = 150  # the same, of a candidate's
_MARGIN = 40  # which holds a ruler, or two lines of text
_WIDTH = _COLUMNS * (_SIDE + _MARGIN) + _MARGIN
_MOST_SHOTS = 30


def draw_sheet(
    conformer: Conformer, conformed: Conformed, candidates: Sequence[Candidate]
) -> Image.Image:
    recording = conformer.recording
    shots = conformer.shots.ranges()
    rows = []
    for number, shot in enumerate(shots[:_MOST_SHOTS], 1):
        own = [each for each in candidates if each.is_in(shot)]
        rows.append(_text(f"Shot {number}, {when(shot)}"))
        rows += _frames(recording, conformed, _times(shot, own), own)
        rows += _cards(recording, conformed.plan, own)
    if len(shots) > _MOST_SHOTS:
        rows.append(_text(f"For the other {len(shots) - _MOST_SHOTS} shots, give a later --start."))
    return Image.fromarray(np.vstack([*map(np.asarray, rows)]))


def _row(height: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    row = Image.new("RGB", (_WIDTH, height), PAPER)
    return row, ImageDraw.Draw(row)


def _text(line: str) -> Image.Image:
    row, draw = _row(_MARGIN)
    draw.text((_MARGIN, 10), line, INK, font(22))
    return row


def _times(shot: range, candidates: Sequence[Candidate]) -> list[int]:
    """In each quarter of a shot, the frame in which the most candidates were seen."""
    seen = Counter(round(view.time * FPS) for each in candidates for view in each.views)
    parts = [part.tolist() for part in np.array_split(shot, min(_COLUMNS, len(shot)))]
    return [max([part[len(part) // 2], *part], key=seen.__getitem__) for part in parts]


def _fitted(aspect: float) -> Size:
    return Size(round(_SIDE * min(1, aspect)), round(_SIDE * min(1, 1 / aspect)))


def _frames(
    recording: Blockout,
    conformed: Conformed,
    numbers: Sequence[int],
    candidates: Sequence[Candidate],
) -> Iterator[Image.Image]:
    """The whole recording, with its rulers and marks, and under it the blockout."""
    size = _fitted(recording.source.aspect)
    painted = _fitted(conformed.blockout.size.width / conformed.blockout.size.height)
    before, draw = _row(_MARGIN + size.height + 4)
    after, _ = _row(painted.height + 8)
    scale = np.divide(size, recording.source.size)
    for column, number in enumerate(numbers):
        corner = np.array([_MARGIN + column * (_SIDE + _MARGIN), _MARGIN])
        left = int(corner[0])
        before.paste(Image.fromarray(frame_of(recording, number, size)), (left, _MARGIN))
        after.paste(Image.fromarray(conformed.blockout.frame(number)).resize(painted), (left, 0))
        draw.text((left, 0), f"{number / FPS:.2f} s", INK, font(16))
        _rulers(draw, left, recording.source.size, scale)
        for each in candidates:
            for view in (it for it in each.views if round(it.time * FPS) == number):
                left, top = (corner + (view.x, view.y) * scale).tolist()
                across, down = (np.array([view.width or 0, view.height or 0]) * scale).tolist()
                ink = _ink(each, conformed.plan)
                draw.rectangle((left - 2, top - 2, left + across + 2, top + down + 2), outline=ink)
                label = (left + across + 5, top - 4), str(each.number)
                draw.text(*label, PAPER, font(16), "ld", stroke_width=3, stroke_fill=ink)
    yield from (before, after)


def _rulers(draw: ImageDraw.ImageDraw, left: int, pixels: Size, scale: np.ndarray) -> None:
    """Along a picture's top and its left side, in the recording's pixels."""
    step = next(it for it in (10, 20, 50, 100, 200, 500, 1000, 5000) if it * scale.min() >= 36)
    for value in range(0, pixels.width, step):
        x = left + value * scale[0]
        draw.line((x, _MARGIN - 6, x, _MARGIN), FAINT)
        draw.text((x, _MARGIN - 6), str(value), FAINT, font(12), "md")
    for value in range(0, pixels.height, step):
        y = _MARGIN + value * scale[1]
        draw.line((left - 6, y, left, y), FAINT)
        draw.text((left - 8, y), str(value), FAINT, font(12), "rm")


def _ink(candidate: Candidate, plan: ConformPlan) -> tuple[int, int, int]:
    use = candidate.use_in(plan)
    return swatch(use) if use in COLOURS else INK


def _cards(
    recording: Blockout, plan: ConformPlan, candidates: Sequence[Candidate]
) -> Iterator[Image.Image]:
    """A close look at each candidate, in its box, with its number and what became of it."""
    across = (_WIDTH - _MARGIN) // (_CARD + 10)
    for first in range(0, len(candidates), across):
        row, draw = _row(_CARD + _MARGIN + 8)
        for column, each in enumerate(candidates[first : first + across]):
            time = each.views[0].time
            picture = frame_of(recording, round(time * FPS), recording.source.size)
            x, y, width, height = each.box
            side = 1.5 * max(width, height, 24)
            left, top = x + (width - side) / 2, y + (height - side) / 2
            card = Image.fromarray(picture).crop((left, top, left + side, top + side))
            card = card.resize((_CARD, _CARD))
            box = (np.subtract(each.box.corners, (left, top) * 2) * _CARD / side).tolist()
            ImageDraw.Draw(card).rectangle(box, outline=_ink(each, plan), width=2)
            at = _MARGIN + column * (_CARD + 10)
            row.paste(card, (at, 0))
            draw.text(
                (at, _CARD + 2), f"{each.number}: {each.use_in(plan)}", _ink(each, plan), font(18)
            )
            draw.text((at, _CARD + 25), f"{each.noun}, {time:.2f} s", FAINT, font(13))
        yield row
