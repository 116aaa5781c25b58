"""How right and how fast the tracker is."""

import json
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from ..geometry import TRAINED_FRAMES
from ..video.canvas import TRAINED, parse_size
from .console import ConsoleProgress, emit
from .options import AsJson, Cases, SuiteSize


def tracking(size: SuiteSize = str(TRAINED), case: Cases = None, as_json: AsJson = False) -> None:
    """Compare the tracks found in the suite's videos with the blockout renderer's own truth."""
    from ..bench.suite import suite_scenes
    from ..bench.tracking import tracker_agreement
    from ..entities.scoring.table import columns, percent
    from ..entities.scoring.truth import Agreement

    drawn = parse_size(size) or TRAINED
    rows = {}
    with ConsoleProgress() as progress, TemporaryDirectory(prefix="agr-") as folder:
        for name, scene in suite_scenes(case or ()).items():
            progress.note(name)
            rows[name] = tracker_agreement(scene, drawn, Path(folder), progress)
    rows["all"] = sum(rows.values(), Agreement())
    if as_json:
        return emit(
            json.dumps(
                {"size": str(drawn), "rows": [{"name": n, **asdict(a)} for n, a in rows.items()]}
            )
        )
    table = [["Case", "apart", "found", "touching", "found", "extra boxes", "switches"]]
    for name, a in rows.items():
        kinds = (a.apart, a.apart_found), (a.touching, a.touching_found)
        cells = (
            cell
            for total, found in kinds
            for cell in (str(total), percent(found / total if total else None))
        )
        table.append([name, *cells, str(a.extra), str(a.switches)])
    return emit(
        f"Proxy-frames at {drawn}, and the share found at IoU 0.5\n{columns(table, '<' + '>' * 6)}"
    )


def matching(
    proxies: Annotated[int, Option(min=1, max=1000, help="In each frame.")] = 200,
    frames: Annotated[
        int, Option(min=12, max=10_000, help="The shortest of three lengths.")
    ] = TRAINED_FRAMES,
    size: SuiteSize = str(TRAINED),
    as_json: AsJson = False,
) -> None:
    """Time tracking and matching a crowd at three lengths, beside only decoding it."""
    from ..bench.tracking import time_crowd
    from ..entities.scoring.table import columns

    drawn = parse_size(size) or TRAINED
    with ConsoleProgress() as progress, TemporaryDirectory(prefix="agr-") as folder:
        rows = time_crowd(proxies, [frames, 2 * frames, 4 * frames], drawn, Path(folder), progress)
    if as_json:
        return emit(
            json.dumps(
                {"size": str(drawn), "proxies": proxies, "rows": [row._asdict() for row in rows]}
            )
        )
    table = [["frames", "decoding", "tracking", "matching", "growth", "position_match"]]
    for row in rows:
        growth = (row.tracking + row.matching) / (rows[0].tracking + rows[0].matching)
        times = (f"{seconds:.2f} s" for seconds in (row.decoding, row.tracking, row.matching))
        table.append([str(row.frames), *times, f"{growth:.2f}x", f"{row.position_match:.1%}"])
    return emit(
        f"{proxies} proxies at {drawn}. Tracking includes its own decoding.\n{columns(table, '>' * 6)}"
    )
