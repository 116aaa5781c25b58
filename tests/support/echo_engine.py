"""A test engine that can show alignment, which noise cannot: its VAE keeps every frame, and its prediction leads to
the reference. So frame i in must be frame i out."""

import torch
from torch.nn.functional import avg_pool2d

from anygamerenderer.render.engine import Memo, Prompt
from anygamerenderer.render.recipe import Latents, Posterior

SPANS = (1, 4, 4, 4, 4)


def spans(latents):
    return [SPANS[index % 5] for index in range(latents)]


class EchoEngine:
    name = kernel = "echo"
    memory_advice = "Ask the echo engine."

    def __init__(self):
        self.references, self.prompts = Memo(), Memo()
        self.encoded, self.prompted, self.seen = [], [], []

    def encode_video(self, frames, phase):
        """A latent's channels hold its 1 or 4 frames, at a sixteenth of their size."""
        assert len(frames) % 17 == 5
        self.encoded.append(frames)
        small = avg_pool2d(frames.movedim(3, 1) / 255, 16)
        groups = small.split(spans(len(frames) // 17 * 5 + 2))
        moments = torch.zeros(1, 48, len(groups), *small.shape[2:])
        moments[:, 24:] = -30
        for index, group in enumerate(groups):
            moments[0, : 3 * len(group), index] = group.flatten(0, 1)
        return Posterior(moments, torch.zeros(24), torch.ones(24))

    def encode_prompt(self, pictures, caption, phase):
        self.prompted.append((pictures, caption))
        return Prompt(torch.zeros(1, 4, 8), torch.ones(4, dtype=torch.long))

    def predict(self, conditioning, x, sigmas):
        return Latents((conditioning.reference - x.video) / sigmas.video, (0.25 - x.audio) / sigmas.audio)

    def sample(self, conditioning, noise, levels, seed, loop):
        def predict(x, sigmas):
            self.seen.append((conditioning, x, sigmas))
            return self.predict(conditioning, x, sigmas)

        return loop(predict, noise)

    def decode_video(self, latent, phase):
        groups = [latent[0, : 3 * span, i].unflatten(0, (span, 3)) for i, span in enumerate(spans(latent.shape[2]))]
        return torch.cat(groups).repeat_interleave(16, 2).repeat_interleave(16, 3).movedim(1, 3)

    def decode_audio(self, latent):
        """Channel 0 is the loudness of a 1 kHz tone."""
        loudness = latent[0, 0].repeat_interleave(800, 1)
        return loudness * torch.sin(torch.arange(loudness.shape[1]) % 32 * torch.pi / 16)
