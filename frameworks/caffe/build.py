"""Compiles Caffe with its own Makefile, in a private tree in the cache.

Caffe's objects do not depend on Makefile.config, so each configuration has a tree of its own:
a stale object cannot be reached, and going back to an earlier configuration compiles nothing.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from frameworks.caffe import fixes, precompiled_header, source, tuning, unity
from frameworks.caffe.choices import Features
from frameworks.caffe.config import Config
from frameworks.caffe.joining import CXX, LIBRARY, Joining, SourceList, regrouped, stored_in
from gpuforge.base import files, records, trees
from gpuforge.base.findings import Stop, warning
from gpuforge.base.paths import is_plain, plain
from gpuforge.base.process import Reply
from gpuforge.cache.context import Context
from gpuforge.diagnose import reader
from gpuforge.engine import resuming
from gpuforge.nvidia.archs import DeviceCode

_FINISHED = ".finished.json"
_TODAYS_MATHS = "#define GPUFORGE_TODAYS_MATHS\n#line 1\n"


@dataclass(frozen=True)
class BuildSettings:
    source: source.Own
    variant: str
    unity: bool
    features: Features
    code: DeviceCode


@dataclass(frozen=True)
class Finished:
    """Left in a tree after its build, for the users of a shared cache."""

    sources: str
    variables: dict[str, str]


@dataclass
class BuildTree:
    context: Context
    config: Config
    settings: BuildSettings
    root: Path
    tree: source.Tree
    edited: frozenset[str]
    sources: str
    """A digest of what is to be built."""
    finished: Finished | None = None
    """Set for another user's tree, in which all is built and nothing may be written."""

    @property
    def products(self) -> Path:
        return self.root / (".build_debug" if self.settings.features.debug else ".build_release")

    def make(self, goals: Sequence[str], lists: Sequence[SourceList] = LIBRARY) -> None:
        """Sets apart the files that fail when joined; if none is to blame, their whole unit."""
        while not self.finished:
            joining = self._joining(lists)
            reply = self._make(goals, joining, lists)
            if reply.ok:
                return
            joined = {
                member
                for one in lists
                for member in unity.failed_members(
                    reply.output, joining.groups[one.variable], one.label
                )
            }
            single = set(_failed_sources(reply.output, self.tree))
            if not joined | single:
                raise self.context.step.failure(reply)
            suspects = unity.blamed(reply.output, joined)
            # An error that a file also has alone is the user's, and needs no more attempts.
            for name in sorted(suspects | single):
                if not (alone := self._set_apart(name)).ok:
                    raise self._failure(alone, name)
            apart = (suspects or joined) | single
            joining = stored_in(self.root)
            replace(joining, apart=joining.apart | apart).saved_in(self.root)
            if clashing := apart - joining.todays_maths:
                self.context.step.say(
                    f"Compiling {len(clashing)} file(s) separately: joined, they clash"
                )

    def make_examples(self) -> None:
        """One that does not compile is left out, since nothing else needs it."""
        if self.finished:
            return
        # The tools bring the library back, should a changed list have removed it.
        goals = ["--keep-going", "tools", "examples"]
        reply = self._make(goals, self._joining(LIBRARY), LIBRARY)
        mended = [
            name for name in _failed_sources(reply.output, self.tree) if self._set_apart(name).ok
        ]
        if mended:
            reply = self._make(goals, self._joining(LIBRARY), LIBRARY)
        if not reply.ok:
            message, fix = (
                "some examples do not build, and are left out",
                f"see {self.context.step.log}",
            )
            evidence = reader.compiler_errors(reply.output)[:1]
            self.context.step.report(warning("example-failed", message, fix, *evidence))

    def finish(self) -> Finished:
        if self.finished:
            return self.finished
        variables = {name: self._variable(name) for name in ("COMMON_FLAGS", "LDFLAGS")}
        finished = Finished(self.sources, variables)
        records.save(self.root / _FINISHED, finished)
        return finished

    def _variable(self, name: str) -> str:
        """As make has it."""
        rule = f"gpuforge-show: ; $(info {name}: $({name}))"
        output = self._run_make([f"--eval={rule}", "gpuforge-show"]).output
        return output.rpartition(f"{name}: ")[2].partition("\n")[0]

    def _failure(self, reply: Reply, name: str) -> Stop:
        """The error may lie in a header, which alone would not say which source to look at."""
        (cause,) = self.context.step.failure(reply).findings
        first, *rest = cause.evidence
        source_file = [] if name in first else [f"in compiling {name}"]
        return Stop(replace(cause, evidence=(first, *source_file, *rest)))

    def _compile_alone(self, name: str) -> Reply:
        folder = f"{self.products.name}/cuda" if name.endswith(".cu") else self.products.name
        return self._run_make([f"{folder}/{Path(name).with_suffix('.o')}"])

    def _set_apart(self, name: str) -> Reply:
        """Compiles it alone, with today's maths if it must, and remembers the way that worked."""
        reply, joining = self._compile_alone(name), stored_in(self.root)
        if not reply.ok and "double" in reply.output and name.endswith(".cpp"):
            files.write(self.root / name, (_TODAYS_MATHS + self.tree[name]).encode("latin-1"))
            if (again := self._compile_alone(name)).ok:
                reply, joining = again, replace(joining, todays_maths=joining.todays_maths | {name})
        if reply.ok:
            replace(joining, apart=joining.apart | {name}).saved_in(self.root)
        return reply

    def _precompiled_singles(self, joining: Joining) -> list[str]:
        names = [group[0] for group in joining.groups[CXX.variable] if len(group) == 1]
        names += [
            name
            for name in self.tree
            if name.startswith(("tools/", "examples/")) and is_plain(Path(name))
        ]
        wanted = (name for name in names if name not in joining.apart)
        return precompiled_header.users(self.tree, wanted) if self.settings.unity else []

    def _make(self, goals: Sequence[str], joining: Joining, lists: Sequence[SourceList]) -> Reply:
        overrides, precompiled = [], self._precompiled_singles(joining)
        for one in lists:
            listed, joined = unity.units(self.tree, joining.groups[one.variable], one.label)
            for name, text in joined.items():
                files.write(self.root / name, text)
            if one is CXX and precompiled:
                precompiled += joined
            overrides.append(f"{one.variable}={' '.join(listed)}")
            # make relinks for a newer object, but not for one that has left the list.
            members = " ".join(sorted(listed))
            if files.write(self.root / f".{one.variable}", members) and one in LIBRARY:
                for library in self.products.glob("lib/*.so*"):
                    library.unlink()
        # As a source it would be compiled last, and alone: its rule waits for the library.
        overrides.append(f"PYcaffe_SRC={self.products.name}/python/caffe/_caffe.o")
        # The Makefile does not say that CUDA sources include the generated protobuf header.
        if not (generated := self._run_make(["proto"])).ok:
            return generated
        for folder in (self.products, self.products / "cuda"):
            # Some Makefiles make these only for the source folders that they know.
            (folder / unity.FOLDER).mkdir(parents=True, exist_ok=True)
        makefiles = precompiled_header.make_arguments(self.root, precompiled)
        return self._run_make([*makefiles, *goals, *overrides], rb"(?m)^(?:echo )?(?:CXX|NVCC) ")

    def _run_make(self, arguments: Sequence[str], mark: bytes = b"") -> Reply:
        env = self.config.toolchain.environment(*self.config.tool_dirs)
        with resuming.guarded(self.products):
            command = ["make", *arguments]
            return self.context.step.make(command, env=env, cwd=plain(self.root), mark=mark)

    def _joining(self, lists: Sequence[SourceList]) -> Joining:
        joined_for = self.context.step.jobs.count if self.settings.unity else None
        stored = stored_in(self.root)
        return regrouped(stored, self.tree, lists, joined_for, self.edited).saved_in(self.root)


@contextmanager
def opened_tree(
    context: Context, config: Config, settings: BuildSettings, *, may_borrow: bool = False
) -> Iterator[BuildTree]:
    """The tree for this configuration, locked, and up to date with the source."""
    tree = source.load(context, settings.source)
    applied = fixes.apply(tree, config, is_fork=bool(settings.source.path), log=context.step.record)
    for reason, names in applied.items():
        shown = ", ".join(Path(name).name for name in names[:4]) + (" ..." if names[4:] else "")
        context.step.describe(f"Fixed: {reason} ({shown})")
        context.step.record("\n".join(f"    {name}" for name in names))
    if settings.variant == "tuned":
        layers = ", ".join(tuning.apply(tree, config))
        context.step.describe(
            f"Tuned: {layers or 'nothing, since this fork has changed those layers'}"
        )
    tree["Makefile.config"] = config.text
    key = records.digest(
        config, tree["Makefile"], settings.source.path, settings.source.layers, settings.unity
    )
    sources = records.digest(tree)
    for other in context.cache.others("work", f"caffe-{key}") if may_borrow else ():
        finished = (
            records.load(other / _FINISHED, Finished) if (other / _FINISHED).exists() else None
        )
        if finished and finished.sources == sources:
            context.step.say(f"Taking the build in {other}")
            yield BuildTree(context, config, settings, other, tree, frozenset(), sources, finished)
            return
    with context.cache.workspace("work", f"caffe-{key}") as root:
        (root / _FINISHED).unlink(missing_ok=True)
        is_new = not trees.listing(root)
        tree = _with_maths_of(root, tree)
        changed = trees.sync(root, {name: text.encode("latin-1") for name, text in tree.items()})
        for name, folder in config.runtime_dirs.items():
            files.link(root / ".deps" / name, folder)
        build_tree = BuildTree(
            context, config, settings, root, tree, frozenset(() if is_new else changed), sources
        )
        _forget_untracked(build_tree)
        yield build_tree


def _with_maths_of(root: Path, tree: source.Tree) -> source.Tree:
    marked = stored_in(root).todays_maths & tree.keys()
    return tree | {name: _TODAYS_MATHS + tree[name] for name in marked}


def _failed_sources(output: str, tree: source.Tree) -> Iterator[str]:
    """Those whose own objects make reports as failed."""
    for stem in re.findall(r"\*\*\* .*\.build_\w+/(\S+)\.o\]", output):
        name = f"{stem.removeprefix('cuda/')}.cu" if stem.startswith("cuda/") else f"{stem}.cpp"
        if name in tree:
            yield name


def _forget_untracked(build_tree: BuildTree) -> None:
    """Removes the products whose headers the Makefile does not track, when a header changed."""
    if any(name.endswith((".hpp", ".h", ".cuh", ".proto")) for name in build_tree.edited):
        stale = [
            *build_tree.products.glob("tools/**/*.o"),
            *build_tree.products.glob("examples/**/*.o"),
            *build_tree.products.glob("python/**/*.o"),
        ]
        for path in stale:
            path.unlink()
    # A list of headers that names a deleted file would stop make before it compiles anything.
    if gone := [name for name in build_tree.edited if name not in build_tree.tree]:
        for listing in build_tree.products.glob("**/*.d"):
            if any(Path(name).name in files.read_text(listing) for name in gone):
                listing.unlink()
                listing.with_suffix(".o").unlink(missing_ok=True)
