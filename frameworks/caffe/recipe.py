"""The actions of Caffe's steps."""

import re
from dataclasses import dataclass
from pathlib import Path

from frameworks.caffe import build, for_cxx, install, source, unity, verify
from frameworks.caffe.build import BuildSettings
from frameworks.caffe.config import Config
from frameworks.caffe.nccl import functions
from gpuforge.base import files, versions
from gpuforge.cache.context import Context
from gpuforge.engine import install_manifest, loading

FOLDERS = {"tuned": "caffe", "stock": "caffe-stock"}
_COMPILED = r"^(src|include|tools|python|examples)/.*\.(c|cc|cpp|cu|cuh|h|hpp)$"


@dataclass(frozen=True)
class Built:
    root: Path
    stamp: str | None
    versions: dict[str, str]


def write_config(context: Context, config: Config, own: source.Own) -> None:
    out = context.out
    if own.layers:
        # It refuses layers that lack their part of caffe.proto.
        source.load(context, own, with_data=False)
    install_manifest.publish(out, "caffe-config", {"caffe/Makefile.config": config.text})
    context.step.relies_on.append(out / "caffe/Makefile.config")
    context.step.say(f"Wrote {out / 'caffe/Makefile.config'}")


def build_caffe(
    context: Context,
    config: Config,
    settings: BuildSettings,
    nvidia_parts: dict[str, str],
    server: str | None,
) -> Built:
    """`server` is the one that host= names."""
    with build.opened_tree(context, config, settings, may_borrow=True) as tree:
        tree.make(["pycaffe", "tools"] if settings.features.pycaffe else ["tools"])
        verify.build(context, config, tree.root, settings.code, "cuDNN" in nvidia_parts)
        if settings.source.path:
            tree.make_examples()
        root = install.publish(tree, FOLDERS[settings.variant])
        for_cxx.publish(tree, root)
    loading.check(context.step, root / "bin/caffe")
    if config.nccl and config.nccl.version:
        nvidia_parts = nvidia_parts | {"NCCL": str(config.nccl.version)}
    used = [str(settings.code) if nvidia_parts else "CPU only"]
    used += [f"{name} {version}" for name, version in nvidia_parts.items()]
    if python := config.libraries.python:
        used.append(f"Python {versions.series(python.version)}")
    context.step.say(f"Built {root / 'bin/caffe'} ({', '.join(used)}); it {verify.verdict(root)}")
    if server:
        context.step.say(f"It has not run on {server}; a bundle's install checks it there")
    own = settings.source.path
    made_with = {
        "Caffe": files.printable(own.name) if own else source.PINNED.version,
        "gcc": str(config.toolchain.compiler_version),
    }
    return Built(root, files.stamp(root / "lib/libcaffe.so"), made_with | nvidia_parts)


def nccl_functions(context: Context, own: source.Own) -> str:
    if not (own.path or own.layers):
        return functions.OF_CAFFE
    # A copy of NCCL's own header names every function.
    texts = [
        text
        for name, text in source.load(context, own, with_data=False).items()
        if re.search(_COMPILED, name) and Path(name).name != "nccl.h"
    ]
    return functions.needed_by(map(unity.without_comments, texts))
