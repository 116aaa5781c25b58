"""benchmarks/cuts.py, without PySceneDetect."""

import json
import sys

import pytest
from cuts import errors, measure, our_cuts, suite_clips, their_finders
from labels import Clip, labelled_clips

from anygamerenderer.errors import InputError
from anygamerenderer.progress import Progress


def test_a_label_accounts_for_one_cut_and_a_doubtful_one_counts_neither_way():
    clip = Clip(file="a.gif", cuts=[1, 5], doubtful_cuts=[3, 7])
    assert errors([0.9, 1.1, 3, 5.5], clip) == {"missed": [5], "false": [1.1, 5.5]}


def test_a_clip_that_no_folder_holds_is_named(tmp_path):
    labels = tmp_path / "labels.json"
    labels.write_text(json.dumps({"clips": [{"file": "a.gif", "cuts": []}]}))
    with pytest.raises(InputError, match=r"a\.gif is in none of the folders"):
        labelled_clips(labels, [tmp_path])


def test_a_clip_with_no_cuts_key_is_refused(tmp_path):
    labels = tmp_path / "labels.json"
    labels.write_text(json.dumps({"clips": [{"file": "a.gif"}]}))
    with pytest.raises(InputError, match=r"clips\.0\.cuts"):
        labelled_clips(labels, [tmp_path])


def test_without_pyscenedetect_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "scenedetect", None)
    with pytest.raises(InputError, match=r"pip install .* scenedetect"):
        their_finders()


@pytest.mark.slow
def test_each_finder_is_scored_on_a_scene_of_the_suite(tmp_path):
    clips = list(suite_clips(["colonnade"], tmp_path))
    result = measure("suite", clips, {"ours": our_cuts, "blind": lambda _: []}, Progress())
    assert result["finders"]["ours"] == {"missed": 0, "false": 0, "in": {}}
    assert result["finders"]["blind"]["missed"] == result["cuts"]
