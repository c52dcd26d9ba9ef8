"""About how much is downloaded into an empty cache. The exact sizes are given as it happens."""

from collections.abc import Iterator

from gpuforge.base.versions import Origin
from gpuforge.nvidia import cuda_extras, tables
from gpuforge.plan.model import Cuda, Cudnn, Download, Gcc


def list_for_toolchain(
    gcc: Gcc | None, cuda: Cuda | None, cudnn: Cudnn | None
) -> Iterator[Download]:
    if gcc and not gcc.installed:
        yield Download(f"gcc {gcc.version}", "conda", 120)
    if cuda and cuda.installed and cuda.add and cuda.version.major >= 12:
        size = 520 if "cublas" in cuda.add else 50
        yield Download(f"{', '.join(cuda.add)} for CUDA {cuda.version}", "conda", size)
    elif cuda and not cuda.installed and (row := tables.cuda_release(cuda.version)):
        whole = "cublas" in cuda.add or cuda.origin != "conda"
        yield Download(f"CUDA {cuda.version}", cuda.origin, row.megabytes if whole else 110)
    if cuda and not cuda.installed:
        origin: Origin = "conda" if cuda.version.major >= 12 else "pypi"
        for name, extra in cuda_extras.load().items():
            if name in cuda.extras and extra.links:
                yield Download(f"{name} of CUDA {cuda.version}", origin, extra.megabytes)
    for build in tables.cudnn_builds() if cudnn and cudnn.origin in ("conda", "pypi") else ():
        if cudnn and build.version == cudnn.version:
            yield Download(f"cuDNN {build.version}", build.origin, build.megabytes)
