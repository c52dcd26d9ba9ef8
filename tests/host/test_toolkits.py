from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from gpuforge.host import compilers, nvidia_libraries, pythons, system, toolkits
from gpuforge.host.machine import Machine, version_in
from tests.support.machines import cuda_files, gxx, machine, nvcc, says, script, toolkit, touch


def found(root, named=None, sites=(), **environ):
    return toolkits.probe(machine(root, **environ), named, list(sites))


def test_every_layout_is_found_whole(tmp_path):
    toolkit(tmp_path / "usr/local/cuda-10.0", "10.0")
    toolkit(tmp_path / "home/kim/cuda-9.0", "9.0")
    nvcc(tmp_path / "usr/bin/nvcc", "11.8")
    touch(tmp_path / "usr/lib/nvidia-cuda-toolkit/bin/nvcc")
    cuda_files(tmp_path / "usr/include", tmp_path / "usr/lib/x86_64-linux-gnu")
    conda = tmp_path / "envs/dl"
    nvcc(conda / "bin/nvcc", "12.4")
    touch(conda / "conda-meta/history")
    cuda_files(conda / "targets/x86_64-linux/include", conda / "targets/x86_64-linux/lib")
    wheels = tmp_path / "site-packages/nvidia/cu13"
    nvcc(wheels / "bin/nvcc", "13.0")
    cuda_files(wheels / "include", wheels / "lib")
    sdk = tmp_path / "opt/nvidia/hpc_sdk/Linux_x86_64/23.7"
    nvcc(sdk / "cuda/12.2/bin/nvcc", "12.2")
    cuda_files(sdk / "cuda/12.2/include", sdk / "cuda/12.2/lib64", ["cudart"])
    cuda_files(sdk / "math_libs/12.2/include", sdk / "math_libs/12.2/lib64", ["cublas", "curand"])

    kits, findings = found(tmp_path, sites=[tmp_path / "site-packages"], CONDA_PREFIX=str(conda))

    assert [(str(kit.version), kit.layout) for kit in kits] == [
        ("11.8", "debian"), ("12.4", "conda"), ("13.0", "pip"), ("12.2", "hpc-sdk"),
        ("10.0", "nvidia"), ("9.0", "nvidia"),
    ]  # fmt: skip
    assert not any(kit.missing for kit in kits)
    assert not findings


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("version.txt", "CUDA Version 11.2.152\n"),
        ("version.json", '{"cuda": {"name": "CUDA SDK", "version": "11.2.2"}}'),
        ("include/cuda.h", "#define CUDA_VERSION 11020\n"),
    ],
)
def test_a_toolkit_without_nvcc_still_has_a_version(tmp_path, name, text):
    touch(tmp_path / "usr/local/cuda" / name, text)
    ((kit,), _) = found(tmp_path)
    assert (kit.version, kit.nvcc) == (Version("11.2"), None)


def test_cuda_home_may_be_a_list_with_an_empty_first_entry(tmp_path):
    toolkit(tmp_path / "usr/local/cuda", "12.2")
    own = toolkit(tmp_path / "data/cuda", "10.0")
    kits, findings = found(tmp_path, CUDA_HOME=f":{own}")
    assert [kit.root for kit in kits] == [own, tmp_path / "usr/local/cuda"]
    assert [(f.id, f.fix) for f in findings] == [("cuda-home-wrong", f"export CUDA_HOME={own}")]


def test_a_wrapper_on_the_path_leads_to_its_toolkit(tmp_path):
    own = toolkit(tmp_path / "data/cuda", "12.2")
    script(tmp_path / "usr/bin/nvcc", f'exec {own}/bin/nvcc "$@"')
    assert [kit.root for kit in found(tmp_path)[0]] == [own]


def test_cuda_10_1_keeps_cublas_in_the_system_folders(tmp_path):
    root = tmp_path / "usr/local/cuda-10.1"
    nvcc(root / "bin/nvcc", "10.1")
    cuda_files(root / "include", root / "lib64", ["cudart", "curand"])
    assert found(tmp_path)[0][0].missing == ("cublas",)
    cuda_files(tmp_path / "usr/include", tmp_path / "usr/lib64", ["cublas"])
    assert found(tmp_path)[0][0].missing == ()


def test_header_and_library_versions_are_read_apart(tmp_path):
    touch(tmp_path / "usr/include/cudnn.h")
    numbers = "#define CUDNN_MAJOR 8\n#define CUDNN_MINOR 6\n#define CUDNN_PATCHLEVEL 0\n"
    touch(tmp_path / "usr/include/cudnn_version.h", numbers)
    touch(tmp_path / "usr/lib64/libcudnn.so.7.6.5")
    touch(tmp_path / "usr/local/include/nccl.h", "#define NCCL_MAJOR 2\n#define NCCL_MINOR 8\n")
    touch(tmp_path / "usr/local/lib/libnccl.so.2", "\0NCCL version 2.14.3+cuda11.7\0")
    (cudnn,), (nccl,) = (
        nvidia_libraries.probe(machine(tmp_path), n, None, [], []) for n in ("cudnn", "nccl")
    )
    assert (str(cudnn.header_version), str(cudnn.library_version)) == ("8.6.0", "7.6.5")
    assert (str(nccl.header_version), str(nccl.library_version), nccl.cuda_major) == (
        "2.8",
        "2.14.3",
        11,
    )


def test_compilers_are_listed_default_first_and_clang_is_not_one(tmp_path):
    gxx(tmp_path / "usr/bin/g++-4.8", "4.8.5")
    gxx(tmp_path / "usr/bin/g++", "7.5.0")
    script(tmp_path / "usr/bin/g++-99", says("Apple clang version 15.0.0"))
    assert [str(c.version) for c in compilers.probe(machine(tmp_path), None)] == ["7.5.0", "4.8.5"]


def test_pythons_headers_are_found_in_the_second_place_that_it_names(tmp_path):
    header = touch(tmp_path / "include/python2.7/Python.h")
    answer = ["2.7.18", "/", [f"{tmp_path}/local/include", str(header.parent)], "/", "2.7", []]
    python = script(tmp_path / "python2", says(repr(answer)))
    assert pythons.inspect(machine(tmp_path), python).include_dir == header.parent


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ((), False),
        (("lib/pip/__init__.py",), True),
        (("lib/pip/__init__.py", "lib/EXTERNALLY-MANAGED"), False),
        (("lib/pip/__init__.py", "lib/EXTERNALLY-MANAGED", "pyvenv.cfg"), True),
    ],
)
def test_it_is_known_whether_pip_can_install_into_a_python(tmp_path, names, expected):
    for name in names:
        touch(tmp_path / name)
    answer = ["3.11.2", str(tmp_path), [], "/", "3.11", ["", f"{tmp_path}/lib"]]
    python = script(tmp_path / "python", says(repr(answer)))
    assert pythons.inspect(machine(tmp_path), python).can_pip_install == expected


def test_tensorflow_is_described_without_importing_it(tmp_path):
    site = tmp_path / "lib/site-packages"
    answer = ["3.8.10", str(tmp_path), ["/none"], "/none", "3.8", [str(site)]]
    python = script(tmp_path / "bin/python", says(repr(answer)))
    touch(site / "tensorflow/__init__.py", "raise SystemExit")
    build = "build_info = OrderedDict([('cudnn_version', '8'), ('is_cuda_build', False)])"
    touch(site / "tensorflow/python/platform/build_info.py", build)
    for name in ("tensorflow-2.6.0", "tensorflow_gpu-2.4.1", "Keras-2.2.4", "tensorflow_hub-0.1"):
        touch(site / f"{name}.dist-info/INSTALLER", "pip\n")
    touch(tmp_path / "conda-meta/tensorflow-2.3.0-mkl_py38.json")
    tensorflow = pythons.inspect(machine(tmp_path), python).tensorflow
    assert tensorflow.packages == (
        "tensorflow 2.6.0 (pip)",
        "tensorflow-gpu 2.4.1 (pip)",
        "tensorflow 2.3.0 (conda)",
    )
    assert (tensorflow.cuda_build, tensorflow.keras) == (False, Version("2.2.4"))


def test_a_vendors_tensorflow_is_known_by_its_files_and_names_its_cuda(tmp_path):
    site = tmp_path / "lib/site-packages"
    answer = ["3.8.10", str(tmp_path), ["/none"], "/none", "3.8", [str(site)]]
    python = script(tmp_path / "bin/python", says(repr(answer)))
    touch(site / "tensorflow_core/python/platform/build_info.py", "cuda_version_number = '11.8'")
    core = "tensorflow_core/python/framework/ops.py,sha256=0,1\n"
    touch(site / "nvidia_tensorflow-1.15.5+nv22.12.dist-info/RECORD", core)
    touch(site / "nvidia_dali_nvtf_plugin-1.20.0.dist-info/RECORD", "nvidia/dali.py,,\n")
    tensorflow = pythons.inspect(machine(tmp_path), python).tensorflow
    assert tensorflow.packages == ("nvidia-tensorflow 1.15.5+nv22.12 (pip)",)
    assert (tensorflow.version, tensorflow.cuda_built) == (Version("1.15.5"), Version("11.8"))


@pytest.mark.parametrize(
    "limits",
    [
        {
            "proc/self/cgroup": "0::/a/b",
            "sys/fs/cgroup/a/cpu.max": "100000 100000",
            "sys/fs/cgroup/a/b/cpu.max": "max 100000",
            "sys/fs/cgroup/a/b/memory.max": str(2 << 30),
        },
        {
            "proc/self/cgroup": "4:cpu,cpuacct:/a\n5:memory:/a",
            "sys/fs/cgroup/cpu/a/cpu.cfs_quota_us": "50000",
            "sys/fs/cgroup/cpu/a/cpu.cfs_period_us": "100000",
            "sys/fs/cgroup/memory/a/memory.limit_in_bytes": str(2 << 30),
        },
    ],
)
def test_cgroup_limits_count(tmp_path, limits):
    for name, text in {"proc/meminfo": "MemTotal: 67108864 kB", **limits}.items():
        touch(tmp_path / name, text)
    assert (system.cores(machine(tmp_path)), system.megabytes(machine(tmp_path))) == (1, 2048)


@given(
    st.lists(st.integers(0, 9999), min_size=2, max_size=4),
    st.text(st.characters(exclude_characters="0123456789.")),
)
def test_a_version_is_found_in_any_words(numbers, words):
    assert version_in(f"{words}{'.'.join(map(str, numbers))}{words}").release == tuple(numbers)


def test_paths_below_the_real_root_have_one_leading_slash():
    assert Machine().glob("usr/bin") == [Path("/usr/bin")]
