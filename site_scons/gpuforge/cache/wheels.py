"""Python packages from PyPI, through uv, which can install for another interpreter."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from packaging.version import Version

from gpuforge.base import files, process, versions
from gpuforge.cache import network
from gpuforge.cache.store import Cache, Pins

# On an old glibc, an older wheel of these is wanted, and not the newest source.
_COMPILED = (
    *("ahocorasick-rs", "grpcio", "h5py", "lmdb", "ml-dtypes"),
    *("msgspec", "numpy", "optree", "pi-heif", "pillow"),
)


def install(
    cache: Cache,
    name: str,
    python: Path,
    requirements: Sequence[str],
    overrides: Sequence[str] = (),
    oldest_glibc: Version = versions.GLIBCS[0],
    *,
    index: str | None = None,
) -> Pins:
    """`overrides` replace the versions that the requirements ask for. `index` is a further one."""
    if python.resolve().name.startswith("python2"):
        return _for_python2(cache, name, python, requirements)
    # Scripts run with -B, so the bytecode that halves a large package's start is made here.
    common: list[str | Path] = ["--python", python, "--compile-bytecode"]
    common += [f"--only-binary={package}" for package in _COMPILED]
    if index:
        # As pip would: such an index has only some versions of what its packages depend on.
        common += ["--index-strategy=unsafe-best-match"]
    listing = python.parents[1] / "overrides.txt"
    if name in cache.locked:
        common += ["--no-deps", *cache.locked[name]]
    else:
        files.write(listing, "".join(f"{line}\n" for line in overrides))
        common += ["--overrides", listing.name, *requirements]
    # Wheels for the oldest glibc are preferred, so that a bundle also runs on older servers.
    for glibc in versions.GLIBCS:
        platform = f"--python-platform={cache.system.machine}-manylinux_2_{glibc.minor}"
        suits = oldest_glibc <= glibc <= (cache.system.glibc or glibc)
        if suits and _try_install(cache, [platform, *common], listing.parent, index).ok:
            break
    else:
        _install(cache, common, listing.parent, index)
    installed = cache.step.run(
        [_uv(), "pip", "list", "--python", python, "--format=freeze", "-q"], env=_environment(cache)
    )
    return {name: tuple(line for line in installed.splitlines() if "==" in line)}


def unpack(cache: Cache, requirement: str, folder: Path) -> None:
    """One wheel alone, for the libraries and headers in it."""
    _install(cache, ["--python", sys.executable, "--no-deps", "--target", folder, requirement])


def install_here(requirements: Sequence[str], timeout: int) -> process.ProcessResult:
    """Into the environment that gpuforge runs in."""
    binary = [f"--only-binary={package}" for package in _COMPILED]
    command = [_uv(), "pip", "install", "--no-cache", "--python", sys.executable, *binary]
    return process.ask([*command, *requirements], env=_uv_environment(), timeout=timeout)


def pip_settings(cache: Cache) -> dict[str, str]:
    """For pip, where uv cannot serve."""
    return network.for_pip() | {"PIP_CACHE_DIR": str(cache.store("pip"))}


def _for_python2(cache: Cache, name: str, python: Path, requirements: Sequence[str]) -> Pins:
    pip: list[str | Path] = [python, "-m", "pip"]
    env = process.clean_environment(**pip_settings(cache))
    wanted = ["--no-deps", *cache.locked[name]] if name in cache.locked else requirements
    flags = ["--prefer-binary", *network.guard_pip_builds(network.list_pip_sources().values())]
    cache.step.run([*pip, "install", *flags, *wanted], env=env, cwd=python.parent)
    installed = cache.step.run([*pip, "freeze"], env=env, cwd=python.parent)
    return {name: tuple(line for line in installed.splitlines() if "==" in line)}


def _install(
    cache: Cache, arguments: Sequence[str | Path], cwd: Path | None = None, index: str | None = None
) -> None:
    if not (reply := _try_install(cache, arguments, cwd, index)).ok:
        raise cache.step.failure(reply)


def _try_install(
    cache: Cache, arguments: Sequence[str | Path], cwd: Path | None, index: str | None
) -> process.ProcessResult:
    with cache.workspace("stores", "wheels"):
        command = [_uv(), "pip", "install", *arguments]
        env = _environment(cache)
        further = env.get("UV_INDEX", "").split()
        if index:  # Not on the command line, where every user could read its password.
            env["UV_INDEX"] = " ".join([index, *further])
        reply = cache.step.attempt(command, env=env, cwd=cwd)
        # pip passes over a further index that does not answer, and old servers list dead ones.
        dead = [
            url for url in further if f"{urlsplit(url).netloc.rpartition('@')[2]}/" in reply.output
        ]
        if reply.ok or not dead or "Failed to fetch" not in reply.output:
            return reply
        env["UV_INDEX"] = " ".join(url for url in env["UV_INDEX"].split() if url not in dead)
        return cache.step.attempt(command, env=env, cwd=cwd)


def _uv() -> str:
    import uv

    return uv.find_uv_bin()


def _environment(cache: Cache) -> dict[str, str]:
    return _uv_environment() | {"UV_CACHE_DIR": str(cache.store("wheels"))}


def _uv_environment() -> dict[str, str]:
    settings = {"UV_HTTP_TIMEOUT": "180", "UV_NO_CONFIG": "1", "UV_NO_PROGRESS": "1"}
    settings |= network.for_uv()
    settings.update((name, value) for name, value in os.environ.items() if name.startswith("UV_"))
    return process.clean_environment(**settings)
