"""Progress and errors are values, which keep their fields on the way to another process."""

import json
import pickle

import pytest

from anygamerenderer.attention.kernels.pool import KernelRefusedError
from anygamerenderer.attention.kernels.trial import Trial
from anygamerenderer.jobs.job import RendererLostError
from anygamerenderer.jobs.server.connection import Connection, UnreachableError
from anygamerenderer.progress import SAMPLING, Message, PhaseLabel, Progress, describe_time_left


def fields(label):
    return label.name, label.window, label.windows


def test_a_label_reads_as_english_and_a_plain_string_is_never_taken_apart():
    label = PhaseLabel(SAMPLING, 2, 3)
    assert label == "Sampling (window 2 of 3)"
    assert PhaseLabel(SAMPLING) == "Sampling"
    assert fields(PhaseLabel.of(label)) == (SAMPLING, 2, 3)
    assert fields(PhaseLabel.of(str(label))) == ("Sampling (window 2 of 3)", 1, 1)


def test_a_label_keeps_its_text_and_fields_through_rays_pickling():
    from ray import cloudpickle

    label = cloudpickle.loads(cloudpickle.dumps(PhaseLabel(SAMPLING, 2, 3)))
    assert label == "Sampling (window 2 of 3)"
    assert fields(label) == (SAMPLING, 2, 3)


@pytest.mark.parametrize(
    ("seconds", "amount"),
    [
        (0, "0 s"),
        (89, "89 s"),
        (90, "2 min"),
        (3569, "59 min"),
        (3590, "1 h 0 min"),
        (7500, "2 h 5 min"),
    ],
)
def test_the_time_left_is_rounded_for_reading(seconds, amount):
    assert describe_time_left(seconds) == f"about {amount} of sampling left"


def test_a_message_keeps_its_level_through_json_whatever_it_says(progress):
    for message in (Message(False, "Warning: a note"), Message(True, "a warning")):
        Message.from_json(json.loads(json.dumps(message.as_json()))).send_to(progress)
    assert (progress.notes, progress.warnings) == (["Warning: a note"], ["a warning"])


def test_a_worker_reports_each_quarter_of_its_sampling_and_no_other_phase(progress):
    from anygamerenderer.jobs.cluster.driver import _WorkerProgress

    worker = _WorkerProgress(progress, "Worker 1")
    worker.update("Sampling the backdrop", 1, 2)
    for done in range(1, 9):
        worker.update(PhaseLabel(SAMPLING, 2, 3), done, 8)
    assert progress.notes == [
        f"Worker 1: Sampling (window 2 of 3): {done}/8" for done in (1, 2, 4, 6, 8)
    ]


def test_a_worker_returns_an_error_with_its_class_and_fields():
    from anygamerenderer.jobs.cluster.worker import _returned

    trial = Trial("flash", "gave wrong numbers", wrong=True)
    error = pickle.loads(pickle.dumps(_returned(KernelRefusedError("Choose another.", trial))))
    assert (type(error), str(error), error.trial) == (KernelRefusedError, "Choose another.", trial)


def test_a_servers_error_has_its_cause_and_remedy_and_no_login():
    server = Connection("me:secret@127.0.0.1:8188")
    error = pickle.loads(pickle.dumps(server.error("is away", "Wait.", UnreachableError)))
    assert isinstance(error, RendererLostError)
    assert str(error) == "http://127.0.0.1:8188: is away. Wait."
    assert (error.cause, error.remedy) == ("is away", "Wait.")


def test_the_log_gets_escapes_for_control_characters(caplog):
    caplog.set_level("INFO")
    Progress().note("a\x1b[2J\nb")
    Progress().warn("a\x1b[2J\nb")
    assert caplog.messages == ["AnyGameRenderer: a\\x1b[2J\nb"] * 2
