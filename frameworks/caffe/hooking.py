"""Finds Caffe's functions in its source, to tell whether they are upstream's and to call ours."""

import hashlib
import re
from collections.abc import Iterable

from frameworks.caffe import source
from frameworks.caffe.source import Tree


def digest(tree: Tree, functions: Iterable[tuple[str, str]]) -> str:
    """Of these functions, by file and name, without their comments and white space."""
    bodies = []
    for name, function in functions:
        text = re.sub(r"//[^\n]*|/\*.*?\*/", "", tree.get(name, ""), flags=re.S)
        found = re.search(definition(function) + r".*?\n\}", text, re.S)
        bodies.append("".join(found[0].split()) if found else "")
    return hashlib.sha256("\n".join(bodies).encode("latin-1")).hexdigest()[:12]


def definition(function: str) -> str:
    """A pattern for its heading, up to the opening brace."""
    return rf"(?:(?:Layer|Net|Solver|NCCL)<Dtype>::|SyncedMemory::|> |void ){function}\([^{{;]*\{{"


def insert(
    tree: Tree, name: str, function: str, statement: str, header: str, after: str = ""
) -> None:
    """At the top of the function, or after the first match of a pattern in it."""
    anchor = definition(function) + (f"(?s:.*?){after}" if after else "")
    source.edit(tree, name, anchor, rf"\g<0> {statement}", count=1)
    include = f'#include "gpuforge/{header}.hpp"\n'
    if include not in tree[name]:
        source.edit(tree, name, "^(?=namespace caffe)", include, count=1)
