"""The modules, functions and classes of release 68a1bd4 that have moved or changed.

Nothing imports this module. gpuforge/__init__.py asks it for any module that is not found.
An old module is made of the names of today's modules in MODULES, under their old spellings, and
of the adapters below.
"""

import contextlib
import functools
import inspect
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass, replace
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, TypeVar

from gpuforge.base import files, records, registry
from gpuforge.cache.context import Context
from gpuforge.engine.graph import Node, Receipt, call
from gpuforge.options import schema
from gpuforge.plan import choices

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
_PACKAGES = ("bundle", "report", "supply")
# Today's spelling, and the released one.
_CLASSES = {
    "Cache": "Depot",
    "BenchmarkDriver": "Contender",
    "BundleContents": "Cargo",
    "ImportedConfig": "Carried",
}
_PARAMETERS = {"cache": "depot", "imported": "carried", "shared_cuda": "caffe_cuda"}
_ADAPTERS: dict[str, dict[str, Any]] = {}


def find_spec(name: str) -> ModuleSpec | None:
    old = name.removeprefix("gpuforge.")
    is_package = old in _PACKAGES
    return (
        ModuleSpec(name, _Loader(), is_package=is_package) if is_package or old in MODULES else None
    )


class _Loader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.removeprefix("gpuforge.")
        todays = [_today(place) for place in MODULES.get(old, "").split()]
        spelling = _PARAMETERS | {"context": "case" if old.startswith("plan.") else "work"}
        names = {
            name: value for one in todays for name, value in vars(one).items() if name[0] != "_"
        }
        released = {
            _CLASSES.get(name, name): _respelled(value, spelling) for name, value in names.items()
        }
        released |= {name: make() for name, make in _ADAPTERS.get(old, {}).items()}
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


def _today(place: str) -> Any:
    registry.frameworks()  # Makes their package importable.
    package = "frameworks" if ":" in place else "gpuforge"
    return import_module(f"{package}.{place.replace(':', '.')}")


def _respelled(value: Any, spelling: dict[str, str]) -> Any:
    """A function or a dataclass of ours that takes its parameters by their released names."""
    is_ours = getattr(value, "__module__", "").startswith(("gpuforge", "frameworks"))
    if not is_ours or not (
        inspect.isfunction(value) or (inspect.isclass(value) and is_dataclass(value))
    ):
        return value
    signature = inspect.signature(value)
    # The option cache= has always had that name.
    if spelling.keys().isdisjoint(signature.parameters) or "offline" in signature.parameters:
        return value
    old = [
        one.replace(name=spelling.get(one.name, one.name)) for one in signature.parameters.values()
    ]
    if inspect.isclass(value):
        return _released_class(value, [one.name for one in old], spelling)
    today = {before: now for now, before in spelling.items()}

    @functools.wraps(value)
    def function(*arguments: object, **named: object) -> object:
        return value(*arguments, **{today.get(name, name): one for name, one in named.items()})

    function.__signature__ = signature.replace(parameters=old)  # type: ignore[attr-defined]
    return function


def _released_class(kind: Any, order: Sequence[str], spelling: dict[str, str]) -> type:
    """A dataclass with its fields in their released order and spelling. It equals today's."""
    today = {before: now for now, before in spelling.items() if before in order}

    class Released(type):
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, kind)

    def initialise(self: object, *arguments: object, **named: object) -> None:
        given = dict(zip(order[: len(arguments)], arguments, strict=True)) | named
        kind.__init__(self, **{today.get(name, name): value for name, value in given.items()})

    def equals(self: object, other: object) -> bool:
        return isinstance(other, kind) and vars(self) == vars(other)

    signature = [
        inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=...) for n in order
    ]
    members = {"__init__": initialise, "__eq__": equals, "__hash__": kind.__hash__}
    members |= {before: property(operator.attrgetter(now)) for before, now in today.items()}
    return Released(
        kind.__name__, (kind,), members | {"__signature__": inspect.Signature(signature)}
    )


def _adapter(place: str) -> Callable[[T], T]:
    """Adds the function or class to an old module, as in "plan.planner.make"."""

    def register(value: T) -> T:
        _alias(place, lambda: value)
        return value

    return register


def _alias(place: str, make: Callable[[], object]) -> None:
    module, _, name = place.rpartition(".")
    _ADAPTERS.setdefault(module, {})[name] = make


def _same(place: str, module: str, name: str) -> None:
    _alias(place, lambda: getattr(_today(module), name))


def _whole(place: str, base: type, order: str) -> None:
    _alias(place, functools.cache(lambda: _released_class(registry.whole(base), order.split(), {})))


_same("tables.nccl", "caffe:nccl.rules", "releases")
_same("tables.tensorflow", "tensorflow:releases", "every")
_same("tables.tensorflow_release", "tensorflow:releases", "find")
_same("host.source_trees.linked_libraries", "caffe:fork", "linked_libraries")
_same("host.source_trees.CaffeTree", "caffe:choices", "CaffeTree")
_same("tables.libraries", "host.libraries", "specs")
_same("options.values.reducer", "tensorflow:options", "parse_reducer")
_same("plan.health.of_tensorflow", "tensorflow:health", "of_python")
_same("report.table.source_labels", "bench.report.sections", "labels")
_same("report.table.parity_line", "bench.report.remarks", "parity_line")
_same("report.table.remarks", "bench.report.remarks", "of")
_same("report.table.text", "bench.report.publish", "as_text")
_alias("options.table.OPTIONS", schema.options)
_alias("options.table.TARGETS", schema.targets)
_alias("options.table.MAIN_JOB", schema.main_job)
_alias("report.table.NAMES", lambda: {one.name: one.title for one in registry.frameworks()})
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


@_adapter("files.decode")
def _decode(data: bytes) -> str:
    text = files.decode(data)
    return text if not text or text.endswith("\n") else text + "\n"


@_adapter("files.decode_line")
def _decode_line(line: bytes) -> str:
    return files.decode(line)


@_adapter("graph.recipe_files")
def _recipe_files(*places: Path) -> list[Path]:
    found = [place / name for place in places for name in files.walk(place)]
    found += [place for place in places if not place.is_dir()]
    return sorted(path for path in found if path.suffix != ".pyc")


@_adapter("graph.Task")
class Task(Node[T]):
    def portable_receipt(self) -> str:
        return records.dumps(replace(records.load(self.receipt, Receipt), relies_on={}))


@_adapter("run.Work")
@dataclass(frozen=True)
class Work:
    """Has all that a Context has."""

    run: Any
    step: Any
    depot: Any

    cache = property(operator.attrgetter("depot"))
    out = property(operator.attrgetter("run.out"))
    command = property(operator.attrgetter("run.request.command"))
    follow_up = property(operator.attrgetter("run.request.follow_up"))
    jobs = property(operator.attrgetter("step.jobs"))


@_adapter("plan.case.Case")
def _case(host: Any, request: Any, sources: Any, findings: Any = None) -> Any:
    compiles = request.wants("caffe", "caffe-test", "bench")
    findings = [] if findings is None else findings
    return _today("plan.context").PlanContext(host, request, sources, findings, compiles)


@_adapter("host.source_trees.probe")
def _probe(request: Any) -> Any:
    return _today("plan.planning").read_sources(request)


@_adapter("plan.planner.make")
def _make(host: Any, request: Any, sources: Any = None, features: Any = None) -> Any:
    sources = sources or registry.whole(choices.Sources)()
    sources = replace(sources, features=features) if features else sources
    return _today("plan.planning").make(host, request, sources)


@_adapter("plan.downloads.estimate")
def _estimate(plan: Any, own_caffe: bool) -> tuple[Any, ...]:
    found = [*_today("caffe:planning").downloads(plan, own_caffe)] if plan.libraries else []
    found += _today("tensorflow:planning").downloads(plan.tensorflow) if plan.tensorflow else []
    return tuple(dict.fromkeys(found))


@_adapter("supply.lock.update")
def _update_lock(path: Path, plan: Any, pins: Any) -> None:
    lock, packages = _today("plan.lock"), {}
    with contextlib.suppress(_today("base.findings").Stop):
        packages = records.load(path, lock.Lock).packages
    numbers = tuple(filter(None, map(_today("nvidia.archs").parse, plan.archs)))
    packages = dict(sorted({**packages, **pins}.items()))
    records.save(path, lock.Lock(archs=numbers, parts=lock.parts_of(plan), packages=packages))


@_adapter("devices.chosen")
def _chosen(run: Any, code: Any, *, every: bool = False) -> Any:
    return run.gpus_for(code, every=every)


@_adapter("supply.toolchain.provide")
def _provide(depot: Any, gcc: Any, cuda: Any, cudnn: Any = None) -> Any:
    return _today("toolchain.compilers").provide(SimpleNamespace(cache=depot), gcc, cuda, cudnn)


@_adapter("supply.toolchain.survey")
def _survey(depot: Any, gcc: Any, cuda: Any, cudnn: Any = None) -> None:
    _today("toolchain.compilers").survey(SimpleNamespace(cache=depot), gcc, cuda, cudnn)


@_adapter("container.write")
def _write_dockerfile(work: Work) -> None:
    _today("export.dockerfile").write(work, work.run)


@_adapter("bench.protocol.Setting")
def _setting(work: Work, model: Any, images: Any, defaults: Any, folder: Path) -> Any:
    options, today = work.run.options, _today("bench.benchmark").Setting
    return _respelled(today, {"context": "work"})(
        work, model, images, defaults, folder, options, options.solver
    )


@_adapter("bench.protocol.measure")
def _measure(work: Work, contenders: Sequence[Any]) -> None:
    run, activation = work.run, "relu6" if work.run.sources.caffe.has_clip else "relu"
    _today("bench.benchmark").measure(
        work, run.options, run.host, contenders, activation, run.options.solver
    )


def _labelled_runs(benchmarks: Sequence[Any]) -> list[tuple[str, Any]]:
    labels = _today("bench.report.sections").labels(benchmarks)
    return [(label, run) for label, one in zip(labels, benchmarks, strict=True) for run in one.runs]


@_adapter("report.charts.throughput")
def _throughput(benchmarks: Sequence[Any]) -> Any:
    return _today("bench.report.charts").bars(_labelled_runs(benchmarks))


@_adapter("report.charts.scaling")
def _scaling(benchmarks: Sequence[Any]) -> Any:
    return _today("bench.report.charts").scaling(SimpleNamespace(rows=_labelled_runs(benchmarks)))


@_adapter("report.table.Table")
@dataclass(frozen=True)
class Table:
    headings: list[str]
    rows: list[list[str]]
    numeric: list[int]


@_adapter("report.table.workload")
def _workload(run: Any) -> Any:
    count = run.trainable_parameters
    named = _today("bench.report.sections").workload(run, 0)
    return named + (f", {count:,} trainable parameters" if count else "")


@_adapter("report.table.workloads")
def _workloads(benchmarks: Sequence[Any]) -> list[str]:
    runs = [run for one in benchmarks for run in one.runs]
    measured = [run for run in runs if run.status == "ok"]
    return list(dict.fromkeys(map(_workload, measured or runs)))


@_adapter("report.table.build")
def _table(benchmarks: Sequence[Any]) -> Table:
    rows = _labelled_runs(benchmarks)
    columns = _today("bench.report.table").every_column(rows)
    del columns["trust"]
    words = {"server": columns.pop("server")}
    if len(_workloads(benchmarks)) > 1:
        words["workload"] = [_workload(run) for _, run in rows]
    words |= {name: columns.pop(name) for name in ("framework", "variant", "device")}
    batches = {"batch/replica": [str(run.batch_per_replica or "") for _, run in rows]}
    shown = {name: cells for name, cells in (words | batches | columns).items() if any(cells)}
    numeric = [index for index, name in enumerate(shown) if name not in words]
    return Table(list(shown), [list(row) for row in zip(*shown.values(), strict=True)], numeric)


@_adapter("bundle.cargo.Shipment")
@dataclass(frozen=True)
class Shipment:
    target: str
    needs: Sequence[Any]
    receipts: Sequence[Any]
    load: Callable[[Any], None]


@_adapter("bundle.packing.pack")
def _pack(work: Work, shipments: Sequence[Shipment]) -> Any:
    def add_to(contents: Any) -> None:
        contents.work = work
        for shipment in shipments:
            shipment.load(contents)
            for task in shipment.receipts:
                contents.add_receipt(task.name)

    run, parts = work.run, [SimpleNamespace(add_to=add_to)]
    plan = replace(choices.reduced_to(run.plan, run.request), downloads=(), findings=())
    return _today("export.bundle.packing").pack(
        work, parts, plan, run.sources, run.options.variant, run.target
    )


def _step(
    env: Any,
    run: Any,
    name: str,
    title: str,
    action: Callable[[Work], object],
    needs: Sequence[Any],
) -> None:
    """A step that is given the whole run, and so is never up to date."""

    def perform(context: Context) -> object:
        return action(Work(run, context.step, context.cache))

    env["GRAPH"].step(
        name, title, call(perform), targets=[name], needs=needs, always=True, on_site=True
    )


@_adapter("bench.wiring.declare")
def _declare_benchmark(env: Any, run: Any) -> None:
    named = [one for one in env["CONTENDERS"] if run.options.frameworks in ("all", one.framework)]
    chosen = [one for one in named if one.takes_solver or not run.options.solver]
    needs = [task for one in chosen for task in one.needs]
    _step(env, run, "bench", "Benchmarking", lambda work: _measure(work, chosen), needs)


@_adapter("bundle.wiring.declare")
def _declare_bundle(env: Any, run: Any) -> None:
    if run.request.wants("bundle"):
        chosen = [one for one in env["SHIPMENTS"] if run.request.wants(one.target)]
        needs = [task for one in chosen for task in one.needs]
        _step(env, run, "bundle", "Packing the bundle", lambda work: _pack(work, chosen), needs)
