from pathlib import Path
from typing import Annotated

from typer import Option

from .. import examples
from ..files import check_output, write_text
from ..prompt.caption import load_caption
from ..render.settings import MINIATURE, Settings
from ..video.blockout import open_source, plan_blockout
from ..video.canvas import Size
from ..video.side_by_side import write_side_by_side
from .console import ConsoleProgress, emit
from .options import Lora, Model
from .render import default_resume_dir, render_headless

_MINIATURE_SIZE = Size(224, 128)


def demo(
    model: Model = MINIATURE,
    lora: Lora = None,
    output: Annotated[Path, Option("--output", "-o", help="The folder to write to.")] = Path("demo"),
) -> None:
    """Render the bundled example. With the miniature, which is the default, the picture is noise."""
    miniature = model == MINIATURE
    # Different names, so that trying the miniature never replaces a real render.
    prefix = "miniature_" if miniature else ""
    paths = [output / name for name in ("caption.txt", f"{prefix}render.mp4", f"{prefix}side_by_side.mp4")]
    for path in paths:
        check_output(path)
    caption_path, render_path, pair_path = paths
    source = open_source(examples.BLOCKOUT)
    with ConsoleProgress() as progress:
        caption = load_caption(examples.SPEC, "", progress.warn)
        blockout = plan_blockout(source, size=_MINIATURE_SIZE if miniature else None)
        render_headless(
            blockout,
            caption,
            render_path,
            Settings(),
            progress,
            model,
            lora,
            None if miniature else default_resume_dir(),
        )
        write_text(caption_path, caption + "\n")
        shown = Size(672, 384) if miniature else blockout.size
        left, right = (plan_blockout(clip, size=shown) for clip in (source, open_source(render_path)))
        write_side_by_side(left, right, pair_path)
        if miniature:
            progress.note("The miniature's picture is noise. For a real render: agr demo --model MiniMaxAI/MiniMax-H3")
    emit("\n".join(map(str, paths)))
