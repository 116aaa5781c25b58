"""Recordings of real prototypes, which are public and not ours to ship. Their classes and picks are model-labelled."""

import pytest

from anygamerenderer.conform.conformer import Conformer
from anygamerenderer.conform.editing import Amendments, parse_pick
from anygamerenderer.conform.plan import ConformPlan
from anygamerenderer.inspection.inspector import inspect_blockout
from anygamerenderer.inspection.spec_review import review
from anygamerenderer.progress import Progress
from anygamerenderer.prompt.spec import Spec
from anygamerenderer.video.blockout import open_source, plan_blockout
from anygamerenderer.video.canvas import Size, canvas_for

pytestmark = pytest.mark.slow

QUIET = Progress()
CAPTURES = {
    "aai_reward.gif": {"red:188,140@4.79": False},
    "gr_3d_06_10.gif": {"red:250,205@1": False},
    "gr_3d_bars05.gif": {"red:218,163@2": True},
    "gr_3d_car_08.gif": {"red:200,178@1": False},
    "gr_3d_kinematic_04.webm": {"red:254,132@1.4": False},
    "gr_3d_move_03.gif": {"red:125,145@1": False},
    "gr_3d_move_camera_01.gif": {"red:180,68@0.67": False},
    "gr_3d_sphere_car_07.webm": {"red:200,130@0.75": False},
    "gr_cube_006.gif": {"red:195,115@1.1": False},
    "gr_kbd_slopes_04.gif": {"red:174,35@0.83": False},
    "unity_dodgeball.gif": {
        "blue:62,230@1.25": True,
        "purple:296,242@1.458": True,
        "orange:409,178@1.25": True,
    },
}
"""For each, a pick on each class, and whether that class has many."""
CROWDS = ("gr_3d_bars05.gif", "unity_dodgeball.gif")
extended_beyond_the_crowds = pytest.mark.parametrize(
    "capture",
    [pytest.param(name, marks=() if name in CROWDS else pytest.mark.extended) for name in CAPTURES],
    indirect=True,
)


@pytest.fixture(scope="module", params=CAPTURES)
def capture(request, reference_data):
    path = reference_data / "captures" / request.param
    if not path.is_file():
        pytest.skip(f"the reference data has no {path.name}")
    source = open_source(path)
    third = Size(*(side // 3 for side in canvas_for(source.aspect)))
    return Conformer(plan_blockout(source, size=third, fit="stretch")), CAPTURES[request.param]


def found(conformed):
    return {use.color: use.many for use in conformed.inspect(QUIET).colours}


@pytest.mark.extended
def test_one_pick_for_each_class_gives_its_many(capture, sam2_files):
    conformer, truth = capture
    given = Amendments([parse_pick(pick) for pick in truth]).applied_to(ConformPlan())
    conformed = conformer.apply(conformer.propose(QUIET, given).plan, QUIET)
    assert found(conformed) == {pick.partition(":")[0]: many for pick, many in truth.items()}


@extended_beyond_the_crowds
def test_the_automatic_plan_colours_each_of_those_entities_and_has_no_other_class(
    capture, sam2_files
):
    conformer, truth = capture
    conformed = conformer.apply(conformer.propose(QUIET).plan, QUIET)
    colours = {}
    for pick, many in truth.items():
        body = conformed.followed.body_at(
            conformed.painter.footage.place(parse_pick(pick).picks[0])
        )
        assert body.track in conformed.followed.kept
        colours[conformed.plan.proxies[body.group].color] = many
    assert found(conformed) == colours
    assert len(colours) == len(truth)


@extended_beyond_the_crowds
def test_the_inspector_points_to_conform_drafts_no_extra_class_and_is_never_certain(capture):
    conformer, truth = capture
    inspection = inspect_blockout(conformer.recording, QUIET)
    assert not inspection.is_blockout
    assert "agr conform" in inspection.notices[0]
    assert len(inspection.colours) <= len(truth)
    wrong = Spec(shape="box", setting="a moor", subjects=[{"color": "magenta", "desc": "a fox"}])
    assert not any(finding.certain for finding in review(wrong, inspection, "", {}))
