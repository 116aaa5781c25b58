"""Reading where ComfyUI has packed the text, the conditioning's items, the sound and the target."""

import math
from typing import Any

import torch
from torch import Tensor

from ...anygamerenderer.attention.layout import (
    MISPLACED_GUIDE,
    AlignedVideos,
    Grid,
    GuideRows,
    PictureRows,
    RowLayout,
)

PROXIES = "anygamerenderer_proxies"
"""Our key in a reference's entry, which ComfyUI hands to the model whole."""
_KNOWN_KINDS = {"text", "cond", "cond_audio", "ref_img", "ref_audio", "audio", "video"}


def is_current(payload: dict[str, Any], text: Tensor, video: Tensor, audio: Tensor) -> bool:
    """Whether the model will use the payload's layout. It makes its own if another node has resized the latent."""
    frames, height, width = _grid(video)
    sizes = (text.shape[1], frames, 2 * height, 2 * width, audio.shape[-1])
    return getattr(payload.get("layout"), "signature", None) == sizes


def _grid(video: Tensor) -> Grid:
    return video.shape[2], (video.shape[3] + 1) // 2, (video.shape[4] + 1) // 2


def _reference_grid(entry: dict[str, Any]) -> Grid:
    return entry.get("latent_t", 1), entry["latent_h"] // 2, entry["latent_w"] // 2


def read_layout(payload: dict[str, Any], video: Tensor) -> RowLayout:
    """ComfyUI's layout of one conditioning, as ours. Any node may have made that conditioning."""
    packed = payload["layout"]
    spans: dict[str, list[range]] = {}
    for start, stop, kind in packed.segments:
        spans.setdefault(kind, []).append(range(start, stop))
    results = [*spans["audio"], *spans["video"]]
    rows = range(min(span.start for span in results), max(span.stop for span in results))
    return RowLayout(packed.seq_len, rows, _aligned_videos(payload, spans, _grid(video)))


def _aligned_videos(
    payload: dict[str, Any], spans: dict[str, list[range]], grid: Grid
) -> AlignedVideos | str:
    """Where the videos lie, or else why sparse attention cannot use them."""
    if unknown := spans.keys() - _KNOWN_KINDS:
        return f"the model's rows include a kind that is not known ({', '.join(sorted(unknown))})"
    positions = payload["layout"].position_ids
    (target,) = spans["video"]
    entries = [entry for entry in payload.get("refs") or () if entry.get("latent") is not None]
    if not entries:
        return "the conditioning has no video reference, and sparse attention needs one"
    expected_rows = [math.prod(_reference_grid(entry)) for entry in entries]
    if expected_rows != [len(rows) for rows in spans.get("ref_img", ())]:
        return "the references' rows are laid out in a way that is not known"
    references = list(zip(spans["ref_img"], entries, strict=True))
    aligned = [pair for pair in references if _same_places(positions, pair[0], target)]
    if not aligned:
        return "the reference does not have the target's size and length"
    # Of several that line up, the blockout is the one from our node, or else the first.
    reference, entry = max(aligned, key=lambda pair: PROXIES in pair[1])
    pictures = tuple(
        PictureRows(rows.start, _reference_grid(other))
        for rows, other in references
        if rows != reference
    )
    guides = _guides(positions, spans.get("cond", []), target, grid)
    if guides is None:
        return MISPLACED_GUIDE
    tags = payload.get("text_token_tags")
    tags = torch.ones(len(spans["text"][0])) if tags is None else tags.flatten().cpu()
    proxies = entry.get(PROXIES)
    return AlignedVideos(grid, reference.start, target.start, guides, tags, proxies, pictures)


def _guides(
    positions: Tensor, spans: list[range], target: range, grid: Grid
) -> tuple[GuideRows, ...] | None:
    """Each guide at the target's nearest latent frame, or None if one does not cover whole frames of the target."""
    area = grid[1] * grid[2]
    times = positions[target.start : target.stop : area, 0]
    guides = []
    for rows in spans:
        frames = len(rows) // area
        first = int((times - positions[rows.start, 0]).abs().argmin())
        if first + frames > grid[0] or not _same_places(positions, rows, target[: frames * area]):
            return None
        guides.append(GuideRows(rows.start, frames, first))
    return tuple(guides)


def _same_places(positions: Tensor, one: range, other: range) -> bool:
    """Whether two runs of rows lie at the same places in the picture, whatever their times."""
    return torch.equal(positions[one.start : one.stop, 1:], positions[other.start : other.stop, 1:])
