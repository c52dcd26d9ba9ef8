from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version

from frameworks.caffe.plan.model import CaffeTree
from gpuforge.base.findings import error
from gpuforge.base.registry import combine
from gpuforge.host.model import Gpu, Link, Python
from gpuforge.nvidia.archs import DeviceCode
from gpuforge.plan import planner
from gpuforge.plan.model import Sources
from gpuforge.plan.rules import health
from tests.support.hosts import CENTOS, DEBIAN, ids, installed, plan, refusal, request, server

K80 = server(["Tesla K80"] * 2, "470.256.02", ["12.2"])
RTX = server(["GeForce RTX 3090"] * 2, "535.54.03", ["12.2"])


def versions(chosen, *parts):
    return [str(getattr(chosen, part).version) for part in parts]


def test_without_a_gpu_caffe_is_for_the_cpu():
    chosen = plan(server(cuda=["13.0"]))
    assert (chosen.cuda, chosen.nccl, chosen.archs) == (None, None, ())


def test_nccl_without_a_gpu_takes_the_toolkits_oldest_architecture_and_says_so():
    chosen = plan(server(cuda=["13.0"]), nccl="1")
    assert (chosen.code, chosen.nccl.origin) == (DeviceCode((75,), (75,)), "source")
    assert "no-gpu" in ids(chosen, "note")


@pytest.mark.parametrize(("count", "used"), [(1, False), (2, True)])
def test_nccl_is_on_from_two_gpus(count, used):
    assert (plan(server(["Tesla T4"] * count, "535.54.03")).nccl is not None) == used


@pytest.mark.parametrize(("system", "origin"), [(DEBIAN, "debian"), (CENTOS, "nvidia")])
def test_a_k80_gets_cuda_11_and_parts_of_that_age(system, origin):
    chosen = plan(replace(K80, system=system), cudnn="1")
    assert versions(chosen, "cuda", "compiler", "nccl", "cudnn", "tensorflow") == [
        "11.8",
        "11",
        "2.21.5",
        "8.7.0.84",
        "2.14",
    ]
    assert (chosen.archs, chosen.cuda.origin, ids(chosen, "error")) == (("3.7",), origin, [])
    assert "cannot compile for Tesla K80" in chosen.cuda.why


@pytest.mark.parametrize(
    "gpu", ["Tesla P100-PCIE-16GB", "GeForce GTX 1080 Ti", "Tesla V100-SXM2-16GB"]
)
@pytest.mark.parametrize(
    ("driver", "cuda"), [("580.65.06", "12.9"), ("550.54.14", "12.4"), ("525.60.13", "11.8")]
)
def test_pascal_and_volta_pass_over_cuda_13(gpu, driver, cuda):
    chosen = plan(server([gpu], driver, ["13.0"]), cudnn="1")
    assert versions(chosen, "cuda", "cudnn") == [cuda, "9.10.2.21"]
    assert chosen.tensorflow.cudnn.version < Version("9.11")


@pytest.mark.parametrize("gcc", ["4.8.5", "5.4.0"])
def test_cuda_8_takes_the_systems_gcc_and_nccl_1(gcc):
    chosen = plan(server(["Tesla K80"] * 2, "375.26", ["8.0"], [gcc], libraries=True))
    assert versions(chosen, "cuda", "compiler", "nccl") == ["8.0", gcc, "1.3.4"]
    assert (ids(chosen, "error"), ids(chosen, "warning")) == ([], ["tf-sees-no-gpu"])


def test_libraries_that_only_root_can_install_stop_the_compile_and_not_the_plan():
    host = server(["Tesla K80"], "375.26", ["8.0"], ["4.8.5"], system=CENTOS)
    assert "libraries-missing" in ids(plan(host), "warning")
    assert refusal(plan(host, "caffe")).fix.startswith("sudo yum install boost-devel")


@pytest.mark.parametrize(
    ("host", "options", "id", "way_out"),
    [
        (K80, {"cuda": "12.2"}, "arch-unsupported-by-nvcc", "cuda=11.8"),
        (K80, {"cudnn": "9"}, "cudnn-version-mismatch", "cudnn=8.7"),
        (K80, {"tf": "2.16"}, "no-kernel-for-gpu", "tf=2.14"),
        (RTX, {"cuda": "13.0"}, "driver-too-old", "cuda=12.2"),
        (RTX, {"cuda": "10.2"}, "cuda-missing", "cuda=12.2"),
        (RTX, {"cuda": "0", "nccl": "1"}, "option-conflict", "nccl=0"),
        (RTX, {"gpus": "0,2"}, "gpu-unknown", "gpus=all"),
        (server(gcc=[]), {"deps": "system"}, "libraries-missing", "sudo apt install g++ make"),
        (RTX, {"deps": "system"}, "libraries-missing", "sudo apt install libboost"),
        (server(["Tesla K80"], "470.82.01", ["6.5"]), {"cuda": "6.5"}, "cuda-too-old", "cuda=11.8"),
        (server(["Tesla K80"], "340.29", ["6.5"]), {}, "cuda-too-old", "upgrade the NVIDIA driver"),
        (server(["Tesla K80"], "375.26", ["8.0"], ["4.7.4"]), {}, "gcc-too-old", "install g++ 5"),
        (server(gcc=["4.7.4"]), {"cxx": Path("/usr/bin/g++")}, "gcc-too-old", "cxx=auto"),
        (
            server(["Tesla K80", "RTX 5090"], "580.65.06"),
            {},
            "arch-unsupported-by-nvcc",
            "arch=3.7",
        ),
        (
            server(["Tesla K80"], "470.82.01", ["11.8"], ["12.2.0", "11.3.0"]),
            {"cxx": Path("/usr/bin/g++")},
            "gcc-too-new",
            "cxx=/usr/bin/g++-11",
        ),
    ],
)
def test_an_impossible_request_names_the_conflict_and_the_way_out(host, options, id, way_out):
    finding = refusal(plan(host, **options))
    assert finding.id == id
    assert way_out in finding.fix


def test_the_systems_libraries_are_used_when_complete_and_nvcc_takes_their_compiler():
    complete = server(["Tesla K80"], "470.82.01", ["11.8"], ["12.2.0", "11.3.0"], libraries=True)
    chosen = plan(complete)
    assert (chosen.libraries.origin, versions(chosen, "compiler")) == ("system", ["11.3.0"])
    without_gcc_11 = plan(replace(complete, compilers=complete.compilers[:1]))
    assert (without_gcc_11.libraries.origin, without_gcc_11.compiler.origin) == ("conda", "conda")


@pytest.mark.parametrize(
    ("copy", "reason"),
    [
        (
            installed("nccl", "2.18.3", "2.14.3", 12, (80,)),
            "a header of 2.18.3 and a library of 2.14.3",
        ),
        (installed("nccl", "2.18.3", None, 11, (80,)), "built for CUDA 11"),
        (installed("nccl", "2.18.3", None, 12, (70, 90)), "no code for sm_86"),
    ],
)
def test_an_installed_nccl_that_does_not_suit_is_passed_over(copy, reason):
    chosen = plan(replace(RTX, nccls=(copy,))).nccl
    assert chosen.origin == "source"
    assert reason in chosen.why
    assert (
        refusal(plan(replace(RTX, nccls=(copy,)), nccl=Path("/opt/nccl"))).id == "nccl-unsuitable"
    )


def test_an_installed_nccl_that_suits_is_used_unless_source_is_asked_for():
    host = replace(RTX, nccls=(installed("nccl", "2.18.3", None, 12, (80,)),))
    assert (plan(host).nccl.origin, plan(host, nccl="source").nccl.origin) == ("system", "source")
    assert not plan(host, nccl="source", nccl_funcs="all").nccl.only_for_caffe


@pytest.mark.parametrize(("version", "used"), [("8.6.0", True), ("8.9.7", False), ("7.6.5", False)])
def test_an_installed_cudnn_is_used_only_if_it_suits(version, used):
    assert (plan(replace(K80, cudnns=(installed("cudnn", version),))).cudnn is not None) == used


def test_a_broken_driver_is_never_a_silent_cpu_build():
    host = server(findings=(error("driver-mismatch", "mismatch", "reboot"),))
    assert refusal(plan(host)).id == "driver-mismatch"
    assert ids(plan(host, cuda="0"), "warning") == ["driver-mismatch"]


def test_a_gpu_or_cuda_newer_than_the_tables_gets_a_warning_and_a_plan():
    new_gpu = plan(replace(RTX, driver="700.1", gpus=(Gpu(0, "NVIDIA X100", 150),)))
    assert new_gpu.code.runs_on(150)
    new_cuda = plan(server(["RTX 3090"] * 2, "700.1", ["14.0"]))
    assert (versions(new_cuda, "cuda"), new_cuda.archs) == (["14.0"], ("8.6",))
    for chosen in (new_gpu, new_cuda):
        assert ("newer-than-tables" in ids(chosen, "warning"), ids(chosen, "error")) == (True, [])


def test_a_fork_older_than_nccl_uses_p2psync():
    sources = combine(Sources)(caffe=CaffeTree("p2psync", False, ("boost_regex", "matio")))
    chosen = planner.make(RTX, request(), sources)
    assert chosen.nccl is None
    assert {"boost_regex", "matio"} <= set(chosen.libraries.names)
    assert "P2PSync" in refusal(planner.make(RTX, request(nccl="1"), sources)).message


def test_health_names_what_slows_or_breaks_several_gpus():
    system = replace(DEBIAN, shm_megabytes=64, wsl=True)
    host = replace(RTX, system=system, links=(Link(0, 1, "PHB", False),))
    found = {finding.id: finding.severity for finding in health.check_host(host)}
    assert found == {"wsl": "note", "no-peer-access": "note", "shm-small": "warning"}


def test_windows_is_pointed_to_wsl_and_dockerfile():
    fix = refusal(plan(server(system=replace(DEBIAN, kernel="Windows")))).fix
    assert "WSL2" in fix
    assert "dockerfile" in fix


@pytest.mark.parametrize("has_pip", [True, False])
def test_pip_is_offered_for_pycaffes_modules_only_where_it_would_work(has_pip):
    python = Python(Path("/usr/bin/python2"), Version("2.7.18"), can_pip_install=has_pip)
    found = refusal(plan(replace(server(), pythons=(python,)), "caffe", python=python.path))
    assert ("/usr/bin/python2 -m pip install numpy" in found.fix) == has_pip
    assert found.fix.endswith("python=2.7")
