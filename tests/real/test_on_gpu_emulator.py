"""The emulator itself: it must compute, and it must stop what a GPU would stop."""

from pathlib import Path

import pytest

from gpuforge.base.layout import ROOT
from tests.emulator.server import Server
from tests.support.command import execute


@pytest.fixture(scope="module")
def project(cudnn_server):
    project = cudnn_server.project
    toolchain = project.json(".gpuforge/receipts/toolchain.json")["result"]
    cuda = toolchain["cuda_dir"]
    nvcc = [f"{cuda}/bin/nvcc", "-ccbin", toolchain["compiler"], "-O1", "-cudart=shared", "-lcudnn"]
    nvcc += ["-Xlinker", f"-rpath={cuda}/lib64,--allow-shlib-undefined"]
    sources = (
        Path(__file__).parent / "scripts/emulator_cases.cu",
        ROOT / "frameworks/native/self_test.cu",
    )
    for source in sources:
        execute([*nvcc, source, "-o", project.folder / source.stem])
    return Server(project, *(project.folder / source.stem for source in sources)).having(gpus=2)


@pytest.mark.parametrize(
    ("case", "printed"),
    [
        ("sum", "cudaSuccess 32640\n"),
        ("unset", "cudaSuccess nan\n"),
        ("too-many-threads", "cudaErrorInvalidConfiguration 0\n"),
        ("short-workspace", "CUDNN_STATUS_BAD_PARAM\n"),
        ("overrun", "Segmentation fault"),
        ("read-on-host", "Segmentation fault"),
        ("host-memory", "a kernel used host memory"),
        ("other-gpu", "a kernel used another GPU's memory"),
        ("misaligned", "a kernel used a misaligned address"),
        ("long-copy", "a call reaches outside an allocation"),
        ("half", "is not translated: cvt.rn.f16.f32"),
        ("misaligned-workspace", "cuDNN was given a misaligned workspace"),
    ],
)
def test_what_a_gpu_would_do(project, case, printed):
    assert printed in project.shell(f"ulimit -c 0; ./emulator_cases {case} || true")


def test_our_kernels_match_plain_loops_on_the_host_and_on_the_gpu(project):
    assert project.shell("./self_test --no-timing").count("ok: ") == 15
