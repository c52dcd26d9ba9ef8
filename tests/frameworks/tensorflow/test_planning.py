from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version

from frameworks.tensorflow import health, supplying
from tests.support.hosts import CENTOS, ids, plan, python_with_tensorflow, refusal, server

RTX = server(["GeForce RTX 3090"], "535.54.03", ["12.2"])


def test_2_5_on_an_rtx_3090_has_parts_of_its_own():
    chosen = plan(RTX, tf="2.5")
    assert supplying.packages(chosen.tensorflow)[0] == [
        "python 3.9.*",
        "pip",
        "libstdcxx",
        "cudatoolkit 11.2.*",
        "cudnn 8.1.0.77.*",
    ]
    assert (chosen.tensorflow.nvcc.version.major, chosen.cuda.version.major) == (11, 12)
    assert ids(chosen, "warning") == []


@pytest.mark.parametrize("gpu", ["GeForce RTX 3090", "GeForce RTX 4060"])
def test_1_15_on_a_newer_gpu_warns_of_the_hang_and_names_nvidias_build(gpu):
    chosen = plan(server([gpu], "535.54.03"), tf="1.15")
    warnings = {f.id: f for f in chosen.findings if f.severity == "warning"}
    assert "seems to hang" in warnings["no-kernel-for-gpu"].message
    assert "nvidia-tensorflow" in warnings["no-kernel-for-gpu"].fix
    assert ("tf-ops-cpu-only" in warnings, chosen.tensorflow.nvcc) == (True, None)


@pytest.mark.parametrize(
    ("host", "version"),
    [
        (server(["Tesla M40"], "535.54.03"), "2.16"),
        (server(["Tesla V100-PCIE-16GB"], "418.87"), "2.3"),
        (server(system=CENTOS), "2.20"),
    ],
)
def test_the_newest_that_the_gpu_driver_and_glibc_allow_is_chosen(host, version):
    assert plan(host).tensorflow.version == Version(version)


def test_pascal_is_kept_from_a_cudnn_that_dropped_it():
    chosen = plan(server(["Tesla P40"], "580.65.06")).tensorflow
    assert supplying.packages(chosen)[2] == ["nvidia-cudnn-cu12==9.10.2.21"]


@pytest.mark.parametrize(
    ("facts", "id"),
    [
        ({"cuda_build": False}, "tf-without-cuda"),
        (
            {"packages": ("tensorflow 2.12.0 (pip)", "tensorflow 2.4.1 (conda)")},
            "tf-installed-twice",
        ),
        ({"keras": Version("3.1.0")}, "keras-mismatch"),
        ({"cudnn_built": Version("8"), "cudnn_beside": Version("8.5.0")}, "cudnn-version-mismatch"),
    ],
)
def test_a_faulty_tensorflow_is_reported_and_passed_over(facts, id):
    python = python_with_tensorflow("2.12.0", **facts)
    assert [finding.id for finding in health.of_python(RTX, python)] == [id]
    assert plan(replace(RTX, pythons=(python,))).tensorflow.origin == "pypi"


def test_a_sound_tensorflow_is_used_where_it_is():
    facts = {
        "keras": Version("2.12.0"),
        "cudnn_beside": Version("8.6.0"),
        "library_dirs": (Path("/x"),),
    }
    host = replace(RTX, pythons=(python_with_tensorflow("2.12.0", **facts),))
    assert plan(host).tensorflow.origin == "system"
    assert (
        refusal(plan(host, tf="2.13", tf_python=Path("/opt/env/bin/python"))).id
        == "option-conflict"
    )


def test_only_the_half_that_is_asked_for_can_refuse():
    no_gcc_for_cuda_8 = server(["Tesla K80"], "375.26", ["8.0"])
    assert ids(plan(no_gcc_for_cuda_8, "caffe"), "error") == ["gcc-too-new"]
    assert ids(plan(no_gcc_for_cuda_8, "tf"), "error") == []
