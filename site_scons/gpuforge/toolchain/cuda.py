"""Fetches a CUDA toolkit, the parts that an installed one lacks, and cuDNN."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from gpuforge.base import files, records
from gpuforge.cache import archives, conda, debian, download, network, wheels
from gpuforge.cache.store import Cache
from gpuforge.host.machine import first, under
from gpuforge.nvidia import cuda_extras, tables
from gpuforge.plan.model import Cuda, Cudnn

_CONDA_PACKAGES = {
    "nvcc": ("cuda-nvcc-tools", "cuda-nvvm-impl", "cuda-nvcc-dev_linux-64"),
    "cudart": ("cuda-cudart-dev", "cuda-cudart-static"),
    "cccl": ("cuda-cccl_linux-64",),
    "cublas": ("libcublas-dev",),
    "curand": ("libcurand-dev",),
}
_WITH_WHEELS = Version("11.8")
_FIRST_WITH_NVRTC = Version("8.6")
# Debian's -dev package holds 3 GB of static libraries, of which only the runtime's are used.
_UNPACK_DEB = (
    'dpkg-deb --fsys-tarfile "$1" | tar -x --no-same-owner --exclude=./usr/share '
    "--exclude='libcu[bfrs][a-z]*_static*.a' --exclude='lib[lmn]*_static.a'"
)


@dataclass(frozen=True)
class ToolkitPart:
    """Somewhere that NVIDIA's files are."""

    include_dirs: Sequence[Path] = ()
    library_dirs: Sequence[Path] = ()
    nvcc: Path | None = None


def provide_toolkit(cache: Cache, cuda: Cuda) -> list[ToolkitPart]:
    pieces = _main_parts(cache, cuda)
    lacking = [name for name in cuda.extras if not _has_extra(pieces, name)]
    return pieces + [part for name in lacking if (part := _provide_extra(cache, cuda, name))]


def _has_extra(pieces: Sequence[ToolkitPart], name: str) -> bool:
    """Debian's package of headers has every part's, and none of their libraries."""
    extra = cuda_extras.load()[name]
    headers = [folder for piece in pieces for folder in piece.include_dirs]
    libraries = [folder for piece in pieces for folder in piece.library_dirs]
    return bool(first(headers, extra.header)) and all(
        first(libraries, f"lib{link}.so*") for link in extra.links[:1]
    )


def _provide_extra(cache: Cache, cuda: Cuda, name: str) -> ToolkitPart | None:
    extra, version = cuda_extras.load()[name], cuda.version
    if extra.any_version:
        return _piece(conda.provide_environment(cache, f"cuda-{name}", name, [extra.conda]))
    if version.major >= 12:  # conda-forge has no earlier ones.
        specs, what = [extra.conda, f"cuda-version {version}.*"], f"{name} of CUDA {version}"
        return _piece(conda.provide_environment(cache, f"cuda{version}-{name}", what, specs))
    return _from_wheel(cache, name) if version == _WITH_WHEELS else None


def _main_parts(cache: Cache, cuda: Cuda) -> list[ToolkitPart]:
    if kit := cuda.installed:
        pieces = [ToolkitPart(kit.include_dirs, kit.library_dirs, kit.nvcc)]
        if cuda.add and cuda.version.major >= 12:
            pieces.append(_from_conda(cache, cuda.version, cuda.add))
        return pieces
    parts = ("nvcc", *cuda.add)
    if cuda.origin == "conda":
        return [_from_conda(cache, cuda.version, parts)]
    fetch = _from_debian if cuda.origin == "debian" else _from_nvidia
    return [fetch(cache, part) for part in parts]


def provide_cudnn(cache: Cache, choice: Cudnn, cuda: Version) -> ToolkitPart:
    if (copy := choice.installed) and copy.header and copy.library:
        return ToolkitPart([copy.header.parent], [copy.library.parent])
    what = f"cuDNN {choice.version}"
    if choice.origin == "conda":
        runtime = f"cudatoolkit {cuda if cuda.major < 11 else 11}.*"
        specs = [f"cudnn {choice.version}.*", runtime]
        return _piece(conda.provide_environment(cache, f"cudnn{choice.version}", what, specs))

    def fill(folder: Path) -> None:
        size = next(b.megabytes for b in tables.cudnn_builds() if b.version == choice.version)
        cache.announce_large(what, size, "PyPI")
        wheels.unpack(cache, f"nvidia-cudnn-cu{cuda.major}=={choice.version}", folder)

    name = f"cudnn-{choice.version}-cuda{cuda.major}"
    return _piece(cache.entry("environments", name, fill) / "nvidia/cudnn")


def provide_nvrtc(
    cache: Cache, choice: Cudnn, cuda: Version, pieces: Sequence[ToolkitPart]
) -> list[ToolkitPart]:
    """Without it, cuDNN 8.6 and later abort at a convolution. CUDA 12's cuBLAS brings one."""
    has_one = any(under(f, "libnvrtc.so*") for piece in pieces for f in piece.library_dirs)
    if has_one or cuda.major != 11 or choice.version < _FIRST_WITH_NVRTC:
        return []
    return [_from_wheel(cache, "nvrtc")]


def _piece(root: Path) -> ToolkitPart:
    return ToolkitPart(
        under(root, "targets/*/include", "include"),
        under(root, "targets/*/lib", "lib/*-linux-gnu", "lib"),
        first([root], "bin/nvcc"),
    )


def _from_conda(cache: Cache, version: Version, parts: Sequence[str]) -> ToolkitPart:
    specs = [name for part in parts for name in _CONDA_PACKAGES[part]]
    specs.append(f"cuda-version {version}.*")
    what = f"{', '.join(parts)} of CUDA {version}"
    return _piece(conda.provide_environment(cache, f"cuda{version}-{'-'.join(parts)}", what, specs))


def _from_wheel(cache: Cache, name: str) -> ToolkitPart:
    extra = cuda_extras.load()[name]

    def fill(folder: Path) -> None:
        what, size = f"{name} of CUDA {_WITH_WHEELS}", f"about {extra.megabytes} MB"
        cache.announce(what, size, network.pip_origin())
        wheels.unpack(cache, extra.wheel, folder)

    folder = cache.entry("environments", f"{name}-{_WITH_WHEELS}", fill)
    return ToolkitPart(under(folder, "nvidia/*/include"), under(folder, "nvidia/*/lib"))


def _from_debian(cache: Cache, part: str) -> ToolkitPart:
    table = records.load_table("cuda11")["debian"]

    def fill(folder: Path) -> None:
        what = f"{part} of CUDA 11.8"
        cache.need_network(what)
        with cache.workspace("stores", "apt") as index:
            apt = debian.open_apt(cache.step, index, "deb", table["suite"], table["components"])
            size = sum(offer.size for offer in apt.offers("download", *table[part]))
            cache.announce_large(what, size / 1e6, "Debian")
            for stale in index.glob("*.deb"):
                stale.unlink()
            apt.fetch("download", *table[part])
            for package in index.glob("*.deb"):
                command = ["bash", "-o", "pipefail", "-c", _UNPACK_DEB, "unpack", str(package)]
                cache.step.run(command, cwd=folder)
                files.remove(package)

    return _piece(cache.entry("toolkits", f"debian-11.8-{part}", fill) / "usr")


def _from_nvidia(cache: Cache, part: str) -> ToolkitPart:
    table = records.load_table("cuda11")["nvidia"]
    row = table[part]

    def fill(folder: Path) -> None:
        cache.announce_large(f"{part} of CUDA 11.8", row["megabytes"], "NVIDIA")
        archive = folder / ".archive"
        download.fetch(cache.step, table["url"].format(**row), row["sha256"], archive)
        archives.unpack(archive, folder)
        archive.unlink()

    return _piece(archives.top_of(cache.entry("toolkits", f"nvidia-11.8-{part}", fill)))
