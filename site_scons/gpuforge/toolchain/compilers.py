"""The compilers that a plan chose, at exact versions and paths."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from gpuforge.base import files, process
from gpuforge.base.paths import make_plain
from gpuforge.cache import conda, offline
from gpuforge.cache.context import Context
from gpuforge.cache.store import Cache
from gpuforge.host.machine import under, version_in
from gpuforge.plan.model import Cuda, Cudnn, Gcc
from gpuforge.toolchain import cuda as nvidia
from gpuforge.toolchain import cudnn_parts, link_farms

_PACKAGES = {"find": "findutils", "xargs": "findutils", "grep": "grep", "sed": "sed", "awk": "gawk"}


@dataclass(frozen=True)
class Toolchain:
    compiler: Path
    compiler_version: Version
    compiler_stamp: str | None
    tool_dirs: tuple[Path, ...] = ()
    runtime_dir: Path | None = None
    """Holds the libstdc++ that a supplied compiler's output needs."""
    cuda_dir: Path | None = None
    cuda_version: Version | None = None

    @property
    def for_nvcc(self) -> tuple[object, ...]:
        """What nvcc's output depends on. Unlike `cuda_dir`, it does not change with cuDNN."""
        parts = ("bin/nvcc", "lib64/libcudart_static.a") if self.cuda_dir else ()
        stamps = (files.stamp(Path(str(self.cuda_dir), part)) for part in parts)
        return self.compiler, self.compiler_stamp, self.cuda_version, *stamps

    @property
    def nvcc_flags(self) -> list[str]:
        """nvcc 13 hides a kernel from other files and libraries, where older code launches it."""
        if self.cuda_version is None or self.cuda_version.major < 13:
            return []
        return ["-static-global-template-stub=false", "-device-entity-has-hidden-visibility=false"]

    def has(self, link: str) -> bool:
        """Whether its CUDA has this library."""
        return bool(self.cuda_dir and under(self.cuda_dir, f"lib64/lib{link}.so"))

    def environment(self, *tool_dirs: Path) -> dict[str, str]:
        return process.clean_environment(*map(make_plain, (*tool_dirs, *self.tool_dirs)))


def provide(context: Context, gcc: Gcc, cuda: Cuda | None, cudnn: Cudnn | None = None) -> Toolchain:
    cache = context.cache
    toolchain = _compiler(cache, gcc)
    if cuda is None:
        return toolchain
    beside = nvidia.provide_cudnn(cache, cudnn, cuda.version) if cudnn else None
    view = link_farms.link_toolkit(cache, _toolkit(cache, cuda, cudnn), beside)
    runtime = [make_plain(toolchain.runtime_dir)] if toolchain.runtime_dir else []
    cudnn_parts.check(context, make_plain(view) / "lib64", runtime)
    return replace(toolchain, cuda_dir=view, cuda_version=cuda.version)


def survey(context: Context, gcc: Gcc, cuda: Cuda | None, cudnn: Cudnn | None = None) -> None:
    cache = context.cache
    offline.survey(
        [
            lambda: _compiler(cache, gcc),
            lambda: cuda and _toolkit(cache, cuda, cudnn),
            lambda: cuda and cudnn and nvidia.provide_cudnn(cache, cudnn, cuda.version),
        ]
    )


def _toolkit(cache: Cache, cuda: Cuda, cudnn: Cudnn | None) -> list[nvidia.ToolkitPart]:
    pieces = nvidia.provide_toolkit(cache, cuda)
    return pieces + (nvidia.provide_nvrtc(cache, cudnn, cuda.version, pieces) if cudnn else [])


def _compiler(cache: Cache, gcc: Gcc) -> Toolchain:
    if found := gcc.installed:
        path = found.path
        if "g++" not in path.name:  # Old Makefiles refuse any other name, such as c++.
            path = link_farms.make_links(cache, {"bin/g++": path}) / "bin/g++"
        return Toolchain(path, found.version, found.stamp, _lacking_tools(cache, with_make=True))
    prefix = _conda_compiler(cache, gcc.version.major)
    path = under(prefix, "bin/*-conda*-g++")[0]
    version = version_in(cache.step.run([path, "-dumpfullversion"])) or gcc.version
    tool_dirs = (prefix / "bin", *_lacking_tools(cache, with_make=False))
    return Toolchain(path, version, None, tool_dirs, prefix / "lib")


def _lacking_tools(cache: Cache, *, with_make: bool) -> tuple[Path, ...]:
    """A folder with what Makefiles call and this server lacks."""
    path = os.pathsep.join(process.SYSTEM_PATH)
    lacking = {name: of for name, of in _PACKAGES.items() if not shutil.which(name, path=path)}
    # Before 4.2, make takes the job budget's pipe for broken, since it does not block.
    version = version_in(process.ask(["make", "--version"]).output) if with_make else None
    if with_make and (version is None or version < Version("4.2")):
        lacking["make"] = "make"
    if not lacking:
        return ()
    prefix = conda.provide_environment(
        cache, "tools", ", ".join(lacking), sorted({*lacking.values()})
    )
    links = {f"bin/{name}": prefix / "bin" / name for name in lacking}
    return (link_farms.make_links(cache, links) / "bin",)


def _conda_compiler(cache: Cache, major: int) -> Path:
    def finish(prefix: Path) -> None:
        files.link(prefix / "bin/ar", under(prefix, "bin/*-conda*-ar")[0].name)
        # This compiler would write its own folder into every RPATH, unquoted.
        for specs in under(prefix, "lib/gcc/*/*/specs"):
            files.write(specs, files.read_text(specs).replace(f"-rpath {prefix}/lib", ""))

    arch = {"x86_64": "linux-64"}.get(cache.system.machine, f"linux-{cache.system.machine}")
    specs = [f"gxx_impl_{arch} {major}.*", f"sysroot_{arch} 2.17.*", "make"]
    return conda.provide_environment(cache, f"gcc{major}", f"gcc {major}", specs, finish)
