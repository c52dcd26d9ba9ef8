"""Reads pip's requirements files."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gpuforge.base import files, registry
from gpuforge.base.findings import Stop, error

_MOST_BYTES = 1 << 20
_ANOTHER_FILE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(.+)")


def read(path: Path, seen: frozenset[Path] = frozenset()) -> Iterator[str]:
    """Its lines without comments, with those of the files that it includes."""
    if path.stat().st_size > _MOST_BYTES or "\0" in (text := files.read_text(path)):
        message = f"{path} is not a requirements file: it is over 1 MB, or is not text"
        raise Stop(error("file-unreadable", message, "name a file with one package on each line"))
    for written in text.replace("\\\n", " ").split("\n"):
        line = re.sub(r"(^|\s)#.*", "", written).strip()
        found = _ANOTHER_FILE.fullmatch(line)
        other = (
            (path.parent / found[2].strip("\"'").replace("\\", "/")).resolve() if found else None
        )
        if not (found and other and os.path.isfile(other)):  # noqa: PTH113
            yield from filter(None, [line])
        elif "-c" in found[1]:
            yield f"-c {shlex.quote(str(other))}"
        elif other not in (*seen, path.resolve()):
            yield from read(other, seen | {path.resolve()})


def parse(line: str) -> Requirement | None:
    """None for an option, a path or an address."""
    try:
        return Requirement(re.sub(r"\s--\w.*", "", line))
    except InvalidRequirement:
        return None


def name_of(line: str) -> str:
    requirement = parse(line)
    return canonicalize_name(requirement.name) if requirement else line


def is_a_framework(line: str) -> bool:
    return any(re.fullmatch(one.packages, name_of(line)) for one in registry.frameworks())
