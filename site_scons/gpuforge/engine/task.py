"""SCons' task, without the lines that only repeat a finding or name a target with no steps."""

from SCons.Script import Main
from SCons.Taskmaster import OutOfDateTask

EXPLAINED = 86
"""The status of an action that has itself said why it failed."""


class Task(Main.BuildTask):  # type: ignore[misc]
    def executed(self) -> None:
        OutOfDateTask.executed(self)

    def failed(self) -> None:
        if getattr(self.exc_info()[1], "status", None) == EXPLAINED:
            self.do_failed()
            self.exc_clear()
        else:
            super().failed()
