"""The oldest versions that pyproject.toml allows are installed from the package index, with no torch, and used."""

import json
import os
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import tomllib
from clips import describe, write_clip
from comfy_server import REPOSITORY
from hub import Hub
from PIL import Image
from playtest import three_shots
from safetensors.numpy import save

from anygamerenderer import examples
from anygamerenderer.weights.few_step import ADAPTERS

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))["project"]
LIGHT = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["cli"]]

pytestmark = [pytest.mark.slow, pytest.mark.extended]


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def agr(tmp_path_factory):
    """Runs `agr` on the oldest versions, in a folder that has a clip of three shots and its drafted spec."""
    if sys.version_info >= (3, 12):
        pytest.skip("the oldest versions have wheels only for Python 3.10 and 3.11")
    folder = tmp_path_factory.mktemp("oldest")
    assert [name for name in LIGHT if ">=" not in name] == []
    oldest = [name.replace(">=", "==") for name in LIGHT]
    site = folder / "site"
    flags = ("--quiet", "--no-compile", "--only-binary", ":all:", "--disable-pip-version-check")
    run(sys.executable, "-m", "pip", "install", *flags, "--target", site, *oldest)
    for name in ("anygamerenderer", "workflows"):
        (site / name).symlink_to(REPOSITORY / name)

    def agr(*arguments, **more):
        own = {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(folder / "cache"), **more}
        # -S leaves out this environment's own packages.
        command = (sys.executable, "-S", "-m", "anygamerenderer.cli", *arguments)
        return run(*command, cwd=folder, env={**os.environ, **own})

    agr.folder = folder
    write_clip(folder / "clip.mp4", three_shots(), options={"crf": "10"})
    Image.new("RGBA", (64, 64)).save(folder / "cutout.png")
    agr("inspect", "clip.mp4", "--size", "224x128", "--draft", "draft.json", "--sheet", "sheet.png")
    subjects = [{"color": "red", "desc": "a fox", "image": "cutout.png"}]
    phrases = {"setting": "a moor", "subjects": subjects, "shots": [{"start": 1, "seed": 3}]}
    spec = json.loads((folder / "draft.json").read_text()) | phrases
    (folder / "spec.json").write_text(json.dumps(spec))
    return agr


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("--help",), "render"),
        (("render", "--help"), "--style"),
        (("caption", examples.SPEC, "--style", "ink-wash"), "calligraphic"),
        (("schema", "spec"), '"prop"'),
        (("schema", "jobs"), '"primitive"'),
        (("inspect", "clip.mp4", "--spec", "spec.json", "--size", "224x128"), "in 3 shots"),
        (("prepare", "clip.mp4", "-o", "prepared.mp4", "--size", "224x128"), "prepared.mp4"),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_a_command_runs(agr, arguments, expected):
    assert expected in agr(*arguments)


def test_a_capture_is_conformed(agr):
    agr(
        "conform",
        examples.CAPTURE,
        "-o",
        "blockout.mp4",
        "--duration",
        0.25,
        "--size",
        "448x256",
        "--segment",
        "colour",
    )
    assert describe(agr.folder / "blockout.mp4")["frames"] == 6


def test_weights_are_downloaded(agr):
    whole = save({"a": np.zeros(4, np.uint8)})
    files = {}
    for part in (adapter.part for adapter in ADAPTERS.values()):
        files.setdefault(part.repository, {})[part.hub_path("turbo")] = whole
    with closing(Hub(files)) as hub:
        hub_settings = {"HF_ENDPOINT": hub.url, "HF_HOME": str(agr.folder / "hf"), "no_proxy": "*"}
        agr("download", "--preset", "turbo", "--to", "models", **hub_settings)
    assert [path.read_bytes() for path in agr.folder.glob("models/loras/*")] == [whole] * 3


def test_a_take_is_rendered_on_a_server_and_delivered(agr, comfy):
    span = ("--start", 0.75, "--duration", 0.5, "--size", "96x64")
    agr(
        "render",
        "clip.mp4",
        "spec.json",
        "-o",
        "take.mp4",
        *span,
        "--steps",
        1,
        "--server",
        comfy.url,
    )
    agr("deliver", "take.mp4", "--like", "clip.mp4", "-o", "done.mp4")
    assert describe(agr.folder / "done.mp4")["size"] == (224, 128)
