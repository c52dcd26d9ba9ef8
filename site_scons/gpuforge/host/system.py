"""The distribution, and the CPU and memory that this process may really use."""

import math
import os
import platform
import re
from pathlib import Path

from gpuforge.base.files import read_text
from gpuforge.host import scheduler
from gpuforge.host.machine import Machine, version_in
from gpuforge.host.model import System


def probe(machine: Machine) -> System:
    import distro

    release = distro.LinuxDistribution(root_dir=str(machine.root))
    cpuinfo = read_text(machine.root / "proc/cpuinfo")
    shm = [os.statvfs(path) for path in machine.glob("dev/shm")]
    lists = machine.glob("etc/apt/sources.list", "etc/apt/sources.list.d/*")
    return System(
        name=release.name(pretty=True) or platform.system(),
        family=tuple(filter(None, (release.id(), *release.like().split()))),
        kernel=platform.system(),
        machine=platform.machine(),
        glibc=version_in(platform.libc_ver()[1]),
        wsl="microsoft" in read_text(machine.root / "proc/sys/kernel/osrelease").lower()
        or "WSL_DISTRO_NAME" in machine.environ,
        debian_mirror=release.id() == "debian" and bool(lists),
        cpu=cpu_name(cpuinfo) or platform.machine(),
        avx=has_avx(cpuinfo),
        cores=cores(machine),
        megabytes=megabytes(machine),
        shm_megabytes=shm[0].f_blocks * shm[0].f_frsize >> 20 if shm else None,
    )


def cpu_name(cpuinfo: str) -> str:
    found = re.search(r"model name\s*: (.*)", cpuinfo)
    return found[1] if found else ""


def has_avx(cpuinfo: str) -> bool:
    """A CPU whose flags cannot be read gets the benefit of the doubt."""
    flags = re.search(r"^flags\s*:(.*)", cpuinfo, re.MULTILINE)
    return flags is None or "avx" in flags[1].split()


def cores(machine: Machine) -> int:
    quotas = [text.split() for text in _cgroup_values(machine, "", "cpu.max")]
    quotas += map(
        list,
        zip(
            _cgroup_values(machine, "cpu", "cpu.cfs_quota_us"),
            _cgroup_values(machine, "cpu", "cpu.cfs_period_us"),
            strict=False,
        ),
    )
    limits = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    return min([allowed, scheduler.cores(machine.environ) or allowed, *limits])


def megabytes(machine: Machine, field: str = "MemTotal") -> int:
    limits = _cgroup_values(machine, "", "memory.max")
    limits += _cgroup_values(machine, "memory", "memory.limit_in_bytes")
    sizes = [int(limit) >> 20 for limit in limits if limit.isdigit()]
    if installed := re.search(rf"{field}:\s*(\d+)", read_text(machine.root / "proc/meminfo")):
        sizes.append(int(installed[1]) >> 10)
    return min(sizes, default=megabytes(machine) if field != "MemTotal" else 0)


def _cgroup_values(machine: Machine, controller: str, name: str) -> list[str]:
    """A limit of our cgroup and of each one above it. The controller is "" under cgroup v2."""
    mount = machine.root / "sys/fs/cgroup" / controller
    groups = {mount}
    for line in read_text(machine.root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            groups.update(mount / part for part in (own, *own.parents))
    return [text for group in sorted(groups) if (text := read_text(group / name).strip())]
