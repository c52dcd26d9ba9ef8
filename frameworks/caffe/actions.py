"""What Caffe's steps do: each function here takes a build through compile, checks and install."""

import re
from dataclasses import replace
from pathlib import Path

from frameworks.caffe.checks import smoke, tuned_vs_stock
from frameworks.caffe.compile import work_tree
from frameworks.caffe.compile.model import BuildSettings, CaffeBuild, TuningFailed
from frameworks.caffe.install import caffe_root, sdk
from frameworks.caffe.source import source_tree
from frameworks.caffe.supply import preloads
from frameworks.caffe.supply.makefile_config import Config
from frameworks.caffe.supply.nccl import collectives
from gpuforge.base import cxx_text, files, versions
from gpuforge.base.findings import warning
from gpuforge.cache.context import Context
from gpuforge.engine import install_manifest, ldd

FOLDERS = {"tuned": "caffe", "stock": "caffe-stock"}
_COMPILED = r"^(src|include|tools|python|examples)/.*\.(c|cc|cpp|cu|cuh|h|hpp)$"


def write_config(context: Context, config: Config, own: source_tree.SourceSpec) -> None:
    out = context.out
    if own.layers:
        # It refuses layers that lack their part of caffe.proto.
        source_tree.load(context, own, with_data=False)
    install_manifest.publish(out, "caffe-config", {"caffe/Makefile.config": config.text})
    context.step.rely_on(out / "caffe/Makefile.config")
    context.step.say(f"Wrote {out / 'caffe/Makefile.config'}")


def build_caffe(
    context: Context,
    config: Config,
    settings: BuildSettings,
    nvidia_parts: dict[str, str],
    server: str | None,
) -> CaffeBuild:
    """`server` is the one that host= names."""
    folder, with_cudnn = FOLDERS[settings.variant], "cuDNN" in nvidia_parts
    try:
        root, tuned = _install(context, config, settings, folder, with_cudnn)
    except TuningFailed as failure:
        context.step.say("That fails with gpuforge's kernels; trying Caffe's own code")
        stock = replace(settings, variant="stock")
        root, tuned = _install(context, config, stock, folder, with_cudnn)
        message = (
            "gpuforge's kernels do not suit this Caffe, so this build has only Caffe's own code"
        )
        cause = failure.findings[0]
        fix = "it trains as stock Caffe does; please report this, with the log"
        context.step.report(
            warning("kernel-mismatch", message, fix, cause.message, *cause.evidence)
        )
    trainer = root / "bin" / smoke.find_trainer(root).name
    ldd.check(context.step, trainer)
    used = [str(settings.code) if nvidia_parts else "CPU only"]
    used += [f"{name} {version}" for name, version in nvidia_parts.items()]
    if python := config.libraries.python:
        used.append(f"Python {versions.series(python.version)}")
    context.step.say(f"Built {trainer} ({', '.join(used)}); it {smoke.describe_checks(root)}")
    if server:
        context.step.say(f"It has not run on {server}; a bundle's install checks it there")
    own = settings.source.path
    made_with = {
        "Caffe": files.printable(own.name) if own else source_tree.PINNED.version,
        "gcc": str(config.toolchain.compiler_version),
    }
    return CaffeBuild(root, files.stamp(root / "lib/libcaffe.so"), made_with | nvidia_parts, tuned)


def _install(
    context: Context, config: Config, settings: BuildSettings, folder: str, with_cudnn: bool
) -> tuple[Path, tuple[str, ...]]:
    """Builds and checks it first. Returns its root, and the parts that are tuned."""
    with work_tree.open_tree(context, config, settings, may_borrow=True) as tree:
        goals = ["pycaffe", "tools"] if settings.features.pycaffe else ["tools"]
        tree.make_loadable(goals, smoke.find_trainer(tree.root))
        smoke.check_contents(config, tree.root, tree.code, with_cudnn)
        if tree.tuned:
            tuned_vs_stock.check_on_cpu(context, tree.root, tree.tuned)
        python = config.libraries.python
        startup = preloads.render(python.preloads, "sys.argv[1]") if python else ""
        smoke.check_runs(context, tree.root, python.executable if python else None, startup)
        if settings.source.path:
            tree.make_examples()
        root = caffe_root.publish(tree, folder)
        sdk.publish(tree, root)
    return root, tree.tuned


def find_collectives(context: Context, own: source_tree.SourceSpec) -> str:
    if not (own.path or own.layers):
        return collectives.OF_CAFFE
    # A copy of NCCL's own header names every function.
    texts = [
        text
        for name, text in source_tree.load(context, own, with_data=False).items()
        if re.search(_COMPILED, name) and Path(name).name != "nccl.h"
    ]
    return collectives.find_needed(map(cxx_text.without_comments_or_literals, texts))
