"""A password is planted in every setting, and then looked for in all that was written or run."""

import contextlib
import json
import shutil
import sys
from pathlib import Path
from urllib.parse import quote

import pytest
import uv

from gpuforge.base import files
from gpuforge.cache import conda
from gpuforge.cache import wheels as supply
from tests.support import packages, trees, wheels
from tests.support.command import execute
from tests.support.machines import touch

SECRET = "MADE-UP-8f3a"
LOGIN = f"kim:{SECRET}"


@contextlib.contextmanager
def guarded(folder, login=LOGIN):
    """A server that wants the login. At each request, it reads every command line as ps would."""
    commands = []

    def look():
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                commands.append(path.read_bytes())

    with wheels.index(folder, login, look) as url:
        yield url.replace("//", f"//{quote(login, safe=':')}@")
    assert commands
    assert [command for command in commands if SECRET.encode() in command] == []


def holders(*folders):
    paths = (folder / name for folder in folders for name in files.walk(folder))
    return [
        path for path in paths if not path.is_symlink() and SECRET.encode() in path.read_bytes()
    ]


def labtools(folder, origin):
    return wheels.make(folder, "labtools", "1.0", {"labtools.py": f"ORIGIN = '{origin}'"})


def source_package(folder):
    """Its build needs a package, so pip starts another pip."""
    build = (
        "[build-system]\nrequires = ['greeter']\nbuild-backend = 'backend'\nbackend-path = ['.']"
    )
    made = wheels.make(folder, "cloned", "1.0", {"cloned.py": ""})
    backend = f"import shutil\ndef build_wheel(to, *_, **__): shutil.copy('{made.name}', to); return '{made.name}'"
    trees.write(folder, {"pyproject.toml": build, "backend.py": backend})
    return folder


@pytest.mark.parametrize("path", ["conda-forge", f"t/{SECRET}/conda-forge"])
def test_a_conda_mirrors(cache, tmp_path, monkeypatch, capsys, path):
    wheels.conda_channel(tmp_path / "served" / path, ("tool", "1.0"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with guarded(tmp_path / "served") as url:
        monkeypatch.setenv("GPUFORGE_CONDA_CHANNEL", f"{url}/{path}")
        assert (conda.provide_environment(cache, "tools", "a tool", ["tool"]) / "tool").exists()
    assert holders(cache.root, tmp_path / "logs") == []
    assert capsys.readouterr().out.endswith("from 127.0.0.1\n")


def test_the_indexes_that_uv_is_given(cache, tmp_path, monkeypatch):
    labtools(tmp_path / "served/nvidia/labtools", "NVIDIA")
    execute([uv.find_uv_bin(), "venv", "--python", sys.executable, tmp_path / "venv"])
    with guarded(tmp_path / "served") as url:
        for name in ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"):
            monkeypatch.setenv(name, f"{url}/{name}")
        pins = supply.install(
            cache, "all", tmp_path / "venv/bin/python", ["labtools"], index=f"{url}/nvidia"
        )
    assert pins == {"all": ("labtools==1.0",)}
    assert holders(cache.root, tmp_path / "logs", tmp_path / "venv") == []


def test_requirements_and_pips_settings_reach_no_log_lock_bundle_or_image(cpu, project, tmp_path):
    served = tmp_path / "served"
    wheel = labtools(served / "private", "the lab")
    wheels.greeter(served / "simple/greeter")
    repository = source_package(tmp_path / "repository")
    commit = "git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a"
    publish = (
        f"git clone -q --bare . {served}/cloned.git; git -C {served}/cloned.git update-server-info"
    )
    execute(["sh", "-ec", f"{commit}; {publish}"], cwd=repository)

    with guarded(served) as url:
        lines = [
            f"labtools @ {url}/private/{wheel.name}?token={SECRET}",
            f"cloned @ git+{url}/cloned.git",
            "greeter",
        ]
        touch(tmp_path / "private.txt", "\n".join(lines))
        env = {
            "PIP_CONFIG_FILE": "/dev/null",
            "PIP_INDEX_URL": f"{url}/simple",
            "no_proxy": "127.0.0.1",
        }
        env |= {"https_proxy": f"http://{LOGIN}@127.0.0.1:9", "PIP_NO_CACHE_DIR": "1"}
        output = project.run(
            "caffe", "dockerfile", f"requirements={tmp_path}/private.txt", ok=False, **env
        )
        assert "error[password-in-file]" in output
        output += project.run("dockerfile", "requirements=", **env)
    assert "hello" in project.shell("python -c 'import labtools, cloned'; greet")
    assert SECRET not in output
    # A bundle is made of what is under out.
    assert holders(project.out, packages.CACHE / "users") == []
    locked = project.json("lock.json")["packages"]["caffe-layer"]
    assert [line.split("://")[0] for line in locked] == [
        "cloned @ git+http",
        "greeter==1.0",
        "labtools @ http",
    ]


def test_a_login_that_netrc_cannot_carry_reaches_no_second_pip(cpu, project, tmp_path):
    labtools(tmp_path / "served/labtools", "the lab")
    wheels.greeter(tmp_path / "served/greeter")
    touch(tmp_path / "needs.txt", f"labtools\n{source_package(tmp_path / 'source')}")
    with guarded(tmp_path / "served", f"{LOGIN} #") as url:
        env = {"PIP_CONFIG_FILE": "/dev/null", "PIP_INDEX_URL": url, "no_proxy": "127.0.0.1"}
        project.run("caffe", "requirements=needs.txt", PIP_NO_CACHE_DIR="1", **env)
    project.shell("python -c 'import labtools, cloned'")


@pytest.mark.matrix
def test_a_lock_never_gives_a_namesake(cpu, project, tmp_path):
    served = tmp_path / "served"
    wheel = labtools(served / "private/labtools", "the lab")
    labtools(served / "simple/labtools", "a stranger")

    def locked_for(line, **more):
        touch(project.folder / "needs.txt", line)
        shutil.rmtree(project.out / "caffe/lib/python3.13", ignore_errors=True)
        project.run("caffe", "requirements=needs.txt", "lock=", **env | more)
        lock = project.json("lock.json")
        # That spares a second copy of the conda environments.
        lock["packages"] = {
            name: pins for name, pins in lock["packages"].items() if "-layer" in name
        }
        touch(project.folder / "first.json", json.dumps(lock))
        shutil.rmtree(project.out / "caffe/lib/python3.13")
        return "caffe", "requirements=", "lock=first.json"

    with wheels.index(served) as url:
        env = {
            "PIP_CONFIG_FILE": "/dev/null",
            "PIP_INDEX_URL": f"{url}/simple",
            "PIP_NO_CACHE_DIR": "1",
        }
        for line in (
            f"labtools @ {url}/private/labtools/{wheel.name}",
            f"-i {url}/private\nlabtools",
        ):
            project.run(*locked_for(line), **env)
            assert (
                project.shell("python -c 'import labtools; print(labtools.ORIGIN)'") == "the lab\n"
            )
        again = locked_for("labtools", PIP_INDEX_URL=f"{url}/private")
        assert "error[lock-mismatch]" in project.run(*again, ok=False, **env)
    project.shell("python -c 'import labtools'", ok=False)
