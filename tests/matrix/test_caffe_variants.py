"""Builds of Caffe that would make CI too long."""

import re
import sys

import pytest

from gpuforge.host.pythons import PYCAFFE_MODULES
from gpuforge.nvidia import binaries
from tests.support import forks, packages
from tests.support.command import execute
from tests.support.machines import touch

_SNAPSHOT = """
import sys, caffe, numpy as np
from caffe import layers as L
n = caffe.NetSpec()
n.x = L.Input(shape={"dim": [2, 4, 9, 9]})
n.c = L.Convolution(n.x, num_output=4, group=4, kernel_size=3, stride=2, weight_filler={"type": "msra"})
n.y = L.Scale(L.BatchNorm(n.c), bias_term=True)
n.loss = L.Reduction(L.ReLU(n.y), operation=3, loss_weight=1)
open("net", "w").write(str(n.to_proto()))
open("solver", "w").write('net: "net" base_lr: 0.001 lr_policy: "fixed" snapshot_prefix: "s"')
x = np.random.default_rng(0).normal(size=(2, 4, 9, 9))
if sys.argv[1] == "train":
    solver = caffe.SGDSolver("solver")
    solver.net.blobs["x"].data[...] = x
    solver.step(5)
    solver.snapshot()
net = caffe.Net("net", caffe.TEST, weights="s_iter_5.caffemodel")
y = net.forward(x=x, blobs=["y"])["y"]
if sys.argv[1] == "train":
    np.save("y", y)
else:
    assert "caffe-stock" in caffe.__file__ and y.any()
    np.testing.assert_allclose(y, np.load("y.npy"), atol=1e-4)
"""


def test_caffes_own_suite_passes_with_our_kernels(project, row):
    count = re.search(r"All (\d+) of Caffe's own tests pass", project.run("caffe-test", "cuda=0"))[
        1
    ]
    assert int(count) > 1000
    row("CPU", f"`caffe-test` on the tuned build: {count} tests, no exception")


def test_stock_caffe_is_a_second_build_that_gives_the_same_losses(project, row):
    output = project.run("bench", "variant=both", "parity=1", "size=64", "cuda=0")
    assert "Caffe on CPU: tuned is" in output
    for name, has_ours in (("caffe", True), ("caffe-stock", False)):
        assert (b"RunOnCpu" in (project.out / name / "lib/libcaffe.so").read_bytes()) == has_ours

    touch(project.folder / "snapshot.py", _SNAPSHOT)
    project.shell("python snapshot.py train && build/caffe-stock/bin/python snapshot.py compare")
    row(
        "CPU", "`variant=both`: four runs with parity; stock Caffe loads what the tuned one trained"
    )


def test_an_old_config_and_the_users_own_python(project, row):
    python = packages.conda("python 3.9.*", *PYCAFFE_MODULES.values()) / "bin/python"
    config = "CPU_ONLY := 1\r\nUSE_OPENCV := 0\r\nUSE_LEVELDB := 0\r\nWITH_PYTHON_LAYER := 1\r\nBLAS := atlas\r\n"
    touch(project.folder / "old.config", config + "PYTHON_INCLUDE := /usr/include/python2.7\r\n")
    project.run("caffe", "caffe_config=old.config", f"python={python}")
    needed = " ".join(binaries.linkage(project.out / "caffe/lib/libcaffe.so").needed)
    assert not re.search("opencv|leveldb", needed)
    assert "libpython3.9" in needed
    script = "import caffe, sys; print(sys.version, 'Python' in caffe.layer_type_list())"
    assert re.match(r"3\.9\..* True$", project.shell(f'python -c "{script}"'), re.S)
    row("CPU", "`caffe_config=` without OpenCV and LevelDB, and `python=` naming a Python 3.9")


def test_a_users_venv_may_import_ssl_and_scipy_before_caffe(project, row):
    python = project.folder / "venv/bin/python"
    execute([sys.executable, "-m", "venv", python.parents[1]])
    execute([python, "-m", "pip", "install", *PYCAFFE_MODULES.values()])
    project.run("caffe", "cuda=0", "deps=conda", f"python={python}")
    for modules in ("ssl, scipy.sparse, caffe", "caffe, ssl, scipy.sparse"):
        assert project.shell(f"python -c 'import {modules}; print(caffe.TEST)'") == "1\n"
    row("CPU", "pycaffe for a venv of the user's, whose OpenSSL is the system's")


def test_a_fork_with_old_cuda_code_and_no_nccl_block(project, row):
    source = forks.with_old_cuda(project.folder / "fork")
    output = project.run(
        "caffe", f"caffe_src={source}", "nccl=1", "cudnn=1", "cuda=13", "arch=7.5", "pycaffe=0"
    )
    assert "Fixed: the Makefile has lost its USE_NCCL block" in output
    assert len(re.findall(r"Fixed: .*old\.cu", output)) == 4
    assert re.search(r"warning\[old-warps\].*\n.*old\.cu", output)
    assert "Fixed: cuDNN removed or changed calls that Caffe makes (cudnn.hpp)" in output
    assert "libnccl_caffe.so.2" in binaries.linkage(project.out / "caffe/lib/libcaffe.so").needed
    row("sm_75", "CUDA 13 and cuDNN 9 under a fork with cuDNN 4's calls and no USE_NCCL block")


@pytest.mark.parametrize("python", ["3.7", "3.8"])
def test_pycaffe_for_the_pythons_of_old_projects(project, row, python):
    project.run("caffe", "cuda=0", "opencv=0", f"python={python}")
    touch(project.folder / "snapshot.py", _SNAPSHOT)
    assert project.shell("python -V; python snapshot.py train").startswith(f"Python {python}.")
    assert (project.folder / "s_iter_5.caffemodel").exists()
    row("CPU", f"pycaffe for Python {python} trains a net")
