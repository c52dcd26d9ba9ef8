"""Reads from a fork's source what it needs and what it can do, before any compiler does."""

import re
from collections.abc import Iterator, Sequence

from frameworks.caffe.plan.model import CaffeTree, Features
from frameworks.caffe.source import makefile_parser, source_tree
from frameworks.caffe.source.source_tree import Tree
from gpuforge.base import cxx_text
from gpuforge.host import libraries
from gpuforge.nvidia import cuda_extras
from gpuforge.project import dialect

_CUDA_HEADER = re.compile(
    r"cuda\w*\.h|cublas\w*\.h|curand\w*\.h|cudnn\.h|driver_types\.h|thrust/.*"
)
# Chosen by gpuforge's own options, or no feature of a fork's.
_COMMON_SWITCHES = re.compile(
    r"USE_(CUDNN|NCCL|OPENCV|LMDB|LEVELDB|HDF5|MKL|ACCELERATE|PKG_CONFIG)|WITH_PYTHON_LAYER"
)


def probe(tree: Tree, loose_layers: Sequence[Tree], features: Features) -> CaffeTree:
    """An empty tree stands for the pinned source."""
    compiled = r"(src/caffe|include|tools)/(?!.*\btest/).*\.(cpp|hpp|h|cu|cuh)"
    code = {name: text for name, text in tree.items() if re.fullmatch(compiled, name)}
    added = [text for loose in loose_layers for text in loose.values()]
    included = {name for text in (*code.values(), *added) for name in cxx_text.find_includes(text)}
    if not tree:
        return CaffeTree(cuda_parts=cuda_extras.find_needed(included, features.links))

    has_makefile, parallel = source_tree.has_makefile(tree), tree.get("src/caffe/parallel.cpp", "")
    makefile = tree["Makefile"] if has_makefile else ""
    links = find_linked_libraries(makefile, features)
    if not has_makefile:
        optional = (spec for spec in libraries.specs() if spec.feature == "linked")
        links = [link for spec in optional if spec.header in included for link in spec.links]
    switchable = {"opencv": "opencv_core", "lmdb": "lmdb", "leveldb": "leveldb"}
    return CaffeTree(
        multi_gpu="nccl"
        if "USE_NCCL" in parallel
        else "p2psync"
        if "P2PSync" in parallel
        else "none",
        has_clip="message ClipParameter" in tree[source_tree.PROTO],
        links=tuple(links),
        cuda_parts=cuda_extras.find_needed(included, [*links, *features.links]),
        needs_cuda=next(_uses_of_cuda(code), ""),
        has_makefile=has_makefile,
        always_on=tuple(
            name
            for name, link in switchable.items()
            if link in links and f"USE_{name.upper()}" not in makefile
        ),
        left_out=tuple(
            _left_out(tree, code, _setting(makefile, features, "COMMON_FLAGS"), features)
        ),
        python2=tuple(_in_python2(tree)),
        suits_benchmark=source_tree.suits_benchmark(tree),
    )


def _in_python2(tree: Tree) -> Iterator[str]:
    """Among pycaffe's modules, and the fork's own Python layers."""
    for name, text in tree.items():
        is_layer = name.endswith(".py") and re.search(r"\(\s*(caffe\.)?Layer\s*\)", text)
        is_own = re.fullmatch(r"python/caffe/\w+\.py", name) or is_layer
        if (
            is_own
            and not re.fullmatch(source_tree.STOCK_SCRIPTS, name)
            and dialect.read(text).python2
        ):
            yield name


def find_linked_libraries(makefile: str, features: Features) -> list[str]:
    names = _setting(makefile, features, "LIBRARIES").split()
    return list(dict.fromkeys(name for name in names if re.fullmatch(r"[\w.+-]+", name)))


def _setting(makefile: str, features: Features, name: str) -> str:
    """As the Makefile would have it on Linux, after our Makefile.config."""
    config = "".join(f"{switch} := {on:d}\n" for switch, on in features.switches)
    text = f"{config}BLAS := open\nOPENCV_VERSION := 3\n{makefile}".replace(
        "$(shell uname -s)", "Linux"
    )
    setting = makefile_parser.read(text).settings.get(name)
    return re.sub(r"\$[({].*?[)}]", " ", setting.value) if setting else ""


def _left_out(tree: Tree, code: Tree, flags: str, features: Features) -> Iterator[str]:
    if any(name.startswith("matlab/") for name in tree):
        scripts = [name for name in tree if name.endswith(".m") and not name.startswith("matlab/")]
        yield "the MATLAB interface" + (f", and so scripts such as {scripts[0]}" if scripts else "")
    seen = set(re.findall(r"-D(\w+)", " ".join([flags, *features.defines])))
    tests = r"#[ \t]*if(?:def[ \t]+|[ \t]+defined\W+)((?:USE|WITH)_[A-Z0-9_]+)"
    for name, text in code.items():
        for switch in re.findall(tests, text):
            if switch not in seen and not _COMMON_SWITCHES.fullmatch(switch):
                seen.add(switch)
                if not any(f"define {switch}" in other for other in code.values()):
                    yield f"the code under {switch}, as in {name}"


def _uses_of_cuda(code: Tree) -> Iterator[str]:
    """Where a build for the CPU would come to one of CUDA's headers."""
    waiting = [name for name in code if name.startswith("src/") and name.endswith(".cpp")]
    seen = set(waiting)
    for name in waiting:
        for header in _unconditional_includes(code[name]):
            if _CUDA_HEADER.fullmatch(header):
                yield f"{name} includes <{header}> even for the CPU"
            elif (own := f"include/{header}") in code and own not in seen:
                seen.add(own)
                waiting.append(own)


def _unconditional_includes(text: str) -> Iterator[str]:
    text = cxx_text.without_comments(text)
    has_guard = re.match(r"\s*#\s*ifndef\s+(\w+)\s+#\s*define\s+\1\b", text)
    depth = -1 if has_guard else 0
    for line in re.findall(r"^[ \t]*(#.*)", text, re.M):
        if re.match(r"#\s*if", line):
            depth += 1
        elif re.match(r"#\s*endif", line):
            depth -= 1
        elif depth <= 0:
            yield from cxx_text.find_includes(line)
