import json

import pytest

from anygamerenderer.conform.editing import parse_pick, parse_take
from anygamerenderer.conform.plan import ConformPlan, Pick, parse_plan, parse_region
from anygamerenderer.errors import InputError

VERSION_1 = """{
  "version": 1,
  "clip": {"name": "take.mp4", "width": 320, "height": 192, "start": 0, "thumbnail": ""},
  "passthrough": false,
  "crop": [0, 20, 320, 172],
  "hide": [[4, 24, 98, 18]],
  "erase": [{"x": 50, "y": 80, "time": 0.5}],
  "proxies": [
    {
      "color": "red",
      "picks": [{"x": 160, "y": 140, "time": 0}],
      "keys": [{"rgb": [200, 40, 70], "tolerance": 1.5}],
      "exclude": [{"x": 10, "y": 100, "time": 1}],
      "segment": "colour",
      "shape": "ellipsoid"
    }
  ]
}"""


def test_version_1_opens_whole_and_its_text_reads_back():
    plan = parse_plan(VERSION_1)
    stored = json.loads(VERSION_1)
    stored["clip"]["footage"] = None
    stored["proxies"][0] |= {"alone": False, "add": [], "subtract": []}
    assert plan.as_json() == stored | {"version": 2}
    assert parse_plan(plan.as_text()).as_json() == plan.as_json()


@pytest.mark.parametrize(("version", "segment"), [(1, "colour"), (2, "auto")])
@pytest.mark.parametrize("proxy", [{"color": "red"}, {"color": "red", "segment": "Auto"}])
def test_auto_was_the_colour_key_in_version_1(version, segment, proxy):
    plan = parse_plan(json.dumps({"version": version, "proxies": [proxy]}))
    assert plan.proxies[0].segment == segment


def test_a_plan_as_people_type_it(progress):
    typed = '{"proxies": [{"color": "Yellow Green", "shape": "sphere", "segment": "color", "notes": []}]}'
    (proxy,) = parse_plan(typed, warn=progress.warn).proxies
    assert (proxy.color, proxy.shape, proxy.segment) == ("yellow-green", "ellipsoid", "colour")
    assert progress.warnings == ['plan: unknown key "proxies[0].notes" is ignored.']
    assert parse_plan("{}") == ConformPlan()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 3}', "version"),
        ('{"erase": [{"x": 1, "y": 2, "width": 3}]}', "both a width and a height"),
        ('{"crop": [0, 0, 0, 10]}', "crop"),
        ('{"proxies": [{"color": "red", "pics": []}]}', 'pics is not a key. Rename it "picks"'),
        ('{"crop": "top"}', "four whole numbers"),
        ('{"proxies": [{"color": "bleu"}]}', 'Did you mean "blue"'),
        ('{"proxies": [{"color": "red"}, {"color": "red"}]}', "has red twice"),
        ('{"proxies": [{"color": "red", "picks": [{"x": 1}]}]}', r"proxies\[0\].picks\[0\].y"),
        ('{"shape": "box", "setting": "a moor", "subjects": []}', "is a spec"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_plan(text)


def test_picks_and_boxes_on_a_command_line():
    assert parse_pick("Red: 12, 30.5 @1.5s").picks == [Pick(x=12, y=30.5, time=1.5)]
    assert parse_pick("red:1,2,30,40").picks == [Pick(x=1, y=2, width=30, height=40)]
    assert parse_take(" 3 = Yellow Green") == (3, "yellow-green")
    for text in ("1, 2,3,4", "[1, 2, 3, 4]", " (1,2,3,4) "):
        assert parse_region(text, "--crop") == (1, 2, 3, 4)
    for text, message in (("12,30", "COLOR:X,Y"), ("rde:1,2", 'Did you mean "red"')):
        with pytest.raises(InputError, match=message):
            parse_pick(text)
    with pytest.raises(InputError, match='--hide "1,2,0,4" is not understood'):
        parse_region("1,2,0,4", "--hide")
