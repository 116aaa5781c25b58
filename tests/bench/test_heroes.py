"""How the benchmark of real recordings judges one clip."""

import pytest
from captures import HERO, SIZE, recording, write_capture
from heroes import judge
from labels import Clip

from anygamerenderer.conform.conformer import Conformer
from anygamerenderer.conform.doubts import Doubt
from anygamerenderer.conform.plan import ConformPlan
from anygamerenderer.progress import Progress

WHOLE = (146, 111, 29, 49)


@pytest.fixture(scope="module")
def conformed(tmp_path_factory):
    path = write_capture(tmp_path_factory.mktemp("heroes") / "take.mp4")
    proxy = {"color": "red", "segment": "colour", "picks": [{"x": HERO[0], "y": HERO[1]}]}
    plan = ConformPlan.model_validate({"crop": (40, 64, 240, 128), "proxies": [proxy]})
    return Conformer(recording(path)).apply(plan, Progress())


def clip_with(box):
    return Clip(file="take.mp4", cuts=[], boxes={2: WHOLE, 6: None, 18: box})


@pytest.mark.parametrize(
    ("box", "is_whole"), [(WHOLE, True), ((146, 111, 29, 20), False), ((146, 80, 29, 100), False)]
)
def test_a_proxy_that_is_more_or_less_than_the_player_is_not_whole(conformed, box, is_whole):
    assert judge(conformed, clip_with(box), SIZE)["whole"] == is_whole


@pytest.mark.parametrize(("during", "is_in_time"), [((0, 0.2), False), ((0.6, 0.9), True)])
def test_a_warning_counts_only_at_a_wrong_frame(conformed, during, is_in_time):
    warned = conformed.with_doubts([Doubt("balloons", "", during=during)])
    assert judge(warned, clip_with((0, 0, 9, 9)), SIZE)["warned_in_time"] == is_in_time
