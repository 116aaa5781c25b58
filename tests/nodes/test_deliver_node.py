"""Deliver (AGR) in a real ComfyUI, and the formats of a render on a server."""

import json

import numpy as np
import pytest
from clips import beep, beep_time, describe, write_clip
from comfy_server import RefusedError, api_workflow, node_id
from command import agr, report_of
from ffmpeg_command import levels, probe
from playtest import three_shots

from anygamerenderer.delivery.master import Master
from anygamerenderer.progress import Progress

SPEC = {"shape": "box", "setting": "a moor", "subjects": [{"color": "red", "desc": "a courier"}]}
SPAN = {"file": "at 48.mp4", "size": "96x64", "start": 0.5, "duration": 1}


@pytest.fixture(scope="module", autouse=True)
def recording(comfy):
    frames = three_shots()[:48].repeat(2, 0)
    return write_clip(comfy.input / SPAN["file"], frames, 48, sounds=[beep(0.75, 2)])


def delivering(name="render_bf16", **inputs):
    is_ours = name != "stock_sampler"
    graph = api_workflow(
        name,
        AGRLoadBlockout=SPAN,
        AGRCaption={"spec": json.dumps(SPEC), "cuts": "auto" if is_ours else "none"},
        **{"AGRSampler" if is_ours else "AGRConditioning": {"steps": 1}},
    )
    if is_ours:
        graph[node_id(graph, "AGRSampler")]["inputs"]["resume"] = False
    wired = {
        "render": [node_id(graph, "AGRSampler" if is_ours else "AGRDecode"), 0],
        "format": "mp4",
        "filename_prefix": "cuts/trailer",
    }
    graph["deliver"] = {"class_type": "AGRDeliver", "inputs": wired | inputs}
    return graph


def with_source(graph):
    graph["deliver"]["inputs"]["source"] = [node_id(graph, "AGRLoadBlockout"), 0]
    return graph


def delivered(comfy, run, node="deliver"):
    (saved,) = run.outputs[node]["agr_delivery"]
    return comfy.base / saved["type"] / saved["subfolder"] / saved.get("filename", "")


def as_deliver_reads(path):
    """On noise, FFmpeg's own command gives other levels, since it enlarges colour in another way."""
    return 255 * np.stack(list(Master.open(path).frames(Progress())))


@pytest.mark.parametrize("name", ["render_bf16", "stock_sampler"])
def test_a_samplers_video_is_delivered_from_its_float_frames_and_on_its_source(comfy, name):
    run = comfy.run(delivering(name, format="png16"))
    deep = levels(delivered(comfy, run))
    compressed = as_deliver_reads(comfy.saved(run))
    # H.264 halves the resolution of colour, which is most of the miniature's noise.
    assert np.abs(deep - deep.round()).mean() > 0.15 and np.abs(deep - compressed).mean() > 3
    assert np.corrcoef(deep.mean(3).flatten(), compressed.mean(3).flatten())[0, 1] > 0.7

    run = comfy.run(with_source(delivering(name, audio="source", keep="0,0,32,32")))
    path = delivered(comfy, run)
    facts = describe(path)
    assert (facts["size"], facts["frames"], facts["format"][2]) == ((224, 128), 48, 48)
    assert beep_time(path) == pytest.approx(0.25, abs=0.01)
    assert np.abs(levels(path)[0, 4:20, 4:20] - 205).max() <= 6
    assert report_of(path)["delivery"]["cuts"] == [24]
    assert "AGRDeliver" in probe(path)[0]["tags"]["prompt"]
    assert "on at 48.mp4 from 0.50 s: output/cuts/trailer_" in run.messages("deliver")
    assert not any(text.startswith("Sampling") for text in run.texts)


def test_a_disk_with_room_for_the_video_but_not_its_latents_loses_no_take(comfy):
    def fill(host, is_full):
        files = host.module("anygamerenderer.files")

        def write_half(path, data):
            with files.appear_whole(path) as scratch:
                scratch.write_bytes(data[: len(data) // 2])
                raise OSError(28, "No space left on device")

        kept_take = host.module("anygamerenderer.render.saving.kept_take")
        kept_take.write_bytes = write_half if is_full else files.write_bytes

    graph = delivering(format="png")
    sampler = node_id(graph, "AGRSampler")
    graph[sampler]["inputs"]["seed"] = 28
    del graph[node_id(graph, "AGRCompare")]
    comfy.call(fill, True)
    try:
        run = comfy.run(graph)
    finally:
        comfy.call(fill, False)
    assert "No space left" in run.messages(sampler)
    assert "is read from its MP4" in run.messages("deliver")
    master = Master.open(delivered(comfy, run))
    assert json.loads(master.report)["seed"] == 28 and master.sound()
    pictures = as_deliver_reads(delivered(comfy, run))
    assert np.abs(pictures - as_deliver_reads(comfy.saved(run))).max() < 1


def test_a_blank_name_passes_the_video_on_and_saves_nothing(comfy):
    graph = delivering(filename_prefix=" ", size="128x96")
    graph[node_id(graph, "SaveVideo")]["inputs"]["video"] = ["deliver", 0]
    run = comfy.run(graph)
    assert delivered(comfy, run).is_relative_to(comfy.base / "temp")
    saved = run.outputs[node_id(graph, "SaveVideo")]["images"][0]
    path = comfy.base / "output" / saved["subfolder"] / saved["filename"]
    assert describe(path)["size"] == (128, 96) and report_of(path)["delivery"]["width"] == 128


def test_a_bad_input_is_named_and_a_mistyped_one_is_refused_on_queueing(comfy):
    for inputs, words in [
        ({"filename_prefix": "../out"}, "leads out of the output folder"),
        ({"size": "wide"}, "is not understood"),
        ({"keep": "1,2"}, "is not understood"),
    ]:
        graph = delivering(**inputs)
        del graph[node_id(graph, "SaveVideo")], graph[node_id(graph, "AGRCompare")]
        with pytest.raises(RefusedError, match=words):
            comfy.run(graph)
    for graph, words in [
        (delivering(audio="mix"), "connect source"),
        (with_source(delivering(keep="500,0,8,8")), "outside the source"),
    ]:
        assert words in comfy.error(graph)


def test_a_render_on_a_server_comes_back_in_the_format_of_its_name(comfy, recording, tmp_path):
    (tmp_path / "caption.txt").write_text("a fox")
    for name in ("out.mov", "frames/"):
        agr(
            *("render", recording, tmp_path / "caption.txt", "-o", f"{tmp_path}/{name}"),
            *("--size", "64x32", "--duration", 0.5, "--steps", 1, "--server", comfy.url),
        )
        master = Master.open(tmp_path / name)
        assert master.frame_count == json.loads(master.report)["frames"] == 12 and master.sound()
    assert probe(tmp_path / "out.mov")[1]["codec_name"] == "prores"


def test_the_shipped_workflow_enlarges_and_interpolates_with_comfyuis_models(comfy):
    graph = api_workflow(
        "deliver_upscaled",
        AGRLoadBlockout=SPAN,
        AGRCaption={"spec": json.dumps(SPEC)},
        AGRSampler={"steps": 1},
        ImageScale={"width": 224, "height": 128},
        AGRDeliver={"format": "png", "size": "auto", "fps": 0},
    )
    path = delivered(comfy, comfy.run(graph), node_id(graph, "AGRDeliver"))
    record = json.loads(Master.open(path).report)["delivery"]
    assert (record["frames"], record["cuts"], record["interpolate"]) == (48, [24], "nearest")
    frames = levels(path)
    changes = np.abs(np.diff(frames, axis=0)).mean((1, 2, 3))
    # The models made every second frame, but not the one before the cut.
    assert changes[22] == 0 and np.delete(changes, [22, 46]).min() > 0
