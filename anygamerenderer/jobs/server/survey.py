"""What a server has, and the choice among its weights."""

from dataclasses import dataclass
from typing import Any

from ...errors import InputError, RenderError
from ...weights.catalogue import (
    FULL,
    FULL_GPU_BYTES,
    LORA,
    MODEL,
    NO_LORA,
    PARTS,
    SMALL,
    TEXT_ENCODER,
    ModelPart,
    file_name,
)
from ..job import RendererSetup
from .connection import Connection

_NODES = ("AGRSampler", "AGRAttention")


@dataclass(frozen=True)
class ServerInventory:
    system: dict[str, Any]
    devices: list[dict[str, Any]]
    """The one that ComfyUI uses is first."""
    inputs: dict[str, dict[str, Any]]
    """Of those of our nodes that it has, and whose inputs differ between releases."""
    files: dict[str, list[str]]
    """By folder."""
    upload_limit: int

    @classmethod
    def of(cls, server: Connection) -> "ServerInventory":
        try:
            stats = server.json("/system_stats")
            system = stats["system"]
            devices = stats["devices"]
        except (KeyError, TypeError) as error:
            raise server.error("is not a ComfyUI", "Check the address.") from error
        nodes = {
            name: it["input"]
            for node in _NODES
            for name, it in server.json(f"/object_info/{node}").items()
        }
        return cls(
            system,
            devices,
            {
                name: {**inputs["required"], **inputs.get("optional", {})}
                for name, inputs in nodes.items()
            },
            {
                folder: server.json(f"/models/{folder}")
                for folder in {part.folder for part in PARTS}
            },
            int(server.json("/features").get("max_upload_size", 100 * 2**20)),
        )

    @property
    def has_pack(self) -> bool:
        return len(self.inputs) == len(_NODES)

    @property
    def has_gpu(self) -> bool:
        return self.devices[0]["type"] != "cpu"

    @property
    def preset(self) -> str:
        """The one that suits its GPU."""
        return FULL if self.has_gpu and self.devices[0]["vram_total"] >= FULL_GPU_BYTES else SMALL

    def candidates(self, part: ModelPart) -> list[str]:
        """The best first: the preset's file, the other published one, then any variant."""
        order = [part.file(self.preset), part.full, part.small]
        found = [path for path in self.files[part.folder] if part.matches(path)]
        return sorted(
            found, key=lambda path: ([*order, file_name(path)].index(file_name(path)), path)
        )

    def choose(self, setup: RendererSetup, server: str) -> dict[ModelPart, str]:
        """A file for each part, or one error that names all that is lacking."""
        named = {MODEL: setup.model, TEXT_ENCODER: setup.text_encoder, LORA: setup.lora}
        chosen = {}
        lacking = []
        for part in PARTS:
            files = self.files[part.folder]
            name = named.get(part)
            if part is LORA and name == NO_LORA:
                continue
            found = (
                [path for path in files if file_name(path) == name]
                if name
                else self.candidates(part)
            )
            if name in files or found:
                chosen[part] = name if name in files else found[0]
            elif name:
                offer = ", ".join(self.candidates(part) or files[:10]) or "nothing"
                raise InputError(
                    f'{server}: has no "{name}" in models/{part.folder}. For {part.title} it has {offer}.'
                )
            else:
                lacking.append(f"  {part.title}: models/{part.folder}/{part.file(self.preset)}")
        if lacking:
            remedy = (
                f"On that machine, run `agr download --preset {self.preset} --to COMFYUI_FOLDER`."
            )
            raise RenderError("\n".join([f"{server}: lacks", *lacking, remedy]))
        return chosen
