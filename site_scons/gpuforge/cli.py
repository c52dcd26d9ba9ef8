"""The `gpuforge` command: SCons on the packaged SConstruct, in the user's own folder."""

import os
import sys
from pathlib import Path

from gpuforge import __version__
from gpuforge.base.layout import SCONS_FLAGS


def main() -> None:
    if not {"-v", "--version"}.isdisjoint(sys.argv):
        print(f"gpuforge {__version__}")
        return
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115
    import SCons.Script

    os.environ.setdefault("GPUFORGE_COMMAND", "gpuforge")
    sys.argv[1:1] = SCONS_FLAGS
    SCons.Script.main()
