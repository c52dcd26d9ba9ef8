"""Caffe, built and verified with each generation of toolchain."""

import json
import re
import shutil

import pytest
from rattler import Channel

from gpuforge.cache import network
from gpuforge.nvidia import binaries
from gpuforge.nvidia.archs import DeviceCode
from tests.emulator.server import Server
from tests.support import bundles, checkout, packages
from tests.support.chroot import Chroot
from tests.support.command import Project, execute, scons_of

TRAINS = "Caffe trains on"


def conda_forge():
    return Channel(network.conda_channel()).base_url


def summary(plan):
    parts = {
        "CUDA": "cuda",
        "gcc": "compiler",
        "NCCL": "nccl",
        "cuDNN": "cudnn",
        "Python": "python",
    }
    used = [
        f"{name} {plan[key]['version']} ({plan[key]['origin']})"
        for name, key in parts.items()
        if plan[key]
    ]
    return ", ".join([*used, f"libraries ({plan['libraries']['origin']})"])


def is_tuned(library):
    """A build in which our kernels do not compile succeeds too, with Caffe's own."""
    return b"RunOnCpu" in library.read_bytes()


def check(out, arch, cuobjdump=None):
    """gpuforge has verified the build. This reads its device code again, with NVIDIA's own tool."""
    library = out / "caffe/lib/libcaffe.so"
    assert binaries.device_code(library) == DeviceCode((arch,), (arch,))
    assert packages.cuobjdump_archs(library, cuobjdump) == {arch}
    assert is_tuned(library)
    return json.loads((out / "plan.json").read_text())


def test_cuda_11_for_kepler_with_an_installed_nccl(project, row):
    nccl = packages.conda("nccl 2.14.*", "cudatoolkit 11.8.*")
    project.run("caffe", "arch=K80", "cudnn=8", "nccl=1", NCCL_HOME=str(nccl))
    # CUDA 13's cuobjdump refuses code for Kepler.
    toolkit = project.json(".gpuforge/receipts/toolchain.json")["result"]["cuda_dir"]
    plan = check(project.out, 37, f"{toolkit}/bin/cuobjdump")
    assert (plan["cuda"]["version"], plan["nccl"]["origin"]) == ("11.8", "system")
    assert TRAINS in Server(project).having(gpus=2).run("caffe")
    row("sm_37", summary(plan) + ", on two emulated GPUs")

    # No nvcc as old as cuDNN 7 can be supplied, so its layers are compiled with this one.
    cudnn = packages.conda("cudnn 7.6.5.*", "cudatoolkit 10.0.*")
    (project.folder / "cudnn7").mkdir()
    shutil.copy(cudnn / "include/cudnn.h", project.folder / "cudnn7")
    config = project.out / "caffe/Makefile.config"
    config.write_text(
        config.read_text().replace("INCLUDE_DIRS :=", f"INCLUDE_DIRS := {project.folder}/cudnn7")
    )
    layers = "src/caffe/layers/cudnn_conv_layer.o"
    execute(
        ["make", "-j2", f".build_release/{layers}", f".build_release/cuda/{layers}"],
        cwd=config.parent,
    )
    assert (
        "cudnn7/cudnn.h"
        in (config.parent / ".build_release" / layers).with_suffix(".d").read_text()
    )
    row("sm_37", "the same, with cuDNN 7.6.5's header: the convolution layer only")


def test_cuda_12_for_pascal_with_nccl_from_source(project, row):
    project.run("caffe", "arch=6.0", "cuda=12", "cudnn=9", "nccl=source")
    plan = check(project.out, 60)
    assert (plan["cuda"]["origin"], plan["cudnn"]["version"]) == ("conda", "9.10.2.21")
    row("sm_60", summary(plan))


def test_cuda_13_with_conda_forges_libraries(project, row):
    project.run("caffe", "arch=8.6", "cuda=13", "deps=conda", "cudnn=1", "nccl=0")
    row("sm_86", summary(check(project.out, 86)))


def test_cuda_13_for_blackwell(project, row):
    project.run("caffe", "arch=12.0", "cuda=13", "nccl=0")
    plan = check(project.out, 120)
    assert TRAINS in Server(project).having(gpus=1).run("caffe")
    row("sm_120", summary(plan) + ", on an emulated GPU")


@pytest.mark.parametrize(
    ("options", "archs"),
    [
        (("arch=3.5", "cuda=11.8"), {35, 50, 60, 70, 80, 90}),
        (("arch=12.0", "cuda=13"), {75, 80, 90, 100, 120}),
    ],
)
def test_gpu_tests_program_compiles_for_every_generation(project, row, options, archs):
    project.run("gpu-test", "bundle", *options, CUDA_VISIBLE_DEVICES="")
    program = project.out / ".gpuforge/objects/gpu-test/gpu_test"
    assert set(binaries.device_code(program).sass) >= archs
    row(", ".join(f"sm_{arch}" for arch in sorted(archs)), f"gpu-test's program, {options[1]}")


def test_gcc_7_as_a_server_with_cuda_10_0_gets_it(tmp_path, row):
    """No nvcc that asks for gcc 7 can be had, so a clone is told to supply it for the CPU."""
    clone = checkout.clone(tmp_path / "clone")
    rules = clone / "frameworks/caffe/plan/library_rules.py"
    rules.write_text(rules.read_text().replace("if most_gcc:", "if most_gcc := 7:"))
    project = Project(tmp_path / "project", program=scons_of(clone))
    output = project.run("bench", "frameworks=caffe", "cuda=0", "deps=conda", "size=32", "steps=2")
    assert "warning[" not in output
    library = project.out / "caffe/lib/libcaffe.so"
    assert re.search(r"GCC: .*\) 7\.", execute(["readelf", "-p", ".comment", library]))
    assert is_tuned(library)
    row("CPU", summary(project.json("plan.json")) + ": the tuned build trains MobileNet")


@pytest.fixture
def debian(tmp_path):
    """Makes a Debian of the named release, with a clone in /clone."""
    made = []

    def make(suite, *packages):
        made.append(system := Chroot(tmp_path / suite, suite, ["ca-certificates", *packages]))
        checkout.clone(system.root / "clone")
        return system

    yield make
    for system in made:
        shutil.rmtree(system.root)


def install_what_it_asks_for(system, command, **env):
    refusal = system.run(command, ok=False, **env)
    (line,) = (line for line in refusal.splitlines() if "sudo apt install" in line)
    system.run("apt-get install -y --no-install-recommends " + line.partition("apt install")[2])


def test_cuda_11_2_as_debian_11_installs_it(debian, row):
    system, env = debian("bullseye", "python3"), {"GPUFORGE_CONDA_CHANNEL": conda_forge()}
    system.run("sed -i 's/ main$/ main contrib non-free/' /etc/apt/sources.list; apt-get update")
    system.run("apt-get install -y --no-install-recommends nvidia-cuda-toolkit g++-9")
    command = "cd /clone && ./sconsw caffe arch=3.5,3.7 deps=system nccl=0"
    install_what_it_asks_for(system, command, **env)
    system.run(command, **env)
    out = system.root / "clone/build"
    plan = json.loads((out / "plan.json").read_text())
    assert (plan["cuda"]["version"][:4], plan["compiler"]["version"][:2]) == ("11.2", "9.")
    assert {plan[part]["origin"] for part in ("cuda", "compiler", "libraries")} == {"system"}
    assert is_tuned(out / "caffe/lib/libcaffe.so")
    listing = system.run("cuobjdump --list-elf /clone/build/caffe/lib/libcaffe.so")
    assert set(re.findall(r"sm_(\d+)\.cubin", listing)) == {"35", "37"}
    emulated = "cd /clone && .venv/bin/python -m tests.emulator --gpus 1 ./sconsw caffe"
    assert TRAINS in system.run(emulated, **env)
    row("sm_35, sm_37", summary(plan) + ", on Debian 11 and an emulated GPU")


def test_a_bundle_takes_the_systems_libraries_to_a_server_that_has_none(debian, tmp_path, row):
    system, env = debian("bullseye", "python3"), {"GPUFORGE_CONDA_CHANNEL": conda_forge()}
    server = system.copy(tmp_path / "server")
    command = "cd /clone && ./sconsw caffe bundle cuda=0 deps=system pycaffe=0"
    install_what_it_asks_for(system, command, **env)
    assert re.search(r"It needs glibc 2\.(29|30|31) ", system.run(command, **env))
    plan = json.loads((system.root / "clone/build/plan.json").read_text())
    assert (plan["libraries"]["origin"], plan["compiler"]["origin"]) == ("system", "system")

    shutil.copy(system.root / "clone/build" / bundles.ARCHIVE, server.root)
    server.run(f"tar -xzf {bundles.ARCHIVE}; gpuforge-bundle/install")
    server.run("gpuforge-bundle/bin/gpuforge bench size=32 steps=2")
    assert bundles.list_runs(server.root / "gpuforge-bundle") == [("caffe", 1, "ok")]
    shutil.rmtree(server.root)
    row("CPU", "a bundle of Debian 11's libraries: install and bench on a bare Debian 11")


def test_pycaffe_for_debian_11s_own_python_2(debian, row):
    system = debian("bullseye", "python3", "python2.7-dev", "python-pip-whl")
    system.mounts = {str(packages.CACHE): str(packages.CACHE)}
    env = {"GPUFORGE_CONDA_CHANNEL": conda_forge()}
    # Debian 11 has no package of pip for Python 2.
    system.run("python2.7 $(ls /usr/share/python-wheels/pip-*.whl)/pip install pip setuptools")
    command = f"cd /clone && ./sconsw caffe cuda=0 python=/usr/bin/python2.7 cache={packages.CACHE}"
    system.run(re.search(r"fix: +(\S+ -m pip .*)", system.run(command, ok=False, **env))[1])
    system.run(command, **env)

    script = "import ssl, numpy, caffe; caffe.io.load_image('build/caffe/examples/images/cat.jpg')"
    script += "; print numpy.__file__"
    place = system.run(f'cd /clone; . build/activate; python -c "{script}"')
    assert "/usr/local/lib/python2.7/dist-packages/numpy" in place
    system.run(
        "cd /clone; . build/activate; cd build/caffe/python; python -m unittest discover -s caffe/test -p test_python_layer.py"
    )
    row("CPU", summary(json.loads((system.root / "clone/build/plan.json").read_text())))


def test_debian_13s_compiler_is_passed_over_since_nvcc_12_fails_with_it(debian, row):
    system = debian("trixie", "python3-venv")
    system.mounts = {str(packages.CACHE): str(packages.CACHE)}
    options = f"arch=7.5 cuda=12 nccl=0 opencv=0 pycaffe=0 cache={packages.CACHE}"
    command = f"cd /clone && ./sconsw caffe {options}"
    install_what_it_asks_for(system, f"{command} deps=system")
    refusal = system.run(f"{command} deps=system", ok=False)
    assert "warning[glibc-too-new]" in refusal
    assert "mathcalls.h" in refusal.partition("error[")[2]

    system.run(f"{command} deps=auto")
    plan = check(system.root / "clone/build", 75)
    assert "glibc 2.41" in plan["libraries"]["why"]
    row("sm_75", summary(plan) + ", on Debian 13, with whose own g++ that nvcc fails")


def test_cuda_13_with_the_systems_libraries(debian, row):
    system = debian("bookworm", "python3-venv")
    command = "cd /clone && ./sconsw caffe arch=8.6 cuda=13 deps=system nccl=0"
    install_what_it_asks_for(system, command)
    system.run(command)
    system.run(". /clone/build/activate && python -c 'import caffe'")
    plan = check(system.root / "clone/build", 86)
    assert (plan["libraries"]["origin"], plan["compiler"]["origin"]) == ("system", "system")
    row("sm_86", summary(plan) + ", on Debian 12 after the apt line that gpuforge printed")


def test_debian_11_as_a_user_without_root(tmp_path, row):
    system = Chroot(tmp_path / "bullseye", "bullseye", ["ca-certificates", "python3"])
    system.run("useradd -m kim")
    checkout.clone(system.root / "home/kim/clone")
    system.run("chown -R kim /home/kim")
    output = system.run(
        "cd ~/clone && ./sconsw size=64", "kim", GPUFORGE_CONDA_CHANNEL=conda_forge()
    )
    assert "there is no Python 3.10 or newer here" in output
    out = system.root / "home/kim/clone/build"
    runs = json.loads((out / "bench/results.json").read_text())["runs"]
    assert [run["status"] for run in runs] == ["ok", "ok"]
    plan = json.loads((out / "plan.json").read_text())
    row("CPU", summary(plan) + ": the main job on Debian 11, with no root, compiler, pip or venv")
    shutil.rmtree(system.root)
