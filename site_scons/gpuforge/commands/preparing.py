"""From a request to a Run, and its record in the build folder."""

from contextlib import ExitStack

from gpuforge.base import locking, records, registry
from gpuforge.base.findings import Stop, error, has_error
from gpuforge.base.layout import BUNDLE
from gpuforge.export.bundle import manifest, unpacked
from gpuforge.host import collected, probe
from gpuforge.host.machine import Machine
from gpuforge.options import schema
from gpuforge.options.request import Request
from gpuforge.plan import choices, planning
from gpuforge.plan.choices import Sources
from gpuforge.plan.run import Run, planned

_held_until_exit = ExitStack()


def claim(request: Request) -> None:
    """Checks the build folder, and keeps other runs out of it until this one ends."""
    options = request.options
    values = [getattr(options, n) for n, option in schema.options().items() if option.source_files]
    named = [path for value in values for path in (value if isinstance(value, tuple) else [value])]
    for source in (path for path in (*named, options.src) if path and path.is_dir()):
        for name, folder in (("out", options.out), ("cache", options.cache)):
            if folder and folder.resolve().is_relative_to(source.resolve()):
                message = f"{name}={folder} is inside the source folder {source}"
                fix = request.command(**{name: source.parent / f"gpuforge-{name}"})
                raise Stop(error("out-inside-source", message, fix))
    if '"' in str(request.cache):
        message = "conda-forge's linker cannot work in a cache that has a double quote in its path"
        raise Stop(error("path-unusable", message, request.command(cache="ANOTHER_FOLDER")))
    _held_until_exit.enter_context(locking.exclusive(request.out.state / "lock", options.out))


def prepare(request: Request) -> Run:
    """Probes and plans. It downloads nothing and writes nothing."""
    host = probe.probe(Machine(), request.options)
    if BUNDLE:
        held = manifest.load(BUNDLE)
        return Run(request, host, held.sources, unpacked.plan(held, host, request), bundle=held)
    try:
        target = collected.load(request.options.host) if request.options.host else None
        return planned(request, host, planning.read_sources(request), target)
    except Stop as stop:
        return Run(request, host, registry.whole(Sources)(), choices.blank(findings=stop.findings))


def record(run: Run, typed: Request) -> None:
    """Writes host.json, and plan.json even when it is refused; remembers only sound options."""
    if run.options.host != run.out / "host.json":
        records.save(run.out / "host.json", run.target or run.host)
    if run.request.targets != ("doctor",):
        records.save(run.out / "plan.json", run.plan)
        if not has_error(run.plan.findings):
            typed.remember()
