"""Choosing the headless engine's weights by name."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import diffusers
import torch
import transformers

from ...attention.kernels import AUTO
from ...geometry import Geometry
from ...progress import Progress
from ..settings import MINIATURE
from .engine import HeadlessEngine
from .miniature import write_miniature


@contextmanager
def open_engine(
    model: str, geometry: Geometry, progress: Progress, lora: Path | None = None, kernel: str = AUTO
) -> Iterator[HeadlessEngine]:
    """`model` is `miniature`, a folder or a hub id."""
    # They would list every unused layer of the text encoder. What matters, a missing weight, is checked on loading.
    for library in (diffusers, transformers):
        library.utils.logging.set_verbosity_error()
        library.utils.logging.disable_progress_bar()
    warnings.filterwarnings("ignore", ".*weight_norm.* is deprecated")  # inside diffusers' audio VAE
    if model != MINIATURE:
        yield HeadlessEngine(model, geometry, progress, lora, kernel)
        return
    progress.warn(
        "This is the miniature: a tiny model with random weights. Its picture and sound are noise. "
        "It shows that every stage runs, not what a render looks like."
    )
    with TemporaryDirectory(prefix="agr-miniature-", ignore_cleanup_errors=True) as folder:
        write_miniature(Path(folder))
        engine = HeadlessEngine(folder, geometry, progress, lora, kernel, torch.device("cpu"))
        engine.name = "headless, miniature (noise)"
        yield engine
