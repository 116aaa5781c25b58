"""An open-vocabulary detector from transformers: OWLv2 or OWL-ViT."""

from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForZeroShotObjectDetection, AutoProcessor

from ...errors import InputError, MemoryShortError, RenderError, is_out_of_memory
from ...progress import Progress
from ...video.blockout import Blockout
from ...video.canvas import Frame
from ..boxes import Boxes, areas, ious
from .choice import DEFAULT_DETECTOR, THRESHOLDS, check_threshold
from .detections import Detection, Detections

GPU_BATCH = 8
CPU_BATCH = 2
SAME_OBJECT = 0.5
"""The IoU at which two boxes are one object, whichever phrases they answer."""


class Detector:
    """Its weights stay in host memory, and are on `device` only while it detects."""

    def __init__(
        self,
        folder: Path,
        name: str,
        threshold: float | None = None,
        device: torch.device | None = None,
    ) -> None:
        check_threshold(threshold)
        self.name = name
        self.device = device or _best_device()
        self._batch = CPU_BATCH if self.device.type == "cpu" else GPU_BATCH
        self._processor, self._model = _load(folder, name)
        self.threshold = threshold or THRESHOLDS[self._model.config.model_type]

    def detect(self, clip: Blockout, phrases: Sequence[str], progress: Progress) -> Detections:
        found: Detections = []
        progress.update("Detecting the subjects", 0, clip.frame_count)
        try:
            with closing(clip.frames()) as frames:
                while batch := list(islice(frames, self._batch)):
                    found += self._within_memory(batch, phrases)
                    progress.update("Detecting the subjects", len(found), clip.frame_count)
        finally:
            self._model.cpu()
            if self.device.type == "cuda":
                torch.cuda.empty_cache()
        return found

    def _within_memory(self, frames: list[Frame], phrases: Sequence[str]) -> Detections:
        try:
            return self._run(frames, phrases)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            if len(frames) == 1:
                raise MemoryShortError(
                    f"Memory ran out in the detector {self.name}, on {self.device}, with one frame at a time. "
                    "Close other programs that use it, or choose a smaller detector."
                ) from error
        half = (
            len(frames) // 2
        )  # outside the handler, whose traceback holds the failed attempt's tensors
        self._batch = min(self._batch, half)
        return self._within_memory(frames[:half], phrases) + self._within_memory(
            frames[half:], phrases
        )

    @torch.no_grad()
    def _run(self, frames: list[Frame], phrases: Sequence[str]) -> Detections:
        height, width, _ = frames[0].shape
        inputs = self._processor(
            images=[torch.tensor(np.ascontiguousarray(frame)).movedim(2, 0) for frame in frames],
            text=[list(phrases)] * len(frames),
            truncation=True,
            max_length=self._model.config.text_config.max_position_embeddings,
            return_tensors="pt",
        )
        outputs = self._model.to(self.device)(**inputs.to(self.device))
        if outputs.logits.isnan().any():
            raise RenderError(
                f"detector {self.name}: gave NaN, so its weights are damaged. Download it again."
            )
        results = self._processor.post_process_grounded_object_detection(
            outputs, threshold=self.threshold, target_sizes=[(height, width)] * len(frames)
        )
        found = []
        for result in results:
            boxes = result["boxes"].cpu().double().numpy().clip(0, [width, height] * 2)
            scores = result["scores"].tolist()
            labels = result["labels"].tolist()
            corners = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).round(1).tolist()
            kept = strongest(boxes, scores)
            found.append(
                [
                    Detection._make([*corners[i], round(scores[i], 3), phrases[labels[i]]])
                    for i in kept
                ]
            )
        return found


def strongest(boxes: Boxes, scores: Sequence[float]) -> list[int]:
    """Non-maximum suppression: the most confident box of each object."""
    waiting = np.argsort(np.negative(scores), kind="stable")
    waiting = waiting[areas(boxes[waiting]) >= 1]
    kept = []
    while len(waiting):
        kept.append(int(waiting[0]))
        waiting = waiting[ious(boxes[waiting[:1]], boxes[waiting])[0] < SAME_OBJECT]
    return kept


def _best_device() -> torch.device:
    return torch.device(
        "cuda"
        if torch.cuda.is_available()
        else "mps"
        if torch.backends.mps.is_available()
        else "cpu"
    )


def _load(folder: Path, name: str) -> tuple[Any, Any]:
    if not (folder / "config.json").is_file():
        raise InputError(
            f"detector {name}: has no config.json. Give a whole copy of one, such as {DEFAULT_DETECTOR}."
        )
    local = {"local_files_only": True, "trust_remote_code": False}
    try:
        kind = AutoConfig.from_pretrained(folder, **local).model_type
        if kind in THRESHOLDS:
            processor = AutoProcessor.from_pretrained(folder, **local)
            model, info = AutoModelForZeroShotObjectDetection.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **local
            )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        if is_out_of_memory(error):
            raise MemoryShortError(
                f"Memory ran out in loading the detector {name}. Close other programs."
            ) from error
        raise InputError(
            f"detector {name}: cannot be loaded ({error}). Download it again."
        ) from error
    if kind not in THRESHOLDS:
        raise InputError(
            f"detector {name}: is a {kind} model. Use OWLv2 or OWL-ViT, or run it yourself and bring its boxes."
        )
    if missing := sorted(info["missing_keys"]):  # these would be left random, with only a warning
        raise InputError(
            f"detector {name}: lacks {len(missing)} weights ({missing[0]}). Download it again."
        )
    if (
        2 * len(processor.tokenizer) < model.config.text_config.vocab_size
    ):  # with no files, it is built empty
        raise InputError(f"detector {name}: lacks its tokenizer's files. Download all of it again.")
    return processor, model.eval()
