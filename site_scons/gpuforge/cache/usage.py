"""Which build folders use which of the cache's entries."""

import fcntl
import itertools
import os
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gpuforge.base import console, files, process, records
from gpuforge.base.layout import Out
from gpuforge.cache import seal

KINDS = {
    "environments": "libraries, compilers or a Python",
    "toolkits": "CUDA",
    "nccl": "NCCL",
    "sources": "source code",
    "views": "links to other entries",
    "images": "decoded images",
    "work": "compiled objects",
    "stores": "downloads",
}
_USERS, _EARLIER = "users", "earlier.json"


@dataclass(frozen=True)
class User:
    out: Path
    host: str


@dataclass(frozen=True)
class Entry:
    paths: tuple[Path, ...]
    """Its name, and the folder that this leads to if it has been replaced."""
    users: tuple[str, ...]
    """Build folders, or other reasons to keep it. With none, it can go."""


@contextmanager
def in_use(root: Path, out: Out) -> Iterator[None]:
    """Held through a run, which has yet to record what it uses."""
    with _locked(root, fcntl.LOCK_SH, "prune"):
        _note_earlier(root)
        _register(root, out)
        yield


def follow(root: Path, out: Out) -> None:
    """A build folder that has been moved or copied is known again from its next run."""
    if out.uses("any").parent.is_dir() and os.access(root / _USERS, os.W_OK):
        _register(root, out)


@contextmanager
def alone(root: Path) -> Iterator[None]:
    with _locked(root, fcntl.LOCK_EX, "the runs that are using the cache"):
        yield


def record(out: Out, step: str, used: Iterable[Path], earlier: Iterable[str]) -> None:
    """Kept until the step next succeeds, since a failed one leaves the last build in place."""
    own = {path for path in used if path.parent.name != "stores"}
    records.save(out.uses(step), sorted(own.union(*(_read(out.uses(name)) for name in earlier))))


def entries(root: Path, *, is_shared: bool = False) -> list[Entry]:
    """Those who only read a shared cache leave no trace in it."""
    users: dict[Path, list[str]] = {}
    absent = ["perhaps those who have it as shared_cache"] if is_shared else []
    for user in (records.load(path, User) for path in _registered(root)):
        if not user.out.is_dir() and user.host != socket.gethostname():
            absent.append(f"perhaps {user.out} on {user.host}")
        for path in set().union(*map(_read, Out(user.out).uses("any").parent.glob("*.json"))):
            users.setdefault(path.resolve(), []).append(str(user.out))
    listed = root / _USERS / _EARLIER
    earlier = records.load(listed, list[str]) if listed.exists() else _names(root)
    replacements = {path.resolve() for path in _paths(root) if path.is_symlink()}
    found = []
    for path in _paths(root):
        if path.resolve() in replacements and not path.is_symlink():
            continue
        reasons = sorted(set(users.get(path.resolve(), [])))
        if not reasons and path.parent.name not in ("stores", "work", "images"):
            is_earlier = str(path.relative_to(root)) in earlier
            reasons = ["perhaps a build of an earlier release"] if is_earlier else [*absent]
        if not reasons and path.parent.name == "environments" and seal.inspect(path).added:
            reasons = ["it has packages that someone added"]
        found.append(Entry(tuple(dict.fromkeys([path, path.resolve()])), tuple(reasons)))
    return found


def sizes(found: Iterable[Entry]) -> Iterator[int]:
    """In bytes. A file that entries share counts for the first of them."""
    seen: set[int] = set()
    for entry in found:
        total, folder = 0, entry.paths[-1]
        for name in files.walk(folder):
            with suppress(OSError):
                status = os.lstat(f"{folder}/{name}")
                total += status.st_size if status.st_ino not in seen else 0
                if status.st_nlink > 1:
                    seen.add(status.st_ino)
        yield total


def remove(entry: Entry) -> None:
    """The seal goes first, so that what an interruption leaves is not taken for whole."""
    (entry.paths[-1] / seal.NAME).unlink(missing_ok=True)
    for path in entry.paths:
        files.remove(path)


def _note_earlier(root: Path) -> None:
    """Release 68a1bd4 recorded no users, so its entries may have some that nobody knows."""
    if not (root / _USERS / _EARLIER).exists():
        records.save(root / _USERS / _EARLIER, _names(root))


def _register(root: Path, out: Out) -> None:
    user = User(out.root, socket.gethostname())
    records.save(root / _USERS / f"{records.digest(user)}.json", user)


def _registered(root: Path) -> list[Path]:
    return [path for path in sorted((root / _USERS).glob("*.json")) if path.name != _EARLIER]


def _paths(root: Path) -> list[Path]:
    return [path for kind in KINDS for path in sorted((root / kind).glob("[!.]*")) if path.is_dir()]


def _names(root: Path) -> list[str]:
    return [str(path.relative_to(root)) for path in _paths(root)]


def _read(path: Path) -> list[Path]:
    return records.load(path, list[Path]) if path.is_file() else []


@contextmanager
def _locked(root: Path, how: int, awaited: str) -> Iterator[None]:
    (root / _USERS).mkdir(parents=True, exist_ok=True)
    with (root / _USERS / ".lock").open("a+") as stream:
        for attempt in itertools.count():
            with suppress(BlockingIOError):
                fcntl.flock(stream, how | fcntl.LOCK_NB)
                break
            if attempt == 0:
                console.say(f"Waiting for {awaited}")
            process.check_interrupted()
            time.sleep(0.2)
        yield
