"""A minimal Debian in a folder. Needs root, and Debian's debootstrap."""

import copy
import os
import shutil
from pathlib import Path

from gpuforge.cache import debian
from tests.support.command import execute

# What the package clients of this machine need in order to reach their mirrors.
_NETWORK_FILES = ("/etc/resolv.conf", "/etc/hosts")
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


class Chroot:
    def __init__(self, root: Path, suite: str, packages=()):
        self.root, self.mounts = root, {}
        if not shutil.which("debootstrap"):
            execute(["apt-get", "install", "-y", "debootstrap"])
        execute(["debootstrap", "--variant=minbase", suite, root, debian.find_mirror()])
        for name in _NETWORK_FILES:
            shutil.copyfile(name, root / name[1:])
        shutil.copyfile(_CERTIFICATES, root / "etc/mirror-certificates.pem")
        if packages:
            self.run(
                f"apt-get update && apt-get install -y --no-install-recommends {' '.join(packages)}"
            )

    def copy(self, root: Path):
        execute(["cp", "-a", self.root, root])
        other = copy.copy(self)
        other.root = root
        return other

    def run(self, script, user="root", ok=True, **env):
        """Mounts are made in a namespace of their own, so that none outlives the command."""
        mounts = {"/proc": "/proc", "/dev": "/dev", **self.mounts}
        for inside in mounts:
            (self.root / inside[1:]).mkdir(parents=True, exist_ok=True)
        binds = "".join(
            f"mount --rbind {source} {self.root}{inside} && " for inside, source in mounts.items()
        )
        env = {
            "PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": "/root" if user == "root" else f"/home/{user}",
            "DEBIAN_FRONTEND": "noninteractive",
            **dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT"), "/etc/mirror-certificates.pem"),
            **{
                name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")
            },
            **env,
        }
        enter = [shutil.which("chroot"), f"--userspec={user}", self.root, "/bin/sh", "-ec", script]
        return execute(
            ["unshare", "--mount", "sh", "-c", binds + 'exec "$@"', "sh", *enter], ok, env=env
        )
