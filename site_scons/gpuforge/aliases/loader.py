"""Makes an old module when a program imports it."""

import sys
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

from gpuforge.aliases import planning, report, steps  # noqa: F401 - They fill ADAPTERS.
from gpuforge.aliases.places import ADAPTERS, MODULES, PACKAGES, current
from gpuforge.aliases.respelling import CLASSES, PARAMETERS, respelled


def find_spec(name: str) -> ModuleSpec | None:
    old = name.removeprefix("gpuforge.")
    is_package = old in PACKAGES
    return (
        ModuleSpec(name, _Loader(), is_package=is_package) if is_package or old in MODULES else None
    )


class _Loader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.removeprefix("gpuforge.")
        todays = [current(place) for place in MODULES.get(old, "").split()]
        spelling = PARAMETERS | {"context": "case" if old.startswith("plan.") else "work"}
        names = {
            name: value for one in todays for name, value in vars(one).items() if name[0] != "_"
        }
        released = {
            CLASSES.get(name, name): respelled(value, spelling) for name, value in names.items()
        }
        released |= {name: make() for name, make in ADAPTERS.get(old, {}).items()}
        if len(todays) == 1 and released == names:
            sys.modules[module.__name__] = todays[0]  # It has only moved.
        else:
            vars(module).update(released, _todays=todays)
            module.__class__ = _Forwarding


class _Forwarding(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        """A limit that a program sets in an old module is read in today's."""
        for module in self._todays:
            if name.isupper() and hasattr(module, name):
                setattr(module, name, value)
        super().__setattr__(name, value)
