"""A ComfyUI on this machine, seen from outside: its version, and where it looks for weights."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from ..errors import InputError
from .catalogue import ModelPart

OLDEST = (0, 33, 0)
"""The oldest ComfyUI that the pack runs on."""
_OLD_NAMES = {"diffusion_models": "unet", "text_encoders": "clip"}
"""Folders of models that ComfyUI also reads under an earlier name."""
_SIGNS_OF_COMFYUI = ("comfyui_version.py", "custom_nodes", "models")
_PACK = Path(__file__).parents[2]


def is_too_old(version: str, oldest: tuple[int, ...] = OLDEST) -> bool:
    return tuple(map(int, re.findall(r"\d+", version)[:3])) < oldest


@dataclass(frozen=True)
class ComfyFolder:
    """A ComfyUI's own folder, and its folder of models."""

    root: Path
    models: Path

    @classmethod
    def at(cls, folder: Path) -> "ComfyFolder":
        """`folder` is ComfyUI's, the portable build's around it, or a folder of models."""
        folder = folder.expanduser().absolute()
        for root in (folder, folder / "ComfyUI"):
            if any((root / sign).exists() for sign in _SIGNS_OF_COMFYUI):
                return cls(root, root / "models")
        return cls(folder.parent if folder.name == "models" else folder, folder)

    @classmethod
    def find(cls) -> "ComfyFolder | None":
        """Look at `COMFYUI_PATH`, around this pack, around the working directory, and where comfy-cli installs."""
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
        for place in places:
            if (place / "comfyui_version.py").is_file():
                return cls.at(place)
        return None

    @property
    def version(self) -> str | None:
        file = self.root / "comfyui_version.py"
        if not file.is_file():
            return None
        found = re.search(r'__version__ = "(.+)"', file.read_text(errors="replace"))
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
        paths = []
        for folder in folders:
            for parent, _, files in os.walk(folder):
                paths += [Path(parent, name) for name in sorted(files) if part.matches(name)]
        return list(dict.fromkeys(paths))

    def _extra_folders(self, names: set[str]) -> list[Path]:
        """Read the folders that `extra_model_paths.yaml` gives for any of `names`."""
        file = self.root / "extra_model_paths.yaml"
        if not file.is_file():
            return []
        folders = []
        try:
            sections = yaml.safe_load(file.read_bytes()) or {}
            for section in filter(None, sections.values()):
                for name in sorted(names & section.keys()):
                    base = Path(os.path.expandvars(section.get("base_path", ""))).expanduser()
                    lines = section[name].splitlines()
                    folders += [self.root / base / line for line in lines if line]
        except (OSError, yaml.YAMLError, AttributeError, TypeError) as error:
            cause = " ".join(str(error).split())
            raise InputError(
                f"{file}: cannot be read ({cause}). Mend it: ComfyUI reads it too."
            ) from error
        return folders
