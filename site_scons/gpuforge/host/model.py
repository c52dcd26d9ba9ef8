"""The facts about a server, as host.json stores them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from packaging.version import Version

from gpuforge.base.findings import Finding
from gpuforge.nvidia.archs import DeviceCode


@dataclass(frozen=True)
class System:
    name: str = "Linux"
    family: tuple[str, ...] = ()
    """The distribution's id, then those that it is like."""
    kernel: str = "Linux"
    machine: str = "x86_64"
    glibc: Version | None = None
    wsl: bool = False
    debian_mirror: bool = False
    """Whether apt here knows a Debian mirror. The address is read again when it is needed."""
    cpu: str = ""
    avx: bool = True
    cores: int = 1
    megabytes: int = 0
    shm_megabytes: int | None = None


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    arch: int | None
    uuid: str = ""
    megabytes: int | None = None


@dataclass(frozen=True)
class Link:
    first: int
    second: int
    path: str
    """nvidia-smi's code, such as PIX or NV2."""
    peer_access: bool | None = None


@dataclass(frozen=True)
class Compiler:
    path: Path
    version: Version
    stamp: str | None = None


@dataclass(frozen=True)
class Toolkit:
    root: Path
    version: Version
    layout: Literal["nvidia", "debian", "conda", "pip", "hpc-sdk"] = "nvidia"
    nvcc: Path | None = None
    include_dirs: tuple[Path, ...] = ()
    library_dirs: tuple[Path, ...] = ()
    missing: tuple[str, ...] = ()
    """Of cudart, cccl, cublas and curand."""
    archs: tuple[int, ...] = ()
    max_gcc: int | None = None
    """This and `archs` are read from a toolkit that is newer than the tables."""
    build: str = ""


@dataclass(frozen=True)
class NvidiaLibrary:
    """An installed cuDNN or NCCL. A header or a library may be there without the other."""

    header: Path | None
    header_version: Version | None
    library: Path | None
    library_version: Version | None
    cuda_major: int | None = None
    code: DeviceCode = field(default_factory=DeviceCode)
    stamp: str | None = None

    @property
    def version(self) -> Version | None:
        return self.header_version or self.library_version

    def __str__(self) -> str:
        return f"{self.version or 'unknown version'} at {self.library or self.header}"


@dataclass(frozen=True)
class Library:
    """A framework's library, complete with its headers."""

    name: str
    include_dir: Path
    library_dir: Path
    stamp: str | None
    """Changes when the library is upgraded."""


@dataclass(frozen=True)
class TensorFlow:
    version: Version
    packages: tuple[str, ...]
    """Every install that provides the module, such as "tensorflow-gpu 2.4.1 (pip)"."""
    cuda_build: bool | None = None
    keras: Version | None = None
    cudnn_built: Version | None = None
    cudnn_beside: Version | None = None
    """A cuDNN in the same environment, which is found before the system's."""
    library_dirs: tuple[Path, ...] = ()
    cuda_built: Version | None = None
    """The CUDA that this very build names."""


@dataclass(frozen=True)
class Python:
    path: Path
    version: Version
    include_dir: Path | None = None
    library: Path | None = None
    site_dirs: tuple[Path, ...] = ()
    modules: dict[str, str | None] = field(default_factory=dict)
    """Of those that pycaffe imports, each with a stamp that changes on an upgrade."""
    numpy_include_dir: Path | None = None
    boost_python: Path | None = None
    tensorflow: TensorFlow | None = None
    is_system: bool = False
    can_pip_install: bool = True


@dataclass(frozen=True)
class Host:
    schema: int = 1
    name: str = ""
    system: System = field(default_factory=System)
    driver: str | None = None
    gpus: tuple[Gpu, ...] = ()
    """Those that CUDA_VISIBLE_DEVICES leaves."""
    links: tuple[Link, ...] = ()
    make: bool = True
    compilers: tuple[Compiler, ...] = ()
    """In order of preference, like the toolkits and libraries below."""
    toolkits: tuple[Toolkit, ...] = ()
    cudnns: tuple[NvidiaLibrary, ...] = ()
    nccls: tuple[NvidiaLibrary, ...] = ()
    libraries: tuple[Library, ...] = ()
    pythons: tuple[Python, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def driver_version(self) -> Version | None:
        return Version(self.driver) if self.driver else None

    def python(self, path: Path) -> Python | None:
        return next((python for python in self.pythons if python.path == path), None)
