"""The inspector, which reads every frame of a blockout for its proxies and its cuts."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np
from PIL import Image
from scipy import ndimage

from ..background import read_ahead
from ..progress import Progress
from ..prompt.spec import Color, Shape
from ..video.blockout import Blockout
from ..video.canvas import Frame, Size
from ..vision.cuts.finder import CutFinder, find_cuts
from ..vision.footage.hud import may_have_hud
from ..vision.footage.look import Look
from ..vision.footage.survey import Survey
from ..vision.proxies.backdrop import NO_BACKDROP, TINTED, VIVID, Backdrop, sample_size
from ..vision.proxies.blobs import Proxies, find_proxies
from ..vision.proxies.proxy_map import COLOURS, hue_and_chroma
from ..vision.samples import Frames, Samples
from .counting import ProxyCounter
from .findings import STILLS, ColourUse, Inspection, joined, steady_count
from .readers import FootageReader, PaletteReader, hud_of
from .shapes import shape_votes

Watch = Callable[[Proxies], None]

_STEADY = 3  # frames in which a count must be reached
_STEADY_SHARE = 0.15  # of the frames, in footage: light and scenery split an entity for a moment
_GLANCE = 336  # pixels on the long side, at which a blockout is told from footage
_SMALL_CANVAS = 256  # pixels on the short side
_SHAPE_FRAMES = 24  # that vote on the shape
_FLASH = 0.95  # of the picture: a colour that covers more is a flash, and no proxy


def inspect_blockout(
    blockout: Blockout, progress: Progress, watch: Watch | None = None
) -> Inspection:
    """Read every frame of a blockout, holding only a few at a time. `watch` is given each frame's proxies."""
    whole = None if watch else _inspect(blockout, progress, None)
    cuts = whole.cuts if whole else find_cuts(blockout.frames())
    edges = pairwise([0, *cuts, blockout.frame_count])
    shots = [blockout.part(first, stop - first) for first, stop in edges]
    if cuts and any(map(_has_backdrop, shots)):
        # One shot's sky may have the colour of another's proxies.
        parts = [_thinned(_inspect(shot, progress, watch), len(shots)) for shot in shots]
        return replace(joined(parts), blockout=blockout)
    return whole or _inspect(blockout, progress, watch)


def _has_backdrop(shot: Blockout) -> bool:
    look = Look.of(_glance([shot.frame(shot.frame_count // 2)]))
    return look.has_palette and bool(look.backdrop.parts)


def _thinned(shot: Inspection, shots: int) -> Inspection:
    """With only its share of the clip's stills."""
    numbers = list(shot.stills)
    stride = min(shots, len(numbers))
    return replace(shot, stills={at: shot.stills[at] for at in numbers[stride // 2 :: stride]})


def _inspect(blockout: Blockout, progress: Progress, watch: Watch | None) -> Inspection:
    # Most clips are grey throughout, and need no pass of their own to learn what else they have.
    plain = None
    if watch is None and Look.of(_glance(blockout.part(0, 1).frames())).is_grey:
        plain = _read(blockout, PaletteReader(), progress, None)
        if _is_plain(frame for frame, _ in plain.stills.values()):
            return plain
    samples = Samples.take(blockout, progress)
    if _is_plain(samples.frames):
        return plain or _read(blockout, PaletteReader(), progress, watch)
    survey = Survey.of(samples)
    if not survey.look.has_palette:
        return _read_footage(blockout, survey, progress, watch)
    reader = PaletteReader(survey.look.backdrop, hud_of(survey, blockout.size, floating=False))
    if plain and not reader.hud and not reader.backdrop.parts:
        return plain
    inspection = _read(blockout, reader, progress, watch, reader.backdrop)
    return replace(inspection, hud=tuple(part for part in reader.hud if part.kind != "border"))


def inspect_grey_blockout(
    blockout: Blockout, progress: Progress, take: Callable[[Frame], None]
) -> Inspection:
    """Inspect a blockout that is known to have a grey world and no HUD. `take` is given each frame in turn."""

    def read(frame: Frame) -> Proxies:
        take(frame)
        return find_proxies(frame)

    return _read(blockout, read, progress, None)


def _glance(frames: Iterable[Frame]) -> Frames:
    """A small copy of each frame."""
    steps = ((frame, max(1, max(frame.shape) // _GLANCE)) for frame in frames)
    return np.stack([frame[::step, ::step] for frame, step in steps])


def _is_plain(frames: Iterable[Frame]) -> bool:
    """Whether frames have a pale grey world, and nothing that may be a HUD."""
    small = _glance(frames)
    return Look.of(small).is_grey and not may_have_hud(small)


def _read_footage(
    blockout: Blockout, survey: Survey, progress: Progress, watch: Watch | None
) -> Inspection:
    reader = FootageReader(survey)
    steady = max(_STEADY, round(_STEADY_SHARE * blockout.frame_count))
    inspection = _read(blockout, reader, progress, watch, survey.look.backdrop, steady)
    uses = {use.color: use for use in inspection.colours}
    colours = [
        replace(uses[colour], hue=float(hue_and_chroma(np.array(best.rgb))[0]), evidence=best.score)
        for colour, (best, *_) in reader.classes.items()
        if colour in uses
    ]
    return replace(
        inspection,
        colours=colours,
        is_blockout=False,
        hud=hud_of(survey, blockout.size, floating=True),
        undrafted=reader.undrafted,
    )


class _BestView(NamedTuple):
    """The frame that has a colour's largest blob."""

    area: int
    number: int
    still: tuple[Frame, Proxies]


def _read(
    blockout: Blockout,
    reader: Callable[[Frame], Proxies],
    progress: Progress,
    watch: Watch | None,
    backdrop: Backdrop = NO_BACKDROP,
    steady: int = _STEADY,
) -> Inspection:
    count = blockout.frame_count
    counter = ProxyCounter(count, blockout.size)
    spread = set(np.linspace(0, count - 1, STILLS).round().tolist())
    votes: Counter[Shape] = Counter()
    stills: dict[int, tuple[Frame, Proxies]] = {}
    best: dict[str, _BestView] = {}
    finder = CutFinder()
    for index, frame in enumerate(_read_ahead(blockout)):
        proxies = reader(frame)
        if proxies.areas.sum() > _FLASH * math.prod(proxies.size):
            proxies = find_proxies(np.zeros_like(frame))
        counter.add(proxies)
        finder.add(frame)
        if watch:
            watch(proxies)
        if index % math.ceil(count / _SHAPE_FRAMES) == 0:
            votes += shape_votes(frame, proxies)
        if index in spread:
            stills[index] = frame, proxies
        for colour, area in zip(proxies.colours.tolist(), proxies.areas.tolist(), strict=True):
            if COLOURS[colour] not in best or area > best[COLOURS[colour]].area:
                best[COLOURS[colour]] = _BestView(area, index, (frame, proxies))
        progress.update("Inspecting the blockout", index + 1, count)

    uses = [_colour_use(counter, column, steady) for column in range(len(COLOURS))]
    colours = [use for use in uses if use]
    for use in colours:
        in_a_still = (use.counts + use.held)[list(stills)].any()
        if use.color in best and not in_a_still:
            view = best[use.color]
            stills[view.number] = view.still
    shape = votes.most_common(1)[0][0] if votes else None
    share = votes[shape] / votes.total() if shape else 0.0
    shrunk = min(blockout.size) < min(_SMALL_CANVAS, min(blockout.source.size) / 2)
    is_blockout = shrunk or bool(
        np.median([_is_blockout(frame) for frame, _ in stills.values()]) >= 0.5
    )
    stills = dict(sorted(stills.items()))
    return Inspection(
        blockout.size,
        shrunk,
        count,
        colours,
        shape,
        share,
        backdrop,
        is_blockout,
        stills,
        cuts=finder.cuts(),
        blockout=blockout,
    )


def _read_ahead(blockout: Blockout) -> Iterator[Frame]:
    """Every frame. Each is decoded while the one before it is searched."""
    with read_ahead(blockout.frames(), 1) as frames:
        yield from frames


def _colour_use(counter: ProxyCounter, column: int, steady: int) -> ColourUse | None:
    """How the colour COLOURS[column] shows, or None if it never does. A count must hold for `steady` frames."""
    counts = counter.counts[:, column]
    held = counter.weapons[:, column] > 0
    if not counts.any() and not held.any():
        return None
    sure = counts - counter.doubtful[:, column]
    # Blobs that lie like the halves of one are two where an occluder hardly ever showed between such blobs.
    doubtful_frames = np.count_nonzero(counts > sure)
    if doubtful_frames > max(2 * _STEADY, 2 * counter.cut[column]) or len(counts) <= 2 * _STEADY:
        sure = counts
    most = steady_count(sure, steady)
    if not held.any():
        most = max(most, 1)
    hue = float(np.angle(counter.hues[column], deg=True)) % 360
    color = cast(Color, COLOURS[column])
    capped = color in counter.capped
    return ColourUse(color, hue, counts.clip(max=most), held, most, sure, steady, capped)


def _is_blockout(frame: Frame) -> bool:
    """Whether a frame looks like a grey blockout.

    Footage has muted colours whose hue changes from pixel to pixel. A semantic map has next to no grey.
    """
    picture = Image.fromarray(frame)
    small = picture.resize(sample_size(Size(*picture.size)), reducing_gap=2)
    hue, chroma = hue_and_chroma(np.asarray(small))
    changing = ndimage.minimum_filter(ndimage.morphological_gradient(hue, (3, 3)), 3) > 2
    textured = changing & (chroma > TINTED / 2) & (ndimage.maximum_filter(chroma, 5) < VIVID)
    return bool(textured.mean() < 0.2 and (chroma <= TINTED).mean() > 0.1)
