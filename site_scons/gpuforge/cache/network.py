"""What pip.conf and .condarc say about the network, for clients that read neither."""

import configparser
import os
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpuforge.base import files

_PIP_FILES = ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf")
_CONDA_FILES = (
    "/etc/conda/.condarc",
    "/etc/conda/condarc",
    "~/.config/conda/.condarc",
    "~/.condarc",
)
_CHANNEL = "conda-forge"


def pip_setting(name: str) -> str | None:
    if value := os.environ.get("PIP_" + name.upper().replace("-", "_")):
        return value
    own = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "pip/pip.conf")  # noqa: PTH118
    config = configparser.RawConfigParser()
    for place in (*_PIP_FILES, own, os.environ.get("PIP_CONFIG_FILE", "")):
        with suppress(configparser.Error):
            config.read_string(_text(place))
    values = (config.get(section, name, fallback=None) for section in ("install", "global"))
    return next(filter(None, values), None)


def for_uv() -> dict[str, str]:
    names = {
        "index-url": "UV_DEFAULT_INDEX",
        "extra-index-url": "UV_INDEX",
        "trusted-host": "UV_INSECURE_HOST",
    }
    settings = {variable: " ".join((pip_setting(n) or "").split()) for n, variable in names.items()}
    if settings["UV_INDEX"]:
        settings["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # As pip searches several indexes.
    # Left to itself, uv trusts only the authorities that it was built with.
    settings["SSL_CERT_FILE"] = pip_setting("cert") or system_certificates() or ""
    settings |= dict.fromkeys(
        ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), pip_setting("proxy") or ""
    )
    return {name: value for name, value in settings.items() if value}


def system_certificates() -> str | None:
    """A Python from conda-forge knows only its own."""
    places = (
        *(
            os.environ.get(name)
            for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
        ),
        *("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"),
        ssl.get_default_verify_paths().cafile,
    )
    return next((place for place in places if place and Path(place).is_file()), None)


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


def for_rattler() -> dict[str, str]:
    """It reads only the process's variables, and those that the user has set stay."""
    settings, found = _condarc(), {}
    for scheme, proxy in _mapping(settings, "proxy_servers").items():
        if scheme in ("http", "https") and not os.environ.get(f"{scheme.upper()}_PROXY"):
            found[f"{scheme}_proxy"] = os.environ.get(f"{scheme}_proxy") or str(proxy)
    authority = os.path.expanduser(str(settings.get("ssl_verify")))  # noqa: PTH111
    if certificates := authority if Path(authority).is_file() else system_certificates():
        found["SSL_CERT_FILE"] = certificates
    return found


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
