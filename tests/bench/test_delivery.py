import json
from functools import partial

import pytest
from command import agr

from anygamerenderer.bench import delivery, video
from anygamerenderer.video.blockout import plan_blockout
from anygamerenderer.video.canvas import Size


@pytest.mark.slow
@pytest.mark.extended
def test_a_short_and_a_longer_delivery_are_measured(monkeypatch):
    for name, value in {"WIDTH": 640, "HEIGHT": 360, "LONGER": 2}.items():
        monkeypatch.setattr(video, name, value)
    monkeypatch.setattr(delivery, "LONGER", 2)
    monkeypatch.setattr(delivery, "plan_blockout", partial(plan_blockout, size=Size(224, 128)))
    options = "--only", "mp4", "--interpolate", "nearest", "--json"
    result = json.loads(agr("bench", "delivery", *options).out)
    assert [(row["name"], row["clip_seconds"]) for row in result["rows"]] == [
        ("mp4", 1),
        ("mp4", 2),
    ]
    assert all(row["peak_bytes"] > 1e7 for row in result["rows"])
    assert "1.00x" in delivery.as_table(result)
    assert "is not known" in agr("bench", "delivery", "--only", "avi", status=2).err
