"""Adapters for callers of `cli` as it was released."""

from pathlib import Path

from ..files import cache_folder
from ..progress import Progress
from ..render.settings import Settings
from ..video.blockout import Blockout


def default_resume_dir() -> Path:
    return cache_folder("resume")


def render_headless(
    blockout: Blockout,
    caption: str,
    output: Path,
    settings: Settings,
    progress: Progress,
    model: str,
    lora: Path | None,
    resume: Path | None,
    kernel: str = "auto",
) -> None:
    from ..render import pipeline
    from ..render.headless.open import open_engine

    with open_engine(model, progress, lora, kernel) as engine:
        pipeline.render(engine, blockout, caption, output, settings, progress, resume)
