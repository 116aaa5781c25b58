"""The workflows that were released, in today's page."""

import json

from freeze import SAVED, refusals

TWINS = sorted(SAVED.glob("*.api.json"))


def test_every_saved_workflow_opens_with_each_value_in_its_widget(page, comfy):
    load = "async (graph) => { await app.loadGraphData(graph); return (await app.graphToPrompt()).output; }"
    opened = [
        page.evaluate(load, json.loads(twin.with_name(twin.name.replace(".api", "")).read_bytes()))
        for twin in TWINS
    ]
    for twin, graph in zip(TWINS, opened, strict=True):
        for key, node in json.loads(twin.read_bytes()).items():
            values = {name: graph[key]["inputs"].get(name) for name in node["inputs"]}
            assert (graph[key].get("class_type"), values) == (node["class_type"], node["inputs"]), (
                twin.name
            )
    assert comfy.call(refusals, opened) == []
