"""Interpreters: what pycaffe would find in each, and which TensorFlow it holds.

Nothing is imported, so this is quick and works where `import tensorflow` crashes.
"""

import ast
import re
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from packaging.version import Version

from gpuforge.base.files import read_text, stamp
from gpuforge.host.machine import Machine, distinct, first, under, version_in
from gpuforge.host.model import Python, TensorFlow

PYCAFFE_MODULES = {
    "numpy": "numpy",
    "scipy": "scipy",
    "skimage": "scikit-image",
    "google/protobuf": "protobuf",
    "six": "six",
}
# Debian's Python 2 gives /usr/local for the first place of its headers, where there are none.
_QUESTION = (
    "import sys, sysconfig as c; v = c.get_config_var; print('\\n' + repr(["
    "'%d.%d.%d' % sys.version_info[:3], sys.prefix, "
    "[c.get_paths()['include'], v('INCLUDEPY')], "
    "v('LIBDIR'), v('LDVERSION') or v('VERSION'), sys.path]))"
)
# In nvidia_tensorflow-1.15.5+nv22.12.dist-info, the version with and without its local part.
_VERSION = r"-((\d+(?:\.\d+)+)(?:\+[a-z0-9.]*\d)?)"
_PACKAGE = rf"(tensorflow(?:[-_](?:gpu|cpu|base))?|tf[-_]nightly\w*){_VERSION}"
_REPACKAGED = rf"(\w*(?:tensorflow|tf)\w*){_VERSION}"


def probe(machine: Machine, named: Iterable[Path | None]) -> tuple[Python, ...]:
    own = Path(sys.executable) if machine.root == Path("/") else None
    paths = [*named, machine.which("python3"), own, *machine.glob("usr/bin/python3")]
    with ThreadPoolExecutor() as pool:
        found = pool.map(partial(inspect, machine), distinct(filter(None, paths), str))
    return tuple(filter(None, found))


def inspect(machine: Machine, path: Path) -> Python | None:
    reply = machine.ask(path, "-E", "-c", _QUESTION)
    try:
        version, prefix, includes, libdir, abi, search = ast.literal_eval(
            reply.output.split("\n")[-2]
        )
    except (ValueError, SyntaxError, IndexError, TypeError):
        return None
    sites = [Path(entry) for entry in search if entry.endswith("-packages")]
    header = first([Path(str(folder)) for folder in includes], "Python.h")
    numpy_headers = first(sites, "numpy/*core/include/numpy/arrayobject.h")
    major, minor = Version(version).release[:2]
    boost_names = (f"{major}{minor}", f"-py{major}{minor}", "3" if major == 3 else "")
    boosts = (first(machine.library_dirs, f"libboost_python{name}.so") for name in boost_names)
    modules = {
        package: first(sites, f"{module}/__init__.py") or first(sites, f"{module}.py")
        for module, package in PYCAFFE_MODULES.items()
    }
    return Python(
        path=path,
        version=Version(version),
        include_dir=header and header.parent,
        library=first(
            [Path(str(libdir)), *under(Path(str(libdir)), "*-gnu")], f"libpython{abi}.so"
        ),
        site_dirs=tuple(sites),
        modules={package: stamp(file) for package, file in modules.items() if file},
        numpy_include_dir=numpy_headers and numpy_headers.parents[1],
        boost_python=next(filter(None, boosts), None),
        tensorflow=_tensorflow(Path(prefix), sites),
        is_system=path.parent == machine.root / "usr/bin",
        can_pip_install=_can_pip_install(Path(prefix), [Path(entry) for entry in search if entry]),
    )


def _can_pip_install(prefix: Path, search: list[Path]) -> bool:
    """A distribution may keep pip out of its Python, though not out of a venv (PEP 668)."""
    is_closed = first(search, "EXTERNALLY-MANAGED") and not under(prefix, "pyvenv.cfg")
    return bool(first(search, "pip")) and not is_closed


def _tensorflow(prefix: Path, sites: list[Path]) -> TensorFlow | None:
    module = first(sites, "tensorflow_core") or first(sites, "tensorflow")
    if module is None:
        return None
    installs = {
        (found[1].replace("_", "-"), found[2]): read_text(path / "INSTALLER").strip()
        for site in sites
        for path in under(site, "*t*f*-info")
        if (found := _providing_tensorflow(path))
    }
    if not installs:
        return None
    packages = [f"{name} {version} ({tool or 'pip'})" for (name, version), tool in installs.items()]
    conda = (re.match(_PACKAGE, path.name) for path in under(prefix, "conda-meta/tensorflow*"))
    if "conda" not in installs.values():
        packages += sorted({f"tensorflow {found[3]} (conda)" for found in conda if found})

    build = read_text(module / "python/platform/build_info.py")
    cuda_build = re.search(r"is_cuda_build'?\W+(True|False)", build)
    cudnn = re.search(r"cudnn_version(?:_number)?'?\W+(?:64_)?(\d+(?:\.\d+)*)", build)
    settings = read_text(module / "include/third_party/gpus/cuda/cuda_config.h")
    cuda = re.search(r"cuda_version(?:_number)?\W+(\d+\.\d+)", build + settings, re.I)
    beside = [p for site in sites for p in under(site, "nvidia_cudnn_cu*-info")]
    beside += under(prefix, "conda-meta/cudnn-*")
    keras = first(sites, "[kK]eras-[0-9]*-info")
    wheels = [folder for site in sites for folder in under(site, "nvidia/*/lib")]
    return TensorFlow(
        version=max(Version(version.partition("+")[0]) for _, version in installs),
        packages=tuple(packages),
        cuda_build=cuda_build[1] == "True" if cuda_build else None,
        keras=version_in(keras.name) if keras else None,
        cudnn_built=Version(cudnn[1]) if cudnn else None,
        cudnn_beside=version_in(beside[0].name) if beside else None,
        library_dirs=(*wheels, *([prefix / "lib"] if under(prefix, "lib/libcudart.so*") else [])),
        cuda_built=Version(cuda[1]) if cuda else None,
    )


def _providing_tensorflow(record: Path) -> re.Match[str] | None:
    """Its vendors' builds have names of their own, which only their files tell from its add-ons."""
    if usual := re.match(_PACKAGE, record.name):
        return usual
    found = re.match(_REPACKAGED, record.name)
    core = r"^tensorflow(_core)?/python/framework/ops\.py,"
    return found if found and re.search(core, read_text(record / "RECORD"), re.M) else None
