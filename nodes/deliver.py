"""The node that writes a render at its source's size and rate, in an editor's format."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import folder_paths
from comfy.cli_args import args
from comfy_api.latest import InputImpl, io
from comfy_execution.graph_utils import ExecutionBlocker
from torch import Tensor

from ..anygamerenderer.conform.plan import parse_plan
from ..anygamerenderer.delivery.deliver import deliver, describe_delivery
from ..anygamerenderer.delivery.interpolation import Interpolation
from ..anygamerenderer.delivery.master import Master, counted_frames
from ..anygamerenderer.delivery.options import MAX_RATE, DeliveredAudio, Delivery, parse_keep
from ..anygamerenderer.errors import InputError
from ..anygamerenderer.files import check_path
from ..anygamerenderer.progress import Progress
from ..anygamerenderer.video.blockout import Blockout
from ..anygamerenderer.video.canvas import parse_any_size
from ..anygamerenderer.video.floats import FloatFrame
from ..anygamerenderer.video.output import ENDINGS, Format
from ..anygamerenderer.video.source import Source, whole_recording
from ..anygamerenderer.video.writers.pictures import SOUND_FILE
from .engine.engine import recovering_memory
from .inputs import CATEGORY
from .progress import NodeProgress
from .validation import first_fault
from .videos import BlockoutVideo, DecodedVideo, image_source, open_video, plan_video, temp_video

_PLAYED = ("mp4", "webm", "gif")  # by a browser
_NO_VIDEO = "A folder of pictures is no VIDEO. Choose another format for what follows."


class AGRDeliver(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AGRDeliver",
            display_name="Deliver (AGR)",
            category=CATEGORY,
            description="Saves a render at its source's size and rate, as MP4, ProRes, WebM, GIF or pictures.",
            inputs=[
                io.Video.Input("render", tooltip="From Sampler (AGR), or any other video."),
                io.Combo.Input(
                    "format",
                    options=list(get_args(Format)),
                    default="mp4",
                    tooltip="prores has 10 bits. png and png16 are a folder of pictures with a WAV.",
                ),
                io.String.Input(
                    "filename_prefix",
                    default="AnyGameRenderer/delivery",
                    tooltip="Its name in the output folder, as for Save Video. Blank only passes it on.",
                ),
                io.Video.Input(
                    "source",
                    optional=True,
                    tooltip="From Load Blockout (AGR): the recording, whose size, shape and rate are restored.",
                ),
                io.String.Input(
                    "size",
                    default="auto",
                    optional=True,
                    tooltip="Width x height. auto is the source's, or with none the render's.",
                ),
                io.Float.Input(
                    "fps",
                    default=0.0,
                    min=0.0,
                    max=float(MAX_RATE),
                    step=0.001,
                    optional=True,
                    tooltip="0 is the source's rate, or with none the render's.",
                ),
                io.Combo.Input(
                    "interpolate",
                    options=list(get_args(Interpolation)),
                    default="motion",
                    optional=True,
                    tooltip="How new frames are made. motion is much the slowest.",
                ),
                io.Combo.Input(
                    "audio",
                    options=list(get_args(DeliveredAudio)),
                    default="generated",
                    optional=True,
                    tooltip="The render's sound, the source's, both, or none.",
                ),
                io.String.Input(
                    "keep",
                    default="",
                    optional=True,
                    tooltip="Boxes of the source to lay over the render, as X,Y,W,H; X,Y,W,H. hud is what Conform hid.",
                ),
                io.String.Input(
                    "plan",
                    force_input=True,
                    optional=True,
                    tooltip="From Conform (AGR). Its hidden boxes are kept.",
                ),
                io.String.Input(
                    "report",
                    force_input=True,
                    optional=True,
                    tooltip="From Sampler (AGR), where other nodes have rebuilt the render.",
                ),
            ],
            outputs=[
                io.Video.Output(
                    display_name="video", tooltip="The delivery, unless it is pictures."
                ),
                io.String.Output(display_name="path", tooltip="Its file or its folder."),
            ],
            hidden=[io.Hidden.unique_id, io.Hidden.prompt, io.Hidden.extra_pnginfo],
            is_output_node=True,
        )

    @classmethod
    async def validate_inputs(
        cls, filename_prefix: str | None = None, size: str | None = None, keep: str | None = None
    ) -> bool | str:
        return await first_fault(
            filename_prefix=lambda: _check_prefix(filename_prefix or ""),
            size=lambda: Delivery(size=parse_any_size(size or "")),
            keep=lambda: parse_keep(keep or ""),
        )

    @classmethod
    def execute(
        cls,
        render: Any,
        format: Format,
        filename_prefix: str,
        source: Any = None,
        size: str = "auto",
        fps: float = 0,
        interpolate: Interpolation = "motion",
        audio: DeliveredAudio = "generated",
        keep: str = "",
        plan: str | None = None,
        report: str | None = None,
    ) -> io.NodeOutput:
        with NodeProgress(cls.hidden.unique_id) as progress, recovering_memory():
            master = _master_of(render, progress)
            if report and report.strip():
                master = replace(master, report=report)
            recording, blockout = _recording_of(source)
            delivery = Delivery(
                recording,
                parse_any_size(size),
                fps or None,
                parse_keep(keep),
                parse_plan(plan, warn=progress.warn) if plan and plan.strip() else None,
                audio,
                interpolate,
                blockout,
            )
            path, kind = _new_path(filename_prefix.strip(), format, master, delivery)
            graph = {"prompt": cls.hidden.prompt, **(cls.hidden.extra_pnginfo or {})}
            tags = {key: json.dumps(value) for key, value in graph.items() if value is not None}
            record = deliver(
                master, path, delivery, progress, format, tags, not args.disable_metadata
            )
            name = path.relative_to(folder_paths.get_directory_by_type(kind))
            progress.note(f"{describe_delivery(record)}: {kind}/{name.as_posix()}")
        if format not in ENDINGS:
            folder = {"subfolder": name.as_posix(), "type": kind, "pictures": record.frames}
            saved = {**folder, "has_sound": (path / SOUND_FILE).exists()}
            ui = {**progress.ui, "agr_delivery": [saved]}
            return io.NodeOutput(ExecutionBlocker(_NO_VIDEO), str(path), ui=ui)
        saved = {"filename": name.name, "subfolder": "/".join(name.parts[:-1]), "type": kind}
        ui = {**progress.ui, "agr_delivery": [saved]}
        if format in _PLAYED:
            ui |= {"images": [saved], "animated": [True]}
        return io.NodeOutput(InputImpl.VideoFromFile(str(path)), str(path), ui=ui)


def _master_of(video: Any, progress: Progress) -> Master:
    if isinstance(video, DecodedVideo):
        source = open_video(video)[0]
        source.name = "render"
        if video.float_frames is None:
            progress.warn("The take's latents were not kept, so it is read from its MP4.")
            return replace(Master.of(source), report=video.report)
        return Master(source, video.report, video.float_frames, video.generated_sound)
    if isinstance(video, InputImpl.VideoFromFile) and not any(video.get_active_trim_window()):
        return Master.of(open_video(video)[0])
    parts = video.get_components()
    source = image_source(parts.images, float(parts.frame_rate), parts.audio)
    source.name = "render"
    return Master(source, deep_frames=partial(_image_frames, parts.images))


def _image_frames(images: Tensor, progress: Progress) -> Iterator[FloatFrame]:
    frames = (
        image[..., :3].expand(-1, -1, 3).float().clamp(0, 1).cpu().numpy() for image in images
    )
    return counted_frames(frames, len(images), progress)


def _recording_of(video: Any) -> tuple[Source | None, Blockout | None]:
    """The whole recording, and the blockout that the video stands for, where it is a part of that."""
    if video is None:
        return None, None
    if isinstance(video, BlockoutVideo):
        return whole_recording(video.blockout.source), video.blockout
    source, start, duration = open_video(video)
    recording = whole_recording(source)
    is_part = start or duration or recording is not source
    return recording, plan_video(video) if is_part else None


def _check_prefix(prefix: str) -> None:
    output = Path(folder_paths.get_output_directory())
    if "\0" in prefix or not Path(os.path.normpath(output / prefix.strip())).is_relative_to(output):
        raise InputError(
            f'filename_prefix "{prefix}" leads out of the output folder. Give a name in it.'
        )
    check_path(output / prefix.strip())


def _new_path(prefix: str, format: Format, master: Master, delivery: Delivery) -> tuple[Path, str]:
    """A name that nothing has yet, and which of ComfyUI's folders it is in."""
    ending = ENDINGS.get(format, "")
    if not prefix:
        return temp_video("delivery").with_suffix(ending), "temp"
    _check_prefix(prefix)
    size = delivery.size or (delivery.like.size if delivery.like else master.size)
    folder, name, counter, _, _ = folder_paths.get_save_image_path(
        prefix, folder_paths.get_output_directory(), *size
    )
    return Path(os.path.normpath(folder), f"{name}_{counter:05}_{ending}"), "output"
