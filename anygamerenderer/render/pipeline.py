"""From a blockout and a caption to a video file, on any engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..attention.tuning import UNVERIFIED_FAST
from ..geometry import MAX_FRAMES, Geometry
from ..progress import Progress
from ..video.blockout import Blockout
from .decoding import decode
from .draft import shrunk
from .encoding import CheckedBlockout, checked_caption
from .engine import Engine, KnowsEarlierTakes, UnidentifiedError, explaining_memory
from .meter import Meter
from .report import METADATA_TAG, Report
from .resume import ResumeFolder, claim_run, digest
from .settings import Settings, source_sound
from .take import Take


def render(
    engine: Engine,
    blockout: Blockout,
    caption: str,
    out: Path,
    settings: Settings,
    progress: Progress,
    resume: Path | None = None,
    metadata: bool = True,
) -> Report:
    """Write `out`, with as many frames as `blockout` has. Finished windows are kept under `resume`, if it is given."""
    if settings.audio == "source":
        source_sound(blockout)
    progress = Meter(progress)
    sampled = shrunk(blockout) if settings.speed == "draft" else blockout
    fast = settings.speed == "fast"
    if fast:
        engine.check_backend(settings.tuning.backend)
        progress.note(UNVERIFIED_FAST)
    elif settings.speed == "draft":
        progress.note(
            f"draft: {settings.steps_run} steps at {sampled.size}, enlarged to {blockout.size}. It is for judging a "
            "spec, and is not the final picture. Its quality is unverified on the real weights."
        )
    longest = Geometry.covering(
        min(blockout.frame_count, settings.window or MAX_FRAMES), *sampled.size
    )
    caption = checked_caption(engine, caption, longest, progress)
    with explaining_memory(engine.memory_advice):
        clip = CheckedBlockout(sampled, progress, find_proxies=fast)
        request: list[object] = [
            clip.content(),
            caption,
            settings.seed,
            settings.steps_run,
            settings.speed,
            settings.window,
            settings.guide,
            *([asdict(settings.tuning)] if fast else []),
        ]
        with _run_folder(engine, resume, request, progress) as folder:
            take = Take(engine, clip, caption, settings, folder, progress)
            report = replace(
                take.sample_all(), width=blockout.size.width, height=blockout.size.height
            )
            report = replace(report, lora=getattr(engine, "loras", []))
            tags = {METADATA_TAG: report.to_json()} if metadata else {}
            decode(
                engine, blockout, take.windows, take.latents_of, out, progress, settings.audio, tags
            )
    report = replace(report, usage=progress.usage())
    progress.note(report.summary())
    return report


@contextmanager
def _run_folder(
    engine: Engine, resume: Path | None, request: list[object], progress: Progress
) -> Iterator[ResumeFolder]:
    """With resume off, the windows still wait on disk for the decoder, but only until the render ends."""
    identity = None
    try:
        identity = resume and engine.identity()
    except UnidentifiedError as reason:
        progress.warn(f"Resume is off, because {reason}.")
    if resume and identity:

        def is_begun(candidate: object) -> bool:
            return claim_run(resume, digest(candidate, request))

        if isinstance(engine, KnowsEarlierTakes) and not is_begun(identity):
            identity = engine.find_earlier_take(is_begun) or identity
        yield ResumeFolder(resume, digest(identity, request), progress)
        return
    with TemporaryDirectory(
        prefix="agr-", dir=engine.scratch, ignore_cleanup_errors=True
    ) as scratch:
        yield ResumeFolder(Path(scratch), digest(request), progress)
