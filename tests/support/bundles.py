"""A bundle, far from the cache that it came from."""

import json
import re

from tests.support import mounts, packages
from tests.support.command import execute
from tests.support.machines import touch

ARCHIVE = "gpuforge-bundle.tar.gz"


def unpack(project, folder):
    folder.mkdir()
    execute(["tar", "-xzf", project.out / ARCHIVE], cwd=folder)
    (top,) = folder.iterdir()
    return top


def on_a_server(top, script, ok=True, **env):
    """With no network, an empty environment, and nothing where the cache was."""
    command = [*mounts.isolated(packages.CACHE), "sh", "-ec", script]
    return execute(command, ok, cwd=top, env={"PATH": "/usr/bin:/bin", "HOME": top.parent, **env})


def list_runs(top):
    runs = json.loads((top / "bench/results.json").read_text())["runs"]
    return [(run["framework"], run["replicas"], run["status"]) for run in runs]


def divide_in_a_python_layer(top):
    """What a layer in the `caffe` tool makes of 7 / 2, which tells its Python."""
    layer = """import caffe
class Loss(caffe.Layer):
    def setup(self, bottom, top): pass
    def reshape(self, bottom, top): top[0].reshape(1)
    def forward(self, bottom, top): top[0].data[0] = 7 / 2
"""
    touch(top.parent / "mine.py", layer)
    net = (
        'layer { name: "l" type: "Python" top: "l" python_param { module: "mine" layer: "Loss" } }'
    )
    solver = f'net_param {{ {net} }} base_lr: 0 lr_policy: "fixed" max_iter: 1 display: 1 solver_mode: CPU snapshot_after_train: false'
    touch(top.parent / "solver.prototxt", solver)
    script = ". ./activate; cd; PYTHONPATH=. caffe train --solver=solver.prototxt"
    return float(re.search(r": l = (\S+)", on_a_server(top, script, LANG="C.UTF-8"))[1])
