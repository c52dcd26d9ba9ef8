"""Any order of build, edit, add, delete, change of options, kill and -c loses nothing of the user's."""

import contextlib
import io
import itertools
import tempfile
from pathlib import Path
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from gpuforge.base import files
from gpuforge.base.findings import Stop
from gpuforge.engine import cleaning, install_manifest
from gpuforge.engine.install_manifest import Link, Script
from tests.support.command import execute
from tests.support.hosts import request

EDITABLE = ("caffe/examples/",)
NAMES = st.sampled_from(
    ["caffe/lib", "caffe/tool", "caffe/link", "caffe/examples/solver", "caffe/only1", "caffe/new"]
)


def entries(option):
    """Each text is as long as the user's, so that a size and a time cannot tell them apart."""
    text = f"built {option:04}"
    return {
        "caffe/lib": text,
        "caffe/tool": Script(text),
        "caffe/link": Link(f"nowhere{option}"),
        "caffe/examples/solver": text,
        f"caffe/only{option}": text,
    }


class Killed(BaseException):
    pass


class Out(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.request = request("caffe", out=Path(self.folder.name))
        self.out, self.theirs, self.numbers = self.request.out, {}, itertools.count()

    def teardown(self):
        self.folder.cleanup()

    def contents(self):
        names = (n for n in files.walk(self.out.root) if not n.startswith(".gpuforge"))
        return {n: (self.out / n).read_text() for n in names if not (self.out / n).is_symlink()}

    def act(self, action, operations):
        """It is killed at that operation on a file, if it gets so far."""
        count, said, before = itertools.count(), io.StringIO(), self.contents()

        def mortal(real):
            def operation(*arguments, **named):
                if next(count) == operations:
                    raise Killed
                return real(*arguments, **named)

            return operation

        with contextlib.ExitStack() as stack:
            stack.enter_context(contextlib.redirect_stdout(said))
            for name in ("replace", "unlink", "symlink_to"):
                stack.enter_context(mock.patch.object(Path, name, mortal(getattr(Path, name))))
            stack.enter_context(contextlib.suppress(Killed))
            action()
        for name, text in self.contents().items():
            if text in self.theirs.values() and before.get(name) != text:
                assert name in said.getvalue()
                self.theirs = {n: t for n, t in self.theirs.items() if t != text} | {name: text}

    @rule(option=st.integers(1, 2), operations=st.none() | st.integers(0, 12))
    def build(self, option, operations):
        try:
            self.act(
                lambda: install_manifest.publish(self.out, "caffe", entries(option), EDITABLE),
                operations,
            )
        except Stop as stop:
            (found,) = stop.findings
            name = found.message.partition(" ")[0].removeprefix(f"{self.out.root}/")
            text = self.theirs.pop(name)
            execute(["sh", "-ec", found.fix.splitlines()[0]])
            self.theirs[next(n for n, t in self.contents().items() if t == text)] = text
            return
        if operations is None:
            assert install_manifest.is_whole(self.out, "caffe")
            assert (self.out / "caffe/lib").read_text() == f"built {option:04}"

    @rule(name=NAMES)
    def edit_or_add(self, name):
        self.theirs[name] = f"yours {next(self.numbers):04}"
        files.write(self.out / name, self.theirs[name])

    @rule(name=NAMES)
    def delete(self, name):
        (self.out / name).unlink(missing_ok=True)
        self.theirs.pop(name, None)
        if name in install_manifest.names(self.out, "caffe"):
            assert not install_manifest.is_whole(self.out, "caffe")

    @rule(operations=st.none() | st.integers(0, 8))
    def clean(self, operations):
        self.act(lambda: cleaning.clean(self.request, dry_run=False), operations)
        if operations is None:
            assert {n: t for n, t in self.contents().items() if ".draft" not in n} == self.theirs

    @invariant()
    def all_that_the_user_wrote_is_there(self):
        assert self.theirs.items() <= self.contents().items()


TestOut = Out.TestCase
TestOut.settings = settings(settings.get_profile("seeded"), max_examples=80, stateful_step_count=20)
