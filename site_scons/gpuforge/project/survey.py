"""Reads the folder that src= names. Nothing in it is run."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gpuforge.base import files, python_age, trees
from gpuforge.base.python_age import Age
from gpuforge.project import requirements

_MOST_SCRIPTS = 5000
_MOST_BYTES_OF_A_SCRIPT = 1 << 20
_BUILDS_EXTENSIONS = re.compile(r"^[^#\n]*\b(ext_modules|cythonize)\b", re.M)


@dataclass(frozen=True)
class Survey:
    """Names are relative to the root."""

    root: Path
    names: tuple[str, ...]
    scripts: dict[str, Age]
    texts: dict[str, str]
    """Of those scripts."""
    setups: tuple[str, ...]
    """Each setup.py that builds extensions."""
    requirements: tuple[str, ...]
    """The lines of its requirements files."""
    empty_submodules: tuple[str, ...]

    def imports(self, passed_over: str = "") -> set[str]:
        """Those that are not its own modules, in the scripts that the pattern does not match."""
        own = {"cython"} | {
            part.partition(".")[0] for name in self.scripts for part in Path(name).parts
        }
        ages = (age for name, age in self.scripts.items() if not re.fullmatch(passed_over, name))
        return {name for age in ages for name in age.imports} - own

    @property
    def submodule_fix(self) -> str:
        return f"git -C {shlex.quote(str(self.root))} submodule update --init --recursive"

    @property
    def cuda_setups(self) -> list[str]:
        return [n for n in self.setups if re.search(r"\.cu\b", files.read_text(self.root / n))]


@cache
def read(root: Path) -> Survey:
    names = [
        str((folder / name).relative_to(root))
        for folder, found in trees.explore(root)
        for name in found
    ]
    texts = {
        name: files.read_text(root / name)
        for name in [name for name in names if name.endswith((".py", ".pyx"))][:_MOST_SCRIPTS]
        if (root / name).stat().st_size <= _MOST_BYTES_OF_A_SCRIPT
    }
    submodules = re.findall(r"^\s*path\s*=\s*(.*\S)", files.read_text(root / ".gitmodules"), re.M)
    return Survey(
        root=root,
        names=tuple(names),
        scripts={name: python_age.read(text) for name, text in texts.items()},
        texts=texts,
        setups=tuple(
            name
            for name, text in texts.items()
            if Path(name).name == "setup.py" and _BUILDS_EXTENSIONS.search(text)
        ),
        requirements=tuple(_requirements(root, names)),
        empty_submodules=tuple(name for name in submodules if not any((root / name).glob("*"))),
    )


def _requirements(root: Path, names: list[str]) -> Iterator[str]:
    """Only the top's: those further down belong to what the project has copied in."""
    usual = [name for name in names if re.fullmatch(r"requirements?\.txt", name, re.I)]
    others = [
        name
        for name in names
        if re.fullmatch(r"[^/]*requirements[^/]*\.txt", name, re.I)
        and not re.search(r"dev|doc|test|lint", name, re.I)
    ]
    for name in (usual or others)[:1]:
        yield from (re.sub(r"\s+--hash\S+", "", line) for line in requirements.read(root / name))
