"""One run of any sampler on a model that we have patched. ComfyUI caches the model, so nothing is kept on it."""

from contextlib import nullcontext
from functools import partial
from typing import Any

import comfy.model_prefetch
from torch import Tensor

from ..anygamerenderer.attention.dispatch import Dispatcher
from ..anygamerenderer.attention.passes import Pass
from ..anygamerenderer.attention.record import PassRecord, StepRecord, Tier
from ..anygamerenderer.errors import is_out_of_memory
from ..anygamerenderer.progress import Progress
from .blocks import ComfyLayers, is_stock, matches_host
from .layout import is_current, read_layout


class Run:
    def __init__(self, dispatcher: Dispatcher, tier: Tier, progress: Progress, shares_attention: bool) -> None:
        """`shares_attention`: another node has an attention patch on the model."""
        self._dispatcher, self._tier, self._progress = dispatcher, tier, progress
        self._shares_attention = shares_attention
        self._passes: dict[Any, Pass] = {}
        """One for each conditioning, by its layout: a guider may evaluate two at every step."""
        self._matches: bool | None = None
        self.records: list[PassRecord] = []

    def evaluate(self, executor: Any, x: Any, time: Tensor, text: Tensor, options: dict[str, Any], **more: Any) -> Any:
        payload, blocks = more.get("minimax_payload") or {}, executor.class_obj.blocks
        patches = options.get("patches_replace", {})
        if reason := self._obstacle(is_current(payload, text, *x), blocks, patches):
            self._stand_aside(reason)
            self._tier.record.steps.append(StepRecord())
            return executor(x, time, text, options, **more)
        current = self._pass_for(payload, x[0], len(blocks))
        ours = {("double_block", i): partial(self._block, current, i, block) for i, block in enumerate(blocks)}
        options = {**options, "patches_replace": {**patches, "dit": ours}}

        def forward() -> Any:
            try:
                return executor(x, time, text, options, **more)
            except Exception as error:
                if is_out_of_memory(error):  # the step may be tried again, and ComfyUI only tidies up after a node
                    comfy.model_prefetch.cleanup_prefetch_queues()
                raise

        return current.step(forward)

    def _obstacle(self, has_layout: bool, blocks: Any, patches: dict[str, Any]) -> str | None:
        if self._shares_attention or patches.get("dit") or not all(map(is_stock, blocks)):
            return "another node patches the model's blocks or their attention"
        return None if has_layout else "the latent is not the one that ComfyUI laid the rows out for"

    def _stand_aside(self, reason: str) -> None:
        """ComfyUI's own blocks run instead, with their attention on our dense kernel."""
        record = self._tier.record
        if record.dense_because != reason:
            record.dense_because = reason
            if self._tier.tuning:
                self._progress.warn(f"fast runs as exact, with dense attention, because {reason}.")
            self._progress.note(f"Blocks are not run in chunks, and need twice the memory, because {reason}.")

    def _pass_for(self, payload: dict[str, Any], video: Tensor, blocks: int) -> Pass:
        if payload["layout"] not in self._passes:
            tier = Tier(self._tier.tuning) if self._passes else self._tier
            self.records.append(tier.record)
            # Newer versions record the allocations of a step, and would reuse those that we keep.
            lasting = getattr(comfy.model_prefetch, "pause_malloc_graph", nullcontext)
            self._passes[payload["layout"]] = Pass(
                read_layout(payload, video), blocks, self._dispatcher, tier, self._progress, video.device, lasting
            )
        return self._passes[payload["layout"]]

    def _block(self, current: Pass, index: int, block: Any, args: dict[str, Any], extra: dict[str, Any]) -> Any:
        if self._matches is None:
            self._matches = matches_host(block, args, extra["original_block"])
        if not self._matches:
            self._stand_aside("this version of ComfyUI computes a block differently")
            return extra["original_block"](args)
        current.block(index, ComfyLayers(block, args), args["img"])
        return {"img": args["img"]}

    def close(self) -> None:
        while self._passes:
            self._passes.popitem()[1].close()
