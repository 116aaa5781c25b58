"""The doctor's look at ComfyUI, here or on a server, and at the weights."""

from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import try_to_load_from_cache

from ..errors import RenderError
from ..jobs.server.connection import Connection
from ..jobs.server.survey import ServerInventory
from ..weights.catalogue import HUB_MODEL, LORA_FILE, LORA_REPOSITORY, PARTS
from ..weights.comfy_folder import OLDEST, ComfyFolder, is_too_old
from ..weights.headers import UNREADABLE, UNREADABLE_REMEDY, describe_size, fault_of, network_fault
from ..weights.hub_layout import CONFIGS, NETWORKS, download_folder, model_folder
from .diagnosis import Diagnosis
from .hardware import gpu_memory, host_memory

_CLONE = "Clone it into ComfyUI's custom_nodes folder, and restart ComfyUI."


def _version(section: str, version: str) -> Diagnosis:
    remedy = f"Update ComfyUI to {'.'.join(map(str, OLDEST))} or later."
    return Diagnosis(section, "Version", version, remedy if is_too_old(version) else None)


def local_comfy(comfy: ComfyFolder | None) -> Iterator[Diagnosis]:
    if comfy is None:
        yield Diagnosis(
            "ComfyUI",
            "Folder",
            "none found. If you have one, give --comfyui FOLDER or --server URL",
        )
        return
    yield Diagnosis("ComfyUI", "Folder", str(comfy.root))
    yield (
        _version("ComfyUI", comfy.version)
        if comfy.version
        else Diagnosis("ComfyUI", "Version", "not in this folder")
    )
    packs = comfy.packs()
    remedy = (
        _CLONE
        if not packs
        else "Keep one: their nodes replace each other."
        if len(packs) > 1
        else None
    )
    yield Diagnosis(
        "ComfyUI", "This pack", ", ".join(path.name for path in packs) or "not installed", remedy
    )
    download = f'agr download --to "{comfy.root}"'
    for part in PARTS:
        files = comfy.files(part)
        for path in files:
            preset = " --preset full" if part.small and path.name == part.full else ""
            yield _file("ComfyUI's weights", path, f"Fetch it again: {download}{preset}")
        if not files:
            yield Diagnosis(
                "ComfyUI's weights",
                part.title,
                f"not in {comfy.models / part.folder}",
                f"Run: {download}",
            )


def _remedy_for(fault: str, download: str) -> str:
    return UNREADABLE_REMEDY if UNREADABLE in fault else download


def _file(section: str, path: Path, remedy: str) -> Diagnosis:
    if fault := fault_of(path):
        return Diagnosis(section, path.name, fault, _remedy_for(fault, remedy))
    return Diagnosis(section, path.name, f"whole, {describe_size(path.stat().st_size)}")


def served_comfy(url: str) -> Iterator[Diagnosis]:
    server = Connection(url)
    try:
        survey = ServerInventory.of(server)
    except RenderError as error:
        cause, _, remedy = str(error).removeprefix(f"{server.name}: ").partition(". ")
        yield Diagnosis("Server", server.name, cause, remedy or "Check the address.")
        return
    system = survey.system
    yield Diagnosis("Server", server.name, f"{system['os']}, torch {system['pytorch_version']}")
    yield _version("Server", system["comfyui_version"])
    yield Diagnosis(
        "Server", "This pack", *(("loaded",) if survey.has_pack else ("not loaded", _CLONE))
    )
    yield host_memory("Server", system["ram_total"], system["ram_free"])
    if not survey.has_gpu:
        yield Diagnosis(
            "Server",
            "GPU",
            "none",
            "The real weights need one. Start ComfyUI without --cpu, on a CUDA torch.",
        )
    for device in survey.devices if survey.has_gpu else []:
        yield gpu_memory("Server", device["name"], device["vram_total"], device["vram_free"])
    for part in PARTS:
        files = survey.candidates(part)
        fetch = None if files else f"On that machine, run: agr download --preset {survey.preset}"
        yield Diagnosis(
            "The server's weights (by name only)", part.title, ", ".join(files) or "missing", fetch
        )


def headless_weights(model: str) -> Iterator[Diagnosis]:
    """They are optional, so to have none of the default model is no problem."""
    section = "The headless engine's weights"
    folder = model_folder(model)
    remedy = "Run: agr download --preset headless" + (
        "" if model == HUB_MODEL else f' --to "{folder}"'
    )
    if model == HUB_MODEL and not folder.is_dir():
        cached = _cached(HUB_MODEL, CONFIGS[0])
        folder = (
            cached.parents[1] if cached and not download_folder().is_dir() else download_folder()
        )
    if not folder.is_dir():
        absent = (
            "not downloaded. Only `agr render` without --server needs it"
            if model == HUB_MODEL
            else "no such folder"
        )
        yield Diagnosis(section, model, absent, None if model == HUB_MODEL else remedy)
        return
    yield Diagnosis(section, "Folder", str(folder))
    for part in NETWORKS:
        fault = network_fault(folder / part)
        yield Diagnosis(
            section, part, fault or "whole", _remedy_for(fault, remedy) if fault else None
        )
    lora = (
        folder / LORA_FILE
        if (folder / LORA_FILE).is_file()
        else _cached(LORA_REPOSITORY, LORA_FILE)
    )
    yield _file(section, lora, remedy) if lora else Diagnosis(section, LORA_FILE, "missing", remedy)


def _cached(repository: str, name: str) -> Path | None:
    found = try_to_load_from_cache(repository, name)
    return Path(found) if isinstance(found, str) else None
