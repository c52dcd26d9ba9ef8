"""One command from a Linux GPU server to frameworks that train on all its GPUs."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec

__version__ = "0.1.0"


class _ReleasedModules:
    """Asked last, so the aliases are loaded only by a program that uses a path which has gone."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        is_ours = name.startswith("gpuforge.") and not name.startswith("gpuforge.aliases")
        return import_module("gpuforge.aliases.loader").find_spec(name) if is_ours else None


sys.meta_path.append(_ReleasedModules())
