"""One invocation: the request, the host and the plan."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from gpuforge.base import carried
from gpuforge.base.findings import Stop
from gpuforge.base.layout import Out
from gpuforge.host.model import Gpu, Host
from gpuforge.nvidia.archs import DeviceCode
from gpuforge.options.request import Request
from gpuforge.options.schema import Options
from gpuforge.plan import choices, locked, planning, remote
from gpuforge.plan.choices import Plan, Sources
from gpuforge.plan.lock import Lock


@dataclass(frozen=True)
class Run:
    request: Request
    host: Host
    sources: Sources
    plan: Plan
    lock: Lock = field(default_factory=Lock)
    target: Host | None = None
    """The server that host= names. `host` then has its GPUs, and this machine's tools."""
    bundle: object = None
    """Its manifest, in an unpacked bundle, where nothing is built."""

    @property
    def options(self) -> Options:
        return self.request.options

    @property
    def out(self) -> Out:
        return self.request.out

    @property
    def cache(self) -> Path:
        return self.request.cache

    def gpus_for(self, code: DeviceCode, *, every: bool = False) -> tuple[Gpu, ...]:
        """Those that can run `code`, and that gpus= names unless `every` one is asked for."""
        if self.options.cuda == "0" or self.target:
            return ()
        gpus, wanted = self.host.gpus, self.options.gpus
        if wanted and not every:
            gpus = tuple(gpu for index in wanted for gpu in gpus if gpu.index == index)
        return tuple(gpu for gpu in gpus if (code.runs_on(gpu.arch) if gpu.arch else code.sass))


def planned(request: Request, host: Host, sources: Sources, target: Host | None) -> Run:
    lock = carried.load(request.options.lock, Lock, "parts") if request.options.lock else Lock()
    try:
        host, blended = remote.blend(host, target, request) if target else (host, request)
    except Stop as stop:
        return Run(request, host, sources, choices.blank(findings=stop.findings), target=target)
    narrowed, resolved = locked.narrow(host, blended, lock)
    plan = planning.make(narrowed, resolved, sources)
    plan = replace(plan, findings=(*plan.findings, *locked.differences(plan, request, lock)))
    return Run(resolved, host, sources, plan, lock, target)
