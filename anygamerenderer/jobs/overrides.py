"""Applying a line's own keys to a batch's options."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..attention.tuning import Tuning
from ..conform.plan import AUTOMATIC
from ..errors import InputError
from ..files import check_path
from ..geometry import FPS
from ..render.setup import RendererSetup
from ..scoring.detection.choice import is_hub_id
from ..weights.catalogue import MINIATURE, NO_LORA
from .job import Destination
from .joblist import ListedJob
from .listed_paths import listed_path
from .planning import JobOptions


def options_for(line: ListedJob, options: JobOptions) -> JobOptions:
    """The options of one line's job."""
    own = dict(line.options)
    if line.frames:
        seconds = line.frames / FPS
        own["duration"] = min(own.get("duration", options.framing.duration) or seconds, seconds)
    if "detector" in own:
        own["detector"] = _folder_or_hub_id(own["detector"], line)
    if own.get("conform", "none").lower() not in (*AUTOMATIC, "none"):
        own["conform"] = str(_checked_path(own["conform"], line))
    return replace(options.given(own), is_folder=line.is_folder)


def own_setup(line: ListedJob, setup: RendererSetup, destination: Destination) -> dict[str, Any]:
    """What a line changes in the batch's `setup`. Files that must be on this machine are looked for."""
    own = {name: it for name, it in line.options.items() if name in RendererSetup.options()}
    if own.get("lora") == NO_LORA:
        own.setdefault("lora_strength", 1.0)  # the batch's strength is for the batch's LoRA
    if destination != "server":
        if "text_encoder" in own:
            raise InputError(
                '"text_encoder" names a file on a server. Add --server, or leave it out.'
            )
        own |= _local_paths(line, must_exist=destination == "here")
    setup.given(own)  # for its checks
    return own


def _local_paths(line: ListedJob, must_exist: bool) -> dict[str, Any]:
    """The line's files as absolute paths, since a cluster's workers have another working directory."""
    paths: dict[str, Any] = {}
    if (model := line.options.get("model", MINIATURE)) != MINIATURE:
        paths["model"] = _folder_or_hub_id(model, line, must_exist)
    for key, what in (("lora", "the LoRA"), ("turbo", "an adapter")):
        if (name := line.options.get(key, NO_LORA)) != NO_LORA:
            path = _checked_path(name, line)
            if must_exist and not path.is_file():
                raise InputError(
                    f'{path}: no such file. Give "{key}" {what}\'s file, or {NO_LORA}.'
                )
            paths[key] = str(path.absolute())
    if resume_dir := line.options.get("resume_dir"):
        check_path(resume_dir)
        paths["resume_dir"] = resume_dir.absolute()
    return paths


def _checked_path(name: str, line: ListedJob) -> Path:
    path = listed_path(name, line.folder)
    check_path(path)
    return path


def _folder_or_hub_id(name: str, line: ListedJob, must_exist: bool = True) -> str:
    folder = _checked_path(name, line)
    # A mistyped folder is not looked for on the hub.
    if is_hub_id(name) and not folder.parent.is_dir():
        return name
    if must_exist and not folder.is_dir():
        raise InputError(f"{folder}: is not a folder or a hub id. Give one of those.")
    return str(folder.absolute())


def idle_keys(
    line: ListedJob, options: JobOptions, setup: RendererSetup, destination: Destination
) -> list[str]:
    """A warning for each of the line's keys that its job, with these options and this setup, has no use for."""
    reasons: dict[str, str] = {}
    if options.settings.profile.tuning is None:
        reasons |= dict.fromkeys(Tuning.options(), 'unless "speed" is fast or staged')
    elif options.settings.profile.is_staged:
        reasons["cache"] = "in staged, which skips no step"
    if options.framing.size is None:
        reasons["fit"] = 'without a "size"'
    if not line.primitive.is_dir():
        reasons["fps"] = "on a video, which has its own rate"
    if options.settings.audio != "source":
        reasons["audio_track"] = 'unless "audio" is source'
    if options.takes == 1:
        reasons["detector"] = 'without "takes"'
    if destination == "server":
        reasons["resume_dir"] = "on a server, which has its own"
    elif not setup.resume:
        reasons["resume_dir"] = "with resume off"
    return [
        f'"{key}" has no effect {reason}.' for key, reason in reasons.items() if key in line.options
    ]
