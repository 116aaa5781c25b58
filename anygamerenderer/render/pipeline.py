"""From a blockout and a caption to a video file, on any engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..geometry import MAX_FRAMES, Geometry
from ..progress import Progress
from ..video.blockout import Blockout
from .decoding import decode
from .encoding import CheckedBlockout, checked_caption
from .engine import Engine, UnidentifiedError, explaining_memory
from .report import METADATA_TAG, Report
from .resume import ResumeFolder, digest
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
    longest = Geometry.covering(min(blockout.frame_count, settings.window or MAX_FRAMES), *blockout.size)
    caption = checked_caption(engine, caption, longest, progress)
    with explaining_memory(engine.memory_advice):
        clip = CheckedBlockout(blockout, progress)
        request = [
            clip.content(),
            caption,
            settings.seed,
            settings.steps,
            settings.speed,
            settings.window,
            settings.guide,
        ]
        with _run_folder(engine, resume, request, progress) as folder:
            take = Take(engine, clip, caption, settings, folder, progress)
            report = take.sample_all()
            tags = {METADATA_TAG: report.to_json()} if metadata else {}
            decode(engine, blockout, take.windows, take.latents_of, out, progress, settings.audio, tags)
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
        yield ResumeFolder(resume, digest(identity, request), progress)
        return
    with TemporaryDirectory(prefix="agr-", dir=engine.scratch, ignore_cleanup_errors=True) as scratch:
        yield ResumeFolder(Path(scratch), digest(request), progress)
