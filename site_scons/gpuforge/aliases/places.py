"""Where each name of an old module comes from: one of today's modules, or an adapter."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

from gpuforge.base import registry

T = TypeVar("T")


def _moved(old: str, new: str, names: str) -> dict[str, str]:
    return {old + name: f"{new}.{name}" for name in names.split()}


# Today's modules are below gpuforge, or with a colon below frameworks.
MODULES = {
    **_moved("", "base", "console failures files findings layout locking own_files process"),
    **_moved("", "base", "records templating trees"),
    **_moved("", "nvidia", "archs binaries"),
    **_moved("", "engine", "cleaning graph jobs loading resuming step"),
    **_moved("bundle.", "export.bundle", "archive fit licences manifest packing unpacked"),
    **_moved("plan.", "plan.rules", "compiler cuda cudnn health"),
    **_moved("report.", "bench.report", "charts publish table twins"),
    **_moved("supply.", "cache", "archives conda debian download offline sources wheels"),
    **_moved("supply.", "toolchain", "cuda views"),
    "activation": "export.activate",
    "bench.images": "bench.dataset",
    "bench.protocol": "bench.benchmark",
    "bench.trial": "bench.trials",
    "bench.wiring": "",
    "bundle.cargo": "export.bundle.contents",
    "bundle.wiring": "export.bundle.steps",
    "container": "",
    "devices": "host.devices",
    "diagnose.explain": "commands.explain",
    "host.source_trees": "caffe:source_trees",
    "options.makefile_text": "caffe:makefile_text",
    "options.table": "options.schema",
    "options.values": "options.parsers",
    "owned": "engine.install_manifest",
    "plan.carried": "caffe:config_import",
    "plan.case": "",
    "plan.downloads": "",
    "plan.libraries": "caffe:library_rules",
    "plan.model": "plan.choices caffe:choices tensorflow:choices",
    "plan.nccl": "caffe:nccl.rules",
    "plan.planner": "plan.planning",
    "plan.tensorflow": "tensorflow:planning",
    "run": "plan.run commands.preparing options.request",
    "supply.depot": "cache.store base.paths",
    "supply.lock": "plan.lock",
    "supply.toolchain": "toolchain.compilers",
    "tables": "nvidia.tables base.versions host.libraries caffe:nccl.rules tensorflow:releases",
}
PACKAGES = ("bundle", "report", "supply")
ADAPTERS: dict[str, dict[str, Any]] = {}


def current(place: str) -> Any:
    registry.frameworks()  # Makes their package importable.
    package = "frameworks" if ":" in place else "gpuforge"
    return import_module(f"{package}.{place.replace(':', '.')}")


def adapter(place: str) -> Callable[[T], T]:
    """Adds the function or class to an old module, as in "plan.planner.make"."""

    def register(value: T) -> T:
        alias(place, lambda: value)
        return value

    return register


def alias(place: str, make: Callable[[], object]) -> None:
    module, _, name = place.rpartition(".")
    ADAPTERS.setdefault(module, {})[name] = make


def same(place: str, module: str, name: str) -> None:
    alias(place, lambda: getattr(current(module), name))
