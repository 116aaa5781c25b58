"""Stage 4."""

from typing import Any

from comfy_api.latest import InputImpl, io

from ..anygamerenderer.render.pipeline import render
from ..anygamerenderer.render.settings import MAX_SEED, Settings, Speed
from . import inputs
from .engine import ComfyEngine, recovering_memory
from .models import warn_if_fl2va
from .progress import NodeProgress
from .videos import as_blockout, temp_video


class AGRSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AGRSampler",
            display_name="Sampler (AGR)",
            category=inputs.CATEGORY,
            description="Stage 4. Renders the blockout as the caption describes it, frame for frame, with sound.",
            inputs=[
                io.Model.Input("model", tooltip="MiniMax-H3 Ref2VA with the LoRA, from Apply LoRA."),
                inputs.clip(),
                inputs.video_vae(),
                inputs.audio_vae(),
                inputs.blockout(),
                inputs.caption(),
                io.Int.Input(
                    "seed",
                    default=Settings.seed,
                    min=0,
                    max=MAX_SEED,
                    control_after_generate=io.ControlAfterGenerate.fixed,
                    tooltip="Another seed gives another take.",
                ),
                inputs.steps(),
                inputs.speed(),
            ],
            outputs=[
                io.Video.Output(display_name="video", tooltip="As many frames as the blockout, at 24 fps, with sound."),
                io.String.Output(display_name="report", tooltip="JSON: the settings, and the kernel that ran."),
            ],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        clip: Any,
        video_vae: Any,
        audio_vae: Any,
        blockout: Any,
        caption: str,
        seed: int,
        steps: int,
        speed: Speed,
    ) -> io.NodeOutput:
        progress = NodeProgress(cls.hidden.unique_id, model)
        engine = ComfyEngine(model, clip, video_vae, audio_vae, progress)
        warn_if_fl2va(model, progress)
        if not model.patches:
            progress.warn("This model has no LoRA applied. Unless it is merged into the file, add Apply LoRA (AGR).")
        path = temp_video("render")
        with recovering_memory():
            report = render(
                engine, as_blockout(blockout, progress), caption, path, Settings(seed, steps, speed), progress
            )
        return io.NodeOutput(InputImpl.VideoFromFile(str(path)), report.to_json(), ui=progress.finish())
