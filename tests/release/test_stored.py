"""What users stored with each release opens whole. store.py had each release's own code write stored/.

These tests use only the `agr` command and the nodes, so they hold however the library is arranged.
"""

import json
import shlex
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from clips import read_frames
from comfy_server import api_workflow, node_id
from command import agr
from echo import EchoEngine
from echo_command import use_echo_engine
from store import CAPTURE_SPAN, SHOTS_CLIP, SMALL, STORED, copy_inputs, renders

from anygamerenderer.vision.proxies.proxy_map import proxy_map

VERSIONS = sorted(path.parent.name for path in STORED.glob("*/made.json"))
MADE = {version: json.loads((STORED / version / "made.json").read_bytes()) for version in VERSIONS}
TAKES = [(version, take) for version in VERSIONS for take in renders(version)]
OF_ONE_RUN = {"anygamerenderer", "resumed", "passes", "seconds", "peak_host_bytes"}
"""The keys of a report that tell of one run of the command, and not of the take."""
SAME = 2.2
"""Encoding a take again makes a `difference` of up to 1.6. Showing its slowest clip one frame late makes 2.7."""


def stored(*patterns):
    found = sorted(path for it in patterns for path in STORED.glob(f"[0-9]*/{it}"))
    assert found
    return [(path.parent.name, path.name) for path in found]


@pytest.fixture
def sampled(version, tmp_path, monkeypatch):
    """Work in a copy of what `version` stored. The list gains the seed of each window that is sampled."""
    seeds = []

    class Counting(EchoEngine):
        def sample(self, conditioning, noise, levels, seed, *rest, **named):
            seeds.append(seed)
            return super().sample(conditioning, noise, levels, seed, *rest, **named)

    copy_inputs(tmp_path)
    shutil.copytree(STORED / version, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AGR_STYLES", "styles.json")
    use_echo_engine(monkeypatch, Counting)
    return seeds


def report_in(video):
    if Path(video).is_dir():
        return json.loads(Path(video, "report.json").read_bytes())
    with av.open(video) as container:
        return json.loads(container.metadata["anygamerenderer"])


def lost(old, new, path="report"):
    """Each value of `old` that `new` lacks or has changed. `new` may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = [(key, value, new.get(key, ...)) for key, value in old.items()]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = zip(range(len(old)), old, new, strict=True)
    else:
        return [] if old == new else [f"{path}: was {old!r}, and is {new!r}"]
    return [fault for key, was, now in pairs for fault in lost(was, now, f"{path}.{key}")]


def difference(one, other):
    """The mean difference of the two frames that differ most, in levels."""
    pairs = zip(read_frames(one), read_frames(other), strict=True)
    return max(np.abs(a.astype(int) - b).mean() for a, b in pairs)


def render(*arguments):
    return json.loads(agr("render", *arguments, "-o", "new.mp4", "--json").out)


def test_the_comparison_of_reports_allows_new_keys_and_nothing_else():
    old = {"shots": [{"seed": 7}], "earlier": None}
    assert lost(old, {"shots": [{"seed": 7, "new": 1}], "earlier": None}) == []
    assert len(lost(old, {"shots": [{"seed": 8}]})) == 2
    assert len(lost(old, {"shots": [], "earlier": None})) == 1


@pytest.mark.parametrize(("version", "take"), TAKES)
def test_a_finished_run_is_only_decoded_and_gives_the_same_take(version, take, sampled):
    old = json.loads(Path(take).with_suffix(".report.json").read_bytes())
    new = render(*renders(version)[take])
    assert sampled == []
    assert new["resumed"] == old["windows"]
    assert difference(take, "new.mp4") < SAME
    if version == "0.1.0" and "--error-budget" not in renders(version)[take]:
        del old["tuning"]["error_budget"]  # The default has changed.
    if old.get("earlier"):
        del old["earlier"]["held"]  # It lists only the windows that a run sampled.
        old["steps_run"] -= old["earlier"]["start_step"]  # It counted those that refine leaves out.
    assert lost({key: old[key] for key in old.keys() - OF_ONE_RUN}, new) == []


@pytest.mark.parametrize(("version", "take"), TAKES)
def test_a_dry_run_finds_every_window_saved(version, take, sampled):
    render(*renders(version)["exact.mp4"])  # Release 0.1.0 did not note which weights it had.
    plan = render(*renders(version)[take], "--dry-run")
    assert {window["saved"] for window in plan["windows"]} == {True}


@pytest.mark.parametrize(
    ("version", "take"), stored("long.mp4", "redo.mp4", "cuts.mp4", "shots.mp4")
)
def test_a_run_that_lacks_a_window_samples_only_that_one(version, take, sampled):
    Path(max(MADE[version]["windows"][take], key=lambda it: Path(it).name)).unlink()
    render(*renders(version)[take])
    assert len(sampled) == 1
    assert difference(take, "new.mp4") < SAME
    render(*renders(version)[take])
    assert len(sampled) == 1


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("take", "change"),
    [("long.mp4", "--seed 8"), ("cuts.mp4", "--no-guide"), ("fast.mp4", "--density 0.5")],
)
def test_another_request_is_given_none_of_the_windows(version, take, change, sampled):
    assert render(*renders(version)[take], *change.split())["resumed"] == 0


@pytest.mark.parametrize(("version", "take"), TAKES)
def test_a_take_can_be_retaken(version, take, sampled):
    clip, wording, *_ = renders(version)[take]
    new = render(clip, wording, *SMALL.split(), "--from", take, "--retake", "0-0.2", "--seed", 11)
    assert sampled == [11]
    old = report_in(take)
    if "key" in old:
        assert new["earlier"]["key"] == old["key"]
    has_latents = "latents" in old and old["speed"] != "draft"
    assert new["earlier"]["held"][0]["video"] == ("saved" if has_latents else "encoded")


@pytest.mark.parametrize(("version", "take"), TAKES)
def test_a_take_is_delivered_with_its_whole_report_or_with_none_of_its_words(
    version, take, sampled
):
    clip = renders(version)[take][0]
    agr("deliver", take, "--like", clip, "-o", "whole.mp4", "--metadata")
    agr("deliver", take, "--like", clip, "-o", "public.mp4")
    old, public = report_in(take), report_in("public.mp4")
    assert lost(old, report_in("whole.mp4")) == []
    assert difference(take, "public.mp4") < SAME
    numbers = {"seed", "steps", "speed", "tuning", "frames", "key", "blockout", "latents"}
    assert lost({key: old[key] for key in numbers & old.keys()}, public) == []
    for word in ("fox", "harbour", "courier", "opening", ".mp4", ".mov"):
        assert word not in json.dumps(public)


@pytest.mark.parametrize(("version", "name"), stored("delivered*", "trailer.mp4"))
def test_a_delivery_changes_format_with_its_report_and_its_record(version, name, sampled):
    agr("deliver", name, "-o", "again.mp4", "--metadata")
    old = report_in(name)
    for key in ("like", "start", "keep", "audio"):  # They tell what the last delivery did.
        del old["delivery"][key]
    assert lost(old, report_in("again.mp4")) == []


@pytest.mark.parametrize(("version", "name"), stored("delivered.mov"))
def test_a_delivery_that_only_changed_format_can_be_retaken(version, name, sampled):
    new = render("frames", "spec.json", *SMALL.split(), "--from", name, "--refine")
    assert new["earlier"]["key"] == report_in("draft.mp4")["key"]


@pytest.mark.parametrize(("version", "take"), stored("conformed.mp4"))
def test_a_take_of_a_saved_blockout_lies_on_the_capture_as_it_did(version, take, sampled):
    options = "--like capture.mp4 --keep hud --size 224x128 --metadata"
    agr("deliver", take, *options.split(), "-o", "new.mp4")
    assert lost(report_in("trailer.mp4"), report_in("new.mp4")) == []
    assert difference("trailer.mp4", "new.mp4") < SAME < difference(take, "new.mp4")


@pytest.mark.parametrize(("version", "plan"), stored("*.plan.json"))
def test_a_conform_plan_gives_the_same_blockout(version, plan, sampled):
    agr("conform", "capture.mp4", *CAPTURE_SPAN.split(), "--plan", plan, "-o", "new.mp4")
    same = plan.replace(".plan.json", ".mp4")
    (other,) = {"automatic.mp4", "corrected.mp4"} - {same}
    # Not the very pixels: in the last frames of one, that release's box also took in another kart.
    assert painted_alike(same, "new.mp4") > 0.8 > painted_alike(other, "new.mp4")


def painted_alike(one, other):
    """The share of the pixels that are coloured in either which have the same colour in both, in the usual frame."""
    maps = [[*map(proxy_map, read_frames(path))] for path in (one, other)]
    return np.median([(a == b)[(a > 0) | (b > 0)].mean() for a, b in zip(*maps, strict=True)])


@pytest.mark.parametrize("version", VERSIONS)
def test_specs_and_a_style_file_give_the_same_captions(version, sampled):
    captions = MADE[version]["captions"]
    assert {it: agr("caption", *shlex.split(it)).out for it in captions} == captions


@pytest.mark.parametrize("version", VERSIONS)
def test_a_batch_skips_its_old_outputs_and_renders_a_missing_one_as_it_did(version, sampled):
    batch = ["batch", "jobs.jsonl", *SMALL.split(), "--no-resume", "--audio", "none", "--json"]
    assert [job["status"] for job in json.loads(agr(*batch).out)["jobs"]] == ["skipped"] * 4
    assert sampled == []
    Path("out").rename("old")
    assert [job["status"] for job in json.loads(agr(*batch).out)["jobs"]] == ["done"] * 4
    for path in Path("old").iterdir():
        old = report_in(str(path))
        request = {key: old[key] for key in ("caption", "seed", "speed", "frames")}
        assert lost(request, report_in(f"out/{path.name}")) == []


@pytest.mark.parametrize(("version", "name"), stored("*.shots.json"))
def test_the_sampler_follows_a_shot_list(version, name, comfy):
    for file in (SHOTS_CLIP["file"], "courier.png", "opening.png"):
        shutil.copy(STORED / "inputs" / file, comfy.input)
    text = (STORED / version / name).read_text()
    sampler = {"caption": json.loads(text)["caption"], "shots": text, "steps": 1, "audio": "none"}
    graph = api_workflow("render_bf16", AGRLoadBlockout=SHOTS_CLIP, AGRSampler=sampler)
    del graph[node_id(graph, "AGRCompare")]
    old = json.loads((STORED / version / "shots.report.json").read_bytes())["shots"]
    for shot in old:
        del shot["key"]  # It has the number of steps.
        if shot["skip"]:
            del shot["caption"], shot["pictures"]
    assert lost(old, report_in(comfy.saved(comfy.run(graph)))["shots"]) == []
