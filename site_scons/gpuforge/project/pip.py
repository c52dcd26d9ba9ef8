"""pip, in an environment under `out`.

Not uv, which cannot serve Python 2, nor see the packages below that environment.
"""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from gpuforge.base import credentials, files, process
from gpuforge.base.credentials import Logins, NamelessFile
from gpuforge.base.findings import FatalError, error
from gpuforge.base.process import ProcessResult
from gpuforge.cache import network, wheels
from gpuforge.cache.context import Context
from gpuforge.project import origins, requirements
from gpuforge.project.offer import PythonEnv
from gpuforge.project.requirements import name_of
from gpuforge.toolchain import python_layer

# Its requests is the first to read the file that NETRC names.
_FIRST_WITH_NETRC = 21
SECONDS = 300
_MOST_TRIES = 6
# A folder of the project's may be named like a package, or hold a package's metadata.
WITHOUT_PROJECT = {"GPUFORGE_WITHOUT_PROJECT": "1"}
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


def _checksums_name(folder: str) -> str:
    return f"{folder}-layer-checksums"


@dataclass(frozen=True)
class Pip:
    context: Context
    tools: PythonEnv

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

    def why_unsuitable(self, line: str) -> str | None:
        requirement, name = requirements.parse(line), name_of(line)
        if requirements.is_a_framework(line):
            return "gpuforge supplies it"
        if requirement is None or name not in self.limits or name not in self.at_first:
            return None
        if requirement.specifier.contains(self.at_first[name], prereleases=True):
            return None
        if requirements.can_be_met(requirement.specifier & self.limits[name]):
            return None
        return f"the build needs {name}{self.limits[name]}"

    def absent(self, modules: Iterable[str]) -> list[str]:
        command = [str(self.tools.python), "-c", _FIND_ABSENT, *sorted(modules)]
        output = self.context.step.run(command, env=self.tools.environment(**WITHOUT_PROJECT))
        return output.rpartition("absent:")[2].split()

    def list_packages(self) -> dict[str, Distribution]:
        """As they are now, with those below this environment."""
        return python_layer.packages_in(self._search_path)

    def list_indexes(self) -> tuple[str, ...]:
        if self.context.cache.offline:
            return ()
        main = network.pip_setting("index-url")
        if not main:  # Only pip knows where its own is.
            command = [str(self.tools.python), "-m", "pip", "install", "--help"]
            said = process.ask(command, env=self.tools.environment(COLUMNS="999")).output
            main = "".join(re.findall(r"\(default\s+(http\S+)\)", said)[:1])
        further = (network.pip_setting("extra-index-url") or "").split()
        return tuple(one for one in (main, *further) if one.startswith("http"))

    def uninstall(self, names: Sequence[str]) -> None:
        self._run(["uninstall", "--yes", *names], self.context.out.state)

    @cached_property
    def _search_path(self) -> list[Path]:
        command = [str(self.tools.python), "-c", "import sys; print('\\n'.join(sys.path))"]
        said = process.ask(command, env=self.tools.environment(**WITHOUT_PROJECT)).output
        return [Path(line) for line in said.splitlines() if line.startswith("/")]

    def install(self, lines: Sequence[str], cwd: Path) -> ProcessResult:
        """A relative path in a line starts at `cwd`."""
        constraints = {name: f"{name}{limit}" for name, limit in self.limits.items()}
        held = self.at_first.keys() & set(self.tools.held)
        constraints |= {name: f"{name}=={self.at_first[name]}" for name in held}
        locked = self.context.cache.locked.get(lock_name(self.tools.folder.name), ())
        for line in lines:  # An old pip would take the constraint in place of the line.
            constraints.pop(name_of(line), None)
        pins = {name_of(line): line for line in locked if not origins.is_option(line)}
        constraints |= {name: line for name, line in pins.items() if " @ " not in line}
        logins = Logins(Version(self.at_first.get("pip", "0")).major >= _FIRST_WITH_NETRC)
        wanted = [logins.take_from(line) for line in self._limited(lines)]
        # The lock has the very commit or file, and the user's line has given its login.
        exact = {n: pin for n, pin in pins.items() if " @ " in pin and credentials.MASK not in pin}
        wanted = [exact.get(name_of(line), line) for line in wanted]
        listed = {
            flag: NamelessFile("\n".join(["# coding: utf-8", *texts]))
            for flag, texts in (("--constraint", constraints.values()), ("--requirement", wanted))
        }
        arguments = [
            "install",
            "--prefer-binary",
            *(f"{f}={one.path}" for f, one in listed.items()),
        ]
        env = self._through(logins)
        sources = [env.get(name, "") for name in network.list_pip_sources()]
        arguments += network.guard_pip_builds([*sources, *filter(origins.is_option, wanted)])
        if any("://" in line for line in lines) or not (
            (reply := self._run([*arguments, "--no-index"], cwd, **env)).ok
        ):
            names = [name_of(line) for line in lines if requirements.parse(line)]
            shown = ", ".join(names[:12]) + (" ..." if names[12:] else "")
            what, origin = f"packages for Python {self.tools.version}", network.pip_origin(lines)
            self.context.cache.announce(what, shown or "those that are listed", origin)
            reply = self._run(arguments, cwd, **env)
        # pip takes a wheel for installed by its version, though the file has been built again.
        local = filter(None, (requirements.local_path(line, cwd) for line in lines))
        if reply.ok and (again := [str(path) for path in local if path.suffix == ".whl"]):
            reply = self._run(["install", "--force-reinstall", "--no-deps", *again], cwd)
        origins.forget_tokens(self._site)
        return reply

    def record(self, lines: Sequence[str] = (), cwd: Path = Path()) -> tuple[str, ...]:
        """Puts all that the environment itself has in the lock. `lines` are what was asked for."""
        cache, folder = self.context.cache, self.tools.folder.name
        packages = python_layer.packages_in([self._site])
        if namesakes := origins.namesakes(packages, cache.locked.get(_checksums_name(folder), ())):
            self.uninstall(namesakes)
            message = "these have the locked names and versions, and other contents, so are removed"
            fix = "give pip the index that the first server had, as in PIP_INDEX_URL"
            raise FatalError(error("lock-mismatch", message, fix, ", ".join(namesakes)))
        own = tuple(
            origins.pin(line, packages.get(name_of(line)), lines, cwd)
            for line in self._installed("--local")
        )
        # An earlier step has passed on the indexes of requirements=.
        indexes = (*filter(origins.is_option, self.tools.installed), *origins.indexes(lines, cwd))
        cache.pins[lock_name(folder)] = own = (*indexes, *own)
        cache.pins[_checksums_name(folder)] = origins.checksums(packages)
        self.context.step.rely_on(*self._site.glob("*-info"))
        return own

    @property
    def _site(self) -> Path:
        return self.tools.folder / f"lib/python{self.tools.version}/site-packages"

    def _through(self, logins: Logins) -> dict[str, str]:
        """The variables that give pip these logins, and those of its own indexes."""
        indexes = {
            name: logins.take_from(addresses)
            for name, addresses in network.list_pip_sources().items()
            if credentials.are_in(addresses)
        }
        own = os.environ.get("NETRC") or os.path.expanduser("~/.netrc")  # noqa: PTH111
        return indexes | logins.variables(files.read_text(Path(own)))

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

    def _run(self, arguments: Sequence[str], cwd: Path, **more: str) -> ProcessResult:
        settings = wheels.pip_settings(self.context.cache) | WITHOUT_PROJECT | more
        env = self.tools.environment(**settings)
        # With -m, a folder named like one of pip's modules would be imported in its place.
        start = "import runpy, sys; del sys.path[0]; runpy.run_module('pip', run_name='__main__')"
        command = [str(self.tools.python), "-c", start, *arguments]
        log, sizes = self.context.step.log, [0]

        def is_past_resolving() -> bool:
            """A large download or a long compilation may take its time. A search may not."""
            said = files.read_text(log)[sizes[-1] :].rpartition("\n$ ")[2]
            sizes.append(sizes[-1] + len(said))
            return bool(said) and not _find_searched(said)

        return self.context.step.attempt(
            command, env=env, cwd=cwd, timeout=SECONDS, is_advancing=is_past_resolving
        )


def _find_searched(output: str) -> tuple[str, int] | None:
    """The package of which pip has tried the most versions, if it has tried several."""
    tried = Counter(re.findall(r"(?:Downloading|Using cached) (?:\S*/)?([\w.-]+?)-\d", output))
    return next((pair for pair in tried.most_common(1) if pair[1] >= _MOST_TRIES), None)


def reasons(reply: ProcessResult) -> list[str]:
    if reply.timed_out:
        name, count = _find_searched(reply.output) or ("", 0)
        blamed = re.findall(
            rf"(?i)Collecting ({re.escape(name).replace('_', '[-_]')}\b.*)", reply.output
        )
        cause = f", having tried {count} versions of {(blamed or [name])[0]}" if name else ""
        return [f"pip was stopped after {SECONDS} s{cause}"]
    return re.findall(r"^(?:ERROR: |(?=.*No module named))(.{,200})", reply.output, re.M)[-2:]
