"""Renders Makefile.config."""

import re
from dataclasses import dataclass
from pathlib import Path

from frameworks.caffe.plan.model import CaffePlan
from frameworks.caffe.supply.dependencies import LibraryPaths
from frameworks.caffe.supply.nccl.library import NcclInstall
from gpuforge.base import process, templates
from gpuforge.base.paths import make_plain
from gpuforge.cache.context import Context
from gpuforge.host.machine import first
from gpuforge.nvidia import cuda_extras
from gpuforge.toolchain.compilers import Toolchain

# The compiler searches these unasked, and naming /usr/include breaks its own #include_next.
_DEFAULT_DIRS = {Path("/usr/include"), Path("/usr/lib"), Path("/usr/lib64")}

# What an old Makefile, or one that is not the fork's own, does not know to link.
_SPARE_LINKS = (
    *("opencv_imgcodecs", "opencv_videoio", "opencv_video", "opencv_calib3d"),
    *("boost_filesystem", "boost_regex"),
)

# A link in .deps that only a bundle has. It serves the libraries that came from the system.
BUNDLED = "bundled"


@dataclass(frozen=True)
class Config:
    text: str
    toolchain: Toolchain
    libraries: LibraryPaths
    nccl: NcclInstall | None
    runtime_dirs: dict[str, Path]
    """Linked from the tree's .deps folder, through which the binaries find their libraries."""

    @property
    def tool_dirs(self) -> tuple[Path, ...]:
        return (*self.toolchain.tool_dirs, *self.libraries.tool_dirs)


def provide(
    _: Context,
    plan: CaffePlan,
    toolchain: Toolchain,
    libraries: LibraryPaths,
    nccl: NcclInstall | None,
) -> Config:
    return render(plan, toolchain, libraries, nccl)


def render(
    plan: CaffePlan, toolchain: Toolchain, libraries: LibraryPaths, nccl: NcclInstall | None
) -> Config:
    python = libraries.python
    own_dirs = [path for path in libraries.library_dirs if not _loader_searches(path)]
    runtime_dirs = {
        "nccl": nccl and nccl.root / "lib",
        "cuda": toolchain.cuda_dir and toolchain.cuda_dir / "lib64",
        **{f"libraries{index or ''}": path for index, path in enumerate(own_dirs)},
        "python": python and python.library_dir,
        "compiler": toolchain.runtime_dir,
    }
    linked = {name: path for name, path in runtime_dirs.items() if path}
    # The system's protoc goes with the system's libraries.
    protoc_dirs = libraries.tool_dirs or map(Path, process.SYSTEM_PATH[:2])
    tool_dirs = map(make_plain, (*toolchain.tool_dirs, *protoc_dirs))
    extras = plan.cuda.extras if plan.cuda else ()
    extra_links = [link for name in extras for link in cuda_extras.load()[name].links]
    text = templates.render(
        "caffe/Makefile.config",
        plan=plan,
        features=plan.features,
        toolchain=toolchain,
        nccl=nccl,
        python=python,
        plain=make_plain,
        compiler=make_plain(toolchain.compiler),
        path=":".join(map(str, tool_dirs)),
        include_dirs=[
            make_plain(path) for path in libraries.include_dirs if path not in _DEFAULT_DIRS
        ],
        library_dirs=[make_plain(path) for path in own_dirs],
        runtime_names=[*linked, BUNDLED],
        has_imgcodecs=libraries.has("opencv_imgcodecs"),
        links=[
            name for name in plan.features.links if not _is_replaced(name, toolchain, libraries)
        ],
        spare_links=[*filter(libraries.has, _SPARE_LINKS), *filter(toolchain.has, extra_links)],
        standard=_standard(toolchain, libraries),
        flags=_library_flags(toolchain, libraries),
    )
    return Config(text, toolchain, libraries, nccl, linked)


def _is_replaced(link: str, toolchain: Toolchain, libraries: LibraryPaths) -> bool:
    """Old configs name the Python, Boost, HDF5, OpenCV and NPP of their own machine."""
    if link.startswith("npp"):
        return not toolchain.has(link)
    names_python = re.match(r"(boost_)?python", link)
    return bool(
        names_python or (re.match(r"boost_|hdf5|opencv_", link) and not libraries.has(link))
    )


def _loader_searches(folder: Path) -> bool:
    return folder in _DEFAULT_DIRS or (folder.parent in _DEFAULT_DIRS and "linux" in folder.name)


def _standard(toolchain: Toolchain, libraries: LibraryPaths) -> int:
    """The oldest that the libraries allow, since forks use what C++17 removed."""
    cuda = toolchain.cuda_version.major if toolchain.cuda_version else None
    if (cuda and cuda >= 13) or "absl/" in libraries.header("google/protobuf/message.h"):
        return 17
    return 11 if toolchain.compiler_version.major < 5 or (cuda and cuda < 9) else 14


def _library_flags(toolchain: Toolchain, libraries: LibraryPaths) -> list[str]:
    flags = ["-DBOOST_BIND_GLOBAL_PLACEHOLDERS"]
    if first(libraries.include_dirs, "glog/export.h") and first(
        libraries.include_dirs, "glog/flags.h"
    ):
        flags.append("-DGLOG_USE_GLOG_EXPORT")  # glog 0.7 refuses to be included without it.
    if toolchain.cuda_version and toolchain.cuda_version.major < 8:
        flags.append("-D_FORCE_INLINES")  # nvcc 7 trips on the memcpy of glibc 2.23 and later.
    return flags
