"""A render's scores: overall, by subject and by entity."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...prompt.spec import Subject
from ...video.canvas import Size
from ..detection.detections import Detections
from ..detection.phrases import phrase_of
from ..tracks import Track
from .alignment import Alignment
from .scores import (
    MatchedTrack,
    Scores,
    match,
    overall,
    score_count_changes,
    score_detected,
    score_proxy,
    spans,
    summed,
)

SCORECARD_VERSION = 1


@dataclass(frozen=True, eq=False)
class ScoredEntity:
    """A proxy, or a detected track."""

    name: str
    colour: str | None
    """Of the subject that it counts for. None for a detected track that is like no subject."""
    paired: MatchedTrack
    unrendered: NDArray[np.bool_]
    scores: Scores

    @property
    def invented(self) -> bool:
        return self.scores["hallucinated"].count > 0


@dataclass(frozen=True)
class ColourGroup:
    """The entities of one colour. Subjects that share a colour cannot be told apart."""

    colour: str | None
    phrases: list[str]
    proxies: int
    scores: Scores

    @property
    def name(self) -> str:
        return (
            f"{self.colour}: {', '.join(self.phrases) or 'no subject'}"
            if self.colour
            else "other detections"
        )


@dataclass(frozen=True)
class Scorecard:
    frame_count: int
    size: Size
    """The render's. Every box is in its pixels."""
    detector: str
    detections: Detections
    alignment: Alignment
    groups: list[ColourGroup]
    proxies: list[ScoredEntity]
    detected: list[ScoredEntity]

    @cached_property
    def scores(self) -> Scores:
        return summed(group.scores for group in self.groups)

    @property
    def overall(self) -> float:
        return overall(self.scores)

    def as_dict(self) -> dict[str, Any]:
        def entity(one: ScoredEntity, others: list[ScoredEntity]) -> dict[str, Any]:
            partners = Counter(one.paired.partners[one.paired.matched].tolist()).most_common()
            frames = spans(one.paired.track.frames.tolist())
            matches = [others[index].name for index, _ in partners]
            return {
                "id": one.name,
                "color": one.colour,
                "frames": frames,
                "matches": matches,
                **_fields(one.scores),
            }

        return {
            "version": SCORECARD_VERSION,
            **_fields(self.scores),
            "overall": self.overall,
            "alignment": asdict(self.alignment),
            "frames": self.frame_count,
            **self.size._asdict(),
            "detector": self.detector,
            "subjects": [
                {
                    "color": group.colour,
                    "phrases": group.phrases,
                    "proxies": group.proxies,
                    **_fields(group.scores),
                }
                for group in self.groups
            ],
            "entities": [entity(proxy, self.detected) for proxy in self.proxies],
            "detected": [
                {**entity(seen, self.proxies), "label": seen.paired.track.label}
                for seen in self.detected
            ],
        }

    def to_json(self) -> str:
        return json.dumps(self.as_dict(), indent=2, ensure_ascii=False)


def _fields(scores: Scores) -> dict[str, Any]:
    return {
        **{name: tally.share for name, tally in scores.items()},
        "counts": {
            name: {"count": tally.count, "of": tally.cases} for name, tally in scores.items()
        },
        "wrong_frames": {name: spans(tally.wrong) for name, tally in scores.items() if tally.wrong},
    }


def score_tracks(
    proxies: Sequence[Track],
    unrendered: Sequence[NDArray[np.bool_]],
    detected: Sequence[Track],
    subjects: Sequence[Subject],
    frame_count: int,
) -> tuple[list[ColourGroup], list[ScoredEntity], list[ScoredEntity]]:
    """The groups, proxies and detected tracks of a scorecard."""
    left, right = match(proxies, detected, frame_count)
    numbers: Counter[str] = Counter()
    expected = []
    seen = []
    for proxy, unchanged in zip(left, unrendered, strict=True):
        numbers[colour := proxy.track.label] += 1
        scores = summed([score_proxy(proxy, unchanged, right, frame_count)])
        expected.append(
            ScoredEntity(f"{colour} {numbers[colour]}", colour, proxy, unchanged, scores)
        )
    for number, one in enumerate(right, 1):
        scores = summed([score_detected(one)])
        matched = Counter(proxies[index].label for index in one.partners[one.matched].tolist())
        like = (
            _colour_for(one.track.label, subjects)
            if scores["hallucinated"].count
            else matched.most_common(1)[0][0]
        )
        seen.append(
            ScoredEntity(f"detected {number}", like, one, np.zeros(len(one.ious), bool), scores)
        )

    groups = []
    for key in dict.fromkeys(
        [*(subject.color for subject in subjects), *numbers, *(one.colour for one in seen)]
    ):
        members = [proxy.paired for proxy in expected if proxy.colour == key]
        scores = summed(one.scores for one in (*expected, *seen) if one.colour == key)
        scores = {**scores, "missed_count_changes": score_count_changes(members, frame_count)}
        phrases = dict.fromkeys(phrase_of(subject) for subject in subjects if subject.color == key)
        groups.append(ColourGroup(key, list(phrases), len(members), scores))
    return groups, expected, seen


def _colour_for(label: str, subjects: Sequence[Subject]) -> str | None:
    """Another detector may say "sheep" for our "a white sheep"."""
    ending = f" {label.lower().removeprefix('a ').removeprefix('an ')}"
    colours = {
        subject.color
        for subject in subjects
        if label and f" {phrase_of(subject).lower()}".endswith(ending)
    }
    return colours.pop() if len(colours) == 1 else None
