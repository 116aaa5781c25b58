"""From a raw capture to a render, with the mouse."""

import json

import av
from captures import HERO, SIZE, enemy_at, write_capture
from clips import describe, expected_description
from comfy_server import REPOSITORY
from page import command, drop, run, set_widget, upload, widget
from playwright.sync_api import expect


def on_screen(page, x, y):
    area = page.get_by_alt_text("The recording").bounding_box()
    return area["x"] + (x + 0.5) * area["width"] / SIZE.width, area["y"] + (y + 0.5) * area[
        "height"
    ] / SIZE.height


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=3)
    page.mouse.up()


def plan_of(page):
    return json.loads(page.evaluate(f"{widget('AGRConform', 'plan')}.value") or "null")


def test_a_capture_is_corrected_with_clicks_and_rendered(page, comfy, tmp_path, renderer):
    drop(page, REPOSITORY / "workflows" / "conform_capture.json")
    result = page.get_by_role("status", name="Result")
    editor = page.locator(".agr-conform")
    upload(page, write_capture(tmp_path / f"capture {renderer}.mp4"))
    expect(result).to_contain_text("red: one at a time\npurple: up to 2 at once")
    assert plan_of(page) is None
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

    editor.get_by_role("button", name="Automatic").click()
    expect(result).to_contain_text("red: one at a time")
    assert plan_of(page) is None
