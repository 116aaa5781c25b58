"""Every reason is on its node, readable, and once."""

import json

from comfy_server import api_workflow, node_id
from page import LOADER, SPEC, command, load, messages, run, set_widget, upload, wait_until_ready
from playwright.sync_api import expect


def is_whole(locator):
    return locator.evaluate(
        "(box) => box.scrollHeight <= box.clientHeight + 1 && box.scrollWidth <= box.clientWidth + 1"
    )


def open_sampler(page, **sampler):
    """The shipped graph, with the sampler in view."""
    graph = api_workflow(
        "render_bf16",
        AGRLoadBlockout={"size": "64x32", "duration": 0.2},
        AGRCaption={"spec": json.dumps(SPEC)},
        AGRSampler={"steps": 1, **sampler},
    )
    del graph[node_id(graph, "AGRCompare")]
    load(page, **{key: (graph[key]["class_type"], graph[key]["inputs"]) for key in graph})
    page.evaluate("""() => {
      for (const node of app.graph.nodes) node.pos = [node.type === "AGRSampler" ? 300 : 3000, 150];
      app.canvas.setDirty(true, true);
    }""")


def test_an_error_in_a_run_is_on_its_node_with_its_remedy_until_the_next_run(page, renderer):
    open_sampler(page, redo="9:1")
    command(page, "Comfy.QueuePrompt")
    error = page.locator(".agr-messages .agr-error")
    expect(error).to_contain_text("redo names window 9")
    expect(error).to_be_visible()
    expect(page.get_by_role("alert").filter(has_text="redo names window 9")).to_have_count(0)

    set_widget(page, "AGRSampler", "redo", f"1:{len(renderer)}")
    said = messages(page).filter(has_text="An input has changed since")
    expect(said).to_contain_text("redo names window 9")
    run(page)
    said = messages(page).filter(has_text="Attention: sdpa")
    expect(said.locator("> :first-child")).to_contain_text("Warning: ")
    expect(said).to_contain_text("so seed 42 has no effect. Clear redo to use it.")
    expect(error).to_have_count(0)
    assert is_whole(said)


def test_an_error_inside_a_subgraph_is_said_outside_it(page):
    open_sampler(page, redo="8:1")
    page.evaluate(
        "() => { app.graph.convertToSubgraph(new Set(app.graph.nodes.filter((n) => n.type === 'AGRSampler'))); }"
    )
    command(page, "Comfy.QueuePrompt")
    toast = page.get_by_role("alert").filter(has_text="redo names window 8")
    expect(toast).to_be_visible()
    # Out of later tests' way. Frontend 1.62 has the button elsewhere.
    toast.evaluate("(toast) => { toast.parentElement.querySelector('button')?.click(); }")


def test_a_refused_input_is_one_error_on_its_node(page):
    script = {"actions": "forwrd 2s", "size": "128x64"}
    load(page, play=("AGRActionsToBlockout", script))
    command(page, "Comfy.QueuePrompt")
    expect(messages(page)).to_contain_text('"forwrd" is not known. Did you mean "forward"')
    assert messages(page).text_content().count("Did you mean") == 1
    expect(page.get_by_text("rejected the value for actions")).to_be_visible()


def test_a_file_that_is_too_large_gets_the_limit_and_the_remedy(page, tmp_path):
    load(page, clip=("AGRLoadBlockout", LOADER))
    with (path := tmp_path / "playtest.mov").open("wb") as file:
        file.truncate(101 * 2**20)
    upload(page, path)
    expect(page.get_by_role("status", name="Upload")).to_have_text(
        "playtest.mov was not uploaded. It has 101 MB, and ComfyUI takes up to 100 MB. Copy it into ComfyUI's "
        "input folder and press R, or start ComfyUI with --max-upload-size 102."
    )
    expect(page.get_by_text("Becomes 448x256, 24 frames")).to_be_visible()


def test_inspect_shows_a_readable_sheet_and_its_draft_at_its_default_size(page):
    load(
        page,
        clip=("AGRLoadBlockout", {**LOADER, "duration": 0.5}),
        inspect=("AGRInspect", {"blockout": ["clip", 0]}),
    )
    page.evaluate("""() => {
      const inspect = app.graph.nodes[1];
      inspect.setSize(LiteGraph.createNode("AGRInspect").size);
      app.canvas.setDirty(true, true);
    }""")
    run(page)
    expect(page.get_by_label("Draft spec")).to_contain_text('"color": "red"')
    sheet = page.get_by_role("img", name="The contact sheet")
    expect(sheet).to_have_js_property("naturalWidth", 1600)
    assert sheet.bounding_box()["width"] > 900  # where its smallest letters have 9 pixels


def test_a_page_that_is_reloaded_during_a_render_goes_on_showing_it(page, comfy):
    open_sampler(page, steps=1000, seed=77)
    page.evaluate(
        "async () => { await app.loadGraphData({...app.graph.serialize(), id: crypto.randomUUID()}); }"
    )
    page.evaluate("app.extensionManager.workflow.activeWorkflow.changeTracker.captureCanvasState()")
    set_widget(page, "AGRLoadBlockout", "size", "448x256")
    command(page, "Comfy.QueuePrompt")
    try:
        sampling = messages(page).filter(has_text="Sampling")
        expect(sampling).to_have_count(1)
        page.reload()
        wait_until_ready(page)
        expect(sampling).to_have_count(1)
    finally:
        comfy.request("/interrupt", {})
