"""The drag-and-drop workflows, in a real browser."""

import base64
import json

import av
import pytest
from clips import describe, expected_description, numbered, numbered_clip
from comfy_server import REPOSITORY, api_workflow
from page import find_chromium, open_page
from PIL import Image

WORKFLOWS = sorted((REPOSITORY / "workflows").glob("*.json"))

DROP = """async ([name, data]) => {
  const dataTransfer = new DataTransfer();
  const bytes = Uint8Array.from(atob(data), (c) => c.charCodeAt(0));
  dataTransfer.items.add(new File([bytes], name, {type: "application/json"}));
  app.canvasEl.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""
WIDGET = (
    "app.graph.nodes.find((node) => node.type === 'AGRLoadBlockout').widgets.find((widget) => widget.name === '{}')"
)


@pytest.fixture(scope="module")
def page(comfy):
    if find_chromium() is None:
        pytest.skip("no Chromium was found: install it, or set CHROMIUM_PATH")
    (folder := comfy.input / "frames").mkdir()
    for number in range(10):
        Image.fromarray(numbered(number)).save(folder / f"{number}.png")
    with open_page(comfy) as page:
        yield page


def drop(page, path):
    page.evaluate(DROP, [path.name, base64.b64encode(path.read_bytes()).decode()])
    page.wait_for_function(
        "name => app.extensionManager.workflow.activeWorkflow.filename.startsWith(name)", arg=path.stem
    )
    page.wait_for_function(
        "!app.extensionManager.spinner && app.graph.nodes.some((node) => node.type === 'AGRLoadBlockout')"
    )


def run(page, comfy):
    """Press Run's shortcut, and return the file that the page then plays."""
    page.evaluate(f"{WIDGET.format('size')}.value = '64x64'")
    page.evaluate("""() => {
      window.outcome = null;
      app.api.addEventListener("executed", ({detail}) => { window.outcome ??= detail.output.images?.[0]; });
      app.api.addEventListener("execution_error", ({detail}) => { window.outcome = detail; });
    }""")
    page.keyboard.press("Control+Enter")
    saved = page.wait_for_function("window.outcome").json_value()
    assert "filename" in saved, saved
    page.wait_for_selector(f"video[src*='{saved['filename']}']", state="attached")
    return comfy.base / "output" / saved["subfolder"] / saved["filename"]


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.stem)
def test_each_workflow_loads_whole_equals_its_api_twin_and_runs(page, comfy, path):
    drop(page, path)
    assert (
        page.evaluate(
            "app.graph.nodes.filter((n) => !(n.type in LiteGraph.registered_node_types) || n.has_errors).length"
        )
        == 0
    )
    assert page.evaluate("app.graph.groups.length") == 5
    exported = page.evaluate("async () => (await app.graphToPrompt()).output")
    for node in exported.values():
        node["inputs"].pop("video-preview", None)  # the page's player
    assert exported == api_workflow(path.stem)
    assert describe(run(page, comfy)) == expected_description(124, (64, 64))
    seeds = "app.graph.nodes.flatMap((n) => n.widgets ?? []).filter((w) => w.name.endsWith('seed')).map((w) => w.value)"
    assert page.evaluate(seeds) == [42]


def test_a_recording_can_be_uploaded_and_rendered(page, comfy, tmp_path):
    drop(page, WORKFLOWS[0])
    with page.expect_file_chooser() as chooser:
        page.evaluate(f"{WIDGET.format('upload')}.callback()")
    chooser.value.set_files(numbered_clip(tmp_path / "my take é.mp4", 60, 60))
    page.wait_for_function(f"{WIDGET.format('file')}.value === 'my take é.mp4'")
    assert describe(run(page, comfy)) == expected_description(24, (64, 64))


def test_a_folder_of_pictures_can_be_chosen(page, comfy):
    drop(page, WORKFLOWS[1])
    assert "frames/" in page.evaluate(f"{WIDGET.format('file')}.options.values")
    page.evaluate(f"((file) => file.callback((file.value = 'frames/')))({WIDGET.format('file')})")
    assert describe(run(page, comfy)) == expected_description(10, (64, 64))


@pytest.mark.parametrize("new_renderer", [False, True])
def test_markup_in_a_spec_stays_text_in_both_node_renderers(page, comfy, new_renderer):
    page.evaluate("on => app.extensionManager.setting.set('Comfy.VueNodes.Enabled', on)", new_renderer)
    drop(page, WORKFLOWS[new_renderer])
    markup = f"<img src={new_renderer} onerror=window.ran=1> {{a|b}} // <script>window.ran=1</script>"
    spec = json.dumps({"shape": "box", "setting": markup, "subjects": [], markup: 1})
    page.evaluate("spec => { app.graph.nodes.find((n) => n.type === 'AGRCaption').widgets[0].value = spec; }", spec)
    with av.open(str(run(page, comfy))) as container:
        assert f"setting is {markup}." in json.loads(container.metadata["anygamerenderer"])["caption"]
    page.get_by_text(f'unknown key "{markup}"').wait_for(state="attached")
    assert page.evaluate("window.ran") is None
