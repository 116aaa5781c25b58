"""The manual: the tutorial's commands, the skill's examples, the messages that it quotes, and every link."""

import ast
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from clips import read_frames
from command import agr

from anygamerenderer import examples
from anygamerenderer.delivery.master import Master
from anygamerenderer.video.blockout import open_source, plan_blockout

ROOT = Path(__file__).parents[1]
SKILL = ROOT / "skills" / "agr-spec" / "SKILL.md"
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "benchmarks" / "README.md",
    SKILL,
    *ROOT.glob("docs/*.md"),
    *ROOT.glob("js/docs/*.md"),
]


def text_of(page):
    return page.read_text(encoding="utf-8")


def _smaller(*arguments):
    """Run `agr`, with a smaller canvas and fewer steps in a render."""
    if arguments[0] != "render":
        return agr(*arguments)
    return agr(*["64x32" if it == "224x128" else it for it in arguments], "--steps", 4)


@pytest.mark.slow
def test_the_tutorials_commands_lead_from_the_capture_to_a_trailer(
    tmp_path, monkeypatch, sam2_files
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    programs = {
        "mkdir": lambda name: Path(name).mkdir(),
        "cp": lambda source, name: shutil.copyfile(ROOT / source, name),
        "cd": monkeypatch.chdir,
        "agr": _smaller,
    }
    blocks = re.findall(r"```(sh|json)\n(.*?)```", text_of(ROOT / "docs/tutorial.md"), re.DOTALL)
    for kind, block in blocks:
        if kind == "json":
            Path("spec.json").write_text(block)
            continue
        for program, *arguments in map(shlex.split, block.splitlines()):
            programs[program](*arguments)
    report = json.loads(Master.open(Path("trailer.mp4")).report)
    assert report["earlier"]["key"] == json.loads(Master.open(Path("take.mov")).report)["key"]
    assert "caption" not in report
    assert Master.open(Path("trailer.gif")).frame_count == 62
    capture = open_source(examples.CAPTURE)
    first = plan_blockout(capture, size=capture.size).frame(0)
    difference = np.abs(next(read_frames("trailer.mp4")).astype(int) - first)
    assert difference[400:500, 780:880].mean() < 3 < difference[200:300].mean() / 5


@pytest.mark.slow
def test_the_skills_worked_examples_fit_their_clips(tmp_path):
    found = re.findall(r"### `(.*?)`.*?```json\n(.*?)```", text_of(SKILL), re.DOTALL)
    assert len(found) == 2
    for clip, spec in found:
        (tmp_path / "spec.json").write_text(spec)
        options = "--spec", tmp_path / "spec.json", "--strict", "--size", "672x384", "--json"
        said = agr("inspect", examples.BLOCKOUT.with_name(clip), *options)
        assert json.loads(said.out)["problems"] == []


def test_every_message_that_troubleshooting_quotes_is_one_of_ours():
    sources = [*ROOT.glob("anygamerenderer/**/*.py"), *ROOT.glob("nodes/**/*.py")]
    texts = [
        node.value
        for source in sources
        for node in ast.walk(ast.parse(text_of(source)))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    texts += map(text_of, ROOT.glob("js/*.js"))
    signs = re.findall(r"^\| (.*?) \|", text_of(ROOT / "docs/troubleshooting.md"), re.MULTILINE)
    quoted = re.findall(r'"(.*?)"', "\n".join(signs))
    assert quoted
    assert [words for words in quoted if not any(words in text for text in texts)] == []


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
            target = page.parent / name if name else page
            titles = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append((page.name, name, anchor))
    assert broken == []
