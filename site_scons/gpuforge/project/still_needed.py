"""What a project's user must bring: the weights, data and paths that its scripts name."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from gpuforge.base import files
from gpuforge.project import python_source
from gpuforge.project.survey import Survey

_WEIGHTS = re.compile(r"[\w./-]*\w\.(\w+model|binaryproto|ckpt|h5|hdf5|pb|npy|mat|weights)")
_AUTHORS = re.compile(
    r"/(home|Users|media|mnt|data\w*|scratch|nfs|hdd\w*|disk\w*|ssd\w*)/[\w./ -]+"
)
_DATA = re.compile(r"(\.\.?/)*(data|datasets?)/[\w./-]+")


def find(survey: Survey, named_by_nets: Mapping[str, str]) -> list[str]:
    """A line for each that is not there. A path that a script puts together is not seen."""
    named = dict(named_by_nets)
    for name in survey.reached:
        for line in python_source.without_comments(survey.texts[name]).split("\n"):
            if not re.search(r"\b(save|write|dump|makedirs|out\w*)", line):
                named |= {text: name for text in _list_paths(line) if text not in named}
    lines = [
        f"{_name_kind(path)}: {path}, in {files.printable(name)}"
        for path, name in named.items()
        if not any(os.path.lexists(start / path) for start in _list_starts(survey.root, name))
    ]
    if "cv2.imshow" in survey.used_names and not os.environ.get("DISPLAY"):
        script = files.printable(survey.used_names["cv2.imshow"])
        lines.append(
            f"a screen, for cv2.imshow in {script}: log in with ssh -X, and run this again"
        )
    return sorted(lines, reverse=True)


def _list_paths(line: str) -> Iterator[str]:
    for text in python_source.list_strings(line):
        is_a_part = "/" not in text and re.search(r"join\(|[+%]|\.format\(", line)
        if not is_a_part and any(
            pattern.fullmatch(text) for pattern in (_WEIGHTS, _AUTHORS, _DATA)
        ):
            yield text


def _name_kind(path: str) -> str:
    if _AUTHORS.fullmatch(path):
        return "the authors' own path"
    if path.endswith("/"):
        return "a folder"
    if path.endswith(".binaryproto"):
        return "a mean image"
    return "weights" if _WEIGHTS.fullmatch(path) and not _DATA.fullmatch(path) else "data"


def _list_starts(root: Path, name: str) -> list[Path]:
    return [root / folder for folder in Path(name).parents]
