"""Proves that a Caffe tree holds what was planned, and that it trains."""

import random
from collections.abc import Iterable, Sequence
from pathlib import Path

from frameworks.caffe.checks import training_log
from frameworks.caffe.kernels import switches
from frameworks.caffe.source import source_tree
from frameworks.caffe.supply.makefile_config import Config
from gpuforge.base import files, templates
from gpuforge.base.findings import FatalError, error
from gpuforge.cache.context import Context
from gpuforge.engine import ldd
from gpuforge.host import devices
from gpuforge.host.model import Gpu
from gpuforge.nvidia import binaries
from gpuforge.nvidia.archs import DeviceCode

_REPORT = "please report this, with plan.json and the step's log"
_SECONDS = 300
_STEPS = 6
_SIDE = 8


def check_contents(config: Config, root: Path, planned: DeviceCode, with_cudnn: bool) -> None:
    library = root / "build/lib/libcaffe.so"
    library = library if library.exists() else next(root.glob("build/lib/libcaffe*.so"))
    needed = binaries.linkage(library).needed
    linked = {part: [name for name in needed if f"lib{part}" in name] for part in ("nccl", "cudnn")}
    if linked["nccl"] != ([config.nccl.soname] if config.nccl else []):
        raise _failed(
            f"libcaffe links {linked['nccl'] or 'no NCCL'}, which is not what was planned"
        )
    if bool(linked["cudnn"]) != with_cudnn:
        raise _failed(
            f"libcaffe links {linked['cudnn'] or 'no cuDNN'}, which is not what was planned"
        )
    if (code := binaries.device_code(library)) != planned:
        raise _failed(f"libcaffe holds {code}, and {planned} was planned")


def check_runs(context: Context, root: Path, python: Path | None, startup: str = "") -> None:
    """`startup` is code for Python to run first, which finds `root` in sys.argv[1]."""
    ldd.check(context.step, find_trainer(root))
    script = f"{startup}\nimport sys; sys.path.insert(0, sys.argv[1] + '/python'); import caffe"
    if not source_tree.has_caffe_tool(root):
        check_trains(context, root, ())
    elif starts_without_gpu(root):
        check_trains(context, root, ())
        script += "; caffe.set_mode_cpu()"
    if python:
        # With no locale, Python 2's matplotlib fails in a folder whose name is not ASCII.
        context.step.run([python, "-B", "-c", script, root], env={}, cwd=Path("/"))


def find_trainer(root: Path) -> Path:
    return root / "build/tools" / ("caffe" if source_tree.has_caffe_tool(root) else "train_net")


def starts_without_gpu(root: Path) -> bool:
    return not source_tree.has_caffe_tool(root) or source_tree.starts_without_gpu(
        files.read_text(root / source_tree.CORE)
    )


def describe_checks(root: Path) -> str:
    if starts_without_gpu(root):
        return "loads and trains on the CPU"
    return "loads. This fork needs a GPU even in its CPU mode, so that is all that was checked here"


def check_trains(context: Context, root: Path, gpus: Sequence[Gpu], **env: str) -> str:
    """On the CPU from a database, for the threads of a real job. On GPUs, summing.py does that."""
    has_lmdb = not gpus and "USE_LMDB := 1" in files.read_text(root / "Makefile.config")
    if has_lmdb:
        write_images(context, root, [(1, random.Random(0).randbytes(_SIDE * _SIDE * 3))] * 8, _SIDE)
    has_layer = "V1LayerParameter" in files.read_text(root / source_tree.PROTO)
    solver = templates.render(
        "caffe/check.prototxt", steps=_STEPS, has_lmdb=has_lmdb, has_layer=has_layer
    )
    if not source_tree.has_caffe_tool(root):
        solver = _write_early_net(context, root, is_on_gpu=bool(gpus))
    output = train(context, root, solver, gpus, **env)
    found = read_losses(output)
    if len(found) < _STEPS or not found[-1] < found[0]:
        message = f"Caffe's loss does not fall on a fixed batch on {devices.describe(gpus)}"
        raise FatalError(
            error("loss-not-falling", message, f"see {context.step.log}", f"losses {found}")
        )
    return output


def train(context: Context, root: Path, solver: str, gpus: Sequence[Gpu], **more: str) -> str:
    """Returns the log. `more` are variables to set."""
    files.write(make_folder(context, root) / "solver.prototxt", solver)
    command = [find_trainer(root), "train", "--solver=solver.prototxt", *gpu_flag(gpus)]
    env = devices.environment(gpus) if gpus else {"CUDA_VISIBLE_DEVICES": ""}
    if not source_tree.has_caffe_tool(root):
        command, env = [command[0], "solver.prototxt"], env | {"GLOG_logtostderr": "1"}
    env |= switches.read() | more
    return context.step.run(
        list(map(str, command)), env=env, cwd=make_folder(context, root), timeout=_SECONDS
    )


def _write_early_net(context: Context, root: Path, *, is_on_gpu: bool) -> str:
    """Returns its solver. Such a Caffe has no net inside a solver, and no DummyData."""
    folder, pixels = make_folder(context, root), random.Random(0).randbytes(_SIDE * _SIDE * 3)
    files.write(folder / "image.ppm", f"P6 {_SIDE} {_SIDE} 255\n".encode() + pixels)
    files.write(folder / "images.txt", "image.ppm 1\n")
    files.write(folder / "net.prototxt", templates.render("caffe/early_check.prototxt"))
    return (
        f'train_net: "net.prototxt" base_lr: 1e-7 lr_policy: "fixed" max_iter: {_STEPS} display: 1 '
        f'random_seed: 1 snapshot_prefix: "unused" solver_mode: {"GPU" if is_on_gpu else "CPU"}'
    )


def write_images(
    context: Context, root: Path, examples: Iterable[tuple[int, bytes]], side: int
) -> None:
    from frameworks.caffe.checks import wire_format

    database = make_folder(context, root) / "images"
    files.remove(database)
    database.mkdir(parents=True)
    wire_format.write_database(database, examples, side, room=16 << 20)


def make_folder(context: Context, root: Path) -> Path:
    """One for each build, since the tuned and the stock one are checked side by side."""
    return context.out.state / "verify" / root.name


def read_losses(log: str) -> list[float]:
    return [line.loss for line in training_log.read_iterations(log)]


def gpu_flag(gpus: Sequence[Gpu]) -> list[str]:
    """CUDA numbers the GPUs that devices.environment leaves visible from 0."""
    return [f"--gpu={','.join(map(str, range(len(gpus))))}"] if gpus else []


def _failed(message: str, *evidence: str) -> FatalError:
    return FatalError(error("verification-failed", message, _REPORT, *evidence))
