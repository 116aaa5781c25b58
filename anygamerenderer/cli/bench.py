import json
from typing import Annotated

from typer import Option, Typer

from ..attention.tuning import Tuning
from ..geometry import TRAINED_FRAMES
from .console import ConsoleProgress, emit

bench = Typer(no_args_is_help=True, help="Measure speed on this machine.")

Heads = Annotated[int | None, Option(help="By default the model's 56 on a GPU, and 1 on a CPU.")]
Frames = Annotated[int, Option(help="The clip's length, at 1344x768.")]
Runs = Annotated[int | None, Option(help="Rounds to take the median of: 7 on a GPU, 1 on a CPU.")]
Density = Annotated[float, Option(help="The share of query-key pairs that fast computes exactly.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


@bench.command()
def attention(
    heads: Heads = None,
    frames: Frames = TRAINED_FRAMES,
    runs: Runs = None,
    as_json: AsJson = False,
    density: Density = Tuning.density,
    peers: Annotated[bool, Option(help="Also time every other kernel that runs here.")] = True,
) -> None:
    """Time exact and fast attention beside torch's SDPA and other peers, at the model's real layout."""
    from ..bench.attention import as_table, bench_attention

    with ConsoleProgress() as progress:
        result = bench_attention(heads, frames, runs, progress, density, peers)
    emit(json.dumps(result, indent=2) if as_json else as_table(result))


@bench.command()
def step(
    heads: Heads = None,
    frames: Frames = TRAINED_FRAMES,
    runs: Runs = None,
    as_json: AsJson = False,
    density: Density = Tuning.density,
) -> None:
    """Time each kind of transformer block with random weights, and sum them over each tier's schedule."""
    from ..bench.step import as_table, bench_step

    with ConsoleProgress() as progress:
        result = bench_step(heads, frames, runs, progress, density)
    emit(json.dumps(result, indent=2) if as_json else as_table(result))


@bench.command()
def video(
    seconds: Annotated[
        float, Option(help="The short clip's length. The long one is ten times that.")
    ] = 6,
    as_json: AsJson = False,
) -> None:
    """Measure time and peak memory for a short and a long 1080p60 recording, beside the ffmpeg command."""
    from ..bench.video import as_table, bench_video

    with ConsoleProgress() as progress:
        result = bench_video(seconds, progress)
    emit(json.dumps(result, indent=2) if as_json else as_table(result))
