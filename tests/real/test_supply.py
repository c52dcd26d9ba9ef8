"""Locks, an interpreter of the user's, cleaning up, and being stopped."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from tests.support import machines
from tests.support.processes import running, wait_until


def test_a_lock_gives_the_very_same_packages(cpu, project):
    lock = cpu.json("lock.json")
    older = "six ==1.16.0"
    packages = lock["packages"]["pycaffe3.13"]
    packages[:] = [older if name.startswith("six ") else name for name in packages]
    wheels = next(pins for name, pins in lock["packages"].items() if name.endswith("-wheels"))
    wheels[:] = ["six==1.16.0" if name.startswith("six==") else name for name in wheels]
    machines.touch(project.folder / "first.json", json.dumps(lock))

    project.run("caffe-config", "tf", "lock=first.json")

    second = project.json("lock.json")
    (six,) = (name for name in second["packages"]["pycaffe3.13"] if name.startswith("six "))
    assert six.startswith(older)
    packages[packages.index(older)] = six
    assert second == lock


def test_a_tensorflow_that_cannot_see_the_gpus_is_an_error(cpu, project):
    machines.nvidia_smi(project.folder / "bin/nvidia-smi", [("Tesla T4", "7.5")], "550.54.14")
    env = {"PATH": f"{project.folder}/bin:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "0"}
    output = project.run("tf", f"tf_python={cpu.out}/tf/bin/python", ok=False, **env)
    assert "error[tf-sees-no-gpu]" in output
    assert project.json("plan.json")["tensorflow"]["origin"] == "user"


def test_cleaning_removes_what_was_built_and_nothing_else(cpu, project):
    project.run("bench", "size=32", "frameworks=caffe")
    theirs = [
        machines.touch(project.out / name)
        for name in ("notes.txt", "caffe/data/mine.lmdb", "logs/mine.log")
    ]
    project.run("-c")
    left = {
        path
        for path in project.out.rglob("*")
        if not path.is_dir() and ".gpuforge" not in path.parts
    }
    results = {path for path in left if "bench" in path.parts}
    assert project.out / "bench/results.json" in results
    assert left - results == {*theirs, project.out / "lock.json"}
    project.run("caffe")
    assert (project.out / "caffe/bin/caffe").exists()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_benchmark_leaves_no_process_behind(cpu, how):
    program = str(cpu.out / "caffe/bin/caffe")
    child = cpu.start("bench", "size=32", "frameworks=caffe", "steps=99999")
    wait_until(lambda: running(program + "\0train\0--solver=/"), 120)
    child.send_signal(how)
    output = child.communicate(timeout=30)[0]
    assert child.returncode != 0
    assert "Traceback" not in output
    wait_until(lambda: not running(program), 10)


def test_edits_survive_a_deleted_file_comes_back_and_the_lock_is_of_what_was_built(cpu, project):
    project.run("caffe")
    lock, root = project.json("lock.json"), project.out / "caffe"
    edited = [root / "examples/mnist/lenet_solver.prototxt", root / "python/caffe/pycaffe.py"]
    for path in edited:
        path.write_text(path.read_text() + "# mine\n")
    (root / "python/caffe/io.py").unlink()
    assert "pycaffe.py.yours" in project.run("caffe")
    assert (root / "python/caffe/io.py").exists()

    for change in ("opencv=0", "pycaffe=0", "nccl=1", "unity=0"):
        assert "Building Caffe" in project.run("-n", "caffe", change)
    named = re.findall(r"(?m)^[A-Z].*", project.run("-n", "caffe-config", "opencv=0"))
    taken = re.findall(r"(?m)^(\S.*) \.\.\.$", project.run("caffe-config", "opencv=0"))
    assert sorted(named) == sorted(taken)
    assert project.json("lock.json") == lock
    project.run("-c")
    assert all("# mine" in path.read_text() for path in (edited[0], Path(f"{edited[1]}.yours")))
