"""What the system, pip.conf and .condarc say about the network, for every client alike."""

import configparser
import functools
import os
import re
import ssl
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from gpuforge.base import credentials, files

_PIP_FILES = ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf")
_CONDA_FILES = (
    "/etc/conda/.condarc",
    "/etc/conda/condarc",
    "~/.config/conda/.condarc",
    "~/.condarc",
)
_SYSTEM_CERTIFICATES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
_CHANNEL = "conda-forge"
# "-i https://host/simple" or "--index-url=https://host/simple"
_INDEX_OPTION = re.compile(r"(?:-i|--index-url)[\s=]*(\S+)")


def pip_setting(name: str) -> str | None:
    return _pip_variables().get("PIP_" + name.upper().replace("-", "_"))


def _pip_variables() -> dict[str, str]:
    """Its files' settings under the names of its variables, and over them the variables."""
    own = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "pip/pip.conf")  # noqa: PTH118
    config = configparser.RawConfigParser()
    for place in (*_PIP_FILES, own, os.environ.get("PIP_CONFIG_FILE", "")):
        with suppress(configparser.Error):
            config.read_string(_text(place))
    written = [
        ("PIP_" + name.upper().replace("-", "_"), value)
        for section in filter(config.has_section, ("global", "install"))
        for name, value in config.items(section)
    ]
    every = (*written, *os.environ.items())
    return {name: value for name, value in every if name.startswith("PIP_") and value}


def for_uv() -> dict[str, str]:
    names = {
        "index-url": "UV_DEFAULT_INDEX",
        "extra-index-url": "UV_INDEX",
        "trusted-host": "UV_INSECURE_HOST",
    }
    settings = {variable: " ".join((pip_setting(n) or "").split()) for n, variable in names.items()}
    if settings["UV_INDEX"]:
        settings["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # As pip searches several indexes.
    return variables(prefer_pip=True) | {name: value for name, value in settings.items() if value}


def for_pip() -> dict[str, str]:
    """The user's variables, less those that redirect it."""
    moving = ("PIP_USER", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_REQUIRE_VIRTUALENV")
    given = dict(os.environ)
    proxy = pip_setting("proxy") or ""
    if "@" in proxy:
        # pip repeats its own `proxy` on a command line, and never the one in https_proxy.
        # Only with its files turned off does it not see that setting.
        given |= _pip_variables() | {"PIP_CONFIG_FILE": os.devnull}
        del given["PIP_PROXY"]
    kept = {n: v for n, v in given.items() if n.startswith(("PIP_", "NETRC")) and n not in moving}
    quiet = dict.fromkeys(("PIP_DISABLE_PIP_VERSION_CHECK", "PIP_NO_PYTHON_VERSION_WARNING"), "1")
    kept |= variables(prefer_pip=True)
    if "@" in proxy:
        kept |= dict.fromkeys(("http_proxy", "https_proxy"), _with_scheme(proxy))
    if "SSL_CERT_FILE" in kept:
        kept["PIP_CERT"] = kept["SSL_CERT_FILE"]
    if config := os.environ.get("XDG_CONFIG_HOME"):
        kept["XDG_CONFIG_HOME"] = config
    # In the C locale, Python 2's pip cannot read a working folder whose path is not ASCII.
    kept["LC_ALL"] = "C.UTF-8"
    return kept | quiet | {"PIP_USER": "0"}


def list_pip_sources() -> dict[str, str]:
    """Where pip is told to look for packages, by the variables that say so."""
    names = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS")
    return {
        name: " ".join(text.split()) for name, text in _pip_variables().items() if name in names
    }


def guard_pip_builds(sources: Iterable[str]) -> list[str]:
    """Flags for `pip install`. To isolate a build, it puts its sources on a command line."""
    return ["--no-build-isolation"] if any(map(credentials.are_in, sources)) else []


def variables(*, prefer_pip: bool = False) -> dict[str, str]:
    """The proxy and the authorities, as every client reads them. The user's own proxy stays."""
    found = {}
    for scheme in ("http", "https"):
        own = (os.environ.get(f"{scheme}_proxy"), os.environ.get(f"{scheme.upper()}_PROXY"))
        written = [_mapping(_condarc(), "proxy_servers").get(scheme), pip_setting("proxy")]
        if proxy := next(filter(None, [*own, *(written[::-1] if prefer_pip else written)]), None):
            found[f"{scheme}_proxy"] = _with_scheme(str(proxy))
    if authorities := certificates():
        found |= dict.fromkeys(("SSL_CERT_FILE", "GIT_SSL_CAINFO"), authorities)
    return found


def certificates() -> str | None:
    """One file with the system's, pip's and conda's. Each client would trust only its own."""
    names = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    named = [*map(os.environ.get, names), pip_setting("cert"), _condarc().get("ssl_verify")]
    system = _existing([*_SYSTEM_CERTIFICATES, ssl.get_default_verify_paths().cafile])[:1]
    places = tuple(dict.fromkeys([*system, *_existing(named)]))
    return _joined(places).name if len(places) > 1 else next(iter(places), None)


def conda_channel() -> str:
    """Its address, or its name where nothing here leads elsewhere."""
    settings = _condarc()
    parent = _mapping(settings, "custom_channels").get(_CHANNEL) or settings.get("channel_alias")
    mirrors = _mapping(settings, "mirrored_channels").get(_CHANNEL) or []
    listed = [
        one
        for one in settings.get("channels") or []
        if str(one).rstrip("/").endswith(f"/{_CHANNEL}")
    ]
    found = [*mirrors, *listed, *([f"{str(parent).rstrip('/')}/{_CHANNEL}"] if parent else [])]
    return os.environ.get("GPUFORGE_CONDA_CHANNEL") or str(next(iter(found), _CHANNEL))


def pip_origin(lines: Sequence[str] = ()) -> str:
    """Where these lines of a requirements file are fetched from, for a message."""
    main = [found[1] for line in lines if (found := _INDEX_OPTION.match(line))]
    origins = [describe_origin(next(iter(main), pip_setting("index-url") or ""), "PyPI")]
    packages = [line for line in lines if not line.startswith(("--", "-f", "-i", "-c"))]
    if packages and all("://" in line for line in packages):
        origins = []
    origins += [
        describe_origin(url, "") for line in lines for url in re.findall(r"\w+://\S+", line)
    ]
    return " and ".join(dict.fromkeys(filter(None, origins))) or "this machine"


def describe_origin(address: str, usual: str) -> str:
    """A mirror by its host, and the usual place by its name."""
    host = re.match(r"\w+://([^/:]+)", credentials.strip(address))
    return host[1] if host else usual


def _with_scheme(proxy: str) -> str:
    return proxy if "://" in proxy else f"http://{proxy}"


def _existing(places: list[Any]) -> list[str]:
    expanded = (os.path.expanduser(place) for place in places if isinstance(place, str))  # noqa: PTH111
    return [place for place in expanded if os.path.isfile(place)]  # noqa: PTH113


@functools.cache
def _joined(places: tuple[str, ...]) -> IO[str]:
    """It lasts as long as this run."""
    joined = tempfile.NamedTemporaryFile("w", prefix="gpuforge-", suffix=".pem")  # noqa: SIM115
    print(*map(_text, places), sep="\n", file=joined, flush=True)
    return joined


def _condarc() -> dict[str, Any]:
    import yaml

    merged: dict[str, Any] = {}
    for place in (*_CONDA_FILES, os.environ.get("CONDARC", "")):
        with suppress(yaml.YAMLError, TypeError, ValueError):
            merged |= yaml.safe_load(_text(place)) or {}
    return merged


def _mapping(settings: dict[str, Any], name: str) -> dict[str, Any]:
    return value if isinstance(value := settings.get(name), dict) else {}


def _text(place: str) -> str:
    return files.read_text(Path(os.path.expanduser(place)))  # noqa: PTH111
