"""Finds the causes that a log shows, in one pass and in bounded memory."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import IO, Any

from gpuforge.base.findings import Finding, error
from gpuforge.diagnose import catalogue, text
from gpuforge.diagnose.text import Piece

_REACH = 600
# Near misses looked at for each sign, at each end of a piece. This bounds a hostile log's time.
_MOST_TRIES = 100
_ERROR_WORDS = (
    b"error",
    b"fatal",
    b"failed",
    b"undefined ",
    b"cannot find",
    b"fault",
    b"exception:",
    b"abort",
)
_ERROR = re.compile(
    rb"(?<![\w/.-])(error|fatal)(?![\w/.=-])(?! ?[=:] ?\d)|(?<!\d )\bfailed\b|"
    rb"undefined (ref|sym)|cannot find|"
    rb"^\W*[\w.]*\w(error|exception):|segmentation fault|^aborted"
)
_NOT_AN_ERROR = re.compile(
    rb"warning|note:|dlerror|deprecat|^\s*(\d+ )?\||^\$ |^[iw]\d{4}|: [iw] |"
    rb"-- .* - failed"
)
_COMPILER_ERROR = re.compile(
    r"^\S+(?::\d+(?::\d+)?|\(\d+\)): (?:fatal |catastrophic )?error\b.*|"
    r"^\S+\.(?:proto|pyx):\d+:\d+: (?!warning).*",
    re.M,
)


@dataclass(frozen=True)
class Sign:
    id: str
    key: bytes
    pattern: re.Pattern[bytes]


def read(stream: IO[bytes]) -> list[Finding]:
    """Root causes first, then notes. Empty if the log shows no failure and no known noise."""
    seen: dict[str, tuple[int, str]] = {}
    first_error = None
    for piece in text.pieces(stream):
        for id, (start, end) in _matches(piece, set(seen)).items():
            seen[id] = piece.quote(start, end)
        first_error = first_error or _first_error(piece)
    causes = catalogue.causes()
    findings = [
        Finding(
            id, cause.severity, cause.summary, _advice(cause), ("line {}: {}".format(*seen[id]),)
        )
        for id in sorted(seen, key=lambda id: (causes[id].severity == "note", seen[id]))
        if seen.keys().isdisjoint((cause := causes[id]).unless)
    ]
    if first_error and all(finding.severity == "note" for finding in findings):
        message, fix = "this failure is not one that gpuforge knows", "start from that line"
        findings.insert(0, error("unknown", message, fix, "line {}: {}".format(*first_error)))
    return findings


def cause(output: str, failure: str) -> Finding:
    """The root cause in the output of one of our own commands, which is known to have failed."""
    # What follows a compiler's first error may be only its consequences.
    output = next(iter(compiler_errors(output)), output)
    faults = [f for f in read(io.BytesIO(output.encode())) if f.severity == "error"]
    if not faults:
        return error(
            "unknown", failure, "read the end of the log", *output.strip().splitlines()[-1:]
        )
    # The line numbers are within one command's output, and would mislead about the whole log.
    found = faults[0]
    message = failure if found.id == "unknown" else f"{failure}: {found.message}"
    return error(found.id, message, found.fix, found.evidence[0].partition(": ")[2])


def without_search_for_gpus(output: str) -> str:
    """Where none was to be used, that a program found no driver is not why it failed."""
    return re.sub(r"(?m)^.*(stream_executor/|/gpu_device\.cc).*\n", "", output)


def compiler_errors(output: str) -> list[str]:
    """The lines in which gcc, nvcc, protoc or Cython name an error's file and line."""
    lines = re.findall(_COMPILER_ERROR, output)
    return [re.sub(r"^(\S*/joined/\.\./\.\./|\./)", "", line) for line in lines]


def compiler_was_killed(output: str) -> bool:
    return any(found.id == "compiler-killed" for found in read(io.BytesIO(output.encode())))


def _advice(cause: catalogue.Cause) -> str:
    doubt = f"\nthe log alone does not prove it; {cause.unsure}" if cause.unsure else ""
    return cause.advice + doubt


@cache
def _signs() -> tuple[list[bytes], dict[bytes, list[Sign]], Any]:
    from ahocorasick_rs import BytesAhoCorasick

    by_key: dict[bytes, list[Sign]] = {}
    for id, entry in catalogue.causes().items():
        for sign in entry.signs:
            pattern = re.sub(r" \?| ", "", sign)
            key = catalogue.literal_in(pattern).encode()
            by_key.setdefault(key, []).append(Sign(id, key, re.compile(pattern.encode())))
    return list(by_key), by_key, BytesAhoCorasick(list(by_key))


def _matches(piece: Piece, settled: set[str]) -> dict[str, tuple[int, int]]:
    """Each sign has a literal; its pattern is tried only near where that occurs."""
    keys, by_key, finder = _signs()
    places: dict[int, list[int]] = {}
    for index, start, _ in finder.find_matches_as_indexes(piece.squeezed, overlapping=True):
        places.setdefault(index, []).append(start)
    spans: dict[str, tuple[int, int]] = {}
    for index, starts in places.items():
        tried = starts[:_MOST_TRIES] + starts[_MOST_TRIES:][-_MOST_TRIES:]
        for sign in (sign for sign in by_key[keys[index]] if sign.id not in settled):
            found = (
                sign.pattern.search(piece.squeezed, max(0, at - _REACH // 2), at + _REACH)
                for at in tried
            )
            if match := next(filter(None, found), None):
                spans[sign.id] = min(match.span(), spans.get(sign.id, match.span()))
    return spans


def _first_error(piece: Piece) -> tuple[int, str] | None:
    lower = piece.english.lower()
    for at in sorted(at for word in _ERROR_WORDS for at in _occurrences(lower, word)):
        start = max(lower.rfind(b"\n", max(0, at - _REACH), at) + 1, at - _REACH)
        line = lower[start : at + _REACH].partition(b"\n")[0]
        if _ERROR.search(line) and not _NOT_AN_ERROR.search(line) and not _is_noise(line):
            index, line_start = lower.count(b"\n", 0, at), lower.rfind(b"\n", 0, at) + 1
            return piece.lines(index, index, len(Piece(lower[line_start:at], 0).squeezed))
    return None


def _occurrences(content: bytes, word: bytes) -> Iterator[int]:
    at = -1
    for _ in range(_MOST_TRIES * 2):
        if (at := content.find(word, at + 1)) < 0:
            return
        yield at


def _is_noise(line: bytes) -> bool:
    return "harmless-noise" in _matches(Piece(line, 0), set())
