"""Adapters for the released graph and its steps, each of which was given the whole run."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from gpuforge.aliases.places import adapter, current
from gpuforge.aliases.respelling import respelled
from gpuforge.base import files, records
from gpuforge.cache.context import Context
from gpuforge.engine.graph import Node, Receipt, call
from gpuforge.plan import choices

T = TypeVar("T")


@adapter("graph.recipe_files")
def _recipe_files(*places: Path) -> list[Path]:
    found = [place / name for place in places for name in files.walk(place)]
    found += [place for place in places if not place.is_dir()]
    return sorted(path for path in found if path.suffix != ".pyc")


@adapter("graph.Task")
class Task(Node[T]):
    def portable_receipt(self) -> str:
        return records.dumps(replace(records.load(self.receipt, Receipt), relies_on={}))


@adapter("run.Work")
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


@adapter("container.write")
def _write_dockerfile(work: Work) -> None:
    current("export.dockerfile").write(work, work.run)


@adapter("bench.protocol.Setting")
def _setting(work: Work, model: Any, images: Any, defaults: Any, folder: Path) -> Any:
    options, today = work.run.options, current("bench.benchmark").Setting
    return respelled(today, {"context": "work"})(
        work, model, images, defaults, folder, options, options.solver
    )


@adapter("bench.protocol.measure")
def _measure(work: Work, contenders: Sequence[Any]) -> None:
    run, activation = work.run, "relu6" if work.run.sources.caffe.has_clip else "relu"
    current("bench.benchmark").measure(
        work, run.options, run.host, contenders, activation, run.options.solver
    )


@adapter("bundle.cargo.Shipment")
@dataclass(frozen=True)
class Shipment:
    target: str
    needs: Sequence[Any]
    receipts: Sequence[Any]
    load: Callable[[Any], None]


@adapter("bundle.packing.pack")
def _pack(work: Work, shipments: Sequence[Shipment]) -> Any:
    def add_to(contents: Any) -> None:
        contents.work = work
        for shipment in shipments:
            shipment.load(contents)
            for task in shipment.receipts:
                contents.add_receipt(task.name)

    run, parts = work.run, [SimpleNamespace(add_to=add_to)]
    plan = replace(choices.reduced_to(run.plan, run.request), downloads=(), findings=())
    return current("export.bundle.packing").pack(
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


@adapter("bench.wiring.declare")
def _declare_benchmark(env: Any, run: Any) -> None:
    named = [one for one in env["CONTENDERS"] if run.options.frameworks in ("all", one.framework)]
    chosen = [one for one in named if one.takes_solver or not run.options.solver]
    needs = [task for one in chosen for task in one.needs]
    _step(env, run, "bench", "Benchmarking", lambda work: _measure(work, chosen), needs)


@adapter("bundle.wiring.declare")
def _declare_bundle(env: Any, run: Any) -> None:
    if run.request.wants("bundle"):
        chosen = [one for one in env["SHIPMENTS"] if run.request.wants(one.target)]
        needs = [task for one in chosen for task in one.needs]
        _step(env, run, "bundle", "Packing the bundle", lambda work: _pack(work, chosen), needs)
