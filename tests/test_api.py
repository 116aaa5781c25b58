"""The public Python API, and its page of examples."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from clips import describe, expected_description

import anygamerenderer

PAGE = (Path(__file__).parents[1] / "docs" / "python.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_pages_examples_run_in_order(tmp_path, monkeypatch, sam2_files):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(example, names)
    assert describe(tmp_path / "dusk.mp4") == expected_description(24, (96, 64))
    assert anygamerenderer.Master.open(tmp_path / "trailer.webm").frame_count == 30
    assert "watercolour" in names["caption"]
    assert len(names["plan"].windows) == 1
    assert (names["report"].resumed, names["again"].resumed) == (0, 1)
    assert len(names["writer"].frames) == 24
    assert names["steps"] == [0, 1, 2]
    assert names["colours"]
    assert names["card"].proxies
    assert not names["card"].detected
    assert names["card"].as_dict()["never_appears"] == 1


def test_every_public_name_loads_and_is_on_the_page():
    assert {"render_take", "Film", "Settings"} <= set(anygamerenderer.__all__)
    for name in anygamerenderer.__all__:
        assert f"`{name}`" in PAGE
        assert callable(getattr(anygamerenderer, name))


def test_only_rendering_needs_torch():
    script = """
import sys
import anygamerenderer as agr
for name in set(agr.__all__) - {"open_engine", "render_take", "Film"}:
    getattr(agr, name)
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
