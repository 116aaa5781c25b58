"""The node that checks a spec and builds its caption."""

from typing import Any

from comfy_api.latest import io

from ..anygamerenderer import examples
from ..anygamerenderer.entities.inspection.spec_review import review_caption
from ..anygamerenderer.parsing import read_text
from ..anygamerenderer.prompt.spec import parse_spec
from ..anygamerenderer.prompt.styles import load_styles, user_style_file
from .inputs import CATEGORY
from .inspections import inspect_video, style_file, token_of
from .progress import NodeProgress
from .validation import first_fault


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
                    tooltip="A preset's name, such as ink-wash, or a phrase. Empty keeps the spec's style.",
                ),
                io.Video.Input(
                    "blockout",
                    optional=True,
                    tooltip="Connect it to have the spec checked against it.",
                ),
                io.Boolean.Input(
                    "strict",
                    default=False,
                    optional=True,
                    tooltip="Stop at a mistake in the spec, instead of warning.",
                ),
            ],
            outputs=[
                io.String.Output(display_name="caption", tooltip="The six-section caption."),
                io.String.Output(
                    display_name="spec", tooltip="The spec as it was given, for Score (AGR)."
                ),
            ],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    async def validate_inputs(cls, spec: str | None) -> bool | str:
        """A linked spec is None until it has run."""
        return await first_fault(spec=lambda: spec is None or parse_spec(spec))

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> Any:
        """Watch the users' style files, since an edit to a preset changes the caption."""
        files = [path.stat() for path in (user_style_file(), style_file()) if path.exists()]
        return [(file.st_size, file.st_mtime_ns) for file in files]

    @classmethod
    def execute(
        cls, spec: str, style: str, blockout: Any = None, strict: bool = False
    ) -> io.NodeOutput:
        with NodeProgress(cls.hidden.unique_id) as progress:
            parsed = parse_spec(spec, warn=progress.warn)
            has_style = style.strip() or parsed.style
            styles = load_styles(style_file(), warn=progress.warn) if has_style else {}
            inspection = None if blockout is None else inspect_video(blockout, progress)
            caption = review_caption(parsed, inspection, style, strict, progress, styles=styles)
            if inspection:
                progress.note("Checked against the blockout.")
        tokens = [] if blockout is None else [token_of(blockout)]
        return io.NodeOutput(caption, spec, ui={**progress.ui, "agr_clip": tokens})
