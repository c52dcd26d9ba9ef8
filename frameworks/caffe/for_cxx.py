"""For C++ that uses this Caffe: the compilers, a CMake package and a pkg-config file."""

import re
from pathlib import Path

from frameworks.caffe.build import BuildTree
from gpuforge.base import templating
from gpuforge.base.paths import plain
from gpuforge.engine import install_manifest
from gpuforge.engine.install_manifest import Content, Link
from gpuforge.toolchain import wrappers


def publish(build_tree: BuildTree, root: Path) -> None:
    """Its files are a group of their own, which a bundle leaves out."""
    context, config = build_tree.context, build_tree.config
    libraries = config.libraries
    compilers = wrappers.provide(
        context.cache,
        config.toolchain,
        build_tree.settings.code,
        libraries.include_dirs,
        list(config.runtime_dirs.values()),
    )
    variables = build_tree.finish().variables
    flags, links = variables["COMMON_FLAGS"], variables["LDFLAGS"]
    folders = re.findall(r"(?:^| )-(?:I|isystem) ?(\S+)", flags)
    values = {
        "version": next(iter(re.findall(r"-DCAFFE_VERSION=([\d.]+)", flags)), "0"),
        "standard": re.findall(r"-std=c\+\+(\d+)", flags)[0],
        "defines": [word for word in flags.split() if re.match(r"-D(?!NDEBUG$)", word)],
        "own_includes": [name for name in folders if name.startswith("./") and name != "./src"],
        "includes": list(
            dict.fromkeys(n for n in folders if n.startswith("/") and Path(n).is_dir())
        ),
        "library_dirs": [plain(path) for path in config.runtime_dirs.values()],
        "links": list(dict.fromkeys(re.findall(r"(?:^| )-l(\S+)", links))),
    }
    entries: dict[str, Content] = {
        "toolchain": Link(compilers),
        "lib/pkgconfig/caffe.pc": templating.render("caffe/caffe.pc", **values),
        "share/Caffe/CaffeConfig.cmake": templating.render("caffe/CaffeConfig.cmake", **values),
    }
    if libraries.tool_dirs:
        entries["libraries"] = Link(libraries.tool_dirs[0].parent)
    named = {f"{root.name}/{name}": entry for name, entry in entries.items()}
    install_manifest.publish(context.out, f"{root.name}-for-cxx", named)
    context.step.relies_on += [root / name for name in entries]
