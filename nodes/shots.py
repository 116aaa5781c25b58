"""Shots and their pictures, on their way from Caption (AGR) to a sampler."""

import hashlib
from collections.abc import Mapping

from PIL import Image
from torch import Tensor

from ..anygamerenderer.errors import InputError
from ..anygamerenderer.files import write_bytes
from ..anygamerenderer.progress import Progress
from ..anygamerenderer.prompt.shots import Cuts, named_pictures, parse_cuts
from ..anygamerenderer.prompt.spec import MAX_PICTURES, Spec
from ..anygamerenderer.render.planning.shot_text import parse_shots
from ..anygamerenderer.render.planning.shots import ShotList, read_pictures
from ..anygamerenderer.render.recipe import to_bytes
from ..anygamerenderer.video.blockout import Blockout
from ..anygamerenderer.video.still import Still
from .recordings import resolve
from .videos import temp_folder

PICTURE_INPUTS = [f"picture_{number}" for number in range(1, MAX_PICTURES + 1)]
"""The names by which a spec means Caption's IMAGE inputs."""


class DirectedCaption(str):
    """The caption of a spec that has shots or pictures, which a caption alone cannot carry."""


def check_picture_files(spec: Spec) -> None:
    """Refuse a spec that names a file which is not there."""
    read_pictures(spec, lambda name: name in PICTURE_INPUTS or resolve(_as_file(name)))


def picture_files(spec: Spec) -> list[str]:
    return [_as_file(name) for _, name in named_pictures(spec) if name not in PICTURE_INPUTS]


def read_picture(name: str, images: Mapping[str, Tensor | None] | None = None) -> Still:
    """A connected IMAGE input, or a file in ComfyUI's own folders."""
    if images is None or name not in PICTURE_INPUTS:
        return Still.read(resolve(_as_file(name)), _as_file(name))
    batch = images.get(name)
    if batch is None:
        raise InputError(f"{name} is not connected. Connect an image to it.")
    if len(batch) != 1:
        raise InputError(f"{name} has {len(batch)} images. Give it one.")
    return Still.of(Image.fromarray(to_bytes(batch[0].squeeze(2))), name)


def file_of(still: Still) -> str:
    """The name by which a sampler finds a picture. One from an IMAGE input is written to the temporary folder."""
    if still.name not in PICTURE_INPUTS:
        return still.name
    folder = temp_folder()
    path = folder / f"{still.name}_{hashlib.sha256(still.png).hexdigest()[:16]}.png"
    write_bytes(path, still.png)
    return f"{folder.name}/{path.name} [temp]"


def shots_for(
    caption: str, shots: str | None, cuts: str, blockout: Blockout, progress: Progress
) -> tuple[ShotList | None, Cuts]:
    """What a sampler's inputs say of the shots. A connected list has its own cuts."""
    chosen = parse_cuts(cuts)
    if not (shots and shots.strip()):
        if isinstance(caption, DirectedCaption):
            progress.warn(
                "The spec has shots or pictures, which are left out: connect shots from Caption (AGR)."
            )
        return None, chosen
    listed = parse_shots(shots, blockout.frame_count, read_picture)
    if chosen not in ("auto", listed.cuts):
        progress.warn("cuts has no effect here while shots is connected. Set it on Caption (AGR).")
    if listed.caption is not None and listed.caption.strip() != caption.strip():
        if (
            listed.shots.is_automatic
        ):  # so nothing is lost if the user's own caption covers every shot
            return None, listed.cuts
        progress.warn(
            "caption is not the one from Caption (AGR), and has no effect: each shot has its own. "
            "Disconnect shots to use it."
        )
    return listed.shots, listed.cuts


def _as_file(name: str) -> str:
    return name.strip().replace("\\", "/")
