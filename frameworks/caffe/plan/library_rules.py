"""Chooses Caffe's libraries, compiler and Python: all the system's, or all conda-forge's."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from frameworks.caffe.plan.model import CaffeSources, Features, Libraries
from gpuforge.base import versions
from gpuforge.base.findings import FatalError, Finding, error, note, warning
from gpuforge.host.libraries import specs
from gpuforge.host.model import Python
from gpuforge.host.pythons import PYCAFFE_MODULES
from gpuforge.plan import packages
from gpuforge.plan.context import PlanContext
from gpuforge.plan.model import Cuda, Gcc, Interpreter
from gpuforge.plan.rules import compiler
from gpuforge.plan.rules.compiler import GccRange

CONDA_PYTHON = Version("3.13")
# Those for which conda-forge has one of the pinned releases of Boost.Python.
_CONDA_PYTHONS = (Version("2.7"), *(Version(f"3.{minor}") for minor in range(6, 14)))
_FIRST_WITH_NEW_STRING_ABI = Version("5")


@dataclass(frozen=True)
class Dependencies:
    libraries: Libraries
    compiler: Gcc
    python: Interpreter | None


def choose(
    context: PlanContext, cuda: Cuda | None, features: Features, most_gcc: int | None
) -> Dependencies:
    allowed = compiler.find_range(cuda, cautious=context.options.cxx is None)
    if most_gcc:
        allowed = allowed.at_most(most_gcc, "this NCCL")
    names = _needed(context, features)
    named = compiler.find_named(context, allowed)
    gcc = named or compiler.find_installed(context, allowed)
    python = _system_python(context) if features.pycaffe else None
    present = {library.name for library in context.host.libraries}
    found_parts = {"compiler": bool(context.host.compilers)}
    found_parts |= {name: name in present for name in names}
    found_parts["pycaffe"] = bool(python) or not features.pycaffe
    missing = [name for name, is_there in found_parts.items() if not is_there]
    mismatch = _abi_mismatch(context, gcc) if gcc else None

    deps = context.options.deps
    supplies_python = isinstance(context.options.python, Version)
    clash = None if named else compiler.clash_with_glibc(context, cuda)
    is_unfit = missing or not gcc or mismatch or clash
    if deps != "system" and (deps == "conda" or supplies_python or is_unfit):
        reason = f"the system lacks {', '.join(missing)}" if missing else "no installed gcc suits"
        reason = clash or reason
        reason = "they go with the supplied Python" if supplies_python else reason
        reason = "deps=conda" if deps == "conda" else reason
        if choice := _from_conda(context, features, names, named, allowed, reason):
            if missing and deps == "auto" and not (supplies_python or clash):
                fix = "to use the system's instead: " + packages.install_line(
                    context.host.system, missing
                )
                context.remark(
                    note("libraries-supplied", f"{reason}; conda-forge supplies them", fix)
                )
            return choice
        if deps == "conda":
            limit = f"cxx= names gcc {named.version}" if named else str(allowed)
            message = f"conda-forge's libraries need gcc {compiler.OLDEST_IN_CONDA}, and {limit}"
            raise FatalError(error("gcc-too-old", message, context.retry(deps="system")))

    if supplies_python and not python:
        version = context.options.python
        message = f"Python {version} is supplied only with conda-forge's libraries and gcc"
        newer_cuda = {} if compiler.from_conda(allowed, "") else {"cuda": "11.8"}
        fix = context.retry(deps="conda", cxx="auto", **newer_cuda)
        fix += f"\nor name one that is installed: {context.retry(python='PATH')}"
        raise FatalError(error("python-unsuitable", message, fix))
    if gcc is None and context.host.compilers:
        raise FatalError(_no_compiler(context, allowed))
    if mismatch:
        context.blocks_compiling(mismatch)
    if missing:
        fix = packages.install_line(context.host.system, missing)
        if deps == "system":
            fix += f"\nor without root: {context.retry(deps='conda')}"
        finding = error("libraries-missing", f"the system lacks {', '.join(missing)}", fix)
        if deps == "system" or gcc is None:
            raise FatalError(finding)
        context.blocks_compiling(finding)
    assert gcc
    found = tuple(library for library in context.host.libraries if library.name in names)
    why = f"conda-forge's are too new for gcc {gcc.version}" if missing else "all are installed"
    return Dependencies(Libraries("system", why, names, found), gcc, python)


def _needed(context: PlanContext, features: Features) -> tuple[str, ...]:
    on = {"core", *(name for name in ("opencv", "lmdb", "leveldb") if getattr(features, name))}
    linked = {*context.sources.of(CaffeSources).caffe.links, *features.links}
    return tuple(
        spec.name
        for spec in specs()
        if spec.feature in on or (spec.feature == "linked" and linked & set(spec.links))
    )


def _named_python(context: PlanContext) -> Python | None:
    path = context.options.python
    if not isinstance(path, Path):
        return None
    python = context.host.python(path)
    if python is None:
        message = f"python={path} does not run as a Python interpreter"
        raise FatalError(error("python-unsuitable", message, context.retry(python="auto")))
    if not python.boost_python:
        _check_boost_python(context, python.version)
    if lacking := [name for name in PYCAFFE_MODULES.values() if name not in python.modules]:
        message = f"pycaffe imports {', '.join(lacking)}, which {path} lacks"
        series = versions.series(python.version)
        fix = context.retry(python=_nearest_supplied(series))
        if python.can_pip_install:
            install = shlex.join([str(path), "-m", "pip", "install", *lacking])
            fix = f"{install}\nor have one supplied: {fix}"
        else:
            message += ", and it has no pip that may install them"
        raise FatalError(error("python-unsuitable", message, fix))
    if not _can_be_embedded(python):
        message = f"{path} lacks Python.h, NumPy's headers or a shared libpython"
        fix = f"install its development package, or: {context.retry(python='auto')}"
        raise FatalError(error("python-headers-missing", message, fix))
    return python


def _can_be_embedded(python: Python) -> bool:
    return bool(python.include_dir and python.numpy_include_dir and python.library)


def _system_python(context: PlanContext) -> Interpreter | None:
    if named := _named_python(context):
        why = f"python= names {named.path}"
        return Interpreter(named.version, "user", why, named) if named.boost_python else None
    asked = context.options.python
    for python in context.host.pythons:
        if asked not in (None, versions.series(python.version)):
            continue
        complete = set(PYCAFFE_MODULES.values()) <= python.modules.keys()
        if python.is_system and complete and python.boost_python and _can_be_embedded(python):
            return Interpreter(python.version, "system", "it has all that pycaffe imports", python)
    return None


def _from_conda(
    context: PlanContext,
    features: Features,
    names: tuple[str, ...],
    named: Gcc | None,
    allowed: GccRange,
    reason: str,
) -> Dependencies | None:
    gcc = named or compiler.from_conda(allowed, "it goes with conda-forge's libraries")
    if gcc is None or gcc.version.major < compiler.OLDEST_IN_CONDA:
        return None
    if named:
        message = "cxx= is used with conda-forge's libraries, which another compiler built"
        context.remark(
            warning("mixed-origins", message, f"if linking fails: {context.retry(cxx='auto')}")
        )
    python = _conda_python(context) if features.pycaffe else None
    return Dependencies(Libraries("conda", reason, names), gcc, python)


def _conda_python(context: PlanContext) -> Interpreter:
    asked = context.options.python
    if isinstance(asked, Version):
        _check_boost_python(context, asked)
        return Interpreter(asked, "conda", context.request.reasons.get("python", f"python={asked}"))
    if named := _named_python(context):
        _check_boost_python(context, named.version)
        return Interpreter(named.version, "user", f"python= names {named.path}", named)
    return Interpreter(CONDA_PYTHON, "conda", "the newest that the pinned Boost.Python serves")


def _check_boost_python(context: PlanContext, version: Version) -> None:
    if versions.series(version) not in _CONDA_PYTHONS:
        served = f"2.7, and {_CONDA_PYTHONS[1]} to {_CONDA_PYTHONS[-1]}"
        message = f"Boost.Python is supplied for Python {served}, not {version}"
        fix = context.retry(python=_nearest_supplied(versions.series(version)))
        raise FatalError(error("boost-mismatch", message, fix))


def _nearest_supplied(series: Version) -> Version:
    return next((one for one in _CONDA_PYTHONS if one >= series), CONDA_PYTHON)


def _abi_mismatch(context: PlanContext, gcc: Gcc) -> Finding | None:
    """gcc 4 beside a distribution that gcc 5 or later built."""
    defaults = [found for found in context.host.compilers if str(found.path) == "/usr/bin/g++"]
    if gcc.version >= _FIRST_WITH_NEW_STRING_ABI or not defaults:
        return None
    if defaults[0].version < _FIRST_WITH_NEW_STRING_ABI:
        return None
    message = (
        f"gcc {gcc.version} has the old std::string, and this system's libraries, "
        f"built by gcc {defaults[0].version}, have the new one"
    )
    return error("cxx-abi-mismatch", message, f"install g++-5, then: {context.retry(cxx='g++-5')}")


def _no_compiler(context: PlanContext, allowed: GccRange) -> Finding:
    if compiler.from_conda(allowed, ""):
        fix = context.retry(deps="conda")
    else:
        fix = f"install g++ {allowed.newest}, or use a newer CUDA: {context.retry(cuda='11.8')}"
    return compiler.explain_misfit(
        context, allowed, context.host.compilers[0], "the system has", fix
    )
