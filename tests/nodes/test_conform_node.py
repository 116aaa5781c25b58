"""Conform (AGR) in a real ComfyUI, with no browser."""

import json

import pytest
from captures import classes, hero, iou, painted, write_capture, write_second_capture
from clips import read_frames
from comfy_server import RefusedError, api_workflow, use_fp16_video_vae
from command import CAPTION, agr, same_video

LOADER = {
    "file": "conform me.mp4",
    "start": 0,
    "duration": 0,
    "size": "320x192",
    "fit": "crop",
    "fps": 24,
}
HERO_AS_BLUE = json.dumps(
    {"proxies": [{"color": "blue", "segment": "colour", "picks": [{"x": 160, "y": 140}]}]}
)
BY_SAM2 = HERO_AS_BLUE.replace('"colour"', '"sam2"')


@pytest.fixture(scope="module", autouse=True)
def clip(comfy):
    return write_capture(comfy.input / LOADER["file"])


def graph(plan="", **masks):
    save = {
        "video": ["conform", 0],
        "filename_prefix": "conformed",
        "format": "auto",
        "codec": "auto",
    }
    return {
        "clip": {"class_type": "AGRLoadBlockout", "inputs": dict(LOADER)},
        "conform": {
            "class_type": "AGRConform",
            "inputs": {"recording": ["clip", 0], "plan": plan, **masks},
        },
        "plan": {"class_type": "PreviewAny", "inputs": {"source": ["conform", 1]}},
        "spec": {"class_type": "PreviewAny", "inputs": {"source": ["conform", 2]}},
        "save": {"class_type": "SaveVideo", "inputs": save},
    }


def ask(comfy, route, plan, clip=LOADER, **more):
    return comfy.request(f"/anygamerenderer/{route}", {"clip": clip, "plan": plan, **more})


def test_by_colour_is_the_commands_automatic_plan_and_needs_no_model(
    comfy, clip, tmp_path, missing_sam2
):
    run = comfy.run(graph(json.dumps(ask(comfy, "conform_plan", "", find="colour")["plan"])))
    options = "--size", "320x192", "--segment", "colour", "--json"
    command = json.loads(agr("conform", clip, "-o", tmp_path / "out.mp4", *options).out)
    assert json.loads(run.messages("plan")) == command["plan"]
    assert json.loads(run.messages("spec")) == command["spec"]


def test_a_missing_model_is_named(comfy, missing_sam2):
    assert missing_sam2 in comfy.error(graph())


def test_a_clean_blockout_needs_no_model_and_is_untouched(comfy, missing_sam2):
    clean = graph()
    clean["clip"]["inputs"] |= {"file": "agr_market_street.mp4", "duration": 1}
    assert "is left as it is" in comfy.run(clean).messages("conform")


@pytest.mark.usefixtures("sam2_files")
@pytest.mark.parametrize(
    ("turn", "is_cancelled", "most"), [("RUN", False, 1), ("RUN", True, 1), ("PAGE", False, 0)]
)
def test_sam2_is_among_comfyuis_models_only_while_a_run_uses_it(comfy, turn, is_cancelled, most):
    def follow(host, loader, plan, turn, is_cancelled):
        from contextlib import suppress

        from comfy import model_management as manager

        def loaded():
            modules = (module for it in manager.loaded_models() for module in it.model.modules())
            return sum(type(it).__name__ == "Sam2VideoModel" for it in modules)

        def update(phase, done, total):
            counts.append(loaded())
            if is_cancelled and "SAM 2" in phase:
                raise manager.InterruptProcessingException

        counts = []
        progress = host.progress()
        progress.update = update
        conforming = host.module("nodes.conforming")
        recording = host.module("nodes.recordings").BlockoutInputs(**loader).plan()
        kept = conforming.KeptConformer(recording)
        with suppress(manager.InterruptProcessingException):
            kept.work(conforming.Turn[turn], lambda it: kept.conform(plan, {}, it), progress)
        return max(counts), loaded()

    during, after = comfy.call(follow, LOADER | {"duration": 0.08}, BY_SAM2, turn, is_cancelled)
    assert during == most
    assert after == 0


def test_the_page_gives_way_to_a_run_and_then_starts_again(comfy):
    def race(host, loader):
        import threading
        import time

        def for_page(progress):
            order.append("page")
            has_begun.set()
            deadline = time.monotonic() + 30
            while "run" not in order and time.monotonic() < deadline:
                progress.update("Looking", 0, 1)
                time.sleep(0.01)

        order = []
        has_begun = threading.Event()
        conforming = host.module("nodes.conforming")
        recording = host.module("nodes.recordings").BlockoutInputs(**loader).plan()
        kept = conforming.KeptConformer(recording)
        page = threading.Thread(target=kept.work, args=(conforming.Turn.PAGE, for_page))
        page.start()
        has_begun.wait()
        kept.work(conforming.Turn.RUN, lambda _: order.append("run"), host.progress())
        page.join()
        return order

    assert comfy.call(race, LOADER) == ["page", "run", "page"]


def test_a_given_plan_is_followed(comfy):
    run = comfy.run(graph(HERO_AS_BLUE))
    assert classes(json.loads(run.messages("spec"))) == {"blue": False}
    assert iou(painted(next(read_frames(comfy.saved(run))), "blue"), hero()) > 0.85


def test_the_plan_that_was_followed_is_refused_for_a_second_recording_of_the_level(comfy):
    second = graph(comfy.run(graph(HERO_AS_BLUE)).messages("plan"))
    second["clip"]["inputs"]["file"] = write_second_capture(comfy.input / "again.mp4").name
    assert "again.mp4: the plan was made for conform me.mp4" in comfy.error(second)


def test_an_edit_gives_a_plan_its_recordings_identity(comfy):
    assert ask(comfy, "conform_plan", HERO_AS_BLUE)["plan"]["clip"]["footage"]["look"]


@pytest.mark.parametrize(
    ("change", "span"), [({"crop": [120, 80, 200, 112]}, {}), ({}, {"start": 0.75})]
)
def test_automatic_picks_block_no_crop_and_no_trim(comfy, change, span):
    plan = ask(comfy, "conform_plan", "", find="colour")["plan"] | change
    view = ask(comfy, "conform_frame", json.dumps(plan), LOADER | span)
    assert {it["color"] for it in view["plan"]["proxies"]} == {"red", "purple"}
    assert "pick" not in str(view["doubts"])


def test_a_crop_that_the_size_cuts_much_off_is_a_warning(comfy):
    run = comfy.run(graph(json.dumps({"crop": [112, 0, 96, 192]})))
    assert "cuts off 70% of the picture" in run.messages("conform")


def test_masks_from_comfyuis_own_nodes(comfy):
    masked = graph(yellow_green_mask=["bright", 0])
    masked |= {
        "frames": {"class_type": "GetVideoComponents", "inputs": {"video": ["clip", 0]}},
        "blue": {"class_type": "ImageToMask", "inputs": {"image": ["frames", 0], "channel": "red"}},
        "bright": {"class_type": "ThresholdMask", "inputs": {"mask": ["blue", 0], "value": 0.42}},
    }
    run = comfy.run(masked)
    frame = next(read_frames(comfy.saved(run)))
    assert list(classes(json.loads(run.messages("spec")))) == ["yellow-green"]
    assert painted(frame, "yellow-green")[hero()].mean() > 0.9
    assert not painted(frame, "yellow-green")[170:].any()
    masked["bright"] = {
        "class_type": "SolidMask",
        "inputs": {"value": 1, "width": 320, "height": 192},
    }
    assert "the yellow-green mask: has 1 masks, and the recording has 24 frames" in comfy.error(
        masked
    )


def test_a_bad_plan_is_refused_on_queueing_and_a_misplaced_pick_when_it_runs(comfy):
    with pytest.raises(RefusedError, match='Did you mean "blue"'):
        comfy.run(graph(HERO_AS_BLUE.replace("blue", "bleu")))
    assert "is outside the picture" in comfy.error(graph(HERO_AS_BLUE.replace("160", "1600")))


def test_the_editors_routes_follow_nothing_with_sam2_unasked_and_name_what_is_wrong(comfy):
    assert "when you run" in ask(comfy, "conform_whole", BY_SAM2)["error"]
    assert ask(comfy, "conform_whole", HERO_AS_BLUE) == {"summary": "blue: one at a time"}
    beside = ask(comfy, "conform_plan", HERO_AS_BLUE, click={"x": -5, "y": 140})
    assert "outside the picture" in beside["error"]
    outside = {**LOADER, "file": "../../secret.mp4"}
    assert "not in ComfyUI's input folder" in ask(comfy, "conform_frame", "", outside)["error"]


def test_agr_render_on_a_server_gives_what_the_shipped_workflow_does(comfy, clip, tmp_path):
    (tmp_path / "caption.txt").write_text(CAPTION)
    options = (
        "--server",
        comfy.url,
        "--size",
        "64x32",
        "--steps",
        1,
        "--seed",
        1601,
        "--conform",
        "colour",
    )
    agr("render", clip, tmp_path / "caption.txt", "-o", tmp_path / "out.mp4", *options)
    shipped = api_workflow(
        "conform_capture",
        AGRLoadBlockout={"file": clip.name, "size": "64x32"},
        AGRConform={"plan": json.dumps(ask(comfy, "conform_plan", "", find="colour")["plan"])},
        AGRSampler={"steps": 1, "seed": 1601, "caption": CAPTION, "resume": False},
    )
    use_fp16_video_vae(shipped)
    assert same_video(comfy.saved(comfy.run(shipped)), tmp_path / "out.mp4")
