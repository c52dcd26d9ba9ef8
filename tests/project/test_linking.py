import pytest

from gpuforge.base.layout import Out
from gpuforge.cache.context import Context
from gpuforge.engine import install_manifest
from gpuforge.project import linking
from tests.support import trees
from tests.support.command import execute
from tests.support.machines import touch


@pytest.fixture
def context(tmp_path, step, cache):
    out = trees.write(
        tmp_path / "out", {"build/tools/a": "built", "build/lib/b": "built", "c.so": "built"}
    )
    return Context(step, cache, Out(out), lambda **_: "true", lambda **_: "true")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "my project").mkdir()
    return tmp_path / "my project"


def link(context, root, *names):
    linking.add(context, root, {name: context.out / name for name in names})


def test_links_are_added_listed_and_removed(context, root, capsys):
    link(context, root, "build", "c.so")
    assert (root / "build/tools/a").read_text() == "built"
    assert "Linked c.so" in capsys.readouterr().out
    link(context, root, "build")
    assert [path.name for path in root.iterdir()] == ["build"]
    install_manifest.withdraw(context.out, "project")
    assert list(root.iterdir()) == []


def test_a_file_in_the_way_stays_and_the_printed_fix_frees_its_place(context, root, capsys):
    touch(root / "build/tools/a", "theirs")
    (root / "c.so").symlink_to("nowhere")
    link(context, root, "build", "c.so")
    assert [(root / name).read_text() for name in ("build/tools/a", "build/lib/b")] == [
        "theirs",
        "built",
    ]
    assert str((root / "c.so").readlink()) == "nowhere"
    execute(["sh", "-ec", capsys.readouterr().out.partition("fix:")[2]])
    link(context, root, "build", "c.so")
    assert [(root / name).read_text() for name in ("build/tools/a", "c.so")] == ["built", "built"]
    assert (root / "build/tools/a.old").read_text() == "theirs"


def test_what_the_user_put_in_a_links_place_is_not_removed(context, root):
    link(context, root, "c.so")
    (root / "c.so").unlink()
    touch(root / "c.so", "theirs")
    install_manifest.withdraw(context.out, "project")
    assert (root / "c.so").read_text() == "theirs"
