"""The inspector: what a blockout holds, read from every frame, and the spec to start from."""

import cmath
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from ...progress import Progress
from ...prompt.lint import UNFILLED
from ...prompt.spec import SPEC_VERSION, Color, Shape
from ...video.blockout import Blockout
from ...video.canvas import Frame, Size
from ..footage.hud import may_have_hud
from ..footage.look import Look
from ..footage.samples import Frames, Samples
from ..footage.survey import Survey
from ..proxies.backdrop import TINTED, VIVID, Backdrop, sample_size
from ..proxies.blobs import Proxies, find_proxies, frames_and_proxies
from ..proxies.proxy_map import COLOURS, hue_and_chroma
from .counting import MAX_BLOBS, ProxyCounter
from .readers import FootageReader, HudPart, PaletteReader, Undrafted, hud_of
from .shapes import shape_votes

Watch = Callable[[Proxies], None]

_STEADY = 3  # frames for which a count must hold
_STEADY_SHARE = (
    0.15  # of the frames, the same in footage, where light and scenery split an entity for a moment
)
_GLANCE = 336  # pixels on the long side, at which a blockout is told from footage
_CONFORM = "Conform makes a blockout of it: run `agr conform`, or add the node Conform (AGR)."
_SMALL_CANVAS = 256  # pixels on the short side
_SHAPE_FRAMES = 24  # that vote on the shape
_STILLS = 8
_GREY = Backdrop()


@dataclass(frozen=True)
class ColourUse:
    """How one proxy colour shows in a clip."""

    color: Color
    hue: float
    counts: NDArray[np.int16]
    """The number of its proxies in each frame, less a first-person weapon."""
    held: NDArray[np.bool_]
    """For each frame, whether a first-person weapon has this colour."""
    most: int
    """The most of its proxies that show at once."""
    capped: bool = False
    """Whether it has more proxies than were counted."""
    evidence: float | None = None
    """In footage, the weight of the evidence that it is an entity's: 1 or more."""

    @property
    def many(self) -> bool:
        return self.most > 1

    @property
    def weapon(self) -> bool:
        return bool(self.held.any())

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The first and last frame of each stretch in which it shows."""
        changes = np.flatnonzero(np.diff(np.r_[False, (self.counts > 0) | self.held, False]))
        return [(first, end - 1) for first, end in changes.reshape(-1, 2).tolist()]

    def __str__(self) -> str:
        parts = []
        if self.capped:
            parts.append(f"{self.most} or more at once")
        elif self.most:
            parts.append(f"up to {self.most} at once" if self.many else "one at a time")
        if self.weapon:
            parts.append("a first-person weapon")
        return ", and ".join(parts)


@dataclass(frozen=True)
class Inspection:
    """What the inspector found in a blockout."""

    size: Size
    shrunk: bool
    """Whether the canvas is so much smaller than the recording that proxies may have merged or gone."""
    frame_count: int
    colours: list[ColourUse]
    shape: Shape | None
    shape_share: float
    """The share of the outlines' votes that went to `shape`."""
    backdrop: Backdrop
    is_blockout: bool
    """Whether all but its proxies, its backdrop and its HUD is pale grey."""
    stills: dict[int, tuple[Frame, Proxies]]
    """Sample frames by their number: some spread evenly, and one more for a colour that those would miss."""
    hud: tuple[HudPart, ...] = ()
    undrafted: tuple[Undrafted, ...] = ()
    """The other colours that stand out in footage, from the best evidence down."""

    @property
    def is_certain(self) -> bool:
        """Whether the clip is so plain that a spec which disagrees with the inspector is surely wrong."""
        return self.is_blockout and not (self.backdrop.parts or self.hud or self.shrunk)

    @property
    def notices(self) -> list[str]:
        """How the clip differs from those that the LoRA learned from, and what could not be counted."""
        notices = [*self._background_notices(), *self._hud_notices()]
        if unnamed := " and ".join(each.name for each in self.undrafted if each.evidence >= 1):
            notices.append(
                f"What is {unnamed} looks like an entity, but has no proxy colour. Conform gives it one."
            )
        if capped := " and ".join(use.color for use in self.colours if use.capped):
            notices.append(
                f"At most {MAX_BLOBS} proxies are counted in a frame, so the counts of {capped} are too low."
            )
        return notices

    def _background_notices(self) -> list[str]:
        parts = " and ".join(_describe_backdrop(*part) for part in self.backdrop.parts)
        if not self.is_blockout:
            return [
                "The clip is not a grey blockout, so only the colours that are likely to be entities are drafted. "
                f"It can be rendered, but the LoRA learned from pale grey geometry. {_CONFORM}"
            ]
        if parts:
            return [
                f"The clip has {parts}, left out as background. The LoRA learned from a pale grey one. {_CONFORM}"
            ]
        return []

    def _hud_notices(self) -> list[str]:
        notices = []
        if parts := [_describe_hud(part, self.size) for part in self.hud if part.kind != "border"]:
            notices.append(
                f"The clip has a HUD, which is not counted: {', '.join(dict.fromkeys(parts))}. "
                "The LoRA learned from clips with none, and Conform hides what keeps its place."
            )
        if not self.is_blockout and any(part.kind == "border" for part in self.hud):
            notices.append("The clip has a border or a title bar, which Conform crops.")
        return notices

    def draft(self) -> dict[str, Any]:
        """A spec whose phrases are left to fill."""
        subjects: list[dict[str, Any]] = []
        for use in self.colours:
            if use.weapon:
                desc = f"{UNFILLED} the player's own weapon, seen in first person"
                held = {"motion": "held steady in the player's view", "kind": "weapon"}
                subjects.append({"color": use.color, "desc": desc, "many": False, **held})
            if use.most:
                desc = f"{UNFILLED} what {'each' if use.many else 'the'} {use.color} proxy becomes"
                subjects.append({"color": use.color, "desc": desc, "many": use.many})
        setting = f"{UNFILLED} what the grey geometry becomes"
        return {
            "version": SPEC_VERSION,
            "shape": self.shape or "box",
            "setting": setting,
            "subjects": subjects,
        }


def _describe_backdrop(colour: str, place: str) -> str:
    if place == "walls":
        return f"{colour} walls"
    article = "an" if colour == "orange" else "a"
    return f"{article} {colour} {place}"


def _describe_hud(part: HudPart, size: Size) -> str:
    if not part.box:
        return f"a {part.kind}"
    left, top, right, bottom = part.box
    row = ("top", "", "bottom")[3 * (top + bottom) // (2 * size.height)]
    column = ("left", "", "right")[3 * (left + right) // (2 * size.width)]
    return f"a {part.kind} at the {f'{row} {column}'.strip() or 'centre'}"


def inspect_blockout(
    blockout: Blockout, progress: Progress, watch: Watch | None = None
) -> Inspection:
    """Read every frame of a blockout, holding only a few at a time. `watch` is given each frame's proxies."""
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
    backdrop: Backdrop = _GREY,
    steady: int = _STEADY,
) -> Inspection:
    count = blockout.frame_count
    counter = ProxyCounter(count, *blockout.size)
    spread = set(np.linspace(0, count - 1, _STILLS).round().tolist())
    votes: Counter[Shape] = Counter()
    stills: dict[int, tuple[Frame, Proxies]] = {}
    best: dict[str, _BestView] = {}
    for index, (frame, proxies) in enumerate(frames_and_proxies(blockout, backdrop, reader)):
        counter.add(proxies.blobs)
        if watch:
            watch(proxies)
        if index % math.ceil(count / _SHAPE_FRAMES) == 0:
            votes += shape_votes(frame, proxies)
        if index in spread:
            stills[index] = frame, proxies
        for blob in proxies.blobs:
            if blob.color not in best or blob.area > best[blob.color].area:
                best[blob.color] = _BestView(blob.area, index, (frame, proxies))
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
        blockout.size, shrunk, count, colours, shape, share, backdrop, is_blockout, stills
    )


def _colour_use(counter: ProxyCounter, column: int, steady: int = _STEADY) -> ColourUse | None:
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
    frames_needed = min(steady, math.ceil(len(sure) / 2))
    most = int(np.sort(sure)[-frames_needed])
    if not held.any():
        most = max(most, 1)
    hue = math.degrees(cmath.phase(counter.hues[column])) % 360
    color = cast(Color, COLOURS[column])
    return ColourUse(color, hue, counts.clip(max=most), held, most, color in counter.capped)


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
