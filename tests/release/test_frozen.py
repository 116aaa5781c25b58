"""What was released goes on working. To record additions: python tests/release/freeze.py"""

import copy
import json

import pytest
from freeze import FROZEN, SAVED, breaks, command_surface, node_surface, python_surface
from page import find_chromium, open_page

RELEASED = json.loads(FROZEN.read_bytes())
TWINS = sorted(SAVED.glob("*.api.json"))


def released(*kinds):
    part = {key: slots for key, slots in RELEASED.items() if key.endswith(kinds)}
    assert part
    return part


def test_nodes(comfy):
    assert breaks(released("inputs", "outputs"), node_surface(comfy)) == []


def test_commands():
    assert breaks(released("arguments", "flags"), command_surface()) == []


def test_python_calls():
    assert breaks(released("parameters"), python_surface()) == []


@pytest.mark.parametrize(
    ("key", "change", "faults"),
    [
        ("AGRSampler inputs", lambda slots: slots.append({"name": "new", "required": False}), 0),
        ("AGRSampler inputs", lambda slots: slots.append({"name": "new", "required": True}), 1),
        ("AGRSampler inputs", lambda slots: slots.insert(7, {"name": "new", "required": False}), 1),
        ("AGRSampler inputs", lambda slots: slots[6].update(type="FLOAT"), 1),
        ("AGRSampler inputs", lambda slots: slots[9]["choices"].pop(), 1),
        ("AGRSampler inputs", lambda slots: slots[9].update(default="none"), 1),
        ("AGRSampler outputs", list.reverse, 1),
        ("agr render flags", list.reverse, 0),
        ("agr render flags", list.pop, 1),
    ],
)
def test_the_comparison_allows_additions_and_nothing_else(key, change, faults):
    present = copy.deepcopy(RELEASED)
    change(present[key])
    assert len(breaks(RELEASED, present)) == faults
    del present[key]
    assert breaks(RELEASED, present) == [f"{key}: gone"]


def refusals(host, graphs):
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    import execution

    with ThreadPoolExecutor() as thread:  # this one is inside ComfyUI's own event loop
        results = [
            thread.submit(asyncio.run, execution.validate_prompt("saved", graph, None)).result()
            for graph in graphs
        ]
    return [str(result) for result in results if not result[0] or result[3]]


def test_every_saved_api_workflow_is_accepted(comfy):
    graphs = [json.loads(path.read_bytes()) for path in TWINS]
    assert len(graphs) >= 3 and comfy.call(refusals, graphs) == []
    del graphs[0]["1"]
    assert comfy.call(refusals, graphs[:1])


def test_every_saved_workflow_opens_with_each_value_in_its_widget(comfy):
    if find_chromium() is None:
        pytest.skip("no Chromium was found: install it, or set CHROMIUM_PATH")
    load = "async (graph) => { await app.loadGraphData(graph); return (await app.graphToPrompt()).output; }"
    with open_page(comfy) as page:
        opened = [
            page.evaluate(
                load, json.loads(twin.with_name(twin.name.replace(".api", "")).read_bytes())
            )
            for twin in TWINS
        ]
    for twin, graph in zip(TWINS, opened, strict=True):
        for key, node in json.loads(twin.read_bytes()).items():
            values = {name: graph[key]["inputs"].get(name) for name in node["inputs"]}
            assert (graph[key].get("class_type"), values) == (node["class_type"], node["inputs"]), (
                twin.name
            )
    assert comfy.call(refusals, opened) == []
