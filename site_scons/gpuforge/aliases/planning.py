"""Adapters for the released tables, options, plans and toolchains."""

import contextlib
import functools
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from gpuforge.aliases.places import adapter, alias, current, same
from gpuforge.aliases.respelling import released_class
from gpuforge.base import files, records, registry
from gpuforge.options import schema
from gpuforge.plan import choices


def _whole(place: str, base: type, order: str) -> None:
    alias(place, functools.cache(lambda: released_class(registry.whole(base), order.split(), {})))


same("tables.nccl", "caffe:nccl.rules", "releases")
same("tables.tensorflow", "tensorflow:releases", "every")
same("tables.tensorflow_release", "tensorflow:releases", "find")
same("host.source_trees.linked_libraries", "caffe:fork", "linked_libraries")
same("host.source_trees.CaffeTree", "caffe:choices", "CaffeTree")
same("tables.libraries", "host.libraries", "specs")
same("options.values.reducer", "tensorflow:options", "parse_reducer")
same("plan.health.of_tensorflow", "tensorflow:health", "of_python")
alias("options.table.OPTIONS", schema.options)
alias("options.table.TARGETS", schema.targets)
alias("options.table.MAIN_JOB", schema.main_job)
_whole("host.source_trees.Sources", choices.Sources, "caffe nccl_version")
_whole(
    "plan.model.Plan",
    choices.Plan,
    "schema archs code cuda compiler nccl cudnn libraries python features tensorflow downloads "
    "findings",
)
_whole(
    "options.table.Options",
    schema.Options,
    "out cache cuda arch nccl cudnn nccl_funcs deps cxx python unity host lock caffe_src nccl_src "
    "caffe_config pycaffe opencv tf tf_python ops gpus frameworks model batch size data steps "
    "variant reducer cpu_replicas weights solver parity tf32 xla timeout results log inventory "
    "limit remote multi_host workers worker offline",
)


@adapter("files.decode")
def _decode(data: bytes) -> str:
    text = files.decode(data)
    return text if not text or text.endswith("\n") else text + "\n"


@adapter("files.decode_line")
def _decode_line(line: bytes) -> str:
    return files.decode(line)


@adapter("plan.case.Case")
def _case(host: Any, request: Any, sources: Any, findings: Any = None) -> Any:
    compiles = request.wants("caffe", "caffe-test", "bench")
    findings = [] if findings is None else findings
    return current("plan.context").PlanContext(host, request, sources, findings, compiles)


@adapter("host.source_trees.probe")
def _probe(request: Any) -> Any:
    return current("plan.planning").read_sources(request)


@adapter("plan.planner.make")
def _make(host: Any, request: Any, sources: Any = None, features: Any = None) -> Any:
    sources = sources or registry.whole(choices.Sources)()
    sources = replace(sources, features=features) if features else sources
    return current("plan.planning").make(host, request, sources)


@adapter("plan.downloads.estimate")
def _estimate(plan: Any, own_caffe: bool) -> tuple[Any, ...]:
    found = [*current("caffe:planning").downloads(plan, own_caffe)] if plan.libraries else []
    found += current("tensorflow:planning").downloads(plan.tensorflow) if plan.tensorflow else []
    return tuple(dict.fromkeys(found))


@adapter("supply.lock.update")
def _update_lock(path: Path, plan: Any, pins: Any) -> None:
    lock, packages = current("plan.lock"), {}
    with contextlib.suppress(current("base.findings").Stop):
        packages = records.load(path, lock.Lock).packages
    numbers = tuple(filter(None, map(current("nvidia.archs").parse, plan.archs)))
    packages = dict(sorted({**packages, **pins}.items()))
    records.save(path, lock.Lock(archs=numbers, parts=lock.parts_of(plan), packages=packages))


@adapter("devices.chosen")
def _chosen(run: Any, code: Any, *, every: bool = False) -> Any:
    return run.gpus_for(code, every=every)


@adapter("supply.toolchain.provide")
def _provide(depot: Any, gcc: Any, cuda: Any, cudnn: Any = None) -> Any:
    return current("toolchain.compilers").provide(SimpleNamespace(cache=depot), gcc, cuda, cudnn)


@adapter("supply.toolchain.survey")
def _survey(depot: Any, gcc: Any, cuda: Any, cudnn: Any = None) -> None:
    current("toolchain.compilers").survey(SimpleNamespace(cache=depot), gcc, cuda, cudnn)
