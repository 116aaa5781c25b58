"""`agr bench render`: its options and its table."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from typer import Exit, Option

from ..geometry import BLOCKS
from ..render.settings import Speed
from ..video.canvas import Size, parse_size
from .bench import AsJson
from .console import ConsoleProgress, columns, emit

_MINIATURE_SIZE = Size(224, 128)
_NOTHING = "-"


def render(
    comfyui: Annotated[
        Path, Option(metavar="FOLDER", help="Your ComfyUI. A second one is started from it.")
    ],
    blocks: Annotated[int, Option(help="Shorten the transformer, to save disk and time.")] = BLOCKS,
    weights: Annotated[Literal["int8", "bf16"], Option(help="The transformer's format.")] = "int8",
    text_encoder: Annotated[
        Literal["nvfp4", "bf16"] | None,
        Option(help="Its format: by default nvfp4 beside int8, and bf16 beside bf16."),
    ] = None,
    vram: Annotated[
        float | None, Option(metavar="GB", help="Hold memory back, to imitate a smaller card.")
    ] = None,
    size: Annotated[
        str, Option(metavar="WxH", help=f"auto is 1344x768, or {_MINIATURE_SIZE} in miniature.")
    ] = "auto",
    duration: Annotated[
        float, Option(help="Seconds to take of the 5 s example; 0 is all of it.")
    ] = 0,
    miniature: Annotated[
        bool, Option("--miniature", help="Use tiny networks, to try this on any machine.")
    ] = False,
    scratch: Annotated[
        Path | None,
        Option(
            metavar="FOLDER", help="Where the weights are written; by default the temporary folder."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Rehearse a render on random weights of the real size, to learn what this machine will do before any download."""
    from ..bench.rehearsal.graphs import Rehearsal
    from ..bench.rehearsal.run import rehearse

    encoder = text_encoder or ("nvfp4" if weights == "int8" else "bf16")
    canvas = parse_size(size) or (_MINIATURE_SIZE if miniature else None)
    rehearsal = Rehearsal(blocks, weights, encoder, vram, canvas, duration, miniature)
    with ConsoleProgress() as progress:
        result = rehearse(comfyui, rehearsal, progress, scratch)
    emit(json.dumps(result, indent=2) if as_json else as_table(result))
    if result["failures"].keys() & set(get_args(Speed)):
        raise Exit(1)


def as_table(result: dict[str, Any]) -> str:
    runs = list(result["runs"].values())

    def row(
        title: str, value: Callable[[Any], Any], form: Callable[[Any], str] = "{:.1f}".format
    ) -> list[str]:
        values = map(value, runs)
        return [title, *(_NOTHING if it is None else form(it) for it in values)]

    def phase_row(phase: str) -> list[str]:
        return row(f"{phase}, s", lambda run: (run["seconds"] or {}).get(phase))

    def step_row(index: int) -> list[str]:
        return row(
            f"  step {index + 1}",
            lambda run: dict(enumerate(run["step_seconds"])).get(index),
            "{:.2f}".format,
        )

    rows = [["", *result["runs"]]]
    for phase in runs[0]["seconds"]:
        rows.append(phase_row(phase))
        if phase == "Sampling":
            rows += map(step_row, range(max(len(run["step_seconds"]) for run in runs)))
    rows += [
        row("Peak on the card, GB", lambda run: run["peak_card_bytes"], _gigabytes),
        row("  of which torch's tensors", lambda run: run["peak_gpu_bytes"], _gigabytes),
        row("Peak on the host, GB", lambda run: run["peak_host_bytes"], _gigabytes),
        row("Blocks streamed", lambda run: (run["streamed_blocks"] or [None])[-1], str),
        row("Kernels", lambda run: run["kernels"], "+".join),
        row(
            "Estimate: all sampling, s",
            lambda run: run["estimate"]["sampling_seconds"],
            "{:.0f}".format,
        ),
        row(
            "Estimate: the whole clip, s",
            lambda run: run["estimate"]["clip_seconds"],
            "{:.0f}".format,
        ),
    ]
    return "\n".join([_heading(result), "", columns(rows), "", *_remarks(result)])


def _gigabytes(size: int) -> str:
    return f"{size / 1e9:.1f}"


def _heading(result: dict[str, Any]) -> str:
    held = f", held to {result['vram']:g} GB" if result["vram"] else ""
    width = "miniature " if result["miniature"] else ""
    return (
        f"{result['device']}{held}; ComfyUI {result['comfyui']}, torch {result['torch']}\n"
        f"Random {width}{result['weights']} weights, {result['blocks']} of {BLOCKS} blocks; "
        f"{result['size']}, {result['frames']} frames"
    )


def _remarks(result: dict[str, Any]) -> Iterator[str]:
    for run, error in result["failures"].items():
        yield f"{run} failed: {error}"
    if (distance := result["first_prediction"]["from_stock"]) is not None:
        yield f"Our first prediction is {distance:.2g} from that of ComfyUI's own blocks (relative L2)."
    if (distance := result["first_prediction"]["without_lora"]) is not None:
        yield f"For scale, leaving the LoRA out moves it by {distance:.2g}."
    yield f"The estimates are for {BLOCKS} blocks and every step. stock is ComfyUI's own sampler, blocks and attention."
    if result["blocks"] < BLOCKS:
        yield "A shortened model streams less than the whole one, so on a small card the estimates are low."
    if fast := result["runs"].get("fast"):
        yield "fast is timed with its guards accepting everything. On the real weights it can be as slow as exact."
        if fast["dense_because"]:
            yield f"fast stayed dense, because {fast['dense_because']}."
        if fast["reuse_stopped"]:
            yield f"fast did not go on reusing the reference: {fast['reuse_stopped']}."
        elif fast["reuse_kept"]:
            yield f"fast kept the reference {fast['reuse_kept']}."
