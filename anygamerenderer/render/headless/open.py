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
from ...files import file_digest
from ...progress import Progress
from ..settings import MINIATURE
from .engine import HeadlessEngine
from .miniature import write_miniature


class _MiniatureEngine(HeadlessEngine):
    name = "headless, miniature (noise)"

    def _weights_identity(self) -> object:
        """Its folder is new each time, and its weights are not."""
        return [file_digest(path) for path in sorted(self._weights.folder.glob("*/*.safetensors"))]


@contextmanager
def open_engine(
    model: str, progress: Progress, lora: Path | None = None, kernel: str = AUTO
) -> Iterator[HeadlessEngine]:
    """`model` is `miniature`, a folder or a hub id."""
    # They would list every unused layer of the text encoder. What matters, a missing weight, is checked on loading.
    for library in (diffusers, transformers):
        library.utils.logging.set_verbosity_error()
        library.utils.logging.disable_progress_bar()
    warnings.filterwarnings("ignore", ".*weight_norm.* is deprecated")  # inside diffusers' audio VAE
    if model != MINIATURE:
        yield HeadlessEngine(model, progress, lora, kernel)
        return
    progress.warn(
        "This is the miniature: a tiny model with random weights. Its picture and sound are noise. "
        "It shows that every stage runs, not what a render looks like."
    )
    with TemporaryDirectory(prefix="agr-miniature-", ignore_cleanup_errors=True) as folder:
        write_miniature(Path(folder))
        yield _MiniatureEngine(folder, progress, lora, kernel, torch.device("cpu"))
