"""A job's recording, conformed. A job is planned, checked and rendered from one reading of it."""

import os
from functools import lru_cache
from pathlib import Path

from ..conform.conformer import Conformed, Conformer
from ..conform.plan import AUTOMATIC, DEFAULT_SAM2, load_plan, parse_plan
from ..progress import Progress
from ..video.blockout import Blockout


@lru_cache(maxsize=2)
def _results(key: object) -> dict[str, Conformed]:
    """What was last made of one span of one file, by the plan's text."""
    return {}


def _results_for(clip: Path, recording: Blockout) -> dict[str, Conformed]:
    files = sorted(clip.iterdir()) if clip.is_dir() else [clip]
    stamps = tuple((path, path.stat().st_size, path.stat().st_mtime_ns) for path in files)
    span = recording.start, recording.frame_count, recording.source.rate
    return _results((stamps, span, recording.size, recording.fit))


def _conformer(recording: Blockout) -> Conformer:
    return Conformer(recording, os.environ.get("AGR_SAM2") or DEFAULT_SAM2)


def settle_plan(clip: Path, recording: Blockout, choice: str, progress: Progress) -> str:
    """The text of the plan that `choice` stands for: the automatic one, or a file's. Its doubts are warnings."""
    conformer = _conformer(recording)
    if segment := AUTOMATIC.get(choice.strip().lower()):
        proposal = conformer.propose(progress, segment=segment)
        result = conformer.apply(proposal.plan, progress, doubts=proposal.doubts)
    else:
        result = conformer.apply(load_plan(Path(choice), progress.warn), progress)
    for doubt in result.doubts:
        progress.warn(str(doubt))
    results = _results_for(clip, recording)
    results.clear()
    results[result.plan.as_text()] = result
    return result.plan.as_text()


def conformed(clip: Path, recording: Blockout, plan: str, progress: Progress) -> Blockout:
    """The blockout that a plan's text makes of `recording`, which is a span of `clip`."""
    results = _results_for(clip, recording)
    if plan not in results:
        results.clear()
        results[plan] = _conformer(recording).apply(parse_plan(plan), progress)
    return results[plan].blockout
