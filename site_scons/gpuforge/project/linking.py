"""Adds links where a project looks for its built files. It replaces nothing."""

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from gpuforge.base import console
from gpuforge.base.findings import Finding, Stop, error, warning
from gpuforge.cache.context import Context
from gpuforge.engine import install_manifest
from gpuforge.options.request import Request

_GROUP = "project"


def check_writable(request: Request, root: Path) -> None:
    if not os.access(root, os.W_OK):
        raise Stop(_unwritable(root, root, request.command(src=_copy_of(root))))


def add(context: Context, root: Path, wanted: Mapping[str, Path]) -> None:
    ours = install_manifest.links(context.out, _GROUP)
    places = dict(
        pair for name, target in wanted.items() for pair in _places(root / name, target, ours)
    )
    free = {path: target for path, target in places.items() if _is_free(path, target, ours)}
    if locked := [path.parent for path in free if not os.access(path.parent, os.W_OK)]:
        raise Stop(_unwritable(locked[0], root, context.command(src=_copy_of(root))))
    install_manifest.publish_links(context.out, _GROUP, free)
    context.step.relies_on += free
    for path, target in free.items():
        context.step.say(f"Linked {os.path.relpath(path, root)} -> {target}")
    if taken := [path for path in places if path not in free]:
        message = f"the project has {console.counted(len(taken), 'file')} where built ones belong; "
        message += "they stay, and its scripts will use them"
        moves = [f"mv -n {shlex.quote(str(path))} {shlex.quote(f'{path}.old')}" for path in taken]
        context.step.report(
            warning("file-in-the-way", message, "\n".join([*moves, context.command()]))
        )
        context.step.run_again()


def _places(path: Path, target: Path, ours: Mapping[Path, Path]) -> Iterator[tuple[Path, Path]]:
    """Where the project has a folder of that name already, what is inside is linked one by one."""
    if _is_free(path, target, ours):
        yield path, target
    elif path.is_dir() and target.is_dir():
        for inner in sorted(target.iterdir()):
            yield from _places(path / inner.name, inner, ours)
    else:
        yield path, target


def _is_free(path: Path, target: Path, ours: Mapping[Path, Path]) -> bool:
    if path.is_symlink():
        return path.readlink() in (target, ours.get(path))
    return not path.exists()


def _copy_of(root: Path) -> Path:
    return Path.home() / f"{root.name}-copy"


def _unwritable(folder: Path, root: Path, retry: str) -> Finding:
    copy = shlex.quote(str(_copy_of(root)))
    fix = f"cp -r {shlex.quote(str(root))} {copy} && chmod -R u+w {copy}\n{retry}"
    return error("project-unwritable", f"{folder} cannot be written, and links must go there", fix)
