"""What Slurm, PBS or LSF has given to this job. Not every cluster enforces that."""

import re
from collections.abc import Mapping
from pathlib import Path

from gpuforge.base.files import read_text

# The variable that marks each one's job, and those that may count its cores on this node.
_SCHEDULERS = {
    "Slurm": ("SLURM_JOB_ID", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"),
    "PBS": ("PBS_JOBID", "NCPUS", "PBS_NUM_PPN"),
    "LSF": ("LSB_JOBID", "LSB_DJOB_NUMPROC"),
}


def name(environ: Mapping[str, str]) -> str | None:
    return next((name for name, (job, *_) in _SCHEDULERS.items() if environ.get(job)), None)


def cores(environ: Mapping[str, str]) -> int | None:
    _, *counting = _SCHEDULERS.get(name(environ) or "", ("",))
    counts = (environ.get(variable, "") for variable in counting)
    return next((int(count) for count in counts if re.fullmatch(r"[1-9][0-9]{0,4}", count)), None)


def with_its_gpus(environ: Mapping[str, str]) -> Mapping[str, str]:
    """Torque lists a job's GPUs in a file, where the others set CUDA_VISIBLE_DEVICES."""
    if "CUDA_VISIBLE_DEVICES" in environ or not environ.get("PBS_GPUFILE"):
        return environ
    numbers = re.findall(r"-gpu(\d+)", read_text(Path(environ["PBS_GPUFILE"])))
    return {**environ, "CUDA_VISIBLE_DEVICES": ",".join(dict.fromkeys(numbers))}
