"""Caffe in a bundle. Its binaries are not changed: only the links that lead to their libraries."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from frameworks.caffe.checks import smoke
from frameworks.caffe.compile.model import CaffeBuild
from frameworks.caffe.install import venv
from frameworks.caffe.supply import makefile_config
from gpuforge.cache.context import Context
from gpuforge.export.bundle.contents import LIBRARIES, BundleContents
from gpuforge.export.bundle.licences import Package
from gpuforge.host.machine import under
from gpuforge.project.offer import PythonEnv

_PYTHON = "runtime/pycaffe"


@dataclass(frozen=True)
class CaffeInBundle:
    configured: makefile_config.Config
    builds: Sequence[CaffeBuild]
    link_checker: Path | None
    tools: PythonEnv | None
    """Never read. As an input, it makes the bundle wait until the user's packages are installed."""

    def add_to(self, contents: BundleContents) -> None:
        configured, link_checker = self.configured, self.link_checker
        contents.packages.append(Package("Caffe", "", "BSD-2-Clause; see `caffe/LICENSE`"))
        for built in self.builds:
            name = built.root.name
            contents.add_built(name)
            contents.add_receipt(name)
            binaries = under(built.root, "build/tools/*.bin", "lib/*.so", "python/caffe/*.so")
            contents.add_libraries_of(binaries)
            for link in (*configured.runtime_dirs, makefile_config.BUNDLED):
                contents.link(f"{name}/.deps/{link}", LIBRARIES)
            if python := configured.libraries.python:
                contents.add_layer(name, venv.make_layer(python), _PYTHON)
        if python := configured.libraries.python:
            contents.add_environment(python.executable.parents[1], _PYTHON)
        if (cuda := configured.runtime_dirs.get("cuda")) and under(cuda, "libcudnn.so*"):
            _add_cudnns_parts(contents, cuda, list(configured.runtime_dirs.values()))
        if link_checker:
            contents.add_receipt("nccl-link-check")
            name = str(link_checker.relative_to(contents.context.out.root))
            contents.entries[name] = link_checker
            contents.add_libraries_of([link_checker])
            contents.link(str(Path(name).with_name("nccl")), LIBRARIES)


def check(context: Context, built: CaffeBuild, has_python: bool) -> None:
    smoke.check_runs(context, built.root, built.root / "bin/python" if has_python else None)
    context.step.say(f"{built.root / 'bin/caffe'} {smoke.describe_checks(built.root)}")


def _add_cudnns_parts(contents: BundleContents, folder: Path, runtime_dirs: Sequence[Path]) -> None:
    """From 8 on, cuDNN opens them by name when they are first used, so no loader lists them."""
    pattern = r"lib(cudnn_\w+\.so\.\d+|nvrtc\.so[\d.]*|nvrtc-builtins\.so\.\d+\.\d+)"
    parts = [path for path in under(folder, "*") if re.fullmatch(pattern, path.name)]
    for path in parts:
        contents.add_library(path.name, path)
    # With Caffe's own folders, or the system's libstdc++ would come too, and ask for its glibc.
    contents.add_libraries_of(parts, runtime_dirs)
