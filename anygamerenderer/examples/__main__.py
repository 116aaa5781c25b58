from ..files import write_text
from ..gameplay.film import spec_text
from ..progress import Progress
from . import BLOCKOUT, market_street
from .films import films

_SMALL = {
    "crf": "25",
    "preset": "medium",
}  # they ship with every copy, and flat colour loses little

market_street.save()
for name, film in films().items():
    path = BLOCKOUT.with_stem(name)
    write_text(path.with_suffix(".json"), spec_text(film.save(path, Progress(), x264=_SMALL)))
