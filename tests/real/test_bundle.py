"""A bundle, far from the cache that it came from."""

import re
import shutil

import pytest

from tests.support import machines, wheels
from tests.support.bundles import divide_in_a_python_layer, list_runs, on_a_server, unpack
from tests.support.command import Project

# Packing and unpacking gigabytes is slow, so CI makes only the bundle for the CPU.

ODD = "我的 $(touch ran) ${x} #1 'a'"


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    workstation = Project(folder / "workstation", {"CUDA_VISIBLE_DEVICES": ""})
    machines.touch(folder / "needs.txt", str(wheels.greeter(folder)))
    workstation.run("bundle", "deps=conda", f"requirements={folder}/needs.txt")
    assert "Packing" not in workstation.run("bundle")
    top = unpack(workstation, folder / ODD)
    shutil.rmtree(workstation.folder)
    assert ": caffe, tf-ops\nNext" in on_a_server(top, "./install")
    yield top
    shutil.rmtree(folder)


def test_caffe_pycaffe_the_op_doctor_and_bench_work_with_no_network(top):
    on_a_server(
        top,
        """
        . ./activate
        cd
        caffe --version
        python -c 'import caffe; caffe.io.load_image(__import__("os").environ["CAFFE_ROOT"] + "/examples/images/cat.jpg")'
        tf-python -c 'import gpuforge_ops'
        gpuforge doctor
        gpuforge bench size=64 steps=5 parity=1
        cd "$GPUFORGE_OUT" && sha256sum --check --quiet SHA256SUMS
        """,
    )
    assert list_runs(top) == [("caffe", 1, "ok"), ("tensorflow", 1, "ok")]
    assert not list(top.parent.rglob("ran"))


@pytest.mark.parametrize("folder", ["caffe", "tf"])
def test_the_packages_that_were_added_travel_with_their_programs(top, folder):
    assert on_a_server(top, f"{folder}/bin/greet") == f"hello from {top / folder}\n"
    assert "greeter" in on_a_server(top, f"{folder}/bin/pip list --local")


def test_a_folder_that_the_run_did_not_check_is_not_called_ready(top):
    output = on_a_server(top, "bin/gpuforge bench frameworks=caffe size=32 steps=2")
    assert "tf" not in re.split("[:, ]+", "".join(re.findall("Ready in .*", output)))


def test_a_python_layer_trains_in_the_caffe_tool(top):
    assert divide_in_a_python_layer(top) == 3.5


def test_it_states_its_licences_and_no_link_leaves_it(top):
    page = (top / "LICENSES.md").read_text()
    assert all(f"| {name} |" in page for name in ("Caffe", "tensorflow", "glog", "python"))
    assert "unknown" not in page
    links = [path for path in top.rglob("*") if path.is_symlink()]
    assert [link for link in links if not link.resolve().is_relative_to(top)] == []


def test_install_refuses_an_older_glibc_and_a_changed_file(top, tmp_path):
    machines.script(tmp_path / "getconf", "echo glibc 2.12")
    output = on_a_server(top, "./install", ok=False, PATH=f"{tmp_path}:/usr/bin:/bin")
    assert "error[bundle-unsuitable]" in output
    script = "mv caffe/LICENSE ~; trap 'mv ~/LICENSE caffe' EXIT; ./install"
    assert "error[checksum-mismatch]" in on_a_server(top, script, ok=False)


@pytest.mark.matrix
def test_a_cuda_bundle_has_nccl_and_not_the_driver(cuda, server, tmp_path):
    cuda.run("caffe", "nccl=1", "bundle")
    top = unpack(cuda, tmp_path / "server")
    libraries = {path.name.partition(".")[0] for path in (top / "runtime/lib").iterdir()}
    assert {"libnccl_caffe", "libcudart", "libcublas"} <= libraries
    assert not list(top.rglob("libcuda.so*"))
    assert "warning[no-gpu]" in on_a_server(top, "./install")

    env = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}
    machines.nvidia_smi(tmp_path / "bin/nvidia-smi", [("Tesla K80", "3.7")], "470.82")
    assert "error[no-kernel-for-gpu]" in on_a_server(top, "bin/gpuforge doctor", ok=False, **env)
    machines.nvidia_smi(tmp_path / "bin/nvidia-smi", [("Tesla T4", "7.5")] * 2, "590.44")
    emulator = shutil.copy(server.emulator, tmp_path)
    on_a_server(top, f"LD_PRELOAD={emulator} bin/gpuforge bench size=32 batch=4 steps=2", **env)
    assert list_runs(top) == [("caffe", 1, "ok"), ("caffe", 2, "ok")]
    shutil.rmtree(top)
