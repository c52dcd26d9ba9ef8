"""pip, in an environment under `out`.

Not uv, which cannot serve Python 2, nor see the packages below that environment.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from gpuforge.base import files
from gpuforge.base.process import Reply
from gpuforge.cache import wheels
from gpuforge.cache.context import Context
from gpuforge.project import requirements
from gpuforge.project.offer import Tools
from gpuforge.project.requirements import name_of

_FIND_ABSENT = """
import sys
sys.path.remove("")
try:
    from importlib.util import find_spec as find
except ImportError:
    from pkgutil import find_loader as find
print("absent: " + " ".join(n for n in sys.argv[1:] if n not in sys.modules and not find(n)))
"""


def lock_name(folder: str) -> str:
    return f"{folder}-layer"


@dataclass(frozen=True)
class Pip:
    context: Context
    tools: Tools

    @cached_property
    def limits(self) -> dict[str, SpecifierSet]:
        found: dict[str, SpecifierSet] = {}
        for line in self.tools.limits:
            name = name_of(line)
            found[name] = found.get(name, SpecifierSet()) & Requirement(line).specifier
        return found

    @cached_property
    def at_first(self) -> dict[str, str]:
        """Each package's version, before anything was installed."""
        return {name_of(line): line.partition("==")[2] for line in self._installed()}

    def objection(self, line: str) -> str | None:
        requirement, name = requirements.parse(line), name_of(line)
        if requirements.is_a_framework(line):
            return "gpuforge supplies it"
        if requirement is None or name not in self.limits or name not in self.at_first:
            return None
        if requirement.specifier.contains(self.at_first[name], prereleases=True):
            return None
        named = (one.version.replace("*", "0") for one in requirement.specifier)
        if any(map(self.limits[name].contains, named)):
            return None
        return f"the build needs {name}{self.limits[name]}"

    def absent(self, modules: Iterable[str]) -> list[str]:
        command = [str(self.tools.python), "-c", _FIND_ABSENT, *sorted(modules)]
        output = self.context.step.run(command, env=self.tools.environment())
        return output.rpartition("absent:")[2].split()

    def install(self, lines: Sequence[str], cwd: Path) -> Reply:
        """A relative path in a line starts at `cwd`."""
        constraints = {name: f"{name}{limit}" for name, limit in self.limits.items()}
        held = self.at_first.keys() & set(self.tools.held)
        constraints |= {name: f"{name}=={self.at_first[name]}" for name in held}
        locked = self.context.cache.locked.get(lock_name(self.tools.folder.name), ())
        for line in lines:  # An old pip would take the constraint in place of the line.
            constraints.pop(name_of(line), None)
        constraints |= {name_of(line): line for line in locked}
        arguments = ["install", "--prefer-binary"]
        for flag, texts in (
            ("constraint", constraints.values()),
            ("requirement", self._limited(lines)),
        ):
            path = self.context.out.state / f"{self.tools.folder.name}-{flag}s.txt"
            files.write(path, "\n".join(["# coding: utf-8", *texts]))
            arguments += [f"--{flag}", str(path)]
        has_address = any("://" in line for line in lines)
        if not has_address and (reply := self._run([*arguments, "--no-index"], cwd)).ok:
            return reply
        names = [name_of(line) for line in lines if requirements.parse(line)]
        shown = ", ".join(names[:12]) + (" ..." if names[12:] else "")
        self.context.cache.announce(f"packages for Python {self.tools.version}", shown, "PyPI")
        return self._run(arguments, cwd)

    def record(self) -> tuple[str, ...]:
        """Puts all that the environment itself has in the lock."""
        own = tuple(self._installed("--local"))
        self.context.cache.pins[lock_name(self.tools.folder.name)] = own
        site = self.tools.folder / f"lib/python{self.tools.version}/site-packages"
        self.context.step.relies_on += site.glob("*-info")
        return own

    def by_hand(self, package: str) -> str:
        return f"{shlex.quote(str(self.tools.folder / 'bin/pip'))} install {package}"

    def _limited(self, lines: Sequence[str]) -> Iterable[str]:
        for line in lines:
            requirement, limit = requirements.parse(line), self.limits.get(name_of(line))
            if requirement and limit and not requirement.url and " --" not in line:
                requirement.specifier &= limit
                yield str(requirement)
            else:
                yield line

    def _installed(self, *flags: str) -> list[str]:
        reply = self._run(["list", "--format=freeze", *flags], self.context.out.state)
        return re.findall(r"^[\w.-]+==\S+$", reply.output, re.M)

    def _run(self, arguments: Sequence[str], cwd: Path) -> Reply:
        env = self.tools.environment(**wheels.pip_settings(self.context.cache))
        # With -m, a folder named like one of pip's modules would be imported in its place.
        start = "import runpy, sys; del sys.path[0]; runpy.run_module('pip', run_name='__main__')"
        command = [str(self.tools.python), "-c", start, *arguments]
        return self.context.step.attempt(command, env=env, cwd=cwd)


def reasons(reply: Reply) -> list[str]:
    return re.findall(r"^(?:ERROR: |(?=.*No module named))(.{,200})", reply.output, re.M)[-2:]
