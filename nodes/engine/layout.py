"""Reading ComfyUI's packed layout."""

from typing import Any

import torch
from torch import Tensor

from ...anygamerenderer.attention.layout import AlignedVideos, Grid, GuideRows, RowLayout

PROXIES = "anygamerenderer_proxies"
"""Our key in a reference's entry, which ComfyUI hands to the model whole."""


def is_current(payload: dict[str, Any], text: Tensor, video: Tensor, audio: Tensor) -> bool:
    """Where another node has cut or scaled the latent, the model ignores this layout and makes its own."""
    frames, height, width = _grid(video)
    sizes = (text.shape[1], frames, 2 * height, 2 * width, audio.shape[-1])
    return getattr(payload.get("layout"), "signature", None) == sizes


def _grid(video: Tensor) -> Grid:
    return video.shape[2], (video.shape[3] + 1) // 2, (video.shape[4] + 1) // 2


def read_layout(payload: dict[str, Any], video: Tensor) -> RowLayout:
    packed = payload["layout"]
    spans: dict[str, list[range]] = {}
    for start, stop, kind in packed.segments:
        spans.setdefault(kind, []).append(range(start, stop))
    results = [*spans["audio"], *spans["video"]]
    rows = range(min(span.start for span in results), max(span.stop for span in results))
    return RowLayout(packed.seq_len, rows, _videos(payload, spans, video))


def _videos(
    payload: dict[str, Any], spans: dict[str, list[range]], video: Tensor
) -> AlignedVideos | str:
    grid = _grid(video)
    area = grid[1] * grid[2]
    positions = payload["layout"].position_ids
    if unknown := spans.keys() - {
        "text",
        "cond",
        "cond_audio",
        "ref_img",
        "ref_audio",
        "audio",
        "video",
    }:
        return f"the model's rows include a kind that is not known ({', '.join(sorted(unknown))})"
    references = [item for item in payload.get("refs") or () if item.get("latent") is not None]
    if len(references) != 1 or len(spans.get("ref_img", ())) != 1:
        return f"the conditioning has {len(references)} picture or video references, and sparse attention needs one"
    (reference,) = spans["ref_img"]
    (target,) = spans["video"]

    def places(rows: range) -> Tensor:
        return positions[rows.start : rows.stop, 1:]

    if not torch.equal(places(reference), places(target)):
        return "the reference does not have the target's size and length"
    times = positions[target.start : target.stop : area, 0]
    guides = []
    for rows in spans.get("cond", ()):
        frames = len(rows) // area
        first = int((times - positions[rows.start, 0]).abs().argmin())
        if first + frames > grid[0] or not torch.equal(
            places(rows), places(target[: frames * area])
        ):
            return "a guide does not lie on the target's frames"
        guides.append(GuideRows(rows.start, frames, first))
    tags = payload.get("text_token_tags")
    tags = torch.ones(len(spans["text"][0])) if tags is None else tags.flatten().cpu()
    return AlignedVideos(
        grid, reference.start, target.start, tuple(guides), tags, references[0].get(PROXIES)
    )
