"""Each example in a release's manual still runs, or the changelog says how to upgrade it. store.py copied them."""

import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from clips import numbered_clip, read_frames
from command import agr, report_of
from freeze import command_surface
from store import BLOCK, STORED
from typer.main import get_command

import anygamerenderer
from anygamerenderer import examples
from anygamerenderer.cli.app import app

ROOT = Path(__file__).parents[2]
MANUALS = {
    path.parent.name: path.read_text(encoding="utf-8")
    for path in sorted(STORED.glob("*/examples.txt"))
}
MOVED = "batch blockout conform delivery dressed matching tracking video"
TINY = "--size", "64x32"


class Upgrade(NamedTuple):
    old: str
    new: str
    in_changelog: str


UPGRADES = [
    *(
        Upgrade(f"agr bench {name}", f"python benchmarks/{name}.py", "python benchmarks/NAME.py")
        for name in MOVED.split()
    ),
    Upgrade("agr bench inspect", "python benchmarks/inspector.py", "benchmarks/inspector.py"),
    Upgrade("attention.bench_step", "bench.step", "attention.bench_step"),
    Upgrade("attention.bench ", "bench.attention ", "anygamerenderer.bench.attention"),
    Upgrade("Choices", "JobOptions", "`Choices`"),
    Upgrade("gameplay.scene_file", "gameplay.world.scene", "gameplay.scene_file"),
    Upgrade("gameplay.dataset import", "gameplay.dataset.clips import", "`iterate_clips`"),
]
"""The tests run each example with these replacements."""


class Example(NamedTuple):
    version: str
    page: str
    language: str
    text: str


def _read_examples():
    for version, manual in MANUALS.items():
        for upgrade in UPGRADES:
            manual = manual.replace(upgrade.old, upgrade.new)
        for page, part in re.findall(r"^Page: (\S+)(.*?)(?=^Page: |\Z)", manual, re.S | re.M):
            yield from (Example(version, page, *block) for block in BLOCK.findall(part))


EXAMPLES = list(_read_examples())


def each(examples):
    """An example that several releases have is run once."""
    unique = {example.text: example for example in examples}
    assert unique
    cases = [pytest.param(it.text, id=f"{it.version}-{it.page}") for it in unique.values()]
    return pytest.mark.parametrize("text", cases)


def blocks(language, holding=""):
    return [it for it in EXAMPLES if it.language == language and holding in it.text]


def commands(program, *languages):
    found = {
        part.strip()
        for language in languages
        for example in blocks(language)
        for part in re.split(r"\n|&&", example.text.replace("\\\n", " "))
    }
    return sorted(it for it in found if it.startswith(f"{program} "))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("upgrade", UPGRADES, ids=lambda it: it.old)
def test_a_replacement_is_needed_and_is_in_the_changelog(upgrade):
    assert any(upgrade.old in manual for manual in MANUALS.values())
    assert upgrade.in_changelog in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("line", commands("agr", "sh", "console", ""))
def test_a_command_line_is_parsed(line):
    command, words = get_command(app), shlex.split(line, comments=True)[1:]
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    command.make_context("agr", words).close()


def test_a_command_in_a_sentence_exists_with_its_flags():
    """These are parts of lines, such as `agr inspect --spec`."""
    surface, missing = command_surface(), []
    for line in commands("agr", "inline"):
        group, names = re.match(r"(agr(?: actions| bench)?)(?: ([a-z\\|]+))?", line).groups()
        for command in [f"{group} {name}" for name in names.split(r"\|")] if names else [group]:
            known = {slot["name"] for slot in surface[f"{command} flags"]}
            flags = re.findall(r"(?<=[ \[])--?[a-z][a-z-]*", line)
            missing += [f"{command} {flag}" for flag in flags if flag not in known]
    assert missing == []


@pytest.mark.parametrize("line", [it for it in commands("python -m", "sh") if "pip" not in it])
@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_a_module_runs_as_a_program(line, monkeypatch, capsys):
    module = line.split()[2]
    monkeypatch.setattr(sys, "argv", [module, "--help"])
    with pytest.raises(SystemExit):
        runpy.run_module(module, run_name="__main__")
    assert "--runs" in capsys.readouterr().out


def test_every_script_is_there():
    scripts = [line.split()[1] for line in commands("python", "inline")]
    assert scripts
    assert [script for script in scripts if not (ROOT / script).is_file()] == []


def _read_spec(path):
    warnings, text = [], path.read_text()
    caption = anygamerenderer.build_caption(anygamerenderer.parse_spec(text, warn=warnings.append))
    assert warnings == []
    assert json.loads(text)["subjects"][0]["desc"] in caption


def _read_jobs(path):
    numbered_clip("market.mp4", 17, rate=1)
    shutil.copy(examples.SPEC, "market.json")
    Path("market.txt").write_text(agr("caption", "market.json").out)
    assert "unknown" not in agr("batch", path, "--check", *TINY).err


def _read_styles(path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGR_STYLES", str(path))
        assert "a chalk drawing" in agr("caption", examples.SPEC, "--style", "chalk").out


def _read_plan(path):
    plan = anygamerenderer.parse_plan(path.read_text())
    assert [proxy.color for proxy in plan.proxies] == ["red"]


def _read_scene(path):
    agr("actions", "film", path, "-o", "yard.mp4", *TINY)
    assert "a walled yard" in Path("yard.spec.json").read_text()


def _read_actions(path):
    agr("actions", "blockout", path, "-o", "walk.mp4", "--duration", 0.25, *TINY)
    assert len(list(read_frames("walk.mp4"))) == 6


def _read_detections(path):
    anygamerenderer.read_detections(path)  # It raises if it cannot.


READERS = {
    '"primitive"': _read_jobs,
    '"styles"': _read_styles,
    '"proxies"': _read_plan,
    '"camera"': _read_scene,
    '"subjects"': _read_spec,
    '"label"': _read_detections,
    "[[25,": _read_actions,
    "sprint +": _read_actions,
}
"""Each under a word that tells its format. The first that fits is used."""


@each(it for it in blocks("json") + blocks("", "sprint +") if "agr_progress" not in it.text)
def test_a_file_is_read(text):
    (path := Path("example.json")).write_text(text)
    next(read for word, read in READERS.items() if word in text)(path)


@pytest.mark.slow
@pytest.mark.parametrize("version", sorted({it.version for it in EXAMPLES if "python" in it.page}))
def test_the_page_on_python_runs_in_order(version, sam2_files):
    names = {}
    for example in blocks("python"):
        if (example.version, example.page) == (version, "docs/python.md"):
            exec(example.text, names)
    assert report_of("again.mp4")["earlier"]["only"] == "red"
    assert len(list(read_frames("trailer.webm"))) == 30
    assert len(names["writer"].frames) == 24
    assert names["steps"] == [0, 1, 2]


@each(blocks("python", "Film.of"))
def test_a_scene_is_drawn_in_python(text):
    scene = json.loads(blocks("json", '"camera"')[0].text)
    Path("yard.json").write_text(json.dumps({**scene, "seconds": 0.1}))
    exec(text, names := {})
    assert names["drawing"].pixels.shape == (768, 1344, 3)


@each(blocks("python", "iterate_clips"))
def test_a_dataset_is_read_in_python(text):
    for folder in ("video", "metadata"):
        Path("GF-Minecraft", folder).mkdir(parents=True)
    files = "-o GF-Minecraft/video/a.mp4 --metadata GF-Minecraft/metadata/a.json"
    agr("actions", "blockout", "forward 6f", *files.split(), *TINY)
    Path("GF-Minecraft/annotation.csv").write_text("a.mp4,1,4,A gate.")
    exec(text, names := {})
    assert (names["prompt"], names["action"].forward) == ("A gate.", 1)


@each(blocks("python", "render_on_server"))
def test_a_server_renders_from_python(text, comfy):
    numbered_clip("level1.mp4", 17, rate=1)
    shutil.copy(examples.SPEC, "level1.json")
    for old, new in {
        "http://127.0.0.1:8188": comfy.url,
        "duration=5": "duration=0.2, size=Size(64, 32)",
        "seed=7": "seed=7, steps=2",
    }.items():
        assert old in text
        text = text.replace(old, new)
    exec(text, {"Size": anygamerenderer.Size})
    report = report_of("dusk.mp4")
    assert (report["seed"], report["blockout"]["start"]) == (7, 12)
    assert "a watercolour painting" in report["caption"]


def test_every_python_example_has_a_test_above():
    known = re.compile("Film.of|iterate_clips|render_on_server")
    untested = [it for it in blocks("python") if not known.search(it.text)]
    assert {it.page for it in untested} == {"docs/python.md"}
