"""A bundle, far from the cache that it came from."""

import json

from tests.support import mounts, packages
from tests.support.command import execute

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
