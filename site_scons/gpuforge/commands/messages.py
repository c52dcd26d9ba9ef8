"""Prints the plan's findings before a build, and the next command after it."""

import shlex
from collections.abc import Sequence

from gpuforge.base import console, records
from gpuforge.base.layout import BUNDLE
from gpuforge.engine import install_manifest
from gpuforge.framework import all_frameworks
from gpuforge.options.targets import names_with
from gpuforge.plan.run import Run


def report_findings(run: Run, *, dry_run: bool) -> None:
    """A build folder hears each note once. `plan` always has them all."""
    memory = run.out.state / "notes-said"
    said = set(memory.read_text().split() if memory.exists() else ())
    marks = {found: records.digest(found.id, found.message) for found in run.plan.findings}
    console.report(
        found
        for found, mark in marks.items()
        if found.severity != "note" or mark not in said or run.request.shows_plan
    )
    if not (dry_run or said.issuperset(marks.values())):
        memory.write_text("\n".join(sorted(said.union(marks.values()))))


def report_ending(run: Run, unfinished: Sequence[str]) -> None:
    """`unfinished` has the titles of the steps that must run again."""
    request, built = run.request, install_manifest.groups(run.out)
    if BUNDLE:  # Its builds came with no manifests. One that was asked for has just been checked.
        built += [folder.name for folder in run.out.root.iterdir() if request.wants(folder.name)]
    made = [
        target
        for framework in all_frameworks()
        for target in framework.installing_targets
        if request.wants(target, "bench") and target in built
    ]
    if not made or request.wants(*names_with("names_next_command")):
        return
    activate = f". {shlex.quote(str(run.out / 'activate'))}"
    if run.target:
        following = request.follow_up("bundle")
    elif request.wants("bench"):
        following = activate
    else:
        following = f"{activate}, or: {request.follow_up('bench')}"
    state = "Built" if unfinished else "Ready"
    console.inform(f"{state} in {run.out.root}: {', '.join(made)}")
    for title in unfinished:
        console.inform(f"Not finished, and tried again by the same command: {title}")
    console.inform(f"Next: {following}")
