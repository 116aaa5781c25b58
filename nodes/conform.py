"""The node that turns a recording of any prototype into a blockout."""

import json
from functools import partial
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..anygamerenderer.conform import summary
from ..anygamerenderer.conform.editing import stamped
from ..anygamerenderer.conform.given_masks import GivenMasks
from ..anygamerenderer.conform.plan import parse_plan
from ..anygamerenderer.vision.proxies.proxy_map import COLOURS
from .conforming import Turn, conformer_for
from .inputs import CATEGORY
from .inspections import identity_of, keep_for
from .progress import NodeProgress
from .validation import first_fault
from .videos import BlockoutVideo, as_blockout

_MASK_COLOURS = {f"{colour.replace('-', '_')}_mask": colour for colour in COLOURS}


def _given_masks(batch: Tensor) -> GivenMasks:
    masks = batch.reshape(-1, *batch.shape[-2:])
    return GivenMasks(len(masks), lambda index: masks[index].float().cpu().numpy())


class AGRConform(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AGRConform",
            display_name="Conform (AGR)",
            category=CATEGORY,
            description="Turns a recording of any prototype into a blockout: a grey world, flat proxies and no HUD.",
            inputs=[
                io.Video.Input(
                    "recording", tooltip="From Load Blockout (AGR), or any other video."
                ),
                io.String.Input(
                    "plan",
                    multiline=True,
                    default="",
                    tooltip="JSON: the crop, what to hide, and each colour's picks. Blank is automatic.",
                ),
                *(
                    io.Mask.Input(
                        name,
                        optional=True,
                        tooltip=f"A mask for each frame, of what becomes {colour}.",
                    )
                    for name, colour in _MASK_COLOURS.items()
                ),
            ],
            outputs=[
                io.Video.Output(display_name="blockout", tooltip="What the model will see."),
                io.String.Output(display_name="plan", tooltip="The plan that was followed."),
                io.String.Output(
                    display_name="spec", tooltip="A draft, whose phrases are left to fill."
                ),
            ],
            hidden=[io.Hidden.unique_id],
            has_intermediate_output=True,
        )

    @classmethod
    async def validate_inputs(cls, plan: str | None) -> bool | str:
        """A linked plan is None until it has run."""
        return await first_fault(plan=lambda: not (plan or "").strip() or parse_plan(plan or ""))

    @classmethod
    def execute(cls, recording: Any, plan: str, **batches: Tensor | None) -> io.NodeOutput:
        masks = {
            _MASK_COLOURS[name]: _given_masks(it) for name, it in batches.items() if it is not None
        }
        with NodeProgress(cls.hidden.unique_id) as progress:
            kept = conformer_for(identity_of(recording), lambda: as_blockout(recording, progress))
            conformed = kept.work(Turn.RUN, partial(kept.conform, plan, masks), progress)
            inspection = conformed.inspect(progress)
            summary.announce(conformed, inspection, progress)
        identity = None if masks else (identity_of(recording), plan)
        video = BlockoutVideo(conformed.blockout, identity=identity)
        keep_for(video, inspection)
        draft = json.dumps(conformed.draft(inspection), indent=2)
        followed = stamped(conformed.plan, kept.conformer.recording)
        return io.NodeOutput(video, followed.as_text(), draft, ui=progress.ui)
