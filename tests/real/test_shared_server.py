"""One build, and the ways in which a server's other users reach it."""

import os
import re

import pytest

from tests.support import mounts, packages
from tests.support.command import execute

CELL = """
import sys
from jupyter_client.manager import run_kernel
with run_kernel(kernel_name=sys.argv[1]) as kernel:
    reply = kernel.execute_interactive(sys.argv[2], timeout=120)
sys.exit(reply["content"]["status"] != "ok")
"""


def test_a_second_user_downloads_and_compiles_nothing(cpu, project):
    own = {
        "XDG_CACHE_HOME": str(project.folder / "own"),
        "GPUFORGE_SHARED_CACHE": str(packages.CACHE),
    }
    output = project.run("caffe", "tf", under=mounts.read_only(packages.CACHE, "--net"), **own)
    assert "Taking the build in" in output
    assert int(execute(["du", "-sm", project.folder]).split()[0]) < 50
    project.shell("caffe --version; python -c 'import caffe'; tf-python -m pip show -q tensorflow")


def test_doctor_and_caffe_work_from_a_folder_that_cannot_be_written(cpu):
    locked = mounts.read_only(cpu.out)
    assert "glibc" in cpu.run("doctor", under=locked)
    script = ". build/activate; caffe --version; python -c 'import caffe'"
    execute([*locked, "sh", "-ec", script], cwd=cpu.folder)


@pytest.mark.matrix
def test_a_cell_runs_in_each_jupyter_kernel(project):
    data = {"JUPYTER_DATA_DIR": str(project.folder / "jupyter")}
    names = dict(
        re.findall(r"(gpuforge-(\w+)-\S+):", project.run("caffe", "tf", "jupyter", **data))
    )
    cells = {
        "caffe": "import caffe; print(len(caffe.layer_type_list()) > 50)",
        "tf": "import tensorflow as tf; print(int(tf.add(1, 2)) == 3)",
    }
    assert sorted(names.values()) == sorted(cells)
    python = packages.conda("jupyter_client") / "bin/python"
    for name, folder in names.items():
        assert "True" in execute(
            [python, "-c", CELL, name, cells[folder]], env={**os.environ, **data}
        )
    project.run("-c")
    assert not list(project.folder.glob("jupyter/kernels/*"))
