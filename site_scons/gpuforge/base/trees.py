"""Private copies of source trees. The original is only ever read."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from gpuforge.base import files, records

_LISTING = ".gpuforge-sources.json"
_MOST_FOLDERS = 20_000
_MOST_ENTRIES = 800
_OUTPUT = {"build", "site-packages", "__pycache__", "__MACOSX"}
_MARKS_OF_OUTPUT = {"pyvenv.cfg", "conda-meta", ".gpuforge"}


def select(root: Path, enters: Callable[[Path], bool], takes: Callable[[Path], bool]) -> list[str]:
    """Relative names of the files to copy. Linked folders are followed, each real one once."""

    def walk(folder: Path, seen: frozenset[Path]) -> Iterator[str]:
        for entry in sorted(os.scandir(root / folder), key=lambda entry: entry.name):
            name = folder / entry.name
            if entry.name.startswith("."):
                continue
            if entry.is_file() and takes(name):
                yield str(name)
            elif entry.is_dir() and enters(name) and (real := Path(entry).resolve()) not in seen:
                yield from walk(name, seen | {real})

    return list(walk(Path(), frozenset([root.resolve()])))


def explore(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """A project's folders with their files' names, the shallowest first.

    It keeps out of data sets, environments and build folders, and does not go below a link.
    """
    waiting = deque([root])
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            return
        folder = waiting.popleft()
        try:
            with os.scandir(folder) as stream:
                entries = list(islice(stream, None if folder == root else _MOST_ENTRIES))
        except OSError:
            continue
        names = {entry.name for entry in entries}
        if folder != root and (len(names) == _MOST_ENTRIES or names & _MARKS_OF_OUTPUT):
            continue
        shown = sorted((e for e in entries if not e.name.startswith(".")), key=lambda e: e.name)
        yield folder, [entry.name for entry in shown if os.path.isfile(entry)]  # noqa: PTH113
        if folder == root or not folder.is_symlink():
            inner = (entry for entry in shown if entry.name not in _OUTPUT)
            waiting += [Path(entry) for entry in inner if os.path.isdir(entry)]  # noqa: PTH112


def fingerprint(root: Path, names: list[str]) -> str:
    """Changes with any edit, even one that keeps a file's size and modification time."""
    stats = ((os.fsencode(name), (root / name).stat()) for name in names)
    return records.digest([(name, status.st_size, status.st_ctime_ns) for name, status in stats])


def listing(folder: Path) -> list[str]:
    path = folder / _LISTING
    return list(map(os.fsdecode, records.load(path, list[bytes]))) if path.is_file() else []


def sync(folder: Path, contents: Mapping[str, bytes]) -> list[str]:
    """Makes the copy match, touching only what differs. Returns the names that did."""
    removed = [name for name in listing(folder) if name not in contents]
    for name in removed:
        (folder / name).unlink(missing_ok=True)
    records.save(folder / _LISTING, list(map(os.fsencode, contents)))
    return removed + [
        name
        for name, content in contents.items()
        if files.write(folder / name, content, executable=content.startswith(b"#!"))
    ]
