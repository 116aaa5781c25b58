"""The attention path as a model patch."""

from typing import Any

from comfy_api.latest import io

from ..anygamerenderer.attention.kernels import AUTO, KERNELS
from . import inputs
from .models import check_model
from .patches import patch_model
from .progress import NodeProgress


class AGRAttention(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AGRAttention",
            display_name="Attention (AGR)",
            category=inputs.CATEGORY,
            description="Gives any sampler our attention path, or tells ours which kernel to use.",
            inputs=[
                io.Model.Input("model", tooltip="MiniMax-H3."),
                inputs.speed(),
                io.Combo.Input(
                    "kernel",
                    options=[AUTO, *KERNELS],
                    default=AUTO,
                    tooltip="auto checks and times every kernel, and keeps the fastest. A named one must be available.",
                ),
            ],
            outputs=[io.Model.Output(tooltip="The model, with its attention routed.")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, model: Any, speed: str, kernel: str) -> io.NodeOutput:
        check_model(model)
        with NodeProgress(cls.hidden.unique_id) as progress:
            patched, _ = patch_model(model, kernel, progress)
        return io.NodeOutput(patched, ui=progress.ui)
