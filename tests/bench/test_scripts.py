"""Each script in benchmarks/ runs as its README says, at its smallest size."""

import json
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from clips import numbered_clip
from detectors import write_tiny_detector

from anygamerenderer import examples

FOLDER = Path(__file__).parents[2] / "benchmarks"
SCRIPTS = sorted(path.stem for path in FOLDER.glob("*.py") if path.stem not in ("common", "labels"))


@pytest.fixture
def script(tmp_path):
    def script(name, options, status=0):
        line = [sys.executable, FOLDER / f"{name}.py", *options.split()]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return script


@pytest.fixture
def measure(script):
    """Gives a script's result, and its table."""

    def measure(name, options):
        result = json.loads(script(name, f"{options} --json"))
        return result, import_module(name).as_table(result)

    return measure


def test_the_readme_runs_every_script_and_each_imports():
    readme = (FOLDER / "README.md").read_text(encoding="utf-8")
    assert sorted(set(re.findall(r"python benchmarks/([a-z]+)\.py", readme))) == SCRIPTS
    assert [name for name in SCRIPTS if not callable(import_module(name).main)] == []


@pytest.mark.slow
def test_a_bad_option_is_named_without_a_traceback(script):
    said = script("delivery", "--only avi", status=2)
    assert said.startswith('Error: --only "avi" is not known')


@pytest.mark.slow
@pytest.mark.extended
class TestSmallest:
    @pytest.mark.parametrize(
        ("name", "options", "cases"),
        [
            ("video", "--seconds 0.1", {"prepare", "render"}),
            ("conform", "--seconds 0.5", {"prepare", "conform"}),
            ("delivery", "--only gif --interpolate nearest", {"gif"}),
        ],
        ids=["video", "conform", "delivery"],
    )
    def test_a_short_and_a_long_clip_are_measured(self, measure, name, options, cases):
        result, table = measure(name, options)
        rows = [row for row in result["rows"] if row["name"] != "ffmpeg"]
        short = rows[0]["clip_seconds"]
        assert {(row["name"], row["clip_seconds"]) for row in rows} == {
            (case, length) for case in cases for length in (short, 10 * short)
        }
        assert min(row["peak_bytes"] for row in rows) > 1e7
        assert "1.00x" in table

    @pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not on the PATH")
    def test_a_delivery_is_timed_beside_ffmpeg(self, measure):
        result, table = measure("delivery", "--only mp4 --interpolate blend")
        long = result["rows"][1]
        assert f"{long['seconds'] / long['ffmpeg']['seconds']:.2f}x" in table

    def test_overlap(self, measure):
        result, table = measure("overlap", "--frames 2 --vae-seconds 0 --runs 1")
        assert [row["reading and encoding"] > 0 for row in result["rows"]] == [True, True, False]
        assert "1.00x" in table

    def test_blockout(self, measure):
        result, table = measure("blockout", "--frames 2 --size 224x128")
        assert 0 < result["mean_difference"] < 3
        assert "2 frames, drawn and written" in table

    def test_inspector(self, measure, tmp_path):
        numbered_clip(tmp_path / "clip.mp4", 8)
        result, _ = measure("inspector", "--clip clip.mp4 --runs 1")
        assert "8 frames" in result["clip"]

    def test_tracking(self, measure):
        result, table = measure("tracking", "--case top_down_crowd --size 448x256")
        case, total = result["rows"]
        assert {**case, "name": "all"} == total
        assert case["apart_found"] > 0.9 * case["apart"]
        assert "top_down_crowd" in table

    def test_matching(self, measure):
        _, table = measure("matching", "--proxies 5 --frames 12 --size 224x128")
        assert [line.split()[0] for line in table.splitlines()[2:]] == ["12", "24", "48"]

    def test_dressed(self, measure):
        result, _ = measure("dressed", "--case kart_race --size 224x128")
        assert result["matched_share"] > 0.5

    def test_batch(self, measure):
        _, table = measure("batch", "--jobs 4")
        assert "Ray, 2 workers" in table

    def test_detector(self, script, tmp_path):
        shutil.copy(examples.BLOCKOUT, tmp_path / "clip.mp4")
        # OWLv2 blurs a picture before it shrinks it, which takes minutes at this ratio.
        write_tiny_detector(tmp_path / "tiny", "owlvit")
        table = script("detector", "clip.mp4 --detector ./tiny")
        assert [line.split()[0] for line in table.splitlines()[2:]] == [
            "clip",
            "mirrored",
            "blockout",
        ]
