"""FFmpeg's video filters, run on decoded frames."""

from collections.abc import Iterator
from typing import NamedTuple

import av
from av.filter import Graph


class FrameFormat(NamedTuple):
    """What a filter graph must know of its frames before the first one."""

    width: int
    height: int
    pixels: str
    matrix: int
    levels: int

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "FrameFormat":
        return cls(
            frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range
        )


def filter_graph(source: FrameFormat, *filters: str) -> Graph:
    """A chain of filters, each written as for FFmpeg's command line, that takes frames of one format."""
    graph = Graph()
    buffer = (
        f"buffer=video_size={source.width}x{source.height}:pix_fmt={source.pixels}"
        f":colorspace={source.matrix}:range={source.levels}:time_base=1"
    )
    nodes = [graph.add(*text.split("=", 1)) for text in (buffer, *filters, "buffersink")]
    graph.link_nodes(*nodes).configure()
    return graph


def push(graph: Graph, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
    """Give the graph a frame, or None at the end, and yield the frames that it has ready."""
    graph.vpush(frame)
    while True:
        try:
            yield graph.vpull()
        except (av.error.BlockingIOError, av.error.EOFError):
            return
