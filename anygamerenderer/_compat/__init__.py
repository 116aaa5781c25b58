"""Keeps the import paths and names of earlier releases working. Only the library's own `__init__` imports this.

`moved.py` says where each name is now. The other files here are adapters that only old callers use. An import hook
serves the table, so no stub stays behind at an old path, and no living module mentions its old names.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import InspectLoader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_loader
from types import ModuleType
from typing import Any

from .moved import MOVED

_ROOT = __name__.removesuffix("anygamerenderer._compat")
"""Empty in the wheel. In ComfyUI, the name that it gave the pack, with a dot."""
_RELEASED_MODULES = {
    old.partition(":")[0] for old in MOVED if _ROOT or not old.startswith("nodes.")
}


def _resolve(place: str) -> Any:
    module, _, name = place.partition(":")
    imported = importlib.import_module(_ROOT + module)
    return getattr(imported, name) if name else imported


def _forward_missing_names(module: ModuleType) -> None:
    """A name that `module` no longer has is looked up in the table, and then in the module that succeeded it."""
    namespace = vars(module)
    path = module.__name__.removeprefix(_ROOT)
    moved_names = [old.removeprefix(f"{path}:") for old in MOVED if old.startswith(f"{path}:")]

    def find(name: str) -> Any:
        if name in moved_names:
            return _resolve(MOVED[f"{path}:{name}"])
        successor = MOVED.get(path)
        if name == "__all__":  # for `import *`
            own = vars(_resolve(successor) if successor else module)
            return [*(it for it in own if not it.startswith("_")), *moved_names]
        # `from package import submodule` asks here first, and must not import the successor for that.
        is_submodule = PathFinder.find_spec(name, namespace.get("__path__", []))
        if (
            successor
            and not name.startswith("__")
            and not is_submodule
            and hasattr(_resolve(successor), name)
        ):
            return getattr(_resolve(successor), name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    namespace["__getattr__"] = find
    if "__all__" in namespace:
        namespace["__all__"] = [*namespace["__all__"], *moved_names]


class _LivingModuleLoader(SourceFileLoader):
    """Loads a module that is still at its released path, but has lost some names."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _forward_missing_names(module)


class _MovedModuleLoader(InspectLoader):
    """Stands in for a module that has no file any more."""

    def exec_module(self, module: ModuleType) -> None:
        _forward_missing_names(module)

    def is_package(self, fullname: str) -> bool:
        return any(old.startswith(fullname.removeprefix(_ROOT) + ".") for old in _RELEASED_MODULES)

    def get_source(self, fullname: str) -> str:
        """What `python -m` runs."""
        successor = MOVED.get(fullname.removeprefix(_ROOT))
        return (
            f"import runpy; runpy.run_module({_ROOT + successor!r}, run_name='__main__')"
            if successor
            else ""
        )


class _ReleasedNameFinder(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not fullname.startswith(_ROOT) or fullname.removeprefix(_ROOT) not in _RELEASED_MODULES:
            return None
        spec = PathFinder.find_spec(fullname, path)
        if (
            spec is None or spec.origin is None
        ):  # an updated clone may keep an old folder, for its __pycache__
            return spec_from_loader(fullname, _MovedModuleLoader(), origin=__file__)
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = _LivingModuleLoader(fullname, spec.origin)
        return spec


def install() -> None:
    sys.meta_path.insert(0, _ReleasedNameFinder())
