"""Adapters for the released report, which had one table for all workloads."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from gpuforge.aliases.places import adapter, alias, current, same
from gpuforge.base import registry

same("report.table.source_labels", "bench.report.sections", "labels")
same("report.table.parity_line", "bench.report.remarks", "parity_line")
same("report.table.remarks", "bench.report.remarks", "of")
same("report.table.text", "bench.report.publish", "as_text")
alias("report.table.NAMES", lambda: {one.name: one.title for one in registry.frameworks()})


def _labelled_runs(benchmarks: Sequence[Any]) -> list[tuple[str, Any]]:
    labels = current("bench.report.sections").labels(benchmarks)
    return [(label, run) for label, one in zip(labels, benchmarks, strict=True) for run in one.runs]


@adapter("report.charts.throughput")
def _throughput(benchmarks: Sequence[Any]) -> Any:
    return current("bench.report.charts").bars(_labelled_runs(benchmarks))


@adapter("report.charts.scaling")
def _scaling(benchmarks: Sequence[Any]) -> Any:
    return current("bench.report.charts").scaling(SimpleNamespace(rows=_labelled_runs(benchmarks)))


@adapter("report.table.Table")
@dataclass(frozen=True)
class Table:
    headings: list[str]
    rows: list[list[str]]
    numeric: list[int]


@adapter("report.table.workload")
def _workload(run: Any) -> Any:
    count = run.trainable_parameters
    named = current("bench.report.sections").workload(run, 0)
    return named + (f", {count:,} trainable parameters" if count else "")


@adapter("report.table.workloads")
def _workloads(benchmarks: Sequence[Any]) -> list[str]:
    runs = [run for one in benchmarks for run in one.runs]
    measured = [run for run in runs if run.status == "ok"]
    return list(dict.fromkeys(map(_workload, measured or runs)))


@adapter("report.table.build")
def _table(benchmarks: Sequence[Any]) -> Table:
    rows = _labelled_runs(benchmarks)
    columns = current("bench.report.table").every_column(rows)
    del columns["trust"]
    words = {"server": columns.pop("server")}
    if len(_workloads(benchmarks)) > 1:
        words["workload"] = [_workload(run) for _, run in rows]
    words |= {name: columns.pop(name) for name in ("framework", "variant", "device")}
    batches = {"batch/replica": [str(run.batch_per_replica or "") for _, run in rows]}
    shown = {name: cells for name, cells in (words | batches | columns).items() if any(cells)}
    numeric = [index for index, name in enumerate(shown) if name not in words]
    return Table(list(shown), [list(row) for row in zip(*shown.values(), strict=True)], numeric)
