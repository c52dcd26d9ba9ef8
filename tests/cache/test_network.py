"""Each kind of download, through a proxy and a private authority that are named in each way."""

import hashlib
import io
import json
import os
import sys
import tarfile
from pathlib import Path

import pytest

from gpuforge.base.findings import FatalError
from gpuforge.cache import conda, download, network, wheels
from tests.support import campus as campuses
from tests.support import wheels as made
from tests.support.command import execute
from tests.support.machines import touch


def conda_channel(folder):
    index = {"name": "greeter", "version": "1", "build": "0", "build_number": 0, "depends": []}
    paths = {"paths_version": 1, "paths": [{"_path": "greeting", "path_type": "hardlink"}]}
    package = touch(folder / "noarch/greeter-1-0.tar.bz2")
    contents = {"info/index.json": index, "info/paths.json": paths, "greeting": "hello"}
    with tarfile.open(package, "w:bz2") as tar:
        for name, value in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(data := json.dumps(value).encode())
            tar.addfile(member, io.BytesIO(data))
    row = index | {"subdir": "noarch", "sha256": hashlib.sha256(package.read_bytes()).hexdigest()}
    touch(folder / "noarch/repodata.json", json.dumps({"packages": {package.name: row}}))
    touch(folder / "linux-64/repodata.json", json.dumps({"packages": {}}))


@pytest.fixture(scope="module")
def campus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("campus")
    touch(folder / "web/source.tar.gz", "source")
    made.greeter(folder / "web/simple/greeter")
    conda_channel(folder / "web/conda-forge")
    with campuses.serving(folder / "web", folder / "keys") as running:
        yield running


@pytest.fixture
def home(tmp_path, monkeypatch):
    """With none of this machine's own settings."""
    before = dict(os.environ)
    for name in before:
        if name.upper().endswith(("_PROXY", "_BUNDLE")) or name.startswith(
            ("PIP_", "UV_", "SSL_", "XDG_", "GPUFORGE_", "CONDA")
        ):
            del os.environ[name]
    os.environ["HOME"] = str(tmp_path)
    monkeypatch.setattr(network, "_PIP_FILES", ("~/.pip/pip.conf",))
    monkeypatch.setattr(network, "_CONDA_FILES", ("~/.condarc",))
    monkeypatch.setattr(download, "ATTEMPTS", 1)
    yield tmp_path
    os.environ.clear()
    os.environ.update(before)


def configure(home, campus, way, monkeypatch):
    pip, condarc = f"[global]\nindex-url = {campus.url}/simple\n", f"channel_alias: {campus.url}\n"
    if way == "pip.conf":
        pip += f"proxy = {campus.proxy}\ncert = {campus.authority}\n"
    elif way == ".condarc":
        condarc += f"proxy_servers:\n  https: {campus.proxy}\nssl_verify: {campus.authority}\n"
    else:
        os.environ["HTTPS_PROXY"] = campus.proxy
    if way == "system":
        monkeypatch.setattr(network, "_SYSTEM_CERTIFICATES", (str(campus.authority),))
    touch(home / ".config/pip/pip.conf", pip)
    touch(home / ".condarc", condarc)


def fetch(cache, campus, home):
    sha256 = hashlib.sha256(b"source").hexdigest()
    download.fetch(cache.step, f"{campus.url}/source.tar.gz", sha256, home / "source")


@pytest.mark.parametrize("way", ["system", "pip.conf", ".condarc"])
def test_every_client_follows_it(cache, campus, home, way, monkeypatch):
    configure(home, campus, way, monkeypatch)
    fetch(cache, campus, home)
    wheels.unpack(cache, "greeter", home / "by-uv")
    pip = [sys.executable, "-m", "pip", "download", "greeter", "-d", home / "by-pip"]
    execute(pip, env={"HOME": home, **wheels.pip_settings(cache)})
    prefix = conda.provide_environment(cache, "test", "greeter", ["greeter"])
    assert (home / "by-uv/greeter.py").exists()
    assert (prefix / "greeting").exists()


def test_an_authority_that_nobody_has_named_is_not_trusted(cache, campus, home, monkeypatch):
    configure(home, campus, "only the proxy", monkeypatch)
    with pytest.raises(FatalError) as stop:
        fetch(cache, campus, home)
    assert "CERTIFICATE_VERIFY_FAILED" in str(stop.value.findings[0])


def test_pip_uses_a_proxy_with_a_password_and_has_no_setting_to_repeat(campus, home):
    proxy = campus.proxy.replace("http://", "kim:MADE-UP@")
    settings = f"index-url = {campus.url}/simple\nproxy = {proxy}\ncert = {campus.authority}"
    touch(home / ".config/pip/pip.conf", f"[global]\n{settings}\n")
    pip, env = [sys.executable, "-m", "pip"], {"HOME": str(home), **network.for_pip()}
    assert "MADE-UP" not in execute([*pip, "config", "list"], env=env)
    execute([*pip, "install", "--target", home / "by-pip", "greeter"], env=env)
    assert (home / "by-pip/greeter.py").exists()


def test_pips_authority_does_not_displace_the_systems(campus, home, monkeypatch):
    monkeypatch.setattr(
        network, "_SYSTEM_CERTIFICATES", (str(touch(home / "system.pem", "theirs")),)
    )
    touch(home / ".pip/pip.conf", f"[global]\ncert = {campus.authority}\n")
    joined = Path(network.certificates()).read_text()
    assert "theirs" in joined
    assert campus.authority.read_text() in joined


def test_a_further_index_is_searched_and_a_dead_one_passed_over(cache, campus, home, monkeypatch):
    configure(home, campus, "system", monkeypatch)
    os.environ["UV_HTTP_RETRIES"] = "0"
    further = f"extra-index-url =\n  https://gone.campus.test/simple\n  {campus.url}/simple\n"
    touch(home / ".config/pip/pip.conf", f"[global]\nindex-url = {campus.url}/empty\n{further}")
    wheels.unpack(cache, "greeter", home / "by-uv")
    assert (home / "by-uv/greeter.py").exists()
