"""Draws the bundled blockouts again, and writes the specs of those that are scenes."""

from ..files import write_text
from ..gameplay.film import spec_text
from ..progress import Progress
from . import BLOCKOUT, CAPTURE, market_street, playtest
from .films import films, raw_capture

# The clips ship with every copy, and flat colour loses little to compression.
_SMALL = {"crf": "25", "preset": "medium"}

market_street.save()
raw_capture().save(CAPTURE)
for name, film in films().items():
    path = BLOCKOUT.with_stem(name)
    spec = film.save(path, Progress(), x264=_SMALL)
    write_text(path.with_suffix(".json"), spec_text(spec))
playtest.save(_SMALL)
