import json
from pathlib import Path
from typing import Annotated

from typer import Option

from ..errors import InputError
from ..weights.catalogue import HUB_MODEL
from .console import ConsoleProgress, emit


def doctor(
    comfyui: Annotated[
        Path | None, Option(metavar="FOLDER", help="ComfyUI's folder, if it is not found.")
    ] = None,
    server: Annotated[
        str | None, Option(metavar="URL", help="Also look at this running ComfyUI.")
    ] = None,
    model: Annotated[
        str, Option(metavar="FOLDER", help="The headless engine's weights.")
    ] = HUB_MODEL,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check the GPU, memory, kernels, ComfyUI and weights, with remedies, in a form to paste into a bug report."""
    from ..doctor import diagnosis as findings
    from ..doctor import hardware, installs
    from ..weights.comfy_folder import ComfyFolder

    if comfyui and not comfyui.expanduser().is_dir():
        raise InputError(f"{comfyui}: is not a folder. Give ComfyUI's.")
    served = [] if server is None else [*installs.served_comfy(server)]
    with ConsoleProgress() as progress:
        found = [*hardware.system(), *hardware.gpus(progress)]
    try:
        found += installs.local_comfy(ComfyFolder.at(comfyui) if comfyui else ComfyFolder.find())
    except (InputError, OSError) as error:
        found.append(
            findings.Diagnosis("ComfyUI", "Folder", str(error), "Mend that, and run this again.")
        )
    found += [*served, *installs.headless_weights(model)]
    emit(json.dumps(findings.as_json(found), indent=2) if as_json else findings.as_text(found))
