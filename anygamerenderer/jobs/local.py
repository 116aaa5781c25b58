"""Rendering in this process, on the headless engine."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from ..files import cache_folder
from ..progress import Progress
from ..video.output import writer_for
from ..weights.catalogue import HUB_MODEL, MINIATURE
from .job import Job, RendererSetup

if TYPE_CHECKING:
    from ..render.engine import Engine


class LocalRenderer(ExitStack):
    """Renders jobs on a headless engine, which stays open until the end of its `with` block.

    `keep_share` is passed on to `open_engine`.
    """

    def __init__(self, setup: RendererSetup, progress: Progress, keep_share: float = 0) -> None:
        super().__init__()
        from ..render.headless.open import open_engine

        self._setup = setup
        lora = Path(setup.lora).expanduser() if setup.lora else None
        opening = open_engine(
            setup.model or HUB_MODEL, progress, lora, setup.kernel, keep_share, setup.lora_strength
        )
        self.engine: Engine = self.enter_context(opening)

    def render(self, job: Job, progress: Progress) -> str:
        from ..render import pipeline

        blockout = job.framing.plan(job.clip)
        setup = self._setup
        if setup.model == MINIATURE and blockout.size.width * blockout.size.height > 512 * 288:
            progress.note(
                "The miniature runs on the CPU, where this size takes many minutes. --size 224x128 is quick."
            )
        resume_dir = (setup.resume_dir or cache_folder("resume")) if setup.resume else None
        writer = writer_for(job.out)
        report = pipeline.render(
            self.engine, blockout, job.caption, writer, job.settings, progress, resume_dir
        )
        return report.to_json()
