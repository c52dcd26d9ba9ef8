"""The check of a finished build on this server's GPUs. It is tried on each run until it passes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from frameworks.caffe import summing, training_log, verify
from frameworks.caffe.nccl import link_check
from frameworks.caffe.recipe import Built
from gpuforge.base.findings import Stop, warning
from gpuforge.cache.context import Context
from gpuforge.host import devices
from gpuforge.host.model import Gpu

# With these the user's job cannot run; with any other failure a GPU may only be busy.
_FATAL = {
    "no-kernel-for-gpu",
    "cuda-library-missing",
    "caffe-without-nccl",
    "nccl-runtime",
    "gradients-not-summed",
}


@dataclass(frozen=True)
class Gpus:
    """Those that are used, and how Caffe can use several."""

    chosen: tuple[Gpu, ...]
    driver: str | None
    multi_gpu: str
    link_checker: Path | None
    """There is one if Caffe has NCCL, and there are several GPUs."""
    timeout: int | None

    @property
    def train_together(self) -> bool:
        return bool(self.link_checker) or self.multi_gpu == "p2psync"

    def check_links(self, context: Context, gpus: Sequence[Gpu]) -> None:
        if self.link_checker and len(gpus) > 1:
            link_check.run(context, self.link_checker, gpus, self.timeout)


def run(context: Context, built: Built, team: Gpus, has_lmdb: bool) -> None:
    gpus = team.chosen
    try:
        summed = _check(context, built.root, team, has_lmdb)
    except Stop as stop:
        context.step.say(f"Caffe is built, and NOT verified on {devices.named(gpus)}")
        if any(finding.id in _FATAL for finding in stop.findings):
            raise
        context.step.report(*(finding.at("warning") for finding in stop.findings))
        context.step.run_again()
    else:
        context.step.say(f"Caffe trains on {devices.named(gpus)}{summed}")


def _check(context: Context, root: Path, team: Gpus, has_lmdb: bool) -> str:
    """Returns what can be said about the gradients."""
    gpus = team.chosen
    if len(gpus) == 1:
        _trains(context, root, gpus)
        return ""
    if not team.train_together:
        for gpu in gpus:
            _trains(context, root, [gpu])
        return ", one at a time"
    team.check_links(context, gpus)
    _trains(context, root, gpus)
    if not has_lmdb:
        return "; without LMDB, the sum of its gradients is not checked"
    summing.check(context, root, gpus)
    return ", and sums their gradients"


def _trains(context: Context, root: Path, gpus: Sequence[Gpu]) -> None:
    if mismatches := training_log.kernel_mismatches(verify.trains(context, root, gpus)):
        message = "a kernel of ours does not match Caffe's, so Caffe's is used"
        context.step.report(warning("kernel-mismatch", message, "please report it", *mismatches))
