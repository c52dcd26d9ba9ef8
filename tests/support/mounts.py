"""Real full and read-only disks, in a mount namespace that ends with the command."""

import pytest

from gpuforge.base import process

_UNSHARE = ["unshare", "--map-root-user", "--mount"]


def tmpfs(folder, options, *namespaces):
    """The start of a command line under which `folder` is such a disk."""
    folder.mkdir(parents=True, exist_ok=True)
    return _after(f'mount -t tmpfs -o {options} none "$0"', folder, namespaces)


def read_only(folder, *namespaces):
    """The same, with the folder's own files, which not even root can then write."""
    return _after('mount --bind "$0" "$0"; mount -o remount,bind,ro "$0"', folder, namespaces)


def isolated(hidden):
    """The same, with no network and with nothing in that folder."""
    return tmpfs(hidden, "ro", "--net")


def _after(mounting, folder, namespaces):
    unshare = [*_UNSHARE, *namespaces]
    if not process.ask([*unshare, "true"]).ok:
        pytest.skip("this kernel gives users no namespaces")
    return [*unshare, "sh", "-ec", f'{mounting}; exec "$@"', folder]
