"""Stage 2."""

from comfy_api.latest import io

from ..anygamerenderer import examples
from ..anygamerenderer.errors import InputError
from ..anygamerenderer.prompt.caption import build_caption
from ..anygamerenderer.prompt.spec import parse_spec
from ..anygamerenderer.prompt.text import read_text
from .inputs import CATEGORY
from .progress import NodeProgress


class AGRCaption(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AGRCaption",
            display_name="Caption (AGR)",
            category=CATEGORY,
            description="Stage 2. Checks a spec and builds the caption that the LoRA was trained on.",
            inputs=[
                io.String.Input(
                    "spec",
                    multiline=True,
                    dynamic_prompts=False,  # it would rewrite the JSON's braces
                    default=read_text(examples.SPEC).rstrip(),
                    tooltip="JSON: the proxies' shape, the setting, a subject for each proxy colour, and the sound.",
                ),
                io.String.Input(
                    "style",
                    default="",
                    tooltip='A look, such as "a watercolour painting". Empty keeps the spec\'s, or else photoreal.',
                ),
                io.Video.Input("blockout", optional=True, tooltip="Connect it to have the spec checked against it."),
                io.Boolean.Input(
                    "strict", default=False, optional=True, tooltip="Stop at a mistake in the spec, instead of warning."
                ),
            ],
            outputs=[io.String.Output(display_name="caption", tooltip="The six-section caption.")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def validate_inputs(cls, spec: str | None) -> bool | str:
        """A typed spec is refused on queueing, before any model loads. A linked one is None until it has run."""
        try:
            if spec is not None:
                parse_spec(spec)
        except InputError as error:
            return str(error)
        return True

    @classmethod
    def execute(cls, spec: str, style: str, blockout: object = None, strict: bool = False) -> io.NodeOutput:
        with NodeProgress(cls.hidden.unique_id) as progress:
            caption = build_caption(parse_spec(spec, warn=progress.warn), style)
        return io.NodeOutput(caption, ui=progress.ui)
