"""Puts files under `out` and keeps a list of them, so that nothing else there is ever lost.

People work in a framework's folder there, and keep their data and snapshots in it.
"""

import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gpuforge.base import files, records
from gpuforge.base.findings import Stop, error
from gpuforge.base.layout import Out


@dataclass(frozen=True)
class Link:
    target: Path | str


@dataclass(frozen=True)
class Script:
    text: str


@dataclass(frozen=True)
class Moved:
    source: Path


Content = Path | str | Link | Script | Moved
"""A file to copy, text, a symbolic link, executable text, or a file too large to copy."""


@dataclass(frozen=True)
class Listing:
    stamps: dict[str, str]
    schema: int = 1
    links: dict[Path, Path] = field(default_factory=dict)
    """Those outside `out`, with their targets."""
    folders: tuple[Path, ...] = ()
    """Those that were made to hold such links."""


def publish(
    out: Out, group: str, entries: Mapping[str, Content], editable: tuple[str, ...] = ()
) -> None:
    """Makes `entries` the group's files. Below an `editable` prefix, a user's edit is kept."""
    before = _stamps(out, group)
    ours = {name for other in groups(out) for name in _stamps(out, other)}
    for name in sorted(entries.keys() - ours):
        if os.path.lexists(out / name) and not name.startswith(editable):
            message = f"{out / name} is in the way, and gpuforge did not make it"
            raise Stop(error("out-occupied", message, "move it, or pass another out="))
    edited = {
        name
        for name in entries.keys() | before.keys()
        if name.startswith(editable)
        and before.get(name) != ""
        and files.stamp(out / name) not in (None, before.get(name))
    }
    # Listed before they are written, so that an interrupted run leaves no file unaccounted for.
    pending = dict.fromkeys(entries.keys() - edited, "")
    records.save(_listing(out, group), Listing({**before, **pending}))
    for name in pending:
        _put(out / name, entries[name])
    _delete(out, before.keys() - entries.keys() - edited)
    stamps = {name: files.stamp(out / name) or "" for name in pending}
    records.save(_listing(out, group), Listing(stamps))


def publish_links(out: Out, group: str, wanted: Mapping[Path, Path]) -> None:
    """Makes these the group's links outside `out`. Their places must be free."""
    before = _listed(out, group)
    _unlink({path: target for path, target in before.links.items() if wanted.get(path) != target})
    folders = {folder for path in wanted for folder in path.parents if not folder.exists()}
    folders.update(before.folders)
    for folder in sorted(before.folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()
    listing = Listing({}, links=dict(wanted), folders=tuple(sorted(folders)))
    records.save(_listing(out, group), listing)
    for path, target in wanted.items():
        if not path.is_symlink():
            files.link(path, target)


def links(out: Out, group: str) -> dict[Path, Path]:
    return _listed(out, group).links


def withdraw(out: Out, group: str) -> None:
    _delete(out, _stamps(out, group))
    if _listing(out, group).is_file():
        publish_links(out, group, {})
        _listing(out, group).unlink()


def names(out: Out, group: str) -> list[str]:
    return sorted(_stamps(out, group))


def groups(out: Out) -> list[str]:
    return sorted(path.stem for path in (out.state / "owned").glob("*.json"))


def _listing(out: Out, group: str) -> Path:
    return out.state / "owned" / f"{group}.json"


def _listed(out: Out, group: str) -> Listing:
    path = _listing(out, group)
    return records.load(path, Listing) if path.is_file() else Listing({})


def _stamps(out: Out, group: str) -> dict[str, str]:
    return _listed(out, group).stamps


def _put(path: Path, content: Content) -> None:
    if isinstance(content, Link):
        files.link(path, content.target)
    elif isinstance(content, Moved):
        content.source.replace(path)
    elif isinstance(content, Script):
        files.write(path, content.text, executable=True)
    elif isinstance(content, str):
        files.write(path, content)
    elif files.stamp(path, exact=True) != files.stamp(content, exact=True):
        # Renamed into place, so that a training run which has the old library open goes on.
        with files.drafting(path) as draft:
            shutil.copy2(content, draft)


def _unlink(made: Mapping[Path, Path]) -> None:
    """What the user has put in a link's place stays."""
    for path, target in made.items():
        if path.is_symlink() and path.readlink() == target:
            path.unlink()


def _delete(out: Out, names: Iterable[str]) -> None:
    folders: set[Path] = set()
    for name in names:
        (out / name).unlink(missing_ok=True)
        if name.endswith(".py"):
            (out / f"{name}c").unlink(missing_ok=True)  # Python 2 writes it beside the source.
        folders.update(Path(name).parents[:-1])
    for folder in sorted(folders, reverse=True):
        files.remove(out.root / folder / "__pycache__")
        with suppress(OSError):
            (out.root / folder).rmdir()
