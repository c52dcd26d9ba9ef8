"""Has a user's own Python load conda-forge's copy of the libraries that it shares with Caffe.

A process has one library of each name. If `ssl` or SciPy is imported before `caffe`, that is the
system's copy, which may lack symbols that conda-forge's other libraries need.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from gpuforge.engine.step import Step
from gpuforge.host.machine import under

# For each module, the libraries that it loads, in their order.
_LOADED_BY = {"scipy.sparse": ("libstdc++.so.6",), "ssl": ("libcrypto.so.*", "libssl.so.*")}


def choose(step: Step, python: Path, prefix: Path) -> tuple[str, ...]:
    """The names of those libraries in `prefix` with which the Python's own modules still work."""
    chosen: list[str] = []
    for module, patterns in _LOADED_BY.items():
        names = [path.name for path in under(prefix / "lib", *patterns)]
        trial = f"{_load(names, 'sys.argv[1]')}; import {module}"
        if step.attempt([python, "-B", "-c", trial, prefix / "lib"], env={}, cwd=Path("/")).ok:
            chosen += names
    return tuple(chosen)


def render(names: Sequence[str], root: str) -> str:
    """One line of Python, or nothing. `root` is an expression for the folder of a built Caffe."""
    return _load(names, f"{root} + '/.deps/libraries'") if names else ""


def _load(names: Iterable[str], folder: str) -> str:
    return "; ".join(["import ctypes, sys", *(f"ctypes.CDLL({folder} + '/{n}')" for n in names)])
