"""What a Python file imports, and which Python and libraries it was written for."""

import ast
import re
import warnings
from dataclasses import dataclass

_NOT_CODE = re.compile(
    r'''#[^\n]*|""".*?"""|\'\'\'.*?\'\'\'|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*\'''', re.S
)
_PYTHON2_SYNTAX = re.compile(
    r"(?:^|:)[ \t]*(?:print|exec)[ \t]+[^\s(=]|^[ \t]*(?:except [\w.]+, \w+:|raise \w+, )", re.M
)
_PYTHON2_NAMES = re.compile(
    r"(?<![\w.])(?:xrange|raw_input|unicode|execfile)\(|(?<!six)\.(?:iter(?:items|keys|values)\(\)|has_key\()"
    r"|\bprint *>>|^(?:import|from) (?:cPickle|cStringIO|urllib2|ConfigParser|Queue)\b",
    re.M,
)
_KNOWS_BOTH = re.compile(
    r"version_info|\bPY[23]\b|\bxrange ?=|import .*\bxrange\b|except NameError"
)
_PYTHON3_NODES = (
    ast.JoinedStr,
    ast.AnnAssign,
    ast.Nonlocal,
    ast.YieldFrom,
    ast.AsyncFunctionDef,
    ast.NamedExpr,
)
_KEYWORD_SINCE_37 = re.compile(r"\b(?:async|as_grey) ?=")
_IMREAD = r"\bmisc\.im(?:read|resize|save)\b|\bscipy\.misc import .*\bim(?:read|resize|save)\b"
_REMOVED = re.compile(
    rf"\b(?:np|numpy)\.(?:float|int|bool|object)\b|{_IMREAD}|\byaml\.load\([^,()]+\)"
)
_AFTER_NUMPY_111 = (
    r"\b(?:np|numpy)\."
    r"(?:flip|isin|block|divmod|heaviside|geomspace|nancumsum|quantile|\w+_along_axis)\("
)
_NEEDS = {
    _AFTER_NUMPY_111: ("numpy>=1.15",),
    _IMREAD: ('scipy<1.3; python_version<"3.8"', "pillow"),
}


@dataclass(frozen=True)
class Age:
    """Each text is the code that shows it, or is empty."""

    imports: frozenset[str]
    python2: str
    python3: bool
    before_37: str
    old_libraries: str
    needs: tuple[str, ...]
    """Requirements that follow from the functions that it calls."""


def code_of(text: str) -> str:
    """With no comments, and every string empty."""
    return _NOT_CODE.sub(lambda found: "" if found[0].startswith("#") else '""', text)


def without_comments(text: str) -> str:
    return _NOT_CODE.sub(lambda found: "" if found[0].startswith("#") else found[0], text)


def read(text: str) -> Age:
    code, tree = code_of(text), _parse(text)
    python2 = None if tree else _PYTHON2_SYNTAX.search(code)
    if not python2 and not _KNOWS_BOTH.search(code):
        python2 = _PYTHON2_NAMES.search(code)
    lists = re.findall(
        r"^[ \t]*import[ \t]+([^\n;]+)|^[ \t]*from[ \t]+(\w+)\S*[ \t]+import\b", code, re.M
    )
    names = (re.match(r"\s*(\w*)", name) for pair in lists for name in "".join(pair).split(","))
    return Age(
        imports=frozenset(name[1] for name in names if name and name[1]),
        python2=_shown(python2),
        python3=any(isinstance(node, _PYTHON3_NODES) for node in (ast.walk(tree) if tree else ())),
        before_37=_shown(_KEYWORD_SINCE_37.search(code)),
        old_libraries=_shown(_REMOVED.search(code)),
        needs=tuple(
            line for sign, lines in _NEEDS.items() if re.search(sign, code) for line in lines
        ),
    )


def _parse(text: str) -> ast.AST | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _shown(found: re.Match[str] | None) -> str:
    if found is None:
        return ""
    return re.sub(r"^(print|exec)\s.*", r"a \1 statement", found[0].strip(" \t:("))
