"""The contact sheet: labelled frames above a timeline for each colour."""

import colorsys
import math
import textwrap
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..geometry import FPS
from ..vision.footage.naming import RGB
from ..vision.proxies.proxy_map import COLOURS, HUES
from .findings import ColourUse, Inspection
from .summary import headline, undrafted_lines

_WIDTH = 1600
_MARGIN = 28
_GAP = 12
_LINE = 26
_CHIP = 23
_ROW = 50
_LEGEND = 320
PAPER = (24, 25, 28)
_TRACK = (42, 44, 49)
INK = (236, 237, 240)
FAINT = (160, 164, 172)
_NOTICE = (240, 190, 90)
_MOST_BOXES = 60


def swatch(colour: str) -> RGB:
    """The RGB in which a proxy colour is shown."""
    red, green, blue = (
        round(255 * part) for part in colorsys.hsv_to_rgb(HUES[colour] / 360, 0.82, 0.95)
    )
    return red, green, blue


def contact_sheet(inspection: Inspection) -> Image.Image:
    columns = 4 if inspection.size.width >= inspection.size.height else 8
    width = (_WIDTH - 2 * _MARGIN + _GAP) // columns - _GAP
    height = max(1, round(width * inspection.size.height / inspection.size.width))
    remarks = [*inspection.notices, *undrafted_lines(inspection)]
    notices = [line for remark in remarks for line in textwrap.wrap(remark, 170)]
    chips = {index: _chips(inspection, index, width) for index in inspection.stills}
    chip_rows = max((chip.row + 1 for each in chips.values() for chip in each), default=0)
    cell = height + _LINE + _CHIP * chip_rows + _GAP
    rows = math.ceil(len(inspection.stills) / columns)
    # The tops of the grid of stills, of the timelines and of their axis.
    grid = _MARGIN + 66 + _LINE * len(notices)
    timeline = grid + rows * cell + _GAP
    axis = timeline + _ROW * max(1, len(inspection.colours))
    sheet = Image.new("RGB", (_WIDTH, axis + _LINE + _MARGIN), PAPER)
    draw = ImageDraw.Draw(sheet)
    title = "Proxies in the blockout" if inspection.is_blockout else "Entities in the recording"
    draw.text((_MARGIN, _MARGIN - 6), title, INK, font(26))
    draw.text((_MARGIN, _MARGIN + 30), headline(inspection), FAINT, font(17))
    for number, line in enumerate(notices):
        draw.text((_MARGIN, _MARGIN + 56 + _LINE * number), line, _NOTICE, font(17))

    for number, index in enumerate(inspection.stills):
        x = _MARGIN + number % columns * (width + _GAP)
        y = grid + number // columns * cell
        sheet.paste(_boxed(inspection, index, (width, height)), (x, y))
        draw.text((x, y + height + 4), f"frame {index}, {index / FPS:.2f} s", FAINT, font(15))
        for chip in chips[index]:
            _draw_chip(draw, chip, x, y + height + _LINE)
    for number, use in enumerate(inspection.colours):
        _draw_timeline(draw, use, timeline + number * _ROW)
    if inspection.colours:
        _draw_axis(draw, inspection.frame_count, axis)
        for cut in inspection.cuts:
            left = _MARGIN + _LEGEND
            across = left + (_WIDTH - _MARGIN - left) * cut / inspection.frame_count
            draw.line((across, timeline - 8, across, axis - _GAP), INK, 2)
    else:
        draw.text((_MARGIN, timeline), "No proxies were found.", INK, font(18))
    return sheet


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _boxed(inspection: Inspection, index: int, size: tuple[int, int]) -> Image.Image:
    """A still with a box of its own colour around each proxy that was counted, and a white one around the HUD."""
    frame, proxies = inspection.stills[index]
    picture = Image.fromarray(frame).resize(size, Image.Resampling.LANCZOS)
    draw = ImageDraw.Draw(picture)
    boxes = [(part.box, INK) for part in inspection.hud if part.box]
    order = proxies.largest_first
    for use in inspection.colours:
        own = proxies.boxes[order[proxies.colours[order] == COLOURS.index(use.color)]]
        counted = min(_MOST_BOXES, int(use.counts[index] + use.held[index]))
        boxes += [(box, swatch(use.color)) for box in own[:counted]]
    for box, colour in boxes:
        # A dark line inside the box sets it off from a proxy of the same colour.
        inner = np.array(box) * size[0] / proxies.size.width + (-3, -3, 2, 2)
        draw.rectangle(inner.tolist(), outline=PAPER)
        draw.rectangle((inner + np.array([-2, -2, 2, 2])).tolist(), outline=colour, width=2)
    return picture


class _Chip(NamedTuple):
    """A label under a still."""

    text: str
    fill: RGB
    left: float
    row: int


def _chips(inspection: Inspection, index: int, width: int) -> list[_Chip]:
    """A still's labels, in rows of up to `width`. The counts are the timeline's."""
    labels = []
    for use in inspection.colours:
        if use.counts[index]:
            labels.append((f"{use.counts[index]} {use.color}", swatch(use.color)))
        if use.held[index]:
            labels.append((f"{use.color} weapon", swatch(use.color)))
    kinds = dict.fromkeys(
        "border" if part.kind == "border" else "HUD" for part in inspection.hud if part.box
    )
    labels += [(kind, INK) for kind in kinds]
    chips = []
    left = 0.0
    row = 0
    for text, fill in labels:
        if left and left + _chip_width(text) > width:
            left = 0
            row += 1
        chips.append(_Chip(text, fill, left, row))
        left += _chip_width(text) + 5
    return chips


def _chip_width(text: str) -> float:
    return font(14).getlength(text) + 12


def _draw_chip(draw: ImageDraw.ImageDraw, chip: _Chip, x: float, y: float) -> None:
    x += chip.left
    y += _CHIP * chip.row
    draw.rectangle((x, y, x + _chip_width(chip.text), y + _CHIP - 4), chip.fill)
    is_dark = chip.fill in map(swatch, ("red", "blue", "purple"))
    draw.text((x + 6, y + 1), chip.text, "white" if is_dark else "black", font(14))


def _draw_timeline(draw: ImageDraw.ImageDraw, use: ColourUse, top: int) -> None:
    """Draw one colour's number of proxies over time. A column that covers several frames shows their highest."""
    left = _MARGIN + _LEGEND
    right = _WIDTH - _MARGIN
    bottom = top + _ROW - _GAP
    draw.rectangle((_MARGIN, top, _MARGIN + _ROW - _GAP, bottom), swatch(use.color))
    title = f"{use.color} (many)" if use.many else use.color
    draw.text((_MARGIN + _ROW, top - 2), title, INK, font(18))
    draw.text((_MARGIN + _ROW, top + 21), str(use), FAINT, font(13))
    draw.rectangle((left, top, right - 1, bottom), _TRACK)
    counts = use.counts + use.held
    columns = np.maximum.reduceat(counts, np.arange(right - left) * len(counts) // (right - left))
    for x in np.flatnonzero(columns).tolist():
        height = max(2, round((bottom - top) * int(columns[x]) / int(counts.max())))
        draw.line((left + x, bottom - height, left + x, bottom), swatch(use.color))


def _draw_axis(draw: ImageDraw.ImageDraw, frames: int, top: int) -> None:
    seconds = frames / FPS
    left = _MARGIN + _LEGEND
    step = next(step for step in (0.25, 0.5, 1, 2, 5, 10, 30, 60, 120, 300) if seconds / step <= 12)
    for time in np.arange(0, seconds * 0.97, step):
        x = left + (_WIDTH - _MARGIN - left) * time / seconds
        draw.line((x, top - 8, x, top + 12), FAINT)
        draw.text((x + 5, top - 2), f"{time:g} s", FAINT, font(14))
