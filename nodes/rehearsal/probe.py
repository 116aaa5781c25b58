"""Measuring a sampler from outside, in the same way whether our blocks run or ComfyUI's."""

import threading
import time
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import Any

import comfy.model_management
import torch
from comfy.patcher_extension import WrappersMP
from torch import Tensor

_POLL_SECONDS = 0.05


class _Clock:
    """Marks in a device's queue of work. On a GPU they are events, because waiting would stall the weights' copies."""

    def __init__(self, device: torch.device) -> None:
        self._on_gpu = device.type == "cuda"
        self._marks: dict[object, Any] = {}

    def mark(self, name: object, *_: object) -> None:
        """Only the first mark of a name counts. As a forward hook, it ignores the layer's arguments."""
        if name in self._marks:
            return
        if self._on_gpu:
            self._marks[name] = torch.cuda.Event(enable_timing=True)
            self._marks[name].record()
        else:
            self._marks[name] = time.perf_counter()

    def intervals(self) -> list[float]:
        """The seconds from each mark to the next."""
        pairs = pairwise(self._marks.values())
        if not self._on_gpu:
            return [later - earlier for earlier, later in pairs]
        torch.cuda.synchronize()
        return [earlier.elapsed_time(later) / 1000 for earlier, later in pairs]


class Probe:
    """Times each evaluation of a model and each of its blocks, and keeps the first prediction."""

    def __init__(self) -> None:
        self.steps: list[dict[str, Any]] = []
        """Each evaluation's `seconds`, and those of each of its `blocks`."""
        self._first_prediction: Tensor | None = None

    def attach(self, model: Any) -> Any:
        probed = model.clone()
        probed.add_wrapper_with_key(
            WrappersMP.DIFFUSION_MODEL, "anygamerenderer_probe", self._evaluate
        )
        return probed

    def _evaluate(self, executor: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        network = executor.class_obj
        clock = _Clock(x[0].device)
        # Every kind of block begins with its modulation, and the final layer ends the last.
        starts = [*(block.adaln_proj for block in network.blocks), network.final_layer]
        with ExitStack() as hooks:
            for index, layer in enumerate(starts):
                hooks.enter_context(layer.register_forward_pre_hook(partial(clock.mark, index)))
            clock.mark("start")
            video, audio = executor(x, *args, **kwargs)
            clock.mark("end")
        intervals = clock.intervals()
        self.steps.append({"seconds": sum(intervals), "blocks": intervals[1:-1]})
        if self._first_prediction is None:
            self._first_prediction = video.float().cpu().clone()
        return [video, audio]

    def distance_to(self, other: "Probe") -> float | None:
        """The relative L2 distance between the first predictions of the video. None where their sizes differ."""
        own = self._first_prediction
        others = other._first_prediction
        if own is None or others is None or own.shape != others.shape:
            return None
        return float((own - others).norm() / own.norm())


class CardWatch(threading.Thread):
    """Watches for the most memory in use on the whole GPU. torch's count leaves out what dynamic VRAM holds."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._peak: int | None = None

    def run(self) -> None:
        device = comfy.model_management.get_torch_device()
        while device.type == "cuda":
            free, total = torch.cuda.mem_get_info(device)
            self._peak = max(self._peak or 0, total - free)
            time.sleep(_POLL_SECONDS)

    def take_peak(self) -> int | None:
        """Return the most bytes in use since the last call, or None on a CPU."""
        peak = self._peak
        self._peak = None
        return peak
