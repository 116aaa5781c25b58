"""Stage 3."""

import shutil
from pathlib import Path
from typing import Any, get_args

import folder_paths
from comfy_api.latest import io
from torch import Tensor

from ..anygamerenderer import examples
from ..anygamerenderer.errors import AGRError, InputError
from ..anygamerenderer.files import appear_whole
from ..anygamerenderer.geometry import FPS
from ..anygamerenderer.progress import Progress
from ..anygamerenderer.video.blockout import Blockout, plan_blockout
from ..anygamerenderer.video.canvas import Fit, parse_size
from ..anygamerenderer.video.file import VideoFile
from .inputs import CATEGORY
from .progress import NodeProgress
from .videos import BlockoutVideo, image_source, plan_video

_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".m2ts", ".flv", ".wmv", ".gif")
_DAY = 86_400.0


def offer_example() -> None:
    """Put the bundled blockout in the input folder, where the page can list and play it."""
    path = Path(folder_paths.get_input_directory(), examples.BLOCKOUT.name)
    if not path.exists():
        try:
            with appear_whole(path) as scratch:
                shutil.copyfile(examples.BLOCKOUT, scratch)
        except AGRError as error:
            Progress().warn(f"The example is not available: {error}")


def _recordings() -> list[str]:
    folder = Path(folder_paths.get_input_directory())
    return sorted(path.name for path in folder.glob("*") if path.suffix.lower() in _SUFFIXES and path.is_file())


def _resolve(file: str) -> Path:
    if not folder_paths.exists_annotated_filepath(file):  # also false for a path that leaves ComfyUI's folders
        raise InputError(f"{file}: is not in ComfyUI's input folder. Upload it, or choose another file.")
    return Path(folder_paths.get_annotated_filepath(file))


def _span_and_size() -> list[io.Input]:
    return [
        io.Float.Input("start", default=0.0, min=0.0, max=_DAY, step=0.01, tooltip="Seconds to skip."),
        io.Float.Input(
            "duration", default=0.0, min=0.0, max=_DAY, step=0.01, tooltip="Seconds to take; 0 runs to the end."
        ),
        io.String.Input(
            "size",
            default="auto",
            tooltip="auto gives 1344x768 for 16:9, and keeps any other shape. Or width x height, in multiples of 32.",
        ),
        io.Combo.Input(
            "fit",
            options=list(get_args(Fit)),
            default="crop",
            tooltip="How to meet a size of another shape: cut the edges, add grey bars, or distort. Unused with auto.",
        ),
    ]


def _output(blockout: Blockout, node_id: str) -> io.NodeOutput:
    progress = NodeProgress(node_id)
    progress.note(str(blockout))
    for warning in blockout.warnings:
        progress.warn(warning)
    return io.NodeOutput(BlockoutVideo(blockout, progress), ui=progress.finish())


class AGRLoadBlockout(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AGRLoadBlockout",
            display_name="Load Blockout (AGR)",
            category=CATEGORY,
            description="Stage 3. Reads a recording at 24 fps on the model's canvas, by timestamp, in true colours.",
            inputs=[
                io.Combo.Input(
                    "file",
                    options=_recordings(),
                    upload=io.UploadType.video,
                    tooltip="A recording of grey geometry and flat-coloured proxies, with no HUD.",
                ),
                *_span_and_size(),
            ],
            outputs=[io.Video.Output(display_name="blockout", tooltip="What the model will see.")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def validate_inputs(cls, file: str | None, size: str | None) -> bool | str:
        """On queueing, before any model loads. A linked input is None until it has run."""
        try:
            parse_size(size or "")
            if file is not None:
                VideoFile(_resolve(file), file)
        except InputError as error:
            return str(error)
        return True

    @classmethod
    def fingerprint_inputs(cls, file: str | None = None, **_: Any) -> Any:
        if file is None:
            return float("nan")  # a linked name is not known yet, so its file may have changed
        status = _resolve(file).stat()
        return status.st_size, status.st_mtime_ns

    @classmethod
    def execute(cls, file: str, start: float, duration: float, size: str, fit: Fit) -> io.NodeOutput:
        source = VideoFile(_resolve(file), file)
        return _output(plan_blockout(source, start, duration, parse_size(size), fit), cls.hidden.unique_id)


class AGRPrepareBlockout(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AGRPrepareBlockout",
            display_name="Prepare Blockout (AGR)",
            category=CATEGORY,
            description="Stage 3, for a video or a batch of images that other nodes made.",
            inputs=[
                io.Video.Input("video", optional=True, tooltip="Connect this or images."),
                io.Image.Input("images", optional=True, tooltip="Frames in order. Connect this or video."),
                *_span_and_size(),
                io.Float.Input(
                    "fps", default=float(FPS), min=0.01, max=1000.0, step=0.001, tooltip="The rate of images."
                ),
            ],
            outputs=[io.Video.Output(display_name="blockout", tooltip="What the model will see.")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls,
        start: float,
        duration: float,
        size: str,
        fit: Fit,
        fps: float,
        video: Any = None,
        images: Tensor | None = None,
    ) -> io.NodeOutput:
        if (video is None) == (images is None):
            raise InputError("Connect either video or images, and not both.")
        if images is None:
            blockout = plan_video(video, start, duration, parse_size(size), fit)
        else:
            blockout = plan_blockout(image_source(images, fps), start, duration, parse_size(size), fit)
        return _output(blockout, cls.hidden.unique_id)
