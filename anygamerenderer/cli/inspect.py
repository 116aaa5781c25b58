import io
import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from .. import examples
from ..errors import InputError
from ..files import check_output, write_bytes, write_text
from ..geometry import FPS
from ..parsing import read_text
from ..prompt.lint import report
from ..prompt.spec import parse_spec
from ..prompt.styles import load_styles
from ..video.blockout import open_source, plan_blockout
from ..video.canvas import parse_size
from ..video.write import check_video_output, write_video
from .console import ConsoleProgress, emit
from .options import CanvasSize, Clip, Duration, FitMode, Rate, Start, Strict, StyleOption

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def inspect(
    clip: Clip,
    spec: Annotated[Path | None, Option(help="A spec to check against the clip.")] = None,
    style: StyleOption = "",
    strict: Strict = False,
    sheet: Annotated[
        Path | None, Option(metavar="OUT.png", help="Write a labelled contact sheet.")
    ] = None,
    draft: Annotated[
        Path | None, Option(metavar="OUT.json", help="Write a spec to fill in, as a new file.")
    ] = None,
    masks: Annotated[
        Path | None, Option(metavar="OUT.mp4", help="Write the proxies alone, on black.")
    ] = None,
    as_json: AsJson = False,
    start: Start = 0,
    duration: Duration = 0,
    size: CanvasSize = "auto",
    fit: FitMode = "crop",
    fps: Rate = FPS,
) -> None:
    """Find a recording's proxy colours, draft its spec, or check a spec against it."""
    from ..entities.inspection import summary
    from ..entities.inspection.inspector import inspect_blockout
    from ..entities.inspection.sheet import contact_sheet, swatch
    from ..entities.inspection.spec_review import review
    from ..entities.proxies.blobs import Proxies

    _check_outputs(sheet, draft, masks, [clip, *filter(None, [spec])])
    if not spec and (strict or style):
        raise InputError("--strict and --style apply to a spec. Give one with --spec.")
    problems: list[str] = []
    parsed = parse_spec(read_text(spec), str(spec), problems.append) if spec else None
    styles = load_styles() if parsed and (style or parsed.style) else {}
    blockout = plan_blockout(open_source(clip, fps), start, duration, parse_size(size), fit)
    with ConsoleProgress() as progress, ExitStack() as stack:
        writer = stack.enter_context(write_video(masks, blockout.size)) if masks else None

        def add_mask(proxies: Proxies) -> None:
            if writer:
                colours = np.array(
                    [(0, 0, 0), *(swatch(blob.color) for blob in proxies.blobs)], np.uint8
                )
                writer.add_frame(colours.take(proxies.ids, axis=0))

        inspection = inspect_blockout(blockout, progress, add_mask if writer else None)
    findings = review(parsed, inspection, style, styles)
    drafted = json.dumps(inspection.draft(), indent=2)
    if sheet:
        contact_sheet(inspection).save(picture := io.BytesIO(), "png")
        write_bytes(sheet, picture.getvalue())
    if draft:
        write_text(draft, drafted + "\n")
    if as_json:
        emit(json.dumps(summary.as_json(inspection, [*problems, *map(str, findings)])))
    elif spec:
        emit(
            summary.as_text(inspection)
            + ("" if problems or findings else f"\n\n{spec} fits the clip.")
        )
    else:
        emit(summary.as_text(inspection) + ("" if draft else f"\n\n{drafted}"))
    for problem in problems:
        progress.warn(problem)
    report(findings, strict, progress, str(spec))


def _check_outputs(
    sheet: Path | None, draft: Path | None, masks: Path | None, inputs: list[Path]
) -> None:
    if sheet:
        check_output(sheet, [*inputs, *(inputs[0].glob("*[0-9].*") if inputs[0].is_dir() else ())])
        if sheet.suffix.lower() != ".png":
            raise InputError(f"{sheet}: the contact sheet is a PNG. End its name with .png.")
    if draft:
        check_output(draft, inputs)
        if draft.exists() or draft in (sheet, masks):
            raise InputError(
                f"{draft}: is taken, and a draft must not replace what you wrote. Choose another name."
            )
    if masks:
        check_video_output(masks, inputs)


def bench_inspect(
    clip: Annotated[
        Path, Option(help="A video file. By default, the bundled example.")
    ] = examples.BLOCKOUT,
    runs: Annotated[int, Option(min=1, help="Rounds to take the median of.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Time the inspector beside decoding the same clip to RGB, and measure its memory at two lengths."""
    from ..bench.inspector import as_table, measure

    with ConsoleProgress() as progress:
        result = measure(clip, runs, progress)
    emit(json.dumps(result, indent=2) if as_json else as_table(result))
