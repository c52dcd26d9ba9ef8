"""Bundles that hold Python 2, cuDNN, or TensorFlow's CUDA libraries."""

import json
import shutil

import pytest
from packaging.version import Version

from tests.emulator.server import Server
from tests.support import machines
from tests.support.bundles import ARCHIVE, divide_in_a_python_layer, list_runs, on_a_server, unpack

LIST_MAPPED = 'print("".join(set(line[line.find("/"):] for line in open("/proc/self/maps"))))'


@pytest.fixture
def pack(project):
    """Builds and unpacks a bundle. Its gigabytes are deleted afterwards."""
    server = project.folder / "server"

    def packed(*arguments):
        project.run("bundle", *arguments, CUDA_VISIBLE_DEVICES="")
        top = unpack(project, server)
        (project.out / ARCHIVE).unlink()
        return top

    yield packed
    shutil.rmtree(server, ignore_errors=True)


def list_loaded(top, python, code):
    """The names of the files of the bundle that are in memory once the code has run."""
    machines.touch(top.parent / "load.py", f"import ctypes\n{code}\n{LIST_MAPPED}")
    lines = on_a_server(top, f". ./activate; {python} ~/load.py").splitlines()
    return {
        line.rpartition("/")[2].partition(".")[0] for line in lines if line.startswith(str(top))
    }


def test_python_2_travels_for_both_frameworks(pack, project, row):
    needs = machines.touch(project.folder / "needs.txt", "easydict==1.9")
    top = pack("caffe", "tf-ops", "python=2.7", "tf=1.15", "cuda=0", f"requirements={needs}")
    shutil.rmtree(project.out)
    assert "Ready" in on_a_server(top, "./install")
    for folder, module in (("caffe", "caffe"), ("tf", "gpuforge_ops")):
        code = f"import {module}, easydict, sys; print sys.version"
        assert "2.7." in on_a_server(top, f"{folder}/bin/python -c '{code}'")
        assert "easydict" in on_a_server(top, f"{folder}/bin/pip list")

    assert divide_in_a_python_layer(top) == 3
    on_a_server(top, "bin/gpuforge bench size=64 steps=2 parity=1")
    assert list_runs(top) == [("caffe", 1, "ok"), ("tensorflow", 1, "ok")]
    row("CPU", "a bundle with Python 2.7: pycaffe, a Python layer, TensorFlow 1.15, and bench")


@pytest.mark.parametrize(
    ("options", "call", "parts"),
    [
        (("arch=7.5", "cuda=13"), "cudnnCnnVersionCheck", {"libcudnn_cnn", "libcudnn_ops"}),
        (("arch=3.7",), "cudnnCnnTrainVersionCheck", {"libcudnn_cnn_train", "libnvrtc"}),
    ],
    ids=["cuDNN 9", "cuDNN 8"],
)
def test_cudnn_finds_its_parts_in_a_bundle(pack, project, row, options, call, parts):
    top = pack("caffe", "cudnn=1", "nccl=0", "deps=conda", *options)
    plan = project.json("plan.json")
    emulator = shutil.copy(Server(project).emulator, top.parent)
    shutil.rmtree(project.out)
    assert "Ready" in on_a_server(top, "./install")
    assert Version(json.loads((top / "bundle.json").read_text())["glibc"]) <= Version("2.28")
    # This call makes the real cuDNN open its parts, and needs no GPU.
    code = f"assert ctypes.CDLL({str(top / 'caffe/lib/libcaffe.so')!r}).{call}() == 0"
    assert parts <= list_loaded(top, "python", code)

    machines.nvidia_smi(top.parent / "bin/nvidia-smi", [("GPU", plan["archs"][0])], "590.44")
    script = f"LD_PRELOAD={emulator} bin/gpuforge bench size=32 batch=4 steps=2"
    on_a_server(top, script, PATH=f"{top.parent}/bin:/usr/bin:/bin")
    assert list_runs(top) == [("caffe", 1, "ok")]
    row("an emulated GPU", f"a bundle with cuDNN {plan['cudnn']['version']}")


@pytest.mark.parametrize(
    ("version", "arch", "libraries"),
    [
        ("1.15", "6.1", "cudart.so.10.0 cublas.so.10.0 cufft.so.10.0 cusolver.so.10.0 cudnn.so.7"),
        ("2.14", "3.7", "cudart.so.11.0 cublas.so.11 cufft.so.10 cusolver.so.11 cudnn.so.8"),
        ("auto", "6.0", "cudart.so.12 cublas.so.12 cufft.so.11 cusolver.so.11 cudnn.so.9"),
    ],
    ids=["CUDA 10", "CUDA 11", "CUDA 12"],
)
def test_tensorflows_cuda_libraries_travel(pack, project, row, version, arch, libraries):
    top = pack("tf-ops", f"tf={version}", f"arch={arch}")
    plan = project.json("plan.json")["tensorflow"]
    shutil.rmtree(project.out)
    assert "Ready" in on_a_server(top, "./install")
    names = [f"lib{name}" for name in libraries.split()]
    names += [path.name for path in top.rglob("libcudnn_*.so.[0-9]")]
    code = f"import gpuforge_ops\nfor name in {names}: ctypes.CDLL(name)"
    assert {name.partition(".")[0] for name in names} <= list_loaded(top, "tf-python", code)

    flags = on_a_server(top, "tf/bin/python -c 'import os; print(os.environ[\"XLA_FLAGS\"])'")
    xla = flags.partition("=")[2].strip().strip('"')
    assert "NVIDIA" in on_a_server(top, f"ls {xla}/nvvm/libdevice/*.bc; {xla}/bin/ptxas --version")
    on_a_server(top, "bin/gpuforge bench cuda=0 size=32 steps=2")
    assert list_runs(top) == [("tensorflow", 1, "ok")]
    row(
        f"arch={arch}",
        f"a bundle of TensorFlow {plan['version']} with CUDA {plan['cuda']['version']}",
    )
