"""Provides Caffe's libraries, and the Python that pycaffe is built for."""

import ctypes.util
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from frameworks.caffe.plan import model
from frameworks.caffe.supply import preloads
from gpuforge.base import files, records, versions
from gpuforge.base.findings import FatalError
from gpuforge.cache import conda, network, offline, wheels
from gpuforge.cache.context import Context
from gpuforge.cache.store import Cache, Pins
from gpuforge.host import libraries, pythons
from gpuforge.host.machine import Machine, first, under
from gpuforge.host.model import Python
from gpuforge.plan.model import Interpreter
from gpuforge.toolchain import link_farms

_BOOST_PYTHON = "libboost-python 1.86.*"
# The pinned Boost.Python starts at this Python. Older ones get libraries of their own time.
_FIRST_NEW_PYTHON = Version("3.9")
_OLD_LIBRARIES = {
    "boost": ["boost-cpp 1.72.*", "libxcrypt"],  # Their Python.h includes crypt.h.
    "protobuf": ["libprotobuf 3.11.*"],  # A later protoc writes modules that they cannot import.
    "hdf5": ["hdf5 1.10.* nompi*"],
    "opencv": ["libopencv 4.5.*"],
}
_OLD_BOOST_PYTHON = "boost 1.72.*"
_OLD_MODULES = ["protobuf >=3.11,<3.19", "pyyaml <6", "numpy <1.24"]
# The last with scipy.misc.imread, and with as_grey=, where that Python has them.
_OLD_MODULES_OF = {"3.6": ["scipy <1.3", "scikit-image <0.16"], "3.7": ["scipy <1.3"]}
# NumPy 1.11 is the last that takes a float as an index, as much Python 2 code gives it.
# conda-forge's modules need a later one. pycaffe runs under that too, so a project can add it.
_PYTHON2_WHEELS = (
    *("numpy==1.11.3", "scipy==1.2.3", "scikit-image==0.14.5"),
    *("matplotlib==2.2.5", "PyWavelets==1.0.3", "pillow==6.2.2"),
)


@dataclass(frozen=True)
class PythonKit:
    executable: Path
    version: Version
    include_dirs: tuple[Path, ...]
    library_dir: Path
    links: tuple[str, ...]
    site_dirs: tuple[Path, ...]
    preloads: tuple[str, ...] = ()
    """The names of those of Caffe's libraries that it must load before its own modules do."""

    @property
    def is_old(self) -> bool:
        return self.version < _FIRST_NEW_PYTHON


@dataclass(frozen=True)
class LibraryPaths:
    include_dirs: tuple[Path, ...]
    library_dirs: tuple[Path, ...]
    tool_dirs: tuple[Path, ...] = ()
    stamps: tuple[str | None, ...] = ()
    python: PythonKit | None = None

    def header(self, name: str) -> str:
        """The text of a header, for probing what this version of a library offers."""
        path = first(self.include_dirs, name)
        return files.read_text(path) if path else ""

    def has(self, link: str) -> bool:
        return first(self.library_dirs, f"lib{link}.so") is not None


def provide(context: Context, chosen: model.Libraries, python: Interpreter | None) -> LibraryPaths:
    cache, from_conda = context.cache, chosen.origin == "conda"
    found, tool_dirs, opengl_dirs = list(chosen.installed), [], []
    if from_conda:
        wanted = [spec for spec in libraries.specs() if spec.name in chosen.names]
        older = _OLD_LIBRARIES if python and python.version < _FIRST_NEW_PYTHON else {}
        specs = [name for spec in wanted for name in older.get(spec.name, spec.conda)]
        prefix = conda.provide_environment(cache, "libraries", "Caffe's libraries", specs)
        places = [prefix / "include"], [prefix / "lib"], [prefix / "bin"]
        found = list(filter(None, (libraries.locate(spec, *places) for spec in wanted)))
        tool_dirs, opengl_dirs = [prefix / "bin"], _provide_opengl(cache, prefix)
    kit = _python(cache, python, from_conda) if python else None
    if from_conda and kit and python and python.installed:
        kit = replace(kit, preloads=preloads.choose(context.step, kit.executable, prefix))
    return LibraryPaths(
        include_dirs=tuple(dict.fromkeys(library.include_dir for library in found)),
        library_dirs=(*dict.fromkeys(library.library_dir for library in found), *opengl_dirs),
        tool_dirs=tuple(tool_dirs),
        stamps=(*(library.stamp for library in found), *_module_stamps(python)),
        python=kit,
    )


def _provide_opengl(cache: Cache, prefix: Path) -> list[Path]:
    """An old OpenCV's Qt takes libGL from the system, and a server with no screen has none.

    It gets an environment of its own, since its packages conflict with those of that age.
    """
    if not under(prefix, "lib/libQt5Gui.so*") or under(prefix, "lib/libGL.so*"):
        return []
    try:
        return [conda.provide_environment(cache, "opengl", "OpenGL for OpenCV", ["libgl"]) / "lib"]
    except FatalError as stop:
        # A cache of release 44036e4 has none, and still serves a server that has its own.
        if offline.is_missing(stop) and ctypes.util.find_library("GL"):
            return []
        raise


def fetch_python(context: Context, chosen: model.Libraries, python: Interpreter | None) -> None:
    if python:
        _python(context.cache, python, chosen.origin == "conda")


def _module_stamps(choice: Interpreter | None) -> list[str | None]:
    return [choice.installed.modules.get("numpy")] if choice and choice.installed else []


def _from_conda(cache: Cache, series: Version, *, with_modules: bool) -> Path:
    is_old = series < _FIRST_NEW_PYTHON
    specs = [f"python {series}.*", _OLD_BOOST_PYTHON if is_old else _BOOST_PYTHON]
    name, what = f"pycaffe{series}", f"Python {series} for pycaffe"
    if with_modules and series.major == 2:
        return _with_wheels(cache, name, what, [*specs, "pip", "six", *_OLD_MODULES])
    if with_modules:
        specs += [*pythons.PYCAFFE_MODULES.values(), "pip", "pyyaml"]
        specs += [*_OLD_MODULES, *_OLD_MODULES_OF.get(str(series), [])] if is_old else []
    return conda.provide_environment(cache, name, what, specs)


def _with_wheels(cache: Cache, name: str, what: str, specs: list[str]) -> Path:
    def fill(prefix: Path) -> Pins:
        pins = conda.install(cache, name, what, specs, prefix)
        modules = "NumPy, SciPy and scikit-image for Python 2"
        cache.announce(modules, "about 80 MB", network.pip_origin())
        return pins | wheels.install(
            cache, f"{name}-wheels", prefix / "bin/python2", _PYTHON2_WHEELS
        )

    locked = cache.locked.get(name), cache.locked.get(f"{name}-wheels")
    try:
        key = records.digest(specs, _PYTHON2_WHEELS, *locked)
        return cache.entry("environments", f"{name}-{key}", fill)
    except FatalError as stop:
        if not offline.is_missing(stop):
            raise
        # Release 44036e4 had these same wheels, in an entry whose name leaves them out.
        return conda.provide_environment(cache, name, what, specs)


def _python(cache: Cache, choice: Interpreter, from_conda: bool) -> PythonKit:
    series = versions.series(choice.version)
    python: Python | None = choice.installed
    boost = python and python.boost_python
    if from_conda:
        prefix = _from_conda(cache, series, with_modules=python is None)
        boost = under(prefix, "lib/libboost_python*.so*")[0]
        python = python or pythons.inspect(
            Machine(environ={}), prefix / f"bin/python{series.major}"
        )
    assert python and python.library and python.include_dir and python.numpy_include_dir and boost

    # Linked apart from their neighbours, which would shadow the libraries chosen above.
    names = [library.name.partition(".so")[0] for library in (boost, python.library)]
    links = {
        f"lib/{path.name}": path
        for library in (boost, python.library)
        for real in [library.resolve()]
        for path in under(real.parent, real.name.partition(".so")[0] + ".so*")
    }
    links |= {f"lib/{names[0]}.so": boost, f"lib/{names[1]}.so": python.library}
    if from_conda and series < _FIRST_NEW_PYTHON:  # Then they came with the library.
        links |= {f"include/boost/{p.name}": p for p in under(prefix, "include/boost/python*")}
    # Debian's pyconfig.h includes the real one by way of the architecture's folder.
    for path in under(python.include_dir.parent, f"*-linux-gnu/{python.include_dir.name}"):
        links[f"include/{path.parent.name}/{path.name}"] = path
    view = link_farms.make_links(cache, links)
    return PythonKit(
        executable=python.path,
        version=python.version,
        include_dirs=(python.include_dir, python.numpy_include_dir, *under(view, "include")),
        library_dir=view / "lib",
        links=tuple(name.removeprefix("lib") for name in names),
        site_dirs=python.site_dirs,
    )
