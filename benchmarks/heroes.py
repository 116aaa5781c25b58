"""How often Conform makes one whole proxy of the player in real recordings, by itself and from one pick."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, get_args

import numpy as np
from common import Stopwatch, run
from labels import Clip, Folders, LabelFiles, labelled_clips
from scipy import ndimage
from typer import Option

from anygamerenderer.bench.harness import Result, format_report, format_result, new_result
from anygamerenderer.cli.console import ConsoleProgress, emit
from anygamerenderer.cli.options import AsJson
from anygamerenderer.conform.candidates import PLAYER
from anygamerenderer.conform.conformer import Conformed, Conformer
from anygamerenderer.conform.doubts import Trouble
from anygamerenderer.conform.plan import ConformPlan, Pick, PlanBox, ProxyPlan
from anygamerenderer.conform.sheet import draw_sheet
from anygamerenderer.geometry import FPS
from anygamerenderer.progress import Progress
from anygamerenderer.video.blockout import open_source, plan_blockout
from anygamerenderer.video.canvas import Size
from anygamerenderer.vision.boxes import as_boxes, box_of, ious, rescaled
from anygamerenderer.vision.proxies.proxy_map import COLOURS, proxy_map
from anygamerenderer.vision.regions import TOUCHING

WHOLE = 0.6
"""The IoU of one proxy's box with the player's. A proxy that lacks a part, or is fused with something, has less."""
ENOUGH = 0.9
"""Of the labelled frames that show the player."""
_ABOUT_THE_PLAYER = ("no-entities", "weak-entity", "missed-pick", *get_args(Trouble))
_NEAR = 0.25  # seconds, by which a warning may miss a wrong frame


def best_proxy(conformed: Conformed, number: int, box: PlanBox, size: Size) -> tuple[float, str]:
    """The IoU and the colour of the connected patch of one colour, in the painted frame, that suits a box best."""
    colours = proxy_map(conformed.blockout.frame(number))
    crop = conformed.plan.crop or PlanBox(0, 0, *size)
    wanted = as_boxes(box.corners) - crop[:2] * 2
    wanted = rescaled(wanted, Size(crop.width, crop.height), conformed.blockout.size)
    found = [(0.0, "")]
    for label in np.unique(colours[colours > 0]).tolist():
        windows = ndimage.find_objects(ndimage.label(colours == label, TOUCHING)[0])
        found.append((ious(as_boxes([*map(box_of, windows)]), wanted).max(), COLOURS[label - 1]))
    return max(found)


def judge(conformed: Conformed, clip: Clip, size: Size) -> Result:
    best = {at: best_proxy(conformed, at, box, size) for at, box in clip.boxes.items() if box}
    wrong = [at / FPS for at, (iou, _) in best.items() if iou < WHOLE]
    spans = [
        doubt.during or (doubt.seconds or 0,) * 2
        for doubt in conformed.doubts
        if doubt.code in _ABOUT_THE_PLAYER
    ]
    return {
        "ious": [round(float(iou), 2) for iou, _ in best.values()],
        "whole": len(best) - len(wrong) >= ENOUGH * len(best),
        "red": sum(iou >= WHOLE and it == PLAYER for iou, it in best.values())
        >= ENOUGH * len(best),
        "warned": bool(spans),
        "warned_in_time": any(a - _NEAR <= at <= b + _NEAR for at in wrong for a, b in spans),
    }


def conform_clip(conformer: Conformer, clip: Clip, sheets: Path | None) -> Result:
    """By itself, then from the labelled click, and from the labelled box of that frame if the click was not enough."""
    size = conformer.recording.source.size
    x, y, number = clip.click
    picks = {
        "automatic": None,
        "click": Pick(x=x, y=y, time=number / FPS),
        "box": Pick(**clip.boxes[number]._asdict(), time=number / FPS),
    }
    row: Result = {"name": clip.file.name}
    for way, pick in picks.items():
        if way == "box" and row["click"]["whole"]:
            continue
        given = ConformPlan(proxies=[ProxyPlan(color=PLAYER, picks=[pick])] if pick else [])
        with Stopwatch() as watch:
            proposal = conformer.propose(Progress(), given)
            conformed = conformer.apply(proposal.plan, Progress(), doubts=proposal.doubts)
        row[way] = {**judge(conformed, clip, size), "seconds": round(watch.seconds, 1)}
        row[way]["doubts"] = [*map(str, conformed.doubts)]
        if sheets:
            sheet = draw_sheet(conformer, conformed, proposal.candidates)
            sheet.save(sheets / f"{clip.file.stem}-{way}.png")
    return row


def conformer_of(clip: Clip) -> Conformer:
    source = open_source(clip.file)
    return Conformer(plan_blockout(source, start=clip.start, duration=clip.duration, fit="stretch"))


def totals(rows: Sequence[Result]) -> Result:
    """A clip is conformed with a pick if the click was enough, or else the box."""
    results = {
        "automatic": [row["automatic"] for row in rows],
        "click": [row["click"] for row in rows],
        "click or box": [row.get("box", row["click"]) for row in rows],
    }
    return {
        way: {
            "clips": len(own),
            "whole": sum(it["whole"] for it in own),
            "red": sum(it["red"] for it in own),
            "misses_warned": sum(it["warned_in_time"] for it in own if not it["whole"]),
            "others_warned": sum(it["warned"] for it in own if it["whole"]),
        }
        for way, own in results.items()
    }


def as_table(result: Result) -> str:
    rows = [["labels", "", "clips", "whole", "and red", "misses warned", "others warned"]]
    for name, own in result["sets"].items():
        rows += ([name, way, *map(str, it.values())] for way, it in own["totals"].items())
    return format_report(
        f"The player is one proxy at an IoU of {WHOLE} in {ENOUGH:.0%} of its frames", rows
    )


def main(
    labels: LabelFiles,
    clips: Folders,
    sheets: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="A folder for each clip's sheets.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Conform labelled recordings, and count those in which the player is one whole proxy."""
    sets = {}
    with ConsoleProgress() as progress:
        for path in labels or ():
            shown = [clip for clip in labelled_clips(path, clips or ()) if clip.boxes]
            rows = []
            for done, clip in enumerate(shown):
                progress.update(path.name, done, len(shown))
                rows.append(conform_clip(conformer_of(clip), clip, sheets))
            sets[path.stem] = {"totals": totals(rows), "rows": rows}
    emit(format_result(new_result(sets=sets), as_table, as_json))


if __name__ == "__main__":
    run(main)
