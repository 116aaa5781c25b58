from dataclasses import dataclass
from pathlib import Path

from anygamerenderer.attention.tuning import Tuning
from anygamerenderer.jobs.job import Framing, Job, RendererSetup
from anygamerenderer.jobs.server.graph import build_graph
from anygamerenderer.render.settings import Settings
from anygamerenderer.weights.catalogue import AUDIO_VAE, MODEL, TEXT_ENCODER, VIDEO_VAE


@dataclass(frozen=True)
class LaterTuning(Tuning):
    later: int = 1


def attention_inputs(tuning):
    settings = Settings(speed="fast", tuning=tuning)
    job = Job(
        name="job",
        clip=Path("clip.mp4"),
        caption="A caption.",
        out=Path("out.mp4"),
        framing=Framing(),
        settings=settings,
    )
    weights = dict.fromkeys((MODEL, TEXT_ENCODER, VIDEO_VAE, AUDIO_VAE), "file")
    return build_graph(job, "clip.mp4", weights, RendererSetup())["attention"]["inputs"]


def test_a_later_setting_is_sent_only_when_it_is_changed_because_an_older_server_lacks_it():
    released = attention_inputs(Tuning(density=0.3))
    assert attention_inputs(LaterTuning(density=0.3)) == released
    assert attention_inputs(LaterTuning(density=0.3, later=2)) == {**released, "later": 2}
