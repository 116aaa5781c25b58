import json
import random
import re
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, ValidationError

from anygamerenderer import examples
from anygamerenderer.entities.detection.detections import read_detections
from anygamerenderer.entities.scoring.truth import read_truth
from anygamerenderer.errors import InputError
from anygamerenderer.gameplay.actions.reading import load_actions
from anygamerenderer.gameplay.dataset.annotation import read_annotations
from anygamerenderer.gameplay.world.scene import load_scene
from anygamerenderer.jobs.joblist import read_jobs
from anygamerenderer.parsing import TextFormat, Wording, explain_error, parse_json, read_text
from anygamerenderer.prompt.styles import load_styles

MARKED = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
UNMARKED = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
ODD_TEXTS = ["", "é", "🦊", "夜市", "“fox”", "aЖ漢é", "★☆♥ °±×÷", "ÀÉÎÕÜ", "Ã©", "coding: cp1252 é"]
SPEC = '{"shape": "box", "setting": "%s", "subjects": [{"color": "red", "desc": "a fox"}]}'
WESTERN = TextFormat("a table", 2**25, code_pages=("Windows-1252",))
BULK = TextFormat("a log", 2**22, bulk=True)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("parsing") / "mine.txt"

    def read(data, *form):
        path.write_bytes(data)
        return read_text(path, *form)

    return read


@pytest.mark.parametrize("text", ODD_TEXTS)
def test_short_and_odd_unicode_is_read_exactly(read, text):
    for encoding in MARKED:
        assert read(text.encode(encoding)) == read(text.encode(encoding), WESTERN) == text
    for encoding in MARKED + UNMARKED:
        assert read(f"# {text}".encode(encoding), WESTERN) == f"# {text}"


@pytest.mark.slow
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
def test_any_unicode_is_read_exactly(read, text):
    for encoding in MARKED:
        assert read(text.encode(encoding)) == read(text.encode(encoding), WESTERN) == text
    # With no byte-order mark, UTF-16 and UTF-32 are told by the zeros in their first characters.
    for encoding in UNMARKED:
        assert read(f"# {text}".encode(encoding)) == f"# {text}"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_one_accent_at_the_end_of_a_long_file_is_read(read, encoding):
    # charset-normalizer takes another path from 10 MB on.
    text = "a courier walks\n" * 700_000 + "café"
    assert read(text.encode(encoding), WESTERN) == text


@pytest.mark.parametrize(
    "phrase", ["a café", "“old” – it’s", "Straße für €5", "¿qué año?", "l’été à São João…"]
)
def test_windows_1252_is_read_only_in_a_format_that_has_it(read, phrase):
    data = f"{SPEC % phrase}\r\n".encode("cp1252")
    assert read(data, WESTERN) == f"{SPEC % phrase}\n"
    with pytest.raises(InputError, match="save it as UTF-8"):
        read(data)


@pytest.mark.parametrize(
    "data",
    [
        examples.BLOCKOUT.read_bytes()[:5000],
        random.Random(0).randbytes(500),
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x10\0\0\0\x10\x08\x02\0\0\0",
        (SPEC % "夜晚的集市，街道两旁挂满了红色的灯笼").encode("gbk"),
        (SPEC % "ночной рынок у реки").encode("cp1251"),
        (SPEC % "a moor").encode("utf-16")[:-1],
    ],
    ids=["mp4", "noise", "png", "gbk", "cp1251", "cut utf-16"],
)
def test_what_is_not_text_that_we_read_is_refused(read, data):
    with pytest.raises(InputError, match=r"mine\.txt: is not UTF-8 or UTF-16 text"):
        read(data)


def test_every_line_ending_becomes_a_line_feed(read):
    assert read(b"a\r\nb\rc\n\r\n") == "a\nb\nc\n\n"


@pytest.mark.parametrize(
    ("load", "megabytes", "noun"),
    [
        (read_text, 1, "a spec or caption"),
        (load_styles, 1, "a style file"),
        (load_scene, 1, "a scene"),
        (read_detections, 256, "a file of boxes"),
        (read_truth, 256, "a truth file"),
        (load_actions, 512, "actions"),
        (read_annotations, 512, "a table of annotations"),
        (read_jobs, 1024, "a job list"),
    ],
)
def test_each_format_has_its_own_limit_and_noun(tmp_path, load, megabytes, noun):
    path = tmp_path / "large"
    with path.open("wb") as file:
        file.truncate(megabytes * 2**20 + 1)
    with pytest.raises(InputError, match=f"limit of {megabytes} MB for {noun}\\."):
        load(path)
    path.unlink()


@pytest.mark.parametrize("text", ["", "```\n```", "[" * 40, "[]", '{"setting": 3}'])
def test_a_scenes_error_does_not_talk_of_specs(tmp_path, text):
    (path := tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError) as error:
        load_scene(path)
    assert not re.search("spec|caption", str(error.value).removeprefix(str(path)))


def test_bulk_json_is_forgiven_only_while_it_is_short():
    assert parse_json("\ufeff```json\n[1, 2,]\n```", "log", BULK) == [1, 2]
    numbers = [2**64 - 1] * 50_000
    assert parse_json(json.dumps(numbers), "log", BULK) == numbers
    with pytest.raises(InputError, match=r"log: broken JSON .*line 1 .*It may be truncated"):
        parse_json(json.dumps(numbers)[:-1], "log", BULK)


@pytest.mark.parametrize("form", [TextFormat("a note"), BULK])
def test_a_repeated_key_must_repeat_its_value(form):
    assert list(parse_json('{"a": NaN, "b": 1, "a": NaN, "b": 1}', "mine", form)) == ["a", "b"]
    with pytest.raises(InputError, match='"" is given twice'):
        parse_json('{"": 1, "": 2}', "mine", form)


class Boat(BaseModel):
    name: str
    size: tuple[float, float, float] = (1, 1, 1)
    masts: list[Annotated[int, Field(ge=1)]] = []


def explained(data, wording):
    with pytest.raises(ValidationError) as error:
        Boat.model_validate(data)
    return str(explain_error(error.value, "mine", wording)).splitlines()


def test_each_faulty_field_gets_one_line_in_its_formats_words():
    data = {"nme": "Ada", "size": [1], "masts": [2, 0]}
    assert explained(data, Wording("the boat")) == [
        "mine: name is missing.",
        "mine: size has too few values.",
        "mine: masts[1] is not valid: it should be greater than or equal to 1.",
    ]
    wording = Wording(
        "the boat", {("size", "too_short"): "needs three"}, {"name": '"Ada"'}, max_faults=2
    )
    assert explained(data, wording) == [
        'mine: name is missing. Add, for example, "name": "Ada", or rename "nme".',
        "mine: size needs three.",
    ]
    assert explained([], wording) == ["mine: the boat must be an object in braces, {...}."]
