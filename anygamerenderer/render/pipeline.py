"""From a blockout and a caption to a video, on any engine: request, plan, windows, and then frames for a writer."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from ..files import temporary_folder
from ..geometry import MAX_FRAMES, Geometry
from ..progress import Progress
from ..video.blockout import Blockout
from ..video.output import Writer
from .decoding import decode
from .encoding import CheckedBlockout, checked_caption
from .engine import Engine, KnowsEarlierTakes, ReleasesKernel, UnidentifiedError, explaining_memory
from .meter import Meter
from .plan import WindowKey, plan_take
from .report import METADATA_TAG, Report
from .request import Request
from .resume import ResumeStore
from .settings import Settings, source_sound
from .source_sound import kept_sound
from .speed import overridden_steps
from .take import TakeSampler, settle_plan


def render(
    engine: Engine,
    blockout: Blockout,
    caption: str,
    out: Path | Writer,
    settings: Settings,
    progress: Progress,
    resume: Path | None = None,
    metadata: bool = True,
) -> Report:
    """Render one take, with as many frames as `blockout` has, to a file or a writer.

    Finished windows are kept under `resume`, if it is given. With `metadata`, the report travels with the video.
    """
    meter = Meter(progress)
    settings = settings.following(getattr(engine, "adapter", None))
    request = _checked_request(engine, blockout, caption, settings, meter)
    if isinstance(engine, ReleasesKernel):
        engine.release_kernel()
    keeping = kept_sound(blockout, engine.scratch, meter) if settings.audio == "source" else None
    with explaining_memory(engine.memory_advice), keeping or nullcontext() as sound:
        is_sparse = settings.profile.tuning is not None
        clip = CheckedBlockout(request.sampled, meter, find_proxies=is_sparse)
        plan = plan_take(request, clip.content())
        first_key = plan.windows[0].key
        with _open_store(engine, resume, first_key, meter) as store:
            earlier = store.earlier_folder_of(first_key)
            plan = settle_plan(plan, engine, clip, earlier or store.folder_of(first_key))
            take = TakeSampler(
                engine, plan, clip, store.folder_of, meter, store.is_lasting, earlier
            )
            report = take.sample_all()
            tags = {METADATA_TAG: report.to_json()} if metadata else {}
            decode(
                engine,
                blockout,
                take.windows,
                take.latents_of,
                out,
                meter,
                settings.audio,
                tags,
                sound,
            )
    report = replace(report, usage=meter.usage())
    progress.note(report.summary())
    return report


def _checked_request(
    engine: Engine, blockout: Blockout, caption: str, settings: Settings, progress: Progress
) -> Request:
    """Refuse what cannot work, before any frame is read or any network loaded."""
    speed = settings.profile
    if settings.audio == "source":
        source_sound(blockout)
    if speed.tuning:
        engine.check_backend(speed.tuning.backend)
    for caveat in speed.caveats(blockout):
        progress.note(caveat)
    if warning := overridden_steps(settings.steps, speed.adapter):
        progress.warn(warning)
    frames = min(blockout.frame_count, settings.window or MAX_FRAMES)
    longest = Geometry.covering(frames, *speed.sampled(blockout).size)
    return Request(blockout, checked_caption(engine, caption, longest, progress), settings)


@contextmanager
def _open_store(
    engine: Engine, resume: Path | None, first_key: WindowKey, progress: Progress
) -> Iterator[ResumeStore]:
    """Where the windows are saved. With resume off they still wait on disk, but only until the render ends."""
    store = _resume_store(engine, resume, first_key, progress) if resume else None
    if store:
        yield store
        return
    with temporary_folder(engine.scratch) as scratch:
        yield ResumeStore(scratch, None, progress)


def _resume_store(
    engine: Engine, root: Path, first_key: WindowKey, progress: Progress
) -> ResumeStore | None:
    """The store for this engine's weights, or None where it cannot identify them."""
    try:
        identity = engine.identity()
    except UnidentifiedError as reason:
        progress.warn(f"Resume is off, because {reason}.")
        return None

    def is_begun(candidate: object) -> bool:
        return ResumeStore(root, candidate, progress).claim(first_key)

    if isinstance(engine, KnowsEarlierTakes) and not is_begun(identity):
        identity = engine.find_earlier_take(is_begun) or identity
    return ResumeStore(root, identity, progress) if identity else None
