"""Fixes to a fork's Makefile."""

import re
from collections.abc import Iterator

from frameworks.caffe.patches import nvidia
from frameworks.caffe.patches.patch import MAKEFILE, Patch
from frameworks.caffe.source.source_tree import Tree
from frameworks.caffe.supply.makefile_config import Config


def list_patches(tree: Tree, config: Config) -> Iterator[Patch]:
    libraries = config.libraries
    yield Patch("the Makefile has Windows line ends", MAKEFILE, r"\r$", "")
    yield Patch(
        "the Makefile fixes its own C++ standard", MAKEFILE, r"[ \t]--?std[= ](c|gnu)\+\+\w+", ""
    )
    yield Patch(
        "the Makefile names a protoc by its path",
        MAKEFILE,
        r"(?<=[\s)])/[\w/.-]+/protoc\b",
        "protoc",
    )
    yield Patch(
        "the Makefile fixes its own Python", MAKEFILE, r"^(PYTHON_LIBRARIES\s*):?=", r"\1?="
    )
    if any(
        'import "caffe/proto/' in text for name, text in tree.items() if name.endswith(".proto")
    ):
        yield Patch(
            "its .proto files import each other from src",
            MAKEFILE,
            r"--proto_path=\$\(PROTO_SRC_DIR\) --cpp_out=\$\(PROTO_BUILD_DIR\)",
            "--proto_path=src --cpp_out=$(BUILD_DIR)/src",
        )
    if "include/caffe/layers/python_layer.hpp" not in tree:
        reason, header = "it has no such header", r"include/\$\(PROJECT\)/layers/python_layer\.hpp"
        yield Patch(reason, MAKEFILE, rf"(?<=_HXX := ){header}", "", precaution=True)
    if config.nccl and "-DUSE_NCCL" not in tree["Makefile"]:
        block = r"\nifeq ($(USE_NCCL), 1)\nLDFLAGS += -lnccl\nCOMMON_FLAGS += -DUSE_NCCL\nendif\n"
        yield Patch("the Makefile has lost its USE_NCCL block", MAKEFILE, r"\Z", block)
    if not libraries.has("hdf5_serial"):
        yield Patch("HDF5 is not called hdf5_serial here", MAKEFILE, r"\bhdf5_serial", "hdf5")
    for name in re.findall(r"\b(?:boost_system|opencv_\w+)\b", tree["Makefile"]):
        if not libraries.has(name) and (name == "boost_system" or libraries.has("opencv_core")):
            yield Patch(f"there is no {name} to link any more", MAKEFILE, rf"[ \t]{name}\b", "")
    yield Patch(
        "the Makefile's -isystem hides edited headers from make",
        MAKEFILE,
        r"-MMD\b",
        "-MD",
        only_in="-isystem",
    )
    if hidden := _hidden_headers(tree, config):
        # Only for "quoted" names: Thrust must still get CUDA's own <cub/...>.
        own = "$(filter-out /%,$(INCLUDE_DIRS))"
        lines = f"\nCXXFLAGS += $(addprefix -iquote,{own})\n"
        lines += f"NVCCFLAGS += $(addprefix -Xcompiler=-iquote,{own})\n"
        yield Patch(f"an installed header would hide its own {hidden}", MAKEFILE, r"\Z", lines)
    if config.toolchain.has("nppig"):
        yield Patch("CUDA 9 split NPP's nppi into parts", MAKEFILE, r"[ \t](-l)?nppi\b", "")
    yield Patch(nvidia.NVML, MAKEFILE, r"[ \t](-l)?nvidia-ml\b", "")
    if "absl/" in libraries.header("google/protobuf/message.h"):
        line = r"\nLDFLAGS += -Wl,--copy-dt-needed-entries -lprotobuf\n"
        yield Patch("protobuf's headers call into Abseil", MAKEFILE, r"\Z", line)


def _hidden_headers(tree: Tree, config: Config) -> str | None:
    """Makefile.config is read first, so its folders come ahead of a fork's own."""
    cuda = config.toolchain.cuda_dir
    installed = [*config.libraries.include_dirs, *([cuda / "include"] if cuda else [])]
    for name in tree:
        inner = name.partition("/")[2]
        is_header = name.endswith((".h", ".hpp", ".cuh")) and "/" in inner
        if is_header and any((folder / inner).is_file() for folder in installed):
            return inner
    return None
