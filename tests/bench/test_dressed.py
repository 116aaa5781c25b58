"""The benchmark of dressed scenes, on a small case. What it measures in full is in benchmarks/README.md."""

import numpy as np
import pytest
from dressed import agreement, as_table, bench_dressed

from anygamerenderer.bench.suite import suite_scenes
from anygamerenderer.progress import Progress
from anygamerenderer.video.canvas import Size


@pytest.mark.slow
def test_a_dressed_scene_is_conformed_to_its_truth(sam2_files):
    scenes = {
        name: it.model_copy(update={"seconds": 1.5})
        for name, it in suite_scenes(["kart_race"]).items()
    }
    result = bench_dressed(scenes, Size(448, 256), 0, Progress())
    assert result["rows"][0]["proxy_frames"] > 100
    assert result["matched_share"] >= 0.9
    assert result["coloured_share"] < 0.01
    assert "kart_race" in as_table(result)


def test_a_missed_a_swollen_and_a_miscoloured_proxy_do_not_match():
    owners = np.full((20, 100), -1, np.int16)
    frame = np.full((20, 100, 3), 200, np.uint8)
    for number in range(5):
        owners[5:10, 20 * number : 20 * number + 5] = number
    frame[(owners == 0) | (owners == 1)] = 235, 30, 30
    frame[0:15, 40:50] = 235, 30, 30
    frame[owners == 4] = 235, 30, 30
    found = agreement([frame], [owners], ["blue", "blue", "blue", "blue", "green"])
    assert (found["matched"], found["proxy_frames"], found["other_pixels_coloured"]) == (2, 5, 125)
