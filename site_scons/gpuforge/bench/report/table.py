"""One table of runs, which every format shows. A column that no run fills is left out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpuforge.base import console
from gpuforge.base.registry import frameworks, title_of
from gpuforge.bench.report import twins
from gpuforge.bench.results import Result, Results


@dataclass(frozen=True)
class Table:
    headings: list[str]
    rows: list[list[str]]
    numeric: list[int]


def source_labels(benchmarks: Sequence[Results]) -> list[str]:
    """What tells merged benchmarks apart: the server, and the time where one server has several."""
    names = [one.host.name for one in benchmarks]
    if len(benchmarks) == 1:
        return [""]
    return [
        f"{name} {one.measured_at[:19].replace('T', ' ')}" if names.count(name) > 1 else name
        for name, one in zip(names, benchmarks, strict=True)
    ]


def device(run: Result) -> str:
    spread = f" on {run.hosts} servers" if run.hosts > 1 else ""
    if run.device == "gpu":
        return console.counted(run.replicas, "GPU") + spread
    return f"CPU x{run.replicas}{spread}" if run.replicas > 1 else f"CPU{spread}"


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.{0 if value >= 1000 else 1 if value >= 10 else 2 if value >= 1 else 3}f}"


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.0%}"


def _loss(run: Result) -> str:
    if run.first_loss is None or run.last_loss is None:
        return ""
    return f"{run.first_loss:.2f} to {run.last_loss:.2f}"


_TEXT: dict[str, Callable[[Result], str]] = {
    "framework": lambda run: title_of(run.framework),
    "variant": lambda run: run.variant,
    "device": device,
}
_FIGURES: dict[str, Callable[[Result], str]] = {
    "batch/replica": lambda run: str(run.batch_per_replica or ""),
    "global batch": lambda run: str(run.batch_per_replica * run.replicas or ""),
    "batches/sec": lambda run: figure(run.batches_per_sec) or run.status,
    "images/sec": lambda run: figure(run.images_per_sec),
    "spread": lambda run: _share(run.spread),
    "speed-up": lambda run: f"{run.speedup:.2f}x" if run.speedup else "",
    "efficiency": lambda run: _share(run.efficiency),
    "accuracy": lambda run: _share(run.validation_accuracy),
    "input cost": lambda run: _share(run.input_slowdown),
    "loss": _loss,
    "all-reduce": lambda run: run.reducer or "",
}


def workload(run: Result) -> str:
    parts = [
        run.model,
        f"{run.image_size}x{run.image_size}" if run.image_size else "",
        f"{run.trainable_parameters:,} trainable parameters" if run.trainable_parameters else "",
        "frozen base" if run.frozen_base else "",
        "ReLU in place of ReLU6" if run.activation == "relu" else "",
        f"data: {run.data}",
        "TF32" if run.tf32 else "",
    ]
    return ", ".join(filter(None, parts))


def workloads(benchmarks: Sequence[Results]) -> list[str]:
    runs = [run for one in benchmarks for run in one.runs]
    return list(dict.fromkeys(map(workload, [run for run in runs if run.status == "ok"] or runs)))


def build(benchmarks: Sequence[Results]) -> Table:
    labels = source_labels(benchmarks)
    runs = [(label, run) for label, one in zip(labels, benchmarks, strict=True) for run in one.runs]
    mixed = len(workloads(benchmarks)) > 1
    columns = {
        "server": [label for label, _ in runs],
        "workload": [workload(run) if mixed else "" for _, run in runs],
        **{name: [cell(run) for _, run in runs] for name, cell in (_TEXT | _FIGURES).items()},
    }
    shown = {name: cells for name, cells in columns.items() if any(cells)}
    numeric = [index for index, name in enumerate(shown) if name in _FIGURES]
    return Table(list(shown), [list(row) for row in zip(*shown.values(), strict=True)], numeric)


def parity_line(one: Results) -> str:
    if one.parity is None:
        return ""
    # The last layers are a 32nd of the image across.
    few = [
        r for r in one.runs if r.image_size and r.batch_per_replica * (r.image_size // 32) ** 2 < 16
    ]
    why = " At this size BatchNorm has too few values to be stable; try size=64 batch=16."
    return (
        f"Parity {'holds' if one.parity.passed else 'FAILS'}: the losses of {one.parity.runs} runs "
        f"differ by {one.parity.before_update:.0e} before an update "
        f"and {one.parity.after_update:.0e} after."
    ) + (why if few and not one.parity.passed else "")


def remarks(benchmarks: Sequence[Results]) -> list[str]:
    lines = [
        f"{slow.server} is {slow.shortfall:.0%} slower than its twins: "
        f"{title_of(slow.run.framework)} on {device(slow.run)} does "
        f"{figure(slow.run.images_per_sec)} images/sec against {figure(slow.usual)}."
        for slow in twins.stragglers(benchmarks)
    ]
    for label, one in zip(source_labels(benchmarks), benchmarks, strict=True):
        own = [
            parity_line(one),
            *_gains(one.runs),
            *(note for run in one.runs for note in run.notes),
        ]
        own += [f"{title_of(run.framework)} ran with XLA." for run in one.runs if run.xla]
        if one.runs and all(run.device == "cpu" for run in one.runs):
            own.insert(
                0, f"No GPU was used: these are CPU figures ({one.host.system.cores} cores)."
            )
        lines += [f"{label}: {line}" if label else line for line in dict.fromkeys(own) if line]
    if any(run.replicas > 1 for one in benchmarks for run in one.runs):
        lines.append(
            "Each replica adds to the global batch, so compare images/sec, not batches/sec."
        )
    if any(run.hosts > 1 for one in benchmarks for run in one.runs):
        able = " and ".join(one.title for one in frameworks() if one.across_servers is not None)
        rest = " and ".join(one.title for one in frameworks() if one.across_servers is None)
        lines.append(f"Only {able} trains across servers. {rest} stays within one.")
    return lines


def _gains(runs: Sequence[Result]) -> list[str]:
    stock = {(r.framework, r.replicas): r.images_per_sec for r in runs if r.variant == "stock"}
    return [
        f"{title_of(run.framework)} on {device(run)}: "
        f"tuned is {run.images_per_sec / base:.2f}x stock."
        for run in runs
        if run.variant == "tuned"
        and run.images_per_sec
        and (base := stock.get((run.framework, run.replicas)))
    ]


def text(benchmarks: Sequence[Results]) -> str:
    table = build(benchmarks)
    grid = console.columns([table.headings, *table.rows], right=table.numeric)
    return "\n".join(["", *workloads(benchmarks), "", grid, "", *remarks(benchmarks)])
