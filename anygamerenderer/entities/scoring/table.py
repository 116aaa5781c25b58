"""A scorecard as text."""

from collections.abc import Sequence

from .scorecard import Scorecard, ScoredEntity
from .scores import HIGHER_IS_BETTER, SCORES, Scores, spans

HEADINGS = dict(
    zip(
        SCORES,
        ("temporal", "position", "unrend.", "halluc.", "on time", "never", "counts"),
        strict=True,
    )
)
_MOST_FAULTS = 20
_MOST_SPANS = 4


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}%"


def columns(rows: Sequence[Sequence[str]], align: str) -> str:
    """`align` has a < or a > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (zip(row, align, widths, strict=True) for row in rows)
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in line).rstrip() for line in lines
    )


def shares(scores: Scores) -> list[str]:
    return [percent(tally.share) for tally in scores.values()]


def as_table(card: Scorecard, every_entity: bool = False) -> str:
    totals = [
        (
            name,
            percent(tally.share),
            "higher" if name in HIGHER_IS_BETTER else "lower",
            f"{tally.count} of {tally.cases}",
        )
        for name, tally in card.scores.items()
    ]
    rows = [(*row, meaning) for row, meaning in zip(totals, SCORES.values(), strict=True)]
    rows.append(
        (
            "overall",
            percent(card.overall),
            "higher",
            "",
            "their mean, each turned so that higher is better",
        )
    )
    subjects = [[group.name, str(group.proxies), *shares(group.scores)] for group in card.groups]
    parts = [
        f"{card.frame_count} frames at {card.size}. Proxies: {len(card.proxies)}. Detected tracks: "
        f"{len(card.detected)}, from {card.detector}.\nAlignment: {card.alignment}.",
        columns([("Score", "Share", "Better", "Cases", ""), *rows], "<><><"),
        columns([["Subject", "proxies", *HEADINGS.values()], *subjects], "<" + ">" * 8),
    ]
    if every_entity:
        entities = [
            [one.name, _frames(one.paired.track.frames.tolist()), *shares(one.scores)]
            for one in card.proxies
        ]
        parts.append(
            columns([["ScoredEntity", "frames", *HEADINGS.values()], *entities], "<<" + ">" * 7)
        )
    faults = [(one.name, text) for one in worst_first(card) if (text := _faults(one))]
    shown = faults if every_entity else faults[:_MOST_FAULTS]
    if shown:
        more = f"\n... and {len(faults) - len(shown)} more, which the JSON lists." * (
            len(shown) < len(faults)
        )
        parts.append(
            columns([("Entity", "What went wrong, at which frames (the first is 0)"), *shown], "<<")
            + more
        )
    return "\n\n".join(parts)


def worst_first(card: Scorecard) -> list[ScoredEntity]:
    """The proxies and the invented tracks, by the number of frames in which they are wrong."""
    entities = [*card.proxies, *(seen for seen in card.detected if seen.invented)]
    return sorted(
        entities,
        key=lambda one: -len(frozenset().union(*(tally.wrong for tally in one.scores.values()))),
    )


def _faults(entity: ScoredEntity) -> str:
    wrong = {name: tally.wrong for name, tally in entity.scores.items()}
    label = entity.paired.track.label
    faults = {
        "never appears" if wrong["never_appears"] else "missed": wrong["temporal_match"],
        "out of place": wrong["position_match"] - wrong["temporal_match"],
        "unrendered": wrong["unrendered"],
        "not on time": frozenset() if wrong["never_appears"] else wrong["on_time"],
        f"invented ({label})" if label else "invented": wrong["hallucinated"],
    }
    return "; ".join(
        f"{fault} {_frames(sorted(frames))}" for fault, frames in faults.items() if frames
    )


def _frames(frames: Sequence[int]) -> str:
    runs = [f"{first}-{last}" if last > first else str(first) for first, last in spans(frames)]
    return ", ".join(runs[:_MOST_SPANS] + ["..."] * (len(runs) > _MOST_SPANS))
