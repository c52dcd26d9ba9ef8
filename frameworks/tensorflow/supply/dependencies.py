"""Installs a TensorFlow, with its Python and its CUDA libraries, into the cache."""

import os
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from frameworks.tensorflow.plan import release_rules, release_table
from frameworks.tensorflow.plan.model import TensorFlowPlan
from gpuforge.base import files, records, versions
from gpuforge.base.findings import FatalError, error, note
from gpuforge.cache import conda, network, offline, wheels
from gpuforge.cache.context import Context
from gpuforge.cache.store import Pins
from gpuforge.host.machine import under
from gpuforge.nvidia import cuda_extras, tables
from gpuforge.plan.model import Cuda
from gpuforge.toolchain import python_layer

_SITE = "lib/python3.*/site-packages"


def list_packages(plan: TensorFlowPlan) -> tuple[list[str], list[str], list[str]]:
    """What makes the environment: conda specs, pip requirements, and overrides for those."""
    row = release_table.find_for_plan(plan)
    specs, overrides = [f"python {plan.python.version}.*", "pip", "libstdcxx"], []
    if row.is_nvidias:
        table = records.load_table("tensorflow")
        wanted = [f"{row.package}=={table['nvidia_release']}", *row.also]
        return specs, [*wanted, cuda_extras.load()["nvrtc"].wheel], table["nvidia_overrides"]
    extra = "[and-cuda]" if plan.cuda and plan.cuda.origin == "pypi" else ""
    version = f"{plan.version}.*" if len(plan.version.release) < 3 else plan.version
    # An older wheel for GPUs does not load without its CUDA libraries.
    package = "tensorflow" if row.is_older and not plan.cuda else row.package
    requirements = [f"{package}{extra}=={version}", *row.also]
    if plan.python.version.major == 2:
        requirements.append("typing")  # The scripts in guest/ import it.
    if plan.cuda and plan.cuda.origin == "conda":
        specs.append(f"cudatoolkit {plan.cuda.version}.*")
    if plan.cudnn and plan.cudnn.origin == "conda":
        specs.append(f"cudnn {plan.cudnn.version}.*")
    elif plan.cudnn and not plan.cudnn.installed:
        # Left to itself, pip takes the newest cuDNN, which has no code for Pascal or Volta.
        overrides.append(f"nvidia-cudnn-cu{row.cuda.major}=={plan.cudnn.version}")
        requirements += overrides
    return specs, requirements, overrides


def install(context: Context, plan: TensorFlowPlan) -> Path:
    cache, row = context.cache, release_table.find_for_plan(plan)
    specs, requirements, overrides = list_packages(plan)
    name = f"tensorflow{versions.series(plan.version)}"
    name += "-nvidia" if row.is_nvidias else "-gpu" if plan.cuda else ""
    if plan.python.version != release_table.usual_python(row):
        name += f"-python{plan.python.version}"
    index = None
    if row.is_nvidias:
        index = os.environ.get(
            "GPUFORGE_NVIDIA_INDEX", records.load_table("tensorflow")["nvidia_index"]
        )

    def fill(prefix: Path) -> Pins:
        what = f"TensorFlow {plan.version}" + (" with its CUDA libraries" if plan.cuda else "")
        cache.need_network(what)
        python = f"Python {plan.python.version} for TensorFlow"
        pins = conda.install(cache, name, python, specs, prefix)
        cache.announce_large(
            what,
            2600 if overrides or index else 600,
            network.describe_origin(os.environ.get("GPUFORGE_NVIDIA_INDEX", ""), "NVIDIA")
            if index
            else network.pip_origin(),
        )
        wanted = prefix / "bin/python", [*requirements, *row.later], overrides, Version(row.glibc)
        try:
            pins |= wheels.install(cache, f"{name}-wheels", *wanted, index=index)
        except FatalError as stop:
            if index and stop.findings[0].id != "disk-full":
                raise _without_nvidias(context, stop) from stop
            raise
        # Left to itself TensorFlow loads the system's libstdc++, which may be too old for an op.
        for library in ("libstdc++.so.6", "libgcc_s.so.1"):
            files.link(prefix / "cxx" / library, f"../lib/{library}")
        # cuDNN 8 asks for NVRTC by a name that its wheel lacks.
        for nvrtc in under(prefix, f"{_SITE}/nvidia/cuda_nvrtc/lib/libnvrtc.so.*"):
            files.link(nvrtc.with_name("libnvrtc.so"), nvrtc.name)
        # XLA looks for libdevice below nvvm/, and conda's runtime toolkit keeps it in lib/.
        for bitcode in under(prefix, "lib/libdevice*.bc"):
            files.link(prefix / "xla/nvvm/libdevice" / bitcode.name, f"../../../lib/{bitcode.name}")
        return pins

    locked = cache.locked.get(name), cache.locked.get(f"{name}-wheels")
    entry = f"{name}-{records.digest(specs, requirements, *locked)}"
    places = [*cache.others("environments", entry), cache.writable("environments", entry)]
    if any(_breaks(place, row.later) for place in places):
        entry = f"{name}-{records.digest(specs, requirements, row.later, *locked)}"
    return cache.entry("environments", entry, fill)


def _breaks(prefix: Path, limits: Sequence[str]) -> bool:
    """Whether an earlier gpuforge has installed there a package that this TensorFlow fails with."""
    have = python_layer.packages_in(under(prefix, _SITE)) if limits else {}
    wanted = map(Requirement, limits)
    return any(one.name in have and have[one.name].version not in one.specifier for one in wanted)


def runtime_dirs(prefix: Path) -> tuple[list[Path], list[Path]]:
    """Where a supplied environment has the libraries that are opened by name, and XLA's files."""
    library_dirs = under(prefix, "cxx", f"{_SITE}/nvidia/*/lib")
    if under(prefix, "lib/libcudart.so*"):
        library_dirs.append(prefix / "lib")
    return library_dirs, under(prefix, f"{_SITE}/nvidia/cuda_nvcc", "xla")


def list_installed_dirs(plan: TensorFlowPlan) -> list[Path]:
    """Of the CUDA and the cuDNN that a release before 1.13 takes from the system."""
    toolkit = plan.cuda.installed if isinstance(plan.cuda, Cuda) else None
    library = plan.cudnn.installed.library if plan.cudnn and plan.cudnn.installed else None
    return [*([library.parent] if library else []), *(toolkit.library_dirs if toolkit else ())]


def provide_ptxas(context: Context, plan: TensorFlowPlan, driver: str | None) -> Path | None:
    """For the releases that bring none. Without it, they have the driver compile, and slowly."""
    row = records.load_table("tensorflow")["ptxas"]
    toolkit = tables.cuda_release(Version(row["cuda"]))
    assert toolkit
    is_loadable = driver is None or Version(driver) >= toolkit.oldest_driver
    if not (plan.cuda and plan.cuda.origin == "conda" and is_loadable):
        return None

    def fill(folder: Path) -> None:
        context.cache.announce("ptxas", "20 MB", network.pip_origin())
        wheels.unpack(context.cache, row["wheel"], folder)

    try:
        folder = context.cache.entry("environments", f"ptxas-{row['cuda']}", fill)
    except FatalError as stop:
        if not offline.is_missing(stop):
            raise
        message = "the cache has no ptxas, so TensorFlow will have the driver compile its kernels"
        context.step.report(note("offline-missing", message, context.command(offline=0)))
        context.step.run_again()
        return None
    return folder / "nvidia/cuda_nvcc/bin/ptxas"


def _without_nvidias(context: Context, cause: FatalError) -> FatalError:
    message = f"NVIDIA's TensorFlow 1.15 could not be had, and {release_rules.STOCK_ON_AMPERE}"
    fix = "check the network and https_proxy; for a mirror, set GPUFORGE_NVIDIA_INDEX to its URL\n"
    fix += f"or, to take the stock one all the same: {context.command(tf_build='stock')}"
    return FatalError(error("download-failed", message, fix, *cause.findings[0].evidence))
