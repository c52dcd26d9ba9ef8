"""Whose each file in a bundle is, by the records of whatever installed it."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from email.parser import HeaderParser
from pathlib import Path

from gpuforge.base import files, process
from gpuforge.host.machine import under

_NVIDIA = {
    r"libnccl": ("NCCL", "BSD-3-Clause; 2.29 is Apache-2.0 with BSD parts"),
    r"libcudnn": ("cuDNN", "NVIDIA cuDNN Software License Agreement"),
    r"lib(cu(dart|blas|rand|fft|solver|sparse)|npp|nv)": ("CUDA", "NVIDIA CUDA Toolkit EULA"),
}


@dataclass(frozen=True, order=True)
class Package:
    name: str
    version: str
    licence: str
    texts: tuple[Path, ...] = field(default=(), compare=False)


def survey(environments: Sequence[Path], libraries: Sequence[Path]) -> list[Package]:
    found = [package for prefix in environments for package, _ in _from_conda(prefix)]
    found += [package for prefix in environments for package in _from_wheels(prefix)]
    prefixes = {p for path in libraries for p in path.parents if (p / "conda-meta").is_dir()}
    owners = {
        prefix / name: package
        for prefix in prefixes
        for package, names in _from_conda(prefix)
        for name in names
    }
    found += [owners.get(path) or _from_elsewhere(path) for path in libraries]
    return sorted(set(found))


def _from_conda(prefix: Path) -> Iterator[tuple[Package, list[str]]]:
    for path in under(prefix, "conda-meta/*.json"):
        record = json.loads(path.read_bytes())
        folder = Path(record.get("extracted_package_dir") or path, "info/licenses")
        texts = tuple(folder / name for name in files.walk(folder))
        licence = record.get("license") or "not stated"
        yield Package(record["name"], record["version"], licence, texts), record["files"]


def _from_wheels(prefix: Path) -> Iterator[Package]:
    """Their texts travel in their own dist-info folders."""
    for path in under(prefix, "lib/python*.*/site-packages/*.dist-info/METADATA"):
        if files.read_text(path.with_name("INSTALLER")).strip() == "conda":
            continue
        fields = HeaderParser().parsestr(files.read_text(path))
        classes = [c for c in fields.get_all("Classifier", []) if c.startswith("License ::")]
        licence = (
            fields["License-Expression"]
            or ", ".join(line.rpartition(":: ")[2] for line in classes)
            or fields.get("License", "").strip().partition("\n")[0]
        )
        yield Package(fields["Name"], fields["Version"], licence or "see its dist-info folder")


def _from_elsewhere(library: Path) -> Package:
    for pattern, (name, licence) in _NVIDIA.items():
        if re.match(pattern, library.name):
            near = (under(folder, "LICENSE*", "EULA*") for folder in library.parents[1:4])
            return Package(name, "", licence, tuple(next(filter(None, near), ())))
    # dpkg may know a file by its name from before /lib was merged into /usr.
    dpkg = process.ask(["dpkg-query", "--search", f"*{str(library).removeprefix('/usr')}"])
    if dpkg.ok:
        name = dpkg.output.partition(":")[0]
        texts = under(Path("/usr/share/doc", name), "copyright")
        return Package(name, "", "see its copyright file", tuple(texts))
    rpm = process.ask(["rpm", "-qf", "--qf", r"%{NAME}\n%{VERSION}\n%{LICENSE}\n", library])
    if rpm.ok:
        name, version, licence = rpm.output.splitlines()[:3]
        return Package(name, version, licence)
    return Package(library.name, "", "unknown: no package manager installed it")
