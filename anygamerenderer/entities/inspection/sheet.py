"""The contact sheet: labelled frames above a timeline for each colour."""

import colorsys
import math
import textwrap
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...geometry import FPS
from ...video.canvas import Frame
from ..proxies.blobs import Proxies
from ..proxies.proxy_map import HUES
from .inspector import ColourUse, Inspection
from .summary import headline

RGB = tuple[int, int, int]

_WIDTH = 1600
_MARGIN = 28
_GAP = 12
_LINE = 26
_ROW = 50
_LEGEND = 320
_PAPER = (24, 25, 28)
_TRACK = (42, 44, 49)
_INK = (236, 237, 240)
_FAINT = (160, 164, 172)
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
    notices = [line for notice in inspection.notices for line in textwrap.wrap(notice, 170)]
    rows = math.ceil(len(inspection.stills) / columns)
    # The tops of the grid of stills, of the timelines and of their axis.
    grid = _MARGIN + 66 + _LINE * len(notices)
    timeline = grid + rows * (height + _LINE + _GAP) + _GAP
    axis = timeline + _ROW * max(1, len(inspection.colours))
    sheet = Image.new("RGB", (_WIDTH, axis + _LINE + _MARGIN), _PAPER)
    draw = ImageDraw.Draw(sheet)
    draw.text((_MARGIN, _MARGIN - 6), "Proxies in the blockout", _INK, _font(26))
    draw.text((_MARGIN, _MARGIN + 30), headline(inspection), _FAINT, _font(17))
    for number, line in enumerate(notices):
        draw.text((_MARGIN, _MARGIN + 56 + _LINE * number), line, _NOTICE, _font(17))

    known: set[str] = {use.color for use in inspection.colours}
    for number, (index, (frame, proxies)) in enumerate(inspection.stills.items()):
        x = _MARGIN + number % columns * (width + _GAP)
        y = grid + number // columns * (height + _LINE + _GAP)
        sheet.paste(_labelled(frame, proxies, known, (width, height)), (x, y))
        draw.text((x, y + height + 4), f"frame {index}, {index / FPS:.2f} s", _FAINT, _font(15))
    for number, use in enumerate(inspection.colours):
        _draw_timeline(draw, use, timeline + number * _ROW)
    if inspection.colours:
        _draw_axis(draw, inspection.frame_count, axis)
    else:
        draw.text((_MARGIN, timeline), "No proxies were found.", _INK, _font(18))
    return sheet


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _labelled(
    frame: Frame, proxies: Proxies, known: set[str], size: tuple[int, int]
) -> Image.Image:
    """A still with a box on each proxy, and along the top each colour's name and count."""
    picture = Image.fromarray(frame).resize(size, Image.Resampling.LANCZOS)
    draw = ImageDraw.Draw(picture)
    scale = size[0] / proxies.size.width
    blobs = sorted(
        (blob for blob in proxies.blobs if blob.color in known), key=lambda blob: blob.area
    )
    for blob in blobs[-_MOST_BOXES:]:
        draw.rectangle((np.array(blob.box) * scale + (-3, -3, 2, 2)).tolist(), outline=_PAPER)
    x = 5.0
    y = 5
    for colour in HUES:
        if number := sum(blob.color == colour for blob in blobs):
            text = f"{number} {colour}"
            length = draw.textlength(text, _font(14)) + 12
            if x + length > size[0]:
                x = 5
                y += 23
            draw.rectangle((x, y, x + length, y + 19), swatch(colour))
            ink = "white" if colour in ("red", "blue", "purple") else "black"
            draw.text((x + 6, y + 1), text, ink, _font(14))
            x += length + 5
    return picture


def _draw_timeline(draw: ImageDraw.ImageDraw, use: ColourUse, top: int) -> None:
    """Draw one colour's number of proxies over time. A column that covers several frames shows their highest."""
    left = _MARGIN + _LEGEND
    right = _WIDTH - _MARGIN
    bottom = top + _ROW - _GAP
    draw.rectangle((_MARGIN, top, _MARGIN + _ROW - _GAP, bottom), swatch(use.color))
    title = f"{use.color} (many)" if use.many else use.color
    draw.text((_MARGIN + _ROW, top - 2), title, _INK, _font(18))
    draw.text((_MARGIN + _ROW, top + 21), str(use), _FAINT, _font(13))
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
        draw.line((x, top - 8, x, top + 12), _FAINT)
        draw.text((x + 5, top - 2), f"{time:g} s", _FAINT, _font(14))
