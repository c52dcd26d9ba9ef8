import re
from dataclasses import replace

import pytest

from gpuforge.base import files, records
from gpuforge.base.layout import Out
from gpuforge.cache import usage
from gpuforge.cache.store import Cache
from tests.support import hosts
from tests.support.machines import touch


def fill(folder):
    touch(folder / "file", "x" * 2_000_000)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "cache/gpuforge"


@pytest.fixture
def build(tmp_path, root, step):
    def run(folder, *names):
        out, cache = Out(tmp_path / folder), Cache(root, step, hosts.CENTOS)
        with usage.in_use(root, out):
            for name in names:
                cache.entry("environments", name, fill)
            usage.record(out, "step", cache.used, [])

    return run


def left(root):
    return [path.name for path in sorted(root.glob("environments/[!.]*"))]


def test_only_what_no_build_folder_uses_is_pruned(project, tmp_path, root, build):
    build("kept", "common", "outdated")
    build("kept", "common", "current")
    build("gone", "common", "orphan")
    files.remove(tmp_path / "gone")

    listing = project.run("cache")
    assert "8 MB" in listing
    groups = (block.partition("\n") for block in listing.split("\nUsed by ")[1:])
    assert {users: re.findall(r"environments/(\S+)", rows) for users, _, rows in groups} == {
        str(tmp_path / "kept"): ["common", "current"],
        "nothing": ["orphan", "outdated"],
    }
    assert "Would remove 4 MB" in project.run("prune", "-n")
    assert len(left(root)) == 4
    project.run("prune")
    assert left(root) == ["common", "current"]


def test_it_waits_for_a_run_in_progress(project, tmp_path, root, step):
    out, cache = Out(tmp_path / "busy"), Cache(root, step, hosts.CENTOS)
    with usage.in_use(root, out):
        cache.entry("environments", "new", fill)
        pruning = project.start("prune")
        assert pruning.stdout.readline().startswith("Waiting for")
        usage.record(out, "step", cache.used, [])
    pruning.communicate()
    assert (pruning.returncode, left(root)) == (0, ["new"])


def test_a_build_folder_that_was_moved_is_found_once_it_is_used_again(
    project, tmp_path, root, build
):
    build("first", "wanted")
    (tmp_path / "first").rename(project.folder.parent / "second")
    project.run("plan", f"out={tmp_path}/second")
    project.run("prune")
    assert left(root) == ["wanted"]


def test_entries_whose_users_cannot_be_known_stay(project, tmp_path, root, build):
    touch(root / "environments/of-the-release/file")
    build("gone", "orphan")
    files.remove(tmp_path / "gone")
    project.run("prune", f"shared_cache={root}")
    assert len(left(root)) == 2

    records.save(root / "users/other.json", usage.User(tmp_path / "on-its-own-disk", "node7"))
    assert "on node7" in project.run("cache")
    project.run("prune")
    assert len(left(root)) == 2

    (root / "users/other.json").unlink()
    project.run("prune")
    assert left(root) == ["of-the-release"]


def test_a_shared_cache_is_only_read_and_a_damaged_entry_of_it_is_passed_over(cache, tmp_path):
    for name in ("sound", "damaged"):
        cache.entry("environments", name, fill)
    (cache.root / "environments/damaged/file").unlink()
    before = {name: files.stamp(cache.root / name, exact=True) for name in files.walk(cache.root)}
    second = replace(cache, root=tmp_path / "own", shared=cache.root)
    assert second.entry("environments", "sound", None) == cache.root / "environments/sound"
    assert second.entry("environments", "damaged", fill) == second.root / "environments/damaged"
    assert {n: files.stamp(cache.root / n, exact=True) for n in files.walk(cache.root)} == before
