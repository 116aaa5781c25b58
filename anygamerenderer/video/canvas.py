"""The size that the model works at, and fitting a picture to it."""

import math
import re
from typing import Literal, NamedTuple

from PIL import Image, ImageOps

from ..errors import InputError
from ..geometry import PIXELS_PER_ROW, TRAINED_HEIGHT, TRAINED_WIDTH

Fit = Literal["crop", "pad", "stretch"]

MULTIPLE = PIXELS_PER_ROW
MAX_SIDE = 8192
BLOCKOUT_GREY = (200, 200, 200)


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


TRAINED = Size(TRAINED_WIDTH, TRAINED_HEIGHT)


def parse_size(text: str) -> Size | None:
    """`WxH`, or None for `auto`."""
    if text.strip().lower() in ("", "auto"):
        return None
    match = re.fullmatch(r"\s*(\d{1,9})\s*[x×*]\s*(\d{1,9})\s*", text, re.IGNORECASE)
    if not match:
        raise InputError(f'size "{text}" is not understood. Use auto, or width x height such as {TRAINED}.')
    size = Size(int(match[1]), int(match[2]))
    nearest = Size(*(min(MAX_SIDE, _snap(side)) for side in size))
    if size != nearest:
        raise InputError(f"size {size}: each side must be a multiple of {MULTIPLE}, up to {MAX_SIDE}. Try {nearest}.")
    return size


def check_source_size(width: int, height: int, name: str) -> None:
    if max(width, height) > MAX_SIDE:
        raise InputError(f"{name}: is {width}x{height}, over the limit of {MAX_SIDE} pixels a side. Scale it down.")


def canvas_for(aspect: float) -> Size:
    """H3's canvas for a width-to-height ratio: short side 768, shrunk to the area of 1344×768, then rounded."""
    if aspect < 1:
        return Size(*reversed(canvas_for(1 / aspect)))
    if abs(aspect / (16 / 9) - 1) < 0.03:  # also 16:9 that an encoder rounded, such as 640×352
        return TRAINED
    height = min(TRAINED.height, math.sqrt(TRAINED.width * TRAINED.height / aspect))
    return Size(_snap(height * aspect), _snap(height))


def _snap(side: float) -> int:
    return max(1, round(side / MULTIPLE)) * MULTIPLE


def fit_picture(picture: Image.Image, aspect: float, canvas: Size, fit: Fit) -> Image.Image:
    """RGB at `canvas`, by Lanczos. `aspect` is the picture's true shape, which its pixels need not have."""
    if picture.has_transparency_data:
        grey = Image.new("RGBA", picture.size, BLOCKOUT_GREY)
        picture = Image.alpha_composite(grey, picture.convert("RGBA"))
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    wider = aspect / (canvas.width / canvas.height)
    across, down = min(1, 1 / wider), min(1, wider)  # the share of the picture that covers the canvas
    if fit == "crop":
        left, top = picture.width * (1 - across) / 2, picture.height * (1 - down) / 2
        return picture.resize(canvas, Image.Resampling.LANCZOS, (left, top, picture.width - left, picture.height - top))
    if fit == "pad":
        inner = (max(1, round(canvas.width * down)), max(1, round(canvas.height * across)))
        left, top = (canvas.width - inner[0]) // 2, (canvas.height - inner[1]) // 2
        border = (left, top, canvas.width - inner[0] - left, canvas.height - inner[1] - top)
        return ImageOps.expand(picture.resize(inner, Image.Resampling.LANCZOS), border, BLOCKOUT_GREY)
    return picture.resize(canvas, Image.Resampling.LANCZOS)
