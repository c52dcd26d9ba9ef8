"""CentOS 7's own glibc, which is conda-forge's sysroot, with the least that sconsw asks for."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from gpuforge.base import files
from gpuforge.cache.network import certificates
from tests.support import packages
from tests.support.command import execute

FIRST_USER = 1000
_TOOLS = ("bash", "coreutils", "tar", "gzip", "curl")


@dataclass
class OldServer:
    root: Path
    users: list

    def run(self, script, user, network=True, **env):
        mounts = "; ".join(f"mount --rbind /{name} {self.root}/{name}" for name in ("proc", "dev"))
        number = FIRST_USER + self.users.index(user)
        enter = [
            shutil.which("chroot"),
            f"--userspec={number}:{number}",
            self.root,
            "/bin/sh",
            "-ec",
            script,
        ]
        proxies = {
            name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")
        }
        env = {"PATH": "/usr/bin:/bin", "HOME": f"/home/{user}", **proxies, **env}
        unshare = ["unshare", "--mount", *([] if network else ["--net"])]
        return execute([*unshare, "sh", "-ec", f'{mounts}; exec "$@"', "sh", *enter], env=env)


def make(root, users):
    tools = packages.conda("sysroot_linux-64 2.17.*", *_TOOLS)
    shutil.copytree(next(tools.glob("*/sysroot")), root, symlinks=True)
    shutil.copytree(tools, root / "tools", symlinks=True)
    for record in map(json.loads, map(Path.read_text, tools.glob("conda-meta/*.json"))):
        for name in record["files"] if record["name"] in _TOOLS else ():
            if name.startswith("bin/"):
                files.link(root / "usr" / name, f"/tools/{name}")
    for name in ("bin/sh", "bin/bash"):
        files.link(root / name, "/tools/bin/bash")
    # CentOS cannot be installed without it.
    shutil.copy(tools / "lib/libgcc_s.so.1", root / "lib64")
    for name in ("proc", "dev", "tmp", "etc/pki/tls/certs"):
        (root / name).mkdir(parents=True, exist_ok=True)
    (root / "tmp").chmod(0o1777)
    for name in ("etc/resolv.conf", "etc/hosts"):
        shutil.copyfile(f"/{name}", root / name)
    shutil.copyfile(certificates(), root / "etc/pki/tls/certs/ca-bundle.crt")
    for number, user in enumerate(users, FIRST_USER):
        (root / "home" / user).mkdir(parents=True)
        os.chown(root / "home" / user, number, number)
        with (root / "etc/passwd").open("a") as accounts:
            accounts.write(f"{user}:x:{number}:{number}::/home/{user}:/bin/sh\n")
    return OldServer(root, users)
