"""`agr bench render`."""

import json
import shutil
import sys

import psutil
import pytest
from comfy_server import find_comfyui
from command import agr

from anygamerenderer.bench.rehearsal import run
from anygamerenderer.bench.rehearsal.graphs import Rehearsal
from anygamerenderer.bench.rehearsal.run import whole_model, whole_schedule
from anygamerenderer.bench.rehearsal.table import as_table
from anygamerenderer.errors import RenderError


@pytest.fixture
def comfyui():
    return find_comfyui() or pytest.skip("no ComfyUI with MiniMax-H3 was found: set COMFYUI_PATH")


@pytest.fixture
def fake_comfyui(tmp_path, monkeypatch):
    """A folder that passes for one, and whose server fails as it starts."""
    (root := tmp_path / "ComfyUI").mkdir()
    (root / "comfyui_version.py").write_text('__version__ = "0.33.0"\n')
    (root / "main.py").write_text("raise SystemExit('No module named torchsde')")
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("COMFYUI_PYTHON", sys.executable)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return root


@pytest.mark.slow
def test_the_miniature_is_rehearsed_in_a_real_comfyui_and_nothing_is_left(comfyui, tmp_path):
    running = set(psutil.Process().children(recursive=True))
    small = ("--miniature", "--blocks", 3, "--size", "96x64", "--duration", 0.5)
    result = json.loads(
        agr("bench", "render", "--comfyui", comfyui, "--scratch", tmp_path, *small, "--json").out
    )
    assert (
        not list(tmp_path.iterdir()) and set(psutil.Process().children(recursive=True)) <= running
    )
    assert (result["size"], result["frames"], result["failures"]) == ("96x64", 12, {})
    assert result["lora"] == [{"mode": "branch", "strength": 1}]
    assert 0 < result["written_bytes"] < Rehearsal(miniature=True).disk_bytes
    runs = result["runs"]
    assert {name: len(tier["step_seconds"]) for name, tier in runs.items()} == {
        "exact": 2,
        "fast": 13,
        "draft": 8,
        "stock": 2,
    }
    for tier in runs.values():
        assert (
            tier["estimate"]["clip_seconds"]
            > tier["estimate"]["sampling_seconds"]
            > sum(tier["step_seconds"])
            > 0
        )
    assert {"Encoding the blockout", "Encoding the caption", "Sampling", "Decoding"} <= runs[
        "exact"
    ]["seconds"].keys()
    assert runs["fast"]["steps_cached"] == [4, 5, 6, 8, 9, 10, 12]
    assert runs["fast"]["steps_reused"] == [11] and runs["exact"]["peak_host_bytes"] > 0
    distances = result["first_prediction"]
    assert distances["from_stock"] < distances["without_lora"] / 5

    del runs["stock"]
    result |= {
        "failures": {"stock": "out of memory"},
        "first_prediction": {**distances, "from_stock": None},
    }
    table = as_table(result)
    assert (
        "3 of 50 blocks" in table and "step 8" in table and "stock failed: out of memory" in table
    )


def test_a_short_models_steps_are_scaled_by_its_middle_blocks_and_fasts_go_on_alternating():
    assert whole_model({"seconds": 30, "blocks": [9, 4, 2, 7, 2, 4, 1]}) == 30 + 43 * 4
    assert whole_model({"seconds": 3, "blocks": [2]}) == 3 + 49 * 2
    assert whole_model({"seconds": 70, "blocks": [1] * 50}) == 70
    assert whole_schedule([9, 5], "exact") == [9] + [5] * 19
    fast = whole_schedule([9, 9, 9, 1, 1, 1, 5, 1, 1, 1, 3, 1, 5], "fast")
    assert sorted(fast) == [1] * 9 + [3] * 4 + [5] * 4 + [9] * 3
    assert whole_schedule([1] * 8, "draft") == [1] * 8


def test_a_later_run_that_fails_does_not_lose_the_others(monkeypatch, progress):
    def submit(server, graph, progress):
        if graph["probe"]["inputs"]["run"] == "stock":
            raise RenderError("out of memory")
        return {}

    monkeypatch.setattr(run, "_submit", submit)
    measured, failures = run._run_all(None, Rehearsal(), progress)
    assert (list(measured), failures) == (
        ["exact", "fast", "draft", "no LoRA"],
        {"stock": "out of memory"},
    )


@pytest.mark.parametrize(
    ("options", "free", "message"),
    [
        ((), 40e9, "need 46.7 GB of disk space, and 40.0 GB is free"),
        (("--weights", "bf16"), 100e9, "need 127.2 GB"),
        (("--blocks", 51), 1e12, "--blocks is 51"),
        (("--vram", 0), 1e12, "--vram is 0"),
        (("--vram", 24), 1e12, "sees no CUDA GPU"),
        (("--scratch", "absent"), 1e12, "absent: cannot be written to"),
        (("--comfyui", "."), 1e12, "is not a ComfyUI"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(
    fake_comfyui, monkeypatch, options, free, message
):
    monkeypatch.chdir(fake_comfyui.parent / "scratch")
    usage = shutil.disk_usage(".")._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    said = agr("bench", "render", "--comfyui", fake_comfyui, "--scratch", ".", *options, status=2)
    assert message in said.err and not list((fake_comfyui.parent / "scratch").iterdir())


def test_weights_that_cannot_be_removed_are_pointed_out(tmp_path, monkeypatch, progress):
    monkeypatch.setattr(shutil, "rmtree", lambda *_, **__: None)
    monkeypatch.setattr(run.time, "sleep", lambda _: None)
    with run._removed_afterwards(tmp_path, progress) as folder:
        pass
    assert f"{folder}: could not be removed" in progress.warnings[0]


def test_a_comfyui_that_does_not_start_is_quoted_and_cleaned_up_after(fake_comfyui):
    scratch = fake_comfyui.parent / "scratch"
    said = agr(
        "bench", "render", "--comfyui", fake_comfyui, "--scratch", scratch, "--miniature", status=1
    )
    assert "stopped with status 1" in said.err and "No module named torchsde" in said.err
    assert not list(scratch.iterdir())
