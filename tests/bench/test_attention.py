"""That the benchmarks run and add up, on a small canvas. What they measure is in docs/speed.md."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from anygamerenderer.attention.sparse import backends
from anygamerenderer.bench import attention as bench
from anygamerenderer.bench import step as bench_layers
from anygamerenderer.bench import step as bench_step
from anygamerenderer.bench.attention_cases import BenchSetup
from anygamerenderer.cli.app import app
from anygamerenderer.geometry import Geometry


@pytest.fixture
def agr_bench(monkeypatch):
    own = BenchSetup.of
    monkeypatch.setattr(
        BenchSetup, "of", lambda *args: replace(own(*args), geometry=Geometry(39, 448, 256))
    )
    monkeypatch.delitem(backends.BACKENDS, "flex")  # half a minute to compile
    return lambda *args: json.loads(
        CliRunner().invoke(app, ["bench", *args, "--json"], catch_exceptions=False).stdout
    )


def test_bench_attention(agr_bench):
    result = agr_bench("attention", "--heads", "1", "--runs", "1")
    rows = {row["name"]: row for row in result["rows"]}
    assert (result["tokens"], result["heads"], bool(result["device"])) == (
        Geometry(39, 448, 256).rows(),
        1,
        True,
    )
    assert list(rows)[:5] == ["torch-sdpa", "comfyui-default", "exact", "fast", "fast-rejected"]
    assert rows["exact"]["density"] == rows["fast-rejected"]["density"] == 1
    assert 0.2 < rows["fast"]["density"] == rows["fast-gather"]["density"] < 1
    assert {"cudnn", "int8", "sol_attn", "fast-triton"} <= {*rows, *result["unavailable"]}
    assert "vs best dense" in bench.as_table(result) and all(
        row["seconds"] > 0 for row in rows.values()
    )


def test_bench_step(agr_bench, monkeypatch):
    monkeypatch.setattr(bench_layers, "width_for", lambda heads: 64)
    result = agr_bench("step", "--heads", "1", "--runs", "1")
    s = {row["name"]: row["seconds"] for row in result["rows"]}
    exact = 20 * (49 * s["dense"] + s["last"])
    fast = (
        (2 * 49 + 9 * 3) * s["dense"] + 20 * s["last"] + 9 * 46 * (s["sparse"] + s["reuse-sparse"])
    )
    fast += 9 * 3 * s["reuse-dense"] + 50 * (10 * s["save"] + 9 * s["restore"])
    worst = exact + 46 * (s["rejected"] - s["dense"]) + 50 * s["save"]
    expected = [
        s["comfyui-default"] / s["dense"],
        exact / fast,
        exact / (8 * 50 * s["draft"]),
        exact / worst,
    ]
    assert list(result["ratios"].values()) == pytest.approx(expected)
    assert "fast against exact" in bench_step.as_table(result)


@pytest.mark.parametrize("heads", [1, 4, 56])
def test_attention_is_three_quarters_of_the_benchmarks_block_as_of_the_real_one(heads):
    width = bench_layers.width_for(heads)
    attention = 4 * 82_007 * heads * 128
    rest = 2 * width * (4 * heads * 128 + 8 * width)
    assert attention / (attention + rest) == pytest.approx(0.753, abs=0.01) and (
        heads != 56 or width == 5376
    )


def test_the_benchmarks_need_torch_alone():
    script = f"import {bench.__name__}, runpy; runpy.run_module('{bench_step.__name__}', {{}}, '__main__')"
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", script, "--heads", "99"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "Give 1 to 56 heads" in done.stderr
    assert not [
        name
        for name in ("av", "typer", "pydantic", "PIL", "psutil", "scipy")
        if f" {name}\n" in done.stderr
    ]
