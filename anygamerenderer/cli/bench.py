import json
from typing import Annotated

from typer import Option, Typer

from ..geometry import TRAINED_FRAMES
from .console import ConsoleProgress, emit

bench = Typer(no_args_is_help=True, help="Measure speed on this machine.")


@bench.command()
def attention(
    heads: Annotated[int | None, Option(help="By default the model's 56 on a GPU, and 1 on a CPU.")] = None,
    frames: Annotated[int, Option(help="The clip's length, at 1344x768.")] = TRAINED_FRAMES,
    runs: Annotated[int | None, Option(help="Rounds to take the median of: 7 on a GPU, 1 on a CPU.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Time our attention path beside torch's SDPA and ComfyUI's default, at the model's real layout."""
    from ..attention.bench import as_table, bench_attention

    with ConsoleProgress() as progress:
        result = bench_attention(heads, frames, runs, progress)
    emit(json.dumps(result, indent=2) if as_json else as_table(result))


@bench.command()
def video(
    seconds: Annotated[float, Option(help="The short clip's length. The long one is ten times that.")] = 6,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Measure time and peak memory for a short and a long 1080p60 recording, beside the ffmpeg command."""
    from .bench_video import as_table, bench_video

    with ConsoleProgress() as progress:
        result = bench_video(seconds, progress)
    emit(json.dumps(result, indent=2) if as_json else as_table(result))
