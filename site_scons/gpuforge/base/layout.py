"""Where gpuforge's own files are, and where things go under `out`."""

from dataclasses import dataclass
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
# The folder that holds SConstruct: inside the package when installed, above it in a clone.
ROOT = PACKAGE / "tree" if (PACKAGE / "tree").is_dir() else PACKAGE.parents[1]
FRAMEWORKS = sorted(path.parent for path in ROOT.glob("frameworks/*/framework.py"))
_SITE = f"--site-dir={PACKAGE.parent}" if PACKAGE.parent.parent == ROOT else "--no-site-dir"
SCONS_FLAGS = ("-f", str(ROOT / "SConstruct"), _SITE, "-Q")
# A bundle holds a copy of gpuforge, for which the bundle itself is `out`.
IN_BUNDLE = "runtime/gpuforge"
BUNDLE = (
    ROOT.parents[1] if ROOT.match(IN_BUNDLE) and (ROOT / "../../bundle.json").exists() else None
)


@dataclass(frozen=True)
class Out:
    root: Path

    def __truediv__(self, name: str) -> Path:
        return self.root / name

    @property
    def state(self) -> Path:
        return self.root / ".gpuforge"

    def receipt(self, step: str) -> Path:
        """The record that a finished step leaves for the steps after it."""
        return self.state / "receipts" / f"{step}.json"

    def uses(self, step: str) -> Path:
        """The cache's entries that a step's files lead to."""
        return self.state / "uses" / f"{step}.json"

    def log(self, step: str) -> Path:
        return self.root / "logs" / f"{step}.log"
