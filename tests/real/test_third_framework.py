"""A framework is one folder: adding it takes no edit to the core."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from tests.support import checkout
from tests.support.command import Project, execute, scons_of
from tests.support.machines import touch


def test_it_is_planned_built_benchmarked_and_bundled(tmp_path):
    clone = checkout.clone(tmp_path / "clone")
    shutil.copytree(Path(__file__).parent / "tiny_framework", clone / "frameworks/tiny")
    project = Project(tmp_path / "work", {"CUDA_VISIBLE_DEVICES": ""}, scons_of(clone))

    assert "the weight that Tiny should learn" in project.run("-h")
    assert "Builds: Caffe, TensorFlow ops, Tiny" in project.run("plan")
    assert "fix:   scons tiny goal=100" in project.run("tiny", "goal=101", ok=False)
    touch(project.folder / "log", "tiny: no weight")
    assert "error[tiny-lost]" in project.run("explain", "log=log")

    assert "a loss of 16" in project.run("tiny", "goal=4")
    assert "..." not in project.run("tiny")
    for folder in (project.out, tmp_path, tmp_path / "elsewhere"):
        assert "..." not in replace(project, folder=folder).run("tiny", f"out={project.out}")
    assert project.shell("tiny 1").endswith(" 16\n")
    assert project.json("lock.json")["parts"]["tiny"]["version"]
    assert "Tiny       tuned" in project.run("bench", "frameworks=tiny", "size=32", "goal=5")
    assert project.json("bench/results.json")["runs"][0]["first_loss"] == 25

    project.run("bundle")
    execute(["tar", "-xzf", project.out / "gpuforge-bundle.tar.gz"], cwd=tmp_path)
    top, env = tmp_path / "gpuforge-bundle", {"PATH": "/usr/bin:/bin", "HOME": tmp_path}
    assert "a loss of 25" in execute([top / "install"], cwd=top, env=env)
    execute([top / "bin/gpuforge", "bench", "size=32"], cwd=top, env=env)
    (run,) = json.loads((top / "bench/results.json").read_text())["runs"]
    assert (run["framework"], run["status"]) == ("tiny", "ok")
    assert execute(["git", "status", "--porcelain"], cwd=clone) == "?? frameworks/tiny/\n"
