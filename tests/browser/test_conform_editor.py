"""From a raw capture to a render, with the mouse."""

import base64
import io
import json
from contextlib import nullcontext

import av
import numpy as np
import pytest
from captures import (
    HERO,
    SIZE,
    enemy,
    enemy_at,
    hero,
    iou,
    painted,
    write_capture,
    write_second_capture,
)
from clips import describe, expected_description, read_frames
from comfy_server import REPOSITORY
from page import (
    command,
    drop,
    held_requests,
    load,
    press,
    run,
    set_widget,
    upload,
    wait_for_workflow,
    widget,
)
from PIL import Image
from playwright.sync_api import expect


def on_screen(page, x, y, picture="The recording", size=SIZE):
    area = page.get_by_alt_text(picture).bounding_box()
    across, down = np.divide((x + 0.5, y + 0.5), size)
    return area["x"] + across * area["width"], area["y"] + down * area["height"]


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=3)
    page.mouse.up()


def plan_of(page):
    return json.loads(page.evaluate(f"{widget('AGRConform', 'plan')}.value") or "null")


def test_without_sam2_a_capture_is_corrected_by_colour_and_rendered(
    page, comfy, tmp_path, renderer, missing_sam2
):
    drop(page, REPOSITORY / "workflows" / "conform_capture.json")
    result = page.get_by_role("status", name="Result")
    editor = page.locator(".agr-conform")
    upload(page, write_capture(tmp_path / f"capture {renderer}.mp4"))
    expect(editor.get_by_role("alert")).to_contain_text(missing_sam2)
    press(page, "By colour")
    expect(result).to_contain_text("red: one at a time\npurple: up to 2 at once")
    set_widget(page, "AGRLoadBlockout", "size", "160x96")
    set_widget(page, "AGRSampler", "steps", 1)
    page.wait_for_timeout(600)

    editor.get_by_label("Frame").fill("12")
    expect(editor.locator(".agr-counter")).to_have_text("0.50 s")
    before = page.get_by_alt_text("The blockout").get_attribute("src")
    page.mouse.click(*on_screen(page, *enemy_at(1, 12)))
    expect(result).to_contain_text("purple: one at a time")
    expect(page.get_by_alt_text("The blockout")).not_to_have_attribute("src", before)
    if renderer != "classic":  # the rest does not depend on how the node is drawn
        return
    page.mouse.click(*on_screen(page, *HERO))
    expect(editor.get_by_label("Colour of red")).to_have_count(0)
    editor.get_by_label("Colour of the next pick").select_option("cyan")
    page.mouse.click(*on_screen(page, *HERO))
    editor.get_by_label("Shape of cyan").select_option("cylinder")
    expect(result).to_contain_text("cyan: one at a time")

    editor.get_by_role("button", name="Crop", exact=True).click()
    drag(page, (200, 20), (300, 60))
    expect(editor.get_by_role("alert")).to_contain_text("is outside the crop")
    drag(page, (20, 30), (310, 185))
    expect(editor.get_by_role("button", name="Remove Crop")).to_be_visible()
    editor.get_by_role("button", name="Hide", exact=True).click()
    drag(page, (250, 40), (300, 55))
    expect(editor.get_by_role("button", name="Remove Hidden")).to_have_count(2)
    command(page, "Comfy.Undo")
    expect(editor.get_by_role("button", name="Remove Hidden")).to_have_count(1)
    plan = plan_of(page)
    assert max(abs(a - b) for a, b in zip(plan["crop"], (20, 30, 291, 156), strict=True)) <= 2
    assert {(it["color"], it["shape"]) for it in plan["proxies"]} == {
        ("purple", "silhouette"),
        ("cyan", "cylinder"),
    }

    page.get_by_role("button", name="Fill from the clip").click()
    expect(page.get_by_text("Found cyan, purple.")).to_be_visible()
    page.keyboard.type("a moor")
    page.get_by_label("Subject 1 description").fill("a courier")
    page.get_by_label("Subject 2 description").fill("a fox")
    (saved,) = run(page)["images"]
    video = comfy.base / "output" / saved["subfolder"] / saved["filename"]
    assert describe(video) == expected_description(24, (160, 96))
    with av.open(str(video)) as container:
        assert "cyan" in json.loads(container.metadata["anygamerenderer"])["caption"]

    press(page, "Automatic")
    expect(editor.get_by_role("alert")).to_contain_text(missing_sam2)
    assert plan_of(page) is None


@pytest.fixture(scope="module")
def captures(comfy, browser_page):
    write_capture(comfy.input / "first run.mp4")
    write_second_capture(comfy.input / "second run.mp4")
    browser_page.evaluate("app.refreshComboInNodes()")


def picked(colour, point):
    return {"color": colour, "segment": "colour", "picks": [dict(zip("xy", point, strict=True))]}


BOTH = {"proxies": [picked("red", HERO), picked("purple", enemy_at(0, 0))]}


def open_editor(page, plan=BOTH, **inputs):
    loader = {"file": "first run.mp4", "duration": 0, "size": "320x192", "fit": "crop", **inputs}
    save = {"video": ["conform", 0], "filename_prefix": "edited", "format": "auto", "codec": "auto"}
    load(
        page,
        conform=(
            "AGRConform",
            {"recording": ["clip", 0], "plan": json.dumps(plan)},
        ),
        save=("SaveVideo", save),
        clip=("AGRLoadBlockout", loader),
    )
    page.evaluate("""() => {
      const [conform, ...others] = app.graph.nodes;
      conform.setSize([1020, 800]);
      for (const node of others) node.pos = [node.pos[0] + 500, node.pos[1]];
      app.canvas.setDirty(true, true);
    }""")
    expect(page.get_by_role("status", name="Result")).to_contain_text(": ")
    expect(page.locator(".agr-pair")).to_have_attribute("aria-busy", "false")
    return page.locator(".agr-conform")


def preview(page):
    address = page.get_by_alt_text("The blockout").get_attribute("src")
    return np.array(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))))


def plan_sent(request):
    return json.loads(request.value.post_data_json["prompt"]["conform"]["inputs"]["plan"] or "{}")


@pytest.mark.usefixtures("captures", "sam2_files")
def test_sam2_corrects_a_capture_with_a_click_and_a_box(page, comfy):
    editor = open_editor(page, {"proxies": [picked("purple", enemy_at(0, 0))]}, duration=0.125)
    editor.get_by_label("Colour of the next pick").select_option("cyan")
    press(page, "Pick one")
    page.mouse.click(*on_screen(page, *enemy_at(0, 0), "The blockout"))
    expect(editor.get_by_label("Colour of cyan")).to_be_visible()
    assert iou(painted(preview(page), "cyan"), enemy(0, 0)) > 0.8
    assert iou(painted(preview(page), "purple"), enemy(1, 0)) > 0.8

    editor.get_by_label("Colour of the next pick").select_option("red")
    drag(page, (143, 108), (177, 162))
    expect(editor.get_by_label("Colour of red")).to_be_visible()
    assert iou(painted(preview(page), "red"), hero()) > 0.8

    press(page, "Subtract")
    drag(page, (140, 145), (180, 165))
    expect(editor.locator(".agr-box")).to_have_count(3)
    assert not painted(preview(page), "red")[148:].any()
    press(page, "Add")
    drag(page, (147, 143), (173, 160))
    expect(editor.locator(".agr-pair")).to_have_attribute("aria-busy", "false")
    assert iou(painted(preview(page), "red"), hero()) > 0.85

    (saved,) = run(page)["images"]
    *_, last = read_frames(comfy.base / "output" / saved["filename"])
    assert iou(painted(last, "cyan"), enemy(0, 2)) > 0.8
    expect(page.get_by_role("status", name="Result")).to_contain_text("cyan: one at a time")
    expect(editor).not_to_contain_text("Nothing was found")


@pytest.mark.usefixtures("captures")
def test_a_numbered_thing_is_shown_dropped_and_taken(page):
    editor = open_editor(page, {"hide": [[0, 0, 100, 24]], "proxies": [picked("red", HERO)]})
    press(page, "Find things")
    press(page, "Show number 2")
    expect(editor.locator(".agr-number", has_text="2")).to_be_visible()
    editor.get_by_label("Number 2", exact=True).select_option("cyan")
    expect(page.get_by_role("status", name="Result")).to_contain_text("cyan: up to 2 at once")
    editor.get_by_label("Number 2", exact=True).select_option("grey")
    expect(editor.get_by_label("Colour of cyan")).to_have_count(0)


@pytest.mark.usefixtures("captures")
def test_a_click_on_a_warning_goes_to_its_frame(page):
    erase = [{"x": HERO[0], "y": HERO[1], "time": 0.5}]
    editor = open_editor(page, BOTH | {"erase": erase})
    editor.get_by_role("button", name="Nothing is erased").click()
    expect(editor.locator(".agr-counter")).to_have_text("0.50 s")


@pytest.mark.usefixtures("captures")
@pytest.mark.parametrize(("fit", "hero_there"), [("crop", (249, 142)), ("pad", (207, 113))])
def test_a_click_on_the_blockout_lands_on_the_same_place(page, fit, hero_there):
    plan = {"crop": [20, 20, 180, 170], "proxies": [picked("purple", enemy_at(0, 0))]}
    editor = open_editor(page, plan, size="320x160", fit=fit)
    page.mouse.click(*on_screen(page, *hero_there, "The blockout", (320, 160)))
    expect(editor.get_by_label("Colour of red")).to_be_visible()
    (pick,) = plan_of(page)["proxies"][1]["picks"]
    assert (pick["x"], pick["y"]) == pytest.approx(HERO, abs=1)


@pytest.mark.usefixtures("captures")
def test_the_mask_sockets_take_no_rows_of_their_own(page, renderer):
    editor = open_editor(page)
    top = page.evaluate("app.canvasPosToClientPos(app.graph.nodes[0].pos)[1]")
    assert editor.bounding_box()["y"] - top < 100


@pytest.mark.usefixtures("captures", "renderer")
class TestTheEditor:
    def test_the_preview_is_the_blockouts_own_frame(self, page, comfy):
        plan = {"crop": [20, 20, 180, 170], "proxies": [picked("red", HERO)]}
        editor = open_editor(page, plan, size="320x160")
        shown = preview(page)
        (saved,) = run(page)["images"]
        written = next(read_frames(comfy.base / "output" / saved["filename"]))
        assert shown.shape == written.shape
        assert (painted(shown, "red") != painted(written, "red")).mean() < 0.005
        expect(editor).to_contain_text("cuts off 47% of the picture")

    def test_with_masks_it_shows_none_of_the_automatic_colours_that_a_run_leaves_out(self, page):
        editor = open_editor(page)
        page.evaluate("""() => {
          const [conform] = app.graph.nodes;
          const mask = app.graph.add(LiteGraph.createNode("SolidMask"));
          mask.pos = [1000, 600];
          mask.connect(0, conform, conform.findInputSlot("yellow_green_mask"));
        }""")
        expect(editor).to_contain_text("The preview uses no masks")
        press(page, "Automatic")
        expect(editor.get_by_label("How yellow-green is found")).to_have_value("mask")
        expect(editor.get_by_label("Colour of red")).to_have_count(0)
        assert not painted(preview(page), "red").any()

    def test_clicks_are_refused_for_a_second_recording_until_it_starts_afresh(
        self, page, missing_sam2
    ):
        editor = open_editor(page)
        page.mouse.click(*on_screen(page, *HERO))
        expect(editor.get_by_label("Colour of red")).to_have_count(0)
        set_widget(page, "AGRLoadBlockout", "file", "second run.mp4")
        refusal = "second run.mp4: the plan was made for first run.mp4"
        expect(editor.get_by_role("alert")).to_contain_text(refusal)
        command(page, "Comfy.QueuePrompt")
        expect(page.locator(".agr-messages .agr-error")).to_contain_text(refusal)

        press(page, "Start afresh")
        expect(editor.get_by_role("alert")).to_contain_text(missing_sam2)
        assert plan_of(page) is None

    def test_typed_json_is_run_and_saved_with_the_keyboard_still_in_its_box(
        self, page, comfy, renderer
    ):
        editor = open_editor(page, {"proxies": [picked("red", HERO)]})
        name = f"typed {renderer}"
        page.keyboard.press("Control+s")
        page.get_by_role("dialog").get_by_role("textbox").fill(name)
        page.keyboard.press("Enter")
        wait_for_workflow(page, name)
        press(page, "JSON")

        def retype(colour):
            plan = {"proxies": [picked(colour, HERO)]}
            editor.get_by_label("Plan as JSON").focus()
            page.keyboard.press("Control+a")
            page.keyboard.insert_text(json.dumps(plan))
            return plan

        typed = retype("blue")
        with page.expect_request("**/prompt") as sent:
            page.keyboard.press("Control+Enter")
        assert plan_sent(sent) == typed
        typed = retype("green")
        with page.expect_response(
            lambda it: it.request.method == "POST" and "/userdata/" in it.url
        ):
            page.keyboard.press("Control+s")
        file = comfy.base / "user" / "default" / "workflows" / f"{name}.json"
        (node,) = [
            it for it in json.loads(file.read_bytes())["nodes"] if it["type"] == "AGRConform"
        ]
        assert json.loads(node["widgets_values"][0]) == typed

    def test_a_box_that_was_emptied_stays_empty_while_it_has_the_keyboard(self, page):
        editor = open_editor(page, {"passthrough": True}, file="agr_market_street.mp4", duration=1)
        press(page, "JSON")
        with page.expect_response("**/conform_whole"):
            editor.get_by_label("Plan as JSON").fill("")
        assert editor.get_by_label("Plan as JSON").input_value() == ""

    def test_run_waits_for_a_click_that_the_server_has_not_answered(self, page):
        open_editor(page)
        with (
            held_requests(page, "**/conform_plan") as held,
            page.expect_request("**/prompt") as sent,
        ):
            page.mouse.click(*on_screen(page, *HERO))
            page.evaluate("() => { app.queuePrompt(0); }")
            page.wait_for_timeout(300)
            held[0].continue_()
        assert [proxy["color"] for proxy in plan_sent(sent).get("proxies", ())] == ["purple"]

    @pytest.mark.parametrize("clicks", [(1, 2), (1, 1)], ids=["double", "two"])
    def test_clicking_a_cross_twice_removes_one_row(self, page, clicks):
        """The second of a double-click may come after the next row has moved up, and any click before it has."""
        editor = open_editor(page)
        editor.get_by_role("button", name="Remove red").hover()
        with held_requests(page, "**/conform_frame") if clicks == (1, 1) else nullcontext():
            for count in clicks:
                if count == 2:
                    expect(editor.get_by_label("Colour of red")).to_have_count(0)
                page.mouse.down(click_count=count)
                page.mouse.up(click_count=count)
            with page.expect_request("**/prompt") as sent:
                page.wait_for_timeout(1000)
                command(page, "Comfy.QueuePrompt")
        assert [proxy["color"] for proxy in plan_sent(sent)["proxies"]] == ["purple"]
