"""Where results are kept. A new benchmark never replaces an earlier one's file."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpuforge.base import carried, files, records
from gpuforge.base.layout import Out
from gpuforge.bench.results import Results
from gpuforge.engine import install_manifest


def latest(out: Out) -> Path:
    return out / "bench/results.json"


def save(out: Out, results: Results) -> None:
    keep(out / "bench/history", results)
    install_manifest.publish(out, "kept-results", {"bench/results.json": records.dumps(results)})


def keep_model(out: Out, framework: str, trained: Path, classes: Sequence[str]) -> None:
    """In place of this framework's earlier one."""
    contents: dict[str, Path | str] = {name: trained / name for name in files.walk(trained)}
    contents["classes.txt"] = "".join(" ".join(name.splitlines()) + "\n" for name in classes)
    entries = {f"bench/models/{framework}/{name}": one for name, one in contents.items()}
    install_manifest.publish(out, f"kept-model-{framework}", entries)


def keep(folder: Path, results: Results) -> None:
    name = re.sub(r"[^\w-]", "", results.measured_at[:19])
    records.save(folder / f"{name}.json", results)


def load(places: Sequence[Path]) -> list[Results]:
    """Files, and folders of them, oldest first and each benchmark once."""
    paths = [path for place in places for path in (_within(place) if place.is_dir() else [place])]
    every = (carried.load(path, Results, "runs") for path in paths)
    loaded = {records.dumps(one): one for one in every}
    return sorted(loaded.values(), key=lambda one: one.measured_at)


def _within(folder: Path) -> Iterator[Path]:
    """A folder, such as a whole `out`, may hold other JSON files."""
    for path in sorted(folder.rglob("*.json")):
        if path.is_file() and ".gpuforge" not in path.relative_to(folder).parts:
            with path.open("rb") as stream:
                start = files.decode(stream.read(1000))
            if path.name == "results.json" or '"measured_at"' in start:
                yield path
