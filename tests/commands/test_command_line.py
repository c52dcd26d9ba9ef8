"""SConstruct itself, on servers made of scripts. Nothing here downloads or compiles."""

import os

import pytest

from gpuforge.options import schema
from tests.support import machines


@pytest.fixture
def k80(project, tmp_path):
    machines.nvidia_smi(tmp_path / "bin/nvidia-smi", [("Tesla K80", "3.7")] * 2, "470.82.01")
    project.env["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"
    return project


def test_help_lists_every_target_and_option_and_writes_nothing(project):
    text = project.run("-h")
    assert all(f"  {name}" in text for name in (*schema.targets(), *schema.options()))
    assert not project.out.exists()


def test_a_dry_run_names_the_steps_and_writes_nothing(k80, tmp_path):
    output = k80.run("-n", "caffe")
    assert "Providing NCCL 2.21.5" in output
    assert "Building Caffe" in output
    assert not k80.out.exists()
    assert not (tmp_path / "cache").exists()


def test_doctor_shows_the_host_and_fails_on_a_broken_driver(k80, tmp_path):
    assert "1: Tesla K80, compute capability 3.7" in k80.run("doctor")
    assert k80.json("host.json")["driver"] == "470.82.01"
    machines.script(
        tmp_path / "bin/nvidia-smi", machines.says("Driver/library version mismatch", 18)
    )
    assert "error[driver-mismatch]" in k80.run("doctor", ok=False)


def test_a_refused_plan_is_written_and_its_options_are_not_remembered(k80):
    k80.run("plan", "cudnn=1")
    k80.run("plan", "cuda=12.4", ok=False)
    assert k80.json("plan.json")["findings"][0]["id"] == "arch-unsupported-by-nvcc"
    assert "Remembered in build: cudnn=1\n" in k80.run("plan")
    plan = k80.json("plan.json")
    assert (plan["schema"], plan["archs"], plan["cuda"]["version"]) == (1, ["3.7"], "11.8")


def test_an_out_inside_a_source_folder_is_refused(project):
    project.folder.mkdir()
    assert "error[out-inside-source]" in project.run("caffe", "caffe_src=.", ok=False)
    assert not project.out.exists()


def test_the_dockerfile_pins_the_plan_and_carries_its_warnings(k80, tmp_path):
    machines.nvidia_smi(tmp_path / "bin/nvidia-smi", [("GeForce RTX 3090", "8.6")] * 2, "550.54.14")
    output = k80.run("dockerfile", "tf=1.15", "tf_build=stock", "cuda=12.4")
    text = (k80.out / "Dockerfile").read_text()
    assert "arch=8.6 cuda=12.4 cudnn=0 nccl=1 nccl_funcs=caffe deps=conda unity=1 tf=1.15" in text
    assert "tf=1.15 tf_build=stock" in text
    assert all(
        words in text for words in ("seems to hang", "nvidia-tensorflow", "docker run --gpus all")
    )
    assert "has not been built" in output
    assert (k80.out / "docker/gpuforge/SConstruct").is_file()


@pytest.mark.parametrize(
    ("option", "id"),
    [
        ("data=.", "data-unusable"),
        ("weights=file", "weights-mismatch"),
        ("solver=file", "solver-unusable"),
        ("ops=.", "tf-op-layout"),
    ],
)
def test_unusable_input_is_refused_before_anything_is_built(project, tmp_path, option, id):
    machines.touch(project.folder / "file", "text")
    assert f"error[{id}]" in project.run(option, f"out={tmp_path}/out", ok=False)
    assert not (tmp_path / "cache").exists()


def test_scons_evaluates_nothing_in_the_name_of_out(project):
    name = "a $(b) ${c} $) $$ #d"
    project.run("dockerfile", f"out={name}")
    assert [path.name for path in project.folder.iterdir()] == [name]
    assert (project.folder / name / ".gpuforge/signatures.dblite").stat().st_size


def test_a_note_is_said_once_for_a_build_folder_and_always_by_plan(k80):
    notes = [line for line in k80.run("plan").splitlines() if line.startswith("note[")]
    assert notes
    assert "note[" not in k80.run("-n", "caffe", "tf-ops")
    assert all(note in k80.run("plan") for note in notes)
    assert notes[0] in k80.run("-n", "caffe", "tf-ops", "out=other")


def test_the_plans_tables_fit_100_columns(project):
    tables = project.run("plan", "nccl=1", "arch=6.1").partition("\nBuilds: ")[0]
    assert "gcc" in tables
    assert max(map(len, tables.splitlines())) <= 100
