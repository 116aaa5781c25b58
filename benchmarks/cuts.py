"""The cuts that are missed and the false ones, for our finder and for each of PySceneDetect's detectors."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from common import run
from labels import Clip, Folders, LabelFiles, labelled_clips
from typer import Option

from anygamerenderer.bench.harness import Result, format_report, format_result, new_result
from anygamerenderer.bench.suite import suite_scenes
from anygamerenderer.cli.console import ConsoleProgress, emit
from anygamerenderer.cli.options import AsJson, Cases
from anygamerenderer.errors import InputError
from anygamerenderer.files import temporary_folder
from anygamerenderer.geometry import FPS
from anygamerenderer.progress import Progress
from anygamerenderer.video.blockout import open_source, plan_blockout
from anygamerenderer.vision.cuts.finder import find_cuts

TOLERANCE = 0.25
"""The seconds by which a cut may be off. A recording at 4 fps shows each picture for that long."""
THEIRS = ("Adaptive", "Content", "Hash", "Histogram", "Threshold")

Finder = Callable[[Path], list[float]]


def suite_clips(names: Sequence[str], folder: Path) -> Iterator[Clip]:
    """Each scene as it is, and with each kind of transition to the scene after it, as H.264."""
    from clips import write_clip
    from playtest import scene
    from transitions import CUTS, MIDDLE, NO_CUTS

    every = list(suite_scenes())
    for name in names:
        other = every[(every.index(name) + 1) % len(every)]
        cases = {"unedited": (scene(name), [])}
        for make in (*CUTS, *NO_CUTS):
            cases[make.__name__] = make(name, other), [MIDDLE / FPS] * (make in CUTS)
        for kind, (frames, cuts) in cases.items():
            path = write_clip(folder / f"{name}-{kind}.mp4", frames, options={"crf": "23"})
            yield Clip(file=path, cuts=cuts)


def our_cuts(path: Path) -> list[float]:
    return [frame / FPS for frame in find_cuts(plan_blockout(open_source(path)).frames())]


def their_finders() -> tuple[str, dict[str, Finder]]:
    """PySceneDetect's version, and its detectors at their defaults. They read the file at its own size and rate."""
    try:
        import scenedetect
    except ImportError as error:
        raise InputError(
            f"This benchmark needs PySceneDetect ({error}). Run: pip install --no-deps --target FOLDER "
            "scenedetect opencv-python-headless click platformdirs tqdm. Then set PYTHONPATH=FOLDER."
        ) from error

    def cuts(name: str, path: Path) -> list[float]:
        detector = getattr(scenedetect, f"{name}Detector")()
        shots = scenedetect.detect(str(path), detector, start_in_scene=True, backend="pyav")
        return [start.seconds for start, _ in shots[1:]]

    return scenedetect.__version__, {name.lower(): partial(cuts, name) for name in THEIRS}


def errors(found: Sequence[float], clip: Clip) -> dict[str, list[float]]:
    """The times of the `missed` cuts and of the `false` ones. A label accounts for one found cut."""
    left = sorted(found)

    def take(time: float) -> bool:
        near = [each for each in left if abs(each - time) <= TOLERANCE]
        if near:
            left.remove(near[0])
        return bool(near)

    missed = [round(time, 2) for time in sorted(clip.cuts) if not take(time)]
    for time in clip.doubtful_cuts:
        take(time)
    return {"missed": missed, "false": [round(time, 2) for time in left]}


def measure(
    name: str, clips: Sequence[Clip], finders: Mapping[str, Finder], progress: Progress
) -> Result:
    """One set's totals for each finder, and the errors in each clip that has any."""
    totals = {finder: Counter(missed=0, false=0) for finder in finders}
    wrong: dict[str, dict[str, object]] = {finder: {} for finder in finders}
    for number, clip in enumerate(clips, 1):
        for finder, find in finders.items():
            times = errors(find(clip.file), clip)
            totals[finder].update({kind: len(each) for kind, each in times.items()})
            if any(times.values()):
                wrong[finder][clip.file.name] = times
        progress.update(f"Finding the cuts of {name}", number, len(clips))
    return {
        "name": name,
        "clips": len(clips),
        "cuts": sum(len(clip.cuts) for clip in clips),
        "finders": {finder: {**totals[finder], "in": wrong[finder]} for finder in finders},
    }


def as_table(result: Result) -> str:
    rows = [["", "clips", "cuts", "ours", *(name.lower() for name in THEIRS)]]
    for each in result["sets"]:
        cells = [f"{it['missed']} + {it['false']}" for it in each["finders"].values()]
        rows.append([each["name"], str(each["clips"]), str(each["cuts"]), *cells])
    heading = (
        f"Missed + false cuts, within {result['tolerance']} s. "
        f"The others are PySceneDetect {result['scenedetect']} at its defaults"
    )
    return format_report(heading, rows)


def main(
    labels: LabelFiles = None,
    clips: Folders = None,
    case: Cases = None,
    suite: Annotated[bool, Option(help="Also measure edits of the suite's scenes.")] = True,
    as_json: AsJson = False,
) -> None:
    """Count missed and false cuts beside PySceneDetect, in labelled clips and in edits of the suite's scenes."""
    sets = [(path.name, labelled_clips(path, clips or [])) for path in labels or []]
    names = list(suite_scenes(case or ()))
    version, theirs = their_finders()
    finders = {"ours": our_cuts, **theirs}
    with ConsoleProgress() as progress, temporary_folder() as folder:
        if suite:
            sets.append(("suite", list(suite_clips(names, folder))))
        measured = [measure(name, each, finders, progress) for name, each in sets]
    result = new_result(tolerance=TOLERANCE, scenedetect=version, sets=measured)
    emit(format_result(result, as_table, as_json))


if __name__ == "__main__":
    run(main)
