import pytest

from anygamerenderer.delivery.options import HUD, parse_keep


@pytest.mark.parametrize("text", ["hud; 1,2,3,4", "[hud; 1,2,3,4]", "(HUD)\n[1, 2, 3, 4]"])
def test_what_to_keep_may_stand_in_brackets(text):
    assert parse_keep(text) == (HUD, (1, 2, 3, 4))
