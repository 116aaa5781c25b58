"""A conformed recording as JSON and as text."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ..inspection import summary
from ..inspection.inspector import Inspection
from ..progress import Progress
from .candidates import Candidate
from .conformer import Conformed
from .doubts import Doubt

SUMMARY_VERSION = 1


def as_json(
    conformed: Conformed, inspection: Inspection, candidates: Sequence[Candidate]
) -> dict[str, Any]:
    inspected = summary.as_json(inspection, [])
    return {
        "version": SUMMARY_VERSION,
        "frames": conformed.blockout.frame_count,
        **conformed.blockout.size._asdict(),
        "untouched": conformed.painter is None,
        "colors": inspected["colors"],
        "plan": conformed.plan.as_json(),
        "spec": conformed.draft(inspection),
        "doubts": doubts_as_json(conformed.doubts),
        "candidates": [
            {
                "number": each.number,
                "kind": each.kind,
                "box": each.box,
                "seconds": each.views[0].time,
                "use": each.use_in(conformed.plan),
            }
            for each in candidates
        ],
    }


def doubts_as_json(doubts: Sequence[Doubt]) -> list[dict[str, Any]]:
    return [asdict(doubt) for doubt in doubts]


def as_text(conformed: Conformed, inspection: Inspection) -> str:
    plan = conformed.plan
    lines = []
    if conformed.painter is None:
        lines.append("The recording is a blockout already, and is left as it is.")
    if plan.crop:
        lines.append(f"Cropped to {plan.crop}.")
    if plan.hide:
        lines.append(f"Hidden: {'; '.join(map(str, plan.hide))}.")
    lines += [f"{use.color}: {use}" for use in inspection.colours] or ["Nothing is coloured."]
    return "\n".join(lines)


def announce(conformed: Conformed, inspection: Inspection, progress: Progress) -> None:
    """Show the user the warnings and the doubts, and then what was made."""
    for warning in (*conformed.blockout.warnings, *conformed.doubts):
        progress.warn(str(warning))
    progress.note(f"{conformed.blockout}\n{as_text(conformed, inspection)}")
