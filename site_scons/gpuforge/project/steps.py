"""The steps of `project`, which follow the framework's own."""

import shlex
from pathlib import Path

from gpuforge.base.findings import Stop
from gpuforge.cache.context import Context
from gpuforge.engine.graph import Graph, call
from gpuforge.project import extensions, linking, packages
from gpuforge.project.offer import Files, Offer, Tools
from gpuforge.project.survey import Survey

_IMPORT = "import sys; sys.path[0] = sys.argv[1]; __import__(sys.argv[2])"


def declare(graph: Graph, survey: Survey, offer: Offer) -> None:
    built, needs = extensions.Built(Files(), ()), []
    if offer.tools:
        imports = survey.imports(offer.stock_scripts)
        if survey.setups:
            imports |= {"setuptools"}
        if any(name.endswith(".pyx") for name in survey.names):
            imports |= {"Cython"}
        listed = survey.requirements
        if any(age.after_numpy_111 for age in survey.scripts.values()):
            listed = ("numpy>=1.15", *listed)
        providing = call(packages.provide, offer.tools, listed, tuple(sorted(imports)))
        needs = [graph.step("project-packages", "Providing the project's packages", providing)]
    if offer.tools and survey.setups:
        building = call(extensions.build, offer.tools, extensions.of(survey))
        built = graph.step("project-extensions", "Building its extensions", building, needs=needs)
    finishing = call(finish, survey.root, offer, built)
    graph.step("project", "Linking into the project", finishing, targets=["project"], needs=needs)


def finish(context: Context, root: Path, offer: Offer, built: extensions.Built) -> None:
    linking.add(context, root, offer.files.links | built.files.links)
    if built.failures:
        raise Stop(*built.failures)
    if offer.tools:
        _import(context, root, offer.tools, (*offer.files.modules, *built.files.modules))
    activate, folder = (shlex.quote(str(path)) for path in (context.out / "activate", root))
    context.step.say(f"Ready. Run its scripts after: . {activate} && cd {folder}")


def _import(
    context: Context, root: Path, tools: Tools, modules: tuple[tuple[str, str], ...]
) -> None:
    for folder, name in modules:
        command = [tools.python, "-c", _IMPORT, root / folder, name]
        context.step.run(list(map(str, command)), env=tools.environment(), cwd=root)
    if modules:
        context.step.say(f"Python {tools.version} imports {', '.join(name for _, name in modules)}")
