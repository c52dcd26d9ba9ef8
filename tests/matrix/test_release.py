"""A build folder, a cache and a bundle that each release itself made."""

import json
import re
import shutil
import sys
from dataclasses import replace

import pytest
import uv

from gpuforge.base import records
from gpuforge.base.layout import ROOT
from gpuforge.export.bundle import manifest
from tests.support.command import SCONS, Project, execute, scons_of
from tests.support.formats import holds
from tests.support.machines import touch

WORK = ("size=32", "steps=5")


@pytest.fixture(scope="module", params=["68a1bd4", "44036e4"])
def released(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    execute(["git", "-C", ROOT, "archive", "--prefix=source/", "-o", folder / "tar", request.param])
    execute(["tar", "-xf", "tar"], cwd=folder)
    # It has dependencies that today's gpuforge has dropped.
    python, wanted = folder / "venv/bin/python", folder / "source/pyproject.toml"
    execute([uv.find_uv_bin(), "venv", "--python", sys.executable, folder / "venv"])
    execute([uv.find_uv_bin(), "pip", "install", "--python", python, "-r", wanted])
    program = [python, *scons_of(folder / "source")[1:]]
    # Neither release keeps NumPy within what its TensorFlow can import.
    env = {"CUDA_VISIBLE_DEVICES": "", "UV_CONSTRAINT": str(touch(folder / "limits", "numpy<2.6"))}
    project = Project(folder / "work", env, program)
    project.run("caffe", "tf-ops", "bench", "bundle", "deps=conda", *WORK)
    shutil.copy(project.out / "lock.json", project.folder)
    project.release = request.param
    return project


def test_its_build_folder_and_cache_go_on_working_with_no_download(released, row):
    snapshot = touch(released.out / "caffe/models/mine.caffemodel", "theirs")
    current = replace(released, program=SCONS)
    output = current.run("offline=1", *WORK)
    assert "Remembered in build: deps=conda" in output
    assert [run["status"] for run in current.json("bench/results.json")["runs"]] == ["ok", "ok"]
    assert len(re.findall("TensorFlow +tuned", current.run("report", "results=build/bench"))) == 2
    current.shell("python -c 'import caffe'; tf-python -c 'import gpuforge_ops'")
    assert snapshot.read_text() == "theirs"
    row("CPU", f"the main job, offline, in a build folder and a cache that {released.release} made")


def test_its_bundle_installs_and_its_files_open(released, tmp_path, row):
    execute(["tar", "-xzf", released.out / "gpuforge-bundle.tar.gz"], cwd=tmp_path)
    top = tmp_path / "gpuforge-bundle"
    script = f"./install && bin/gpuforge bench {' '.join(WORK)}"
    execute(["sh", "-c", script], cwd=top, env={"PATH": "/usr/bin:/bin", "HOME": tmp_path})
    stored, held = json.loads((top / "bundle.json").read_text()), manifest.load(top)
    assert held.frameworks == ["caffe", "tensorflow"]
    assert holds(json.loads(records.dumps(held.plan)), stored["plan"])
    assert "batches/sec" in Project(tmp_path).run("report", f"results={top}/bench/results.json")
    shutil.rmtree(top)
    row("CPU", f"a bundle that {released.release} made installs, and its manifest and results open")


def test_its_lock_gives_a_bundle_with_the_dependencies_that_came_later(released, tmp_path, row):
    locked = json.loads((released.folder / "lock.json").read_text())["packages"]["gpuforge-wheels"]
    assert not any(line.startswith("protobuf") for line in locked)
    project = Project(tmp_path, {"CUDA_VISIBLE_DEVICES": ""})
    project.run("caffe", "bundle", f"lock={released.folder / 'lock.json'}")
    execute(["tar", "-xzf", project.out / "gpuforge-bundle.tar.gz"], cwd=tmp_path)
    log = touch(tmp_path / "log", "a.cpp:1:9: 致命错误：hdf5.h：没有那个文件或目录\n")
    assert "致命错误" in execute(
        [tmp_path / "gpuforge-bundle/bin/gpuforge", "explain", f"log={log}"]
    )
    shutil.rmtree(tmp_path / "gpuforge-bundle")
    row("CPU", f"`bundle` under a lock file that {released.release} made")
