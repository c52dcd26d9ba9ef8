"""Installs what a project lists or imports, into the environment under `out`.

pip does it and not uv, which cannot serve Python 2, nor see the packages below that environment.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuforge.base import files, records
from gpuforge.base.findings import note, warning
from gpuforge.base.process import Reply
from gpuforge.cache import wheels
from gpuforge.cache.context import Context
from gpuforge.project.offer import Tools

_LOCK_NAME = "project"
_FIND_ABSENT = """
import sys
sys.path.remove("")
try:
    from importlib.util import find_spec as find
except ImportError:
    from pkgutil import find_loader as find
print("absent: " + " ".join(n for n in sys.argv[1:] if n not in sys.modules and not find(n)))
"""


@dataclass(frozen=True)
class Layer:
    context: Context
    tools: Tools

    def pip(self, *arguments: str) -> Reply:
        env = self.tools.environment(**wheels.pip_settings(self.context.cache))
        command = [str(self.tools.python), "-m", "pip", *arguments]
        return self.context.step.attempt(command, env=env, cwd=self.context.out.state)

    def installed(self, *flags: str) -> list[str]:
        return re.findall(
            r"^[\w.-]+==\S+$", self.pip("list", "--format=freeze", *flags).output, re.M
        )

    def absent(self, modules: Iterable[str]) -> list[str]:
        command = [str(self.tools.python), "-c", _FIND_ABSENT, *sorted(modules)]
        return (
            self.context.step.run(command, env=self.tools.environment())
            .rpartition("absent:")[2]
            .split()
        )

    def install(self, wanted: Sequence[str]) -> None:
        """One that cannot be had does not hold up the others."""
        if not wanted:
            return
        names = set(self.tools.held) - set(map(_name, wanted))
        held = [line for line in self.installed() if _name(line) in names]
        constraints = [*held, *self.context.cache.locked.get(_LOCK_NAME, ())]
        files.write(self.context.out.state / "constraints.txt", "\n".join(constraints))
        install = ("install", "--prefer-binary", "--constraint=constraints.txt")
        if self.pip(*install, "--no-index", *wanted).ok:
            return
        self.context.cache.announce("the project's packages", ", ".join(wanted), "PyPI")
        if self.pip(*install, *wanted).ok:
            return
        for one in wanted:
            if not (reply := self.pip(*install, one)).ok:
                message = f"{one} could not be installed for Python {self.tools.version}"
                fix = f"if the project needs it, try another version: {self.by_hand(_name(one))}"
                reasons = re.findall(r"^ERROR: (.{,200})", reply.output, re.M)[-1:]
                self.context.step.report(warning("package-missing", message, fix, *reasons))
                self.context.step.run_again()

    def by_hand(self, package: str) -> str:
        return f"{shlex.quote(str(self.tools.python))} -m pip install {package}"


def provide(
    context: Context, tools: Tools, requirements: tuple[str, ...], imports: tuple[str, ...]
) -> tuple[str, ...]:
    """Returns all that the layer then has."""
    layer, table = Layer(context, tools), records.table("imports")
    # An old pip refuses two lines for one package. The later is the project's own.
    layer.install(list({_name(line): line for line in _usable(layer, requirements)}.values()))
    absent = layer.absent(imports)
    version = Version(tools.version)
    ages = {"python2": version.major == 2, "old": version < Version("3.9"), "package": True}
    rows = (table[name] for name in absent if name in table)
    known = (next(row[age] for age, holds in ages.items() if holds and age in row) for row in rows)
    layer.install(list(dict.fromkeys(known)))
    if unknown := [name for name in absent if name not in table]:
        message = "some scripts import what no requirements file lists, and no name is guessed"
        fix = f"for one that you need, find its package, then: {layer.by_hand('PACKAGE')}"
        context.step.report(note("package-missing", message, fix, ", ".join(unknown)))
    own = context.cache.pins[_LOCK_NAME] = tuple(layer.installed("--local"))
    context.step.relies_on += tools.python.parents[1].glob("lib/*/site-packages/*-info")
    return own


def _usable(layer: Layer, lines: Iterable[str]) -> Iterator[str]:
    passed_over = []
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            passed_over.append(f"{line}: it is not a package's name and version")
            continue
        if requirement.url:
            passed_over.append(f"{line}: an address is not followed")
        elif _name(line) not in layer.tools.held or _is_a_newer_numpy(layer, requirement):
            yield str(requirement)
        elif any(one.operator != ">=" for one in requirement.specifier):
            passed_over.append(f"{line}: the build rests on the version that was supplied")
    if passed_over:
        message = "some lines of the project's requirements are passed over"
        layer.context.step.report(note("package-missing", message, "", *passed_over[:20]))


def _is_a_newer_numpy(layer: Layer, requirement: Requirement) -> bool:
    """What was compiled against one NumPy runs under a later one of the same major version."""
    if requirement.name.lower() != "numpy":
        return False
    (have,) = (
        Version(line.partition("==")[2]) for line in layer.installed() if _name(line) == "numpy"
    )
    named = (
        one.version.removesuffix(".*") for one in requirement.specifier if one.operator[0] in "=>~"
    )
    return any(have < Version(one) and Version(one).major == have.major for one in named)


def _name(line: str) -> str:
    return canonicalize_name(Requirement(line).name)
