"""A rectangle of another source."""

from collections.abc import Generator
from contextlib import closing
from fractions import Fraction
from functools import partial

from PIL import Image

from ..errors import InputError
from .canvas import Frame, Picture, Size, check_source_size, scaled
from .placement import Placement
from .sound import Sound
from .source import Source


class CroppedSource:
    """A source that shows one rectangle of another. It is measured in that source's upright pixels."""

    def __init__(self, source: Source, left: int, top: int, width: int, height: int) -> None:
        whole = source.size
        fits_across = 0 <= left < left + width <= whole.width
        fits_down = 0 <= top < top + height <= whole.height
        if not (fits_across and fits_down):
            raise InputError(
                f"{source.name}: a crop of {width}x{height} at {left},{top} is not inside its {whole}."
            )
        check_source_size(width, height, f"{source.name}, as cropped")
        self.inner = source
        self._box = left, top, left + width, top + height
        self.name = source.name
        self.size = Size(width, height)
        self.aspect = source.aspect * (width / whole.width) / (height / whole.height)
        self.placement = Placement.of(source).cropped((left, top, width, height))
        self.rate = source.rate
        self.rounding = source.rounding

    def end(self, start: Fraction, limit: Fraction) -> Fraction:
        return self.inner.end(start, limit)

    def pictures(self, start: Fraction) -> Generator[tuple[Fraction, Picture], None, None]:
        with closing(self.inner.pictures(start)) as pictures:
            for time, picture in pictures:
                yield time, partial(self._cut, picture)

    def _cut(self, picture: Picture, size: Size) -> Frame:
        return scaled(Image.fromarray(picture(self.inner.size)).crop(self._box), size)

    def sound(self, start: Fraction) -> Sound | None:
        return self.inner.sound(start)
