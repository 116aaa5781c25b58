"""A ComfyUI on this machine, seen from outside: its version, and where it looks for weights."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from ..errors import InputError
from .catalogue import ModelPart

OLDEST = (0, 33, 0)
_OLD_NAMES = {"diffusion_models": "unet", "text_encoders": "clip"}
_PACK = Path(__file__).parents[2]


def is_too_old(version: str) -> bool:
    return tuple(map(int, re.findall(r"\d+", version)[:3])) < OLDEST


@dataclass(frozen=True)
class ComfyFolder:
    root: Path
    models: Path

    @classmethod
    def at(cls, folder: Path) -> "ComfyFolder":
        """`folder` is ComfyUI's, the portable build's around it, or a folder of models."""
        folder = folder.expanduser().absolute()
        for root in (folder, folder / "ComfyUI"):
            if any(
                (root / sign).exists() for sign in ("comfyui_version.py", "custom_nodes", "models")
            ):
                return cls(root, root / "models")
        return cls(folder.parent if folder.name == "models" else folder, folder)

    @classmethod
    def find(cls) -> "ComfyFolder | None":
        """At `COMFYUI_PATH`, around this pack, around the working directory, or where comfy-cli installs it."""
        if named := os.environ.get("COMFYUI_PATH"):
            if not Path(named).expanduser().is_dir():
                raise InputError(
                    f"COMFYUI_PATH is {named}, which is not a folder. Correct it, or unset it."
                )
            return cls.at(Path(named))
        places = [
            _PACK.parent.parent,
            Path.cwd(),
            *Path.cwd().parents,
            Path.home() / "comfy" / "ComfyUI",
        ]
        return next(
            (cls.at(place) for place in places if (place / "comfyui_version.py").is_file()), None
        )

    @property
    def version(self) -> str | None:
        file = self.root / "comfyui_version.py"
        found = file.is_file() and re.search(
            r'__version__ = "(.+)"', file.read_text(errors="replace")
        )
        return found[1] if found else None

    def packs(self) -> list[Path]:
        """The copies of this pack that it would load."""
        found = [
            path.parents[1] for path in self.root.glob("custom_nodes/*/anygamerenderer/__init__.py")
        ]
        return sorted(path for path in found if path.suffix != ".disabled")

    def files(self, part: ModelPart) -> list[Path]:
        """Every file that could play `part`, in any folder that ComfyUI reads for it."""
        names = {part.folder, _OLD_NAMES.get(part.folder, part.folder)}
        folders = [*(self.models / name for name in sorted(names)), *self._extra_folders(names)]
        paths = (
            Path(top, name)
            for folder in folders
            for top, _, files in os.walk(folder)
            for name in sorted(files)
        )
        return list(dict.fromkeys(path for path in paths if part.matches(path.name)))

    def _extra_folders(self, names: set[str]) -> list[Path]:
        file = self.root / "extra_model_paths.yaml"
        if not file.is_file():
            return []
        try:
            return [
                self.root
                / Path(os.path.expandvars(section.get("base_path", ""))).expanduser()
                / line
                for section in filter(None, (yaml.safe_load(file.read_bytes()) or {}).values())
                for name in sorted(names & section.keys())
                for line in filter(None, section[name].splitlines())
            ]
        except (OSError, yaml.YAMLError, AttributeError, TypeError) as error:
            cause = " ".join(str(error).split())
            raise InputError(
                f"{file}: cannot be read ({cause}). Mend it: ComfyUI reads it too."
            ) from error
