"""Which of a video's rows show entities. Each saving watches them apart, or the scenery would hide their error."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool3d

from .layout import AlignedVideos

COLOUR_BITS = 9
SCENERY = 0.25
"""A colour on a larger share of the rows than this is a sky or a floor, not an entity."""


def entity_colours(videos: AlignedVideos) -> Tensor:
    """[*grid]: each row's proxy colours, as bits, without those that are scenery."""
    if videos.proxies is None:
        return torch.zeros(videos.grid, dtype=torch.long)
    proxies = videos.proxies.long().cpu()
    small = [bit for bit in range(COLOUR_BITS) if (proxies >> bit & 1).float().mean() <= SCENERY]
    return proxies & sum(1 << bit for bit in small)


def rows_by_colour(videos: AlignedVideos) -> list[Tensor]:
    """For each colour that entities have, its rows, counted from the video's first."""
    return [mask.flatten().nonzero()[:, 0] for mask in _colour_masks(videos)]


def rows_by_entity(videos: AlignedVideos) -> list[Tensor]:
    """For each entity, its rows in every frame. Entities of one colour that ever touch count as one."""
    entities: list[Tensor] = []
    for mask in _colour_masks(videos):
        rows = mask.flatten().nonzero()[:, 0]
        labels, order = _connected_labels(mask).flatten()[rows].sort(stable=True)
        _, sizes = labels.unique_consecutive(return_counts=True)
        entities += rows[order].split(sizes.tolist())
    return entities


def _colour_masks(videos: AlignedVideos) -> list[Tensor]:
    colours = entity_colours(videos)
    masks = [(colours >> bit & 1).bool() for bit in range(COLOUR_BITS)]
    return [mask for mask in masks if mask.any()]


def _connected_labels(mask: Tensor) -> Tensor:
    """Label each connected part of `mask` with its last cell's number, counted from 1. Elsewhere the label is 0."""
    labels = torch.arange(1, mask.numel() + 1).view(mask.shape) * mask
    while True:
        spread = max_pool3d(labels[None].float(), 3, stride=1, padding=1)[0].long() * mask
        # A label names a cell of the same part, whose own label has come further.
        spread = spread.flatten()[spread - 1] * mask
        if spread.equal(labels):
            return labels
        labels = spread
