"""Makes a CAFFE_ROOT a virtual environment, which gives `import caffe` to Python layers too."""

from frameworks.caffe.supply import preloads
from frameworks.caffe.supply.dependencies import PythonKit
from gpuforge.engine.install_manifest import Symlink
from gpuforge.toolchain.python_layer import Entries, PythonLayer

# An old protobuf's C++ half shares libcaffe's libprotobuf, and would define each message again.
_PURE_PROTOBUF = (
    'import os; os.environ.setdefault("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "python")'
)


def make_layer(python: PythonKit) -> PythonLayer:
    startup = ["../../../python", *([_PURE_PROTOBUF] if python.is_old else [])]
    startup += [preloads.render(python.preloads, "sys.prefix")] if python.preloads else []
    return PythonLayer(python.version, f"bin/python{python.version.major}", startup)


def list_entries(python: PythonKit) -> Entries:
    found = make_layer(python).entries(python.executable, python.site_dirs)
    names = ["bin/python", "bin/python2.7"] if python.version.major == 2 else ["bin/python"]
    return found | dict.fromkeys(names, Symlink(f"python{python.version.major}"))
