"""Makes a CAFFE_ROOT a virtual environment.

That gives `import caffe` to bin/python and to Python layers, and pip a place outside the cache.
"""

from pathlib import Path

from frameworks.caffe.libraries import PythonKit
from gpuforge.base import templating, versions
from gpuforge.engine.install_manifest import Link, Script
from gpuforge.host.machine import under

Entries = dict[str, Path | str | Link | Script]

_PREFIX = ".deps/interpreter"
_PIP = '#!/bin/sh\nexec "$(dirname -- "$0")/python" -m pip "$@"\n'


def entries(python: PythonKit) -> Entries:
    real = python.executable.resolve()
    sites = [f"import site; site.addsitedir({_literal(python, path)})" for path in python.site_dirs]
    found: Entries = {"bin/python": Link(f"python{python.version.major}"), "bin/pip": Script(_PIP)}
    found |= _path_file(python, sites)
    if python.version.major == 2:
        return found | _for_python2(real)
    return found | {"bin/python3": Link(real), "pyvenv.cfg": _settings(python, real.parent)}


def for_bundle(python: PythonKit, prefix: str) -> Entries:
    """What differs there. `prefix` leads from the CAFFE_ROOT to the bundle's copy of the Python."""
    found = _path_file(python, [f"../../../{prefix}/{_site(python)}"])
    if python.version.major == 2:
        return found | {_PREFIX: Link(f"../{prefix}")}
    # With no home, Python finds its library from where bin/python3 leads.
    return found | {
        "bin/python3": Link(f"../{prefix}/bin/python3"),
        "pyvenv.cfg": _settings(python, None),
    }


def _for_python2(real: Path) -> Entries:
    """It has no pyvenv.cfg, and takes the folder of its real executable for its own."""
    prefix = real.parents[1]
    found: Entries = {"bin/python2": real, "bin/python2.7": Link("python2"), _PREFIX: Link(prefix)}
    for path in under(prefix, "lib*/python2.7/*", "lib/libpython2.7.so.*"):
        name = path.relative_to(prefix)
        if not path.name.endswith(("-packages", ".pyc", ".pyo")):
            found[str(name)] = Link("../" * (len(name.parts) - 1) + f"{_PREFIX}/{name}")
    found["include/python2.7"] = Link(f"../{_PREFIX}/include/python2.7")
    found["lib/python2.7/dist-packages"] = Link("site-packages")  # Debian's looks only here.
    return found


def _literal(python: PythonKit, path: Path) -> str:
    return ascii(bytes(path) if python.version.major == 2 else str(path))


def _site(python: PythonKit) -> str:
    return f"lib/python{versions.series(python.version)}/site-packages"


def _path_file(python: PythonKit, sites: list[str]) -> Entries:
    text = templating.render("caffe/gpuforge.pth", python=python, sites=sites)
    return {f"{_site(python)}/gpuforge.pth": text}


def _settings(python: PythonKit, home: Path | None) -> str:
    return templating.render("caffe/pyvenv.cfg", home=home, version=python.version)
