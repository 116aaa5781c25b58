"""`agr conform`, `--conform` and `agr schema`."""

import gc
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from captures import classes, painted, write_capture, write_second_capture
from clips import read_frames
from command import CAPTION, agr, write_jobs
from echo_command import use_echo_engine
from PIL import Image

from anygamerenderer.conform import sam2

pytestmark = pytest.mark.slow

SIZE = ("--size", "320x192")
BY_COLOUR = ("--segment", "colour")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_capture(tmp_path / "clip.mp4")
    (tmp_path / "caption.txt").write_text(CAPTION)
    return tmp_path


def conform(*options, out="out.mp4", status=0):
    """By colour, unless the options say otherwise."""
    options += () if "--segment" in options else BY_COLOUR
    return agr("conform", "clip.mp4", "-o", out, *SIZE, *options, status=status)


def test_it_writes_the_blockout_the_plan_the_draft_and_the_sheet_and_the_plan_repeats_it(folder):
    said = conform("--save-plan", "plan.json", "--draft", "spec.json", "--sheet", "sheet.png")
    assert said.out == "out.mp4\n"
    assert "purple: up to 2 at once" in said.err
    assert classes(json.loads((folder / "spec.json").read_text())) == {"red": False, "purple": True}
    assert Image.open("sheet.png").width == 1960
    result = json.loads(conform("--plan", "plan.json", "--json", out="again.mp4").out)
    assert result["plan"] == json.loads((folder / "plan.json").read_text())
    assert (folder / "again.mp4").read_bytes() == (folder / "out.mp4").read_bytes()


def test_the_sheet_shows_the_blockouts_own_frames_and_a_fit_that_cuts_much_off_says_so(folder):
    write_capture(folder / "clip.mp4", lambda picture, _: picture[:, 106:214])
    options = ("--pick", "red:54,140", "--size", "672x384", "--sheet", "sheet.png", *BY_COLOUR)
    said = agr("conform", "clip.mp4", "-o", "out.mp4", *options)
    assert "cuts off 68% of the picture" in said.err
    sheet = np.array(Image.open("sheet.png"), int)
    written = np.array(Image.fromarray(next(read_frames("out.mp4"))).resize((440, 251)))
    assert np.abs(sheet[524:775, 40:480] - written).mean() < 2


def candidates(*options):
    result = json.loads(conform("--json", *options).out)
    return {it["number"]: it["use"] for it in result["candidates"]}, classes(result["spec"])


def test_take_and_drop_act_on_the_sheets_numbers_with_or_without_a_plan():
    numbers = {use: number for number, use in candidates("--save-plan", "plan.json")[0].items()}
    changes = "--take", f"{numbers['purple']}=cyan", "--drop", numbers["red"]
    changes += "--drop", numbers["hidden"]
    uses = {numbers["purple"]: "cyan", numbers["red"]: "grey", numbers["hidden"]: "grey"}
    assert candidates(*changes) == (uses, {"cyan": True})
    assert candidates("--plan", "plan.json", *changes) == (uses, {"cyan": True})


def test_a_saved_plans_picks_get_the_numbers_of_a_new_crop():
    conform("--save-plan", "plan.json")
    options = "--plan", "plan.json", "--crop", "0,64,140,128"
    assert candidates(*options, "--sheet", "sheet.png")[0] == {1: "purple"}
    assert candidates(*options, "--drop", 1)[1] == {}


def test_a_plan_that_names_no_clip_is_saved_for_its_own(folder):
    (folder / "any.json").write_text("{}")
    conform("--plan", "any.json", "--pick", "blue:160,140", "--save-plan", "own.json")
    write_second_capture(folder / "second.mp4")
    said = agr("conform", "second.mp4", "-o", "second_out.mp4", "--plan", "own.json", status=2)
    assert "second.mp4: the plan was made for clip.mp4" in said.err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device here is always full")
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_temporary_folder_that_fills_up_is_named_with_no_traceback(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: Path("/dev/full").open("w+b"))  # noqa: SIM115
    assert "(No space left on device). Make room" in conform(status=1).err
    gc.collect()


def test_a_temporary_folder_that_takes_no_file_is_named(folder, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(folder / "gone"))
    assert "could not be written to the temporary folder" in conform(status=1).err


def test_picks_a_crop_and_a_shape():
    options = (
        "--pick",
        "green:60,100@0.2",
        "--crop",
        "0,32,160,96",
        "--hide",
        "0,32,9,9",
        "--shape",
        "box",
    )
    result = json.loads(conform(*options, "--json").out)
    assert classes(result["spec"]) == {"green": False}
    assert result["spec"]["shape"] == "box"
    assert painted(next(read_frames("out.mp4")), "green")[112:160, 84:116].all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--pick red:900,5", "clip.mp4: the red pick 900,5@0 is outside the picture"),
        ("--take 9=red", "--take 9: the sheet has 1 to 3"),
        ("--take red", '--take "red" is not understood'),
        ("--add blue:5,5", "Nothing is blue"),
        ("--subtract red:5", '--subtract "red:5" is not understood'),
        ("--segment auto --sam2-model ./nowhere", 'SAM 2 "./nowhere" is not a folder'),
        ("--plan absent.json", "absent.json: cannot be read"),
        ("--plan caption.txt", "caption.txt"),
        ("--plan p.json --save-plan p.json", "p.json"),
        ("--save-plan same.json --draft same.json", "is named for two outputs"),
        ("--sheet sheet.jpg", "End its name with .png"),
        (
            "--pick red:160,140 --segment sam2 --sam2-model ./nowhere",
            'SAM 2 "./nowhere" is not a folder, or a hub id',
        ),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(folder, options, message):
    (folder / "p.json").write_text("{}")
    before = sorted(folder.iterdir())
    assert message in conform(*options.split(), status=2).err
    assert sorted(folder.iterdir()) == before


def test_a_broken_copy_of_sam2_and_a_missing_transformers_are_named(folder, monkeypatch):
    (folder / "model").mkdir()
    (folder / "model" / "config.json").write_text("{}")
    options = ("--pick", "red:160,140", "--segment", "sam2", "--sam2-model", "model")
    assert "SAM 2 model: cannot be loaded" in conform(*options, status=2).err
    sam2.kept_sam2.cache_clear()
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "Install anygamerenderer[score]" in conform(*options, status=2).err


def test_colour_keys_load_no_torch():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "anygamerenderer.cli",
        "conform",
        "clip.mp4",
    ]
    done = subprocess.run(
        [*command, "-o", "out.mp4", *SIZE, *BY_COLOUR], capture_output=True, text=True
    )
    assert done.returncode == 0
    assert " scipy\n" in done.stderr
    assert " torch\n" not in done.stderr


def test_a_render_sees_the_conformed_frames_and_its_resume_key_covers_the_plan(monkeypatch):
    use_echo_engine(monkeypatch)

    def render(*options):
        arguments = ("clip.mp4", "caption.txt", "-o", "render.mp4", *SIZE, "--steps", 1, "--json")
        return json.loads(agr("render", *arguments, *options).out)

    conform("--save-plan", "automatic.json")
    conform("--pick", "blue:160,140", "--save-plan", "hero.json")
    choices = ("colour", "automatic.json", "none", "hero.json")
    assert [render("--conform", choice)["resumed"] for choice in choices] == [0, 1, 0, 0]
    keys = {render("--conform", choice, "--dry-run")["windows"][0]["key"] for choice in choices}
    assert len(keys) == 3


def test_a_spec_is_checked_against_the_conformed_clip_and_a_jobs_plan_leads_from_its_list(
    folder, monkeypatch
):
    use_echo_engine(monkeypatch)
    (folder / "list").mkdir()
    conform("--pick", "blue:160,140", "--save-plan", "list/hero.json")
    spec = {"shape": "sphere", "setting": "a moor", "subjects": [{"color": "red", "desc": "a fox"}]}
    line = {
        "primitive": "../clip.mp4",
        "caption": None,
        "spec": spec,
        "conform": "hero.json",
        "strict": True,
    }
    said = agr("batch", write_jobs(folder / "list" / "jobs.jsonl", line), *SIZE, status=2)
    assert "has none for blue, which is in the clip" in said.err


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("spec", "subjects"),
        ("scene", "entities"),
        ("jobs", "conform"),
        ("conform", "proxies"),
        ("styles", "styles"),
        ("shots", "rest"),
    ],
)
def test_each_format_has_a_schema(name, key):
    schema = json.loads(agr("schema", name).out)
    assert key in schema["properties"]
    assert "where" not in schema["properties"]
    assert set(schema.get("required", ())) <= schema["properties"].keys()
