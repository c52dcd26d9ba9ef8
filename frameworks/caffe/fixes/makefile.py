"""Fixes to a fork's Makefile."""

import re
from collections.abc import Iterator

from frameworks.caffe.config import Config
from frameworks.caffe.fixes import nvidia
from frameworks.caffe.fixes.fix import MAKEFILE, Fix
from frameworks.caffe.source import Tree


def fixes(tree: Tree, config: Config) -> Iterator[Fix]:
    libraries = config.libraries
    yield Fix("the Makefile has Windows line ends", MAKEFILE, r"\r$", "")
    yield Fix(
        "the Makefile fixes its own C++ standard", MAKEFILE, r"[ \t]--?std[= ](c|gnu)\+\+\w+", ""
    )
    yield Fix(
        "the Makefile names a protoc by its path",
        MAKEFILE,
        r"(?<=[\s)])/[\w/.-]+/protoc\b",
        "protoc",
    )
    yield Fix("the Makefile fixes its own Python", MAKEFILE, r"^(PYTHON_LIBRARIES\s*):?=", r"\1?=")
    if config.nccl and "-DUSE_NCCL" not in tree["Makefile"]:
        block = r"\nifeq ($(USE_NCCL), 1)\nLDFLAGS += -lnccl\nCOMMON_FLAGS += -DUSE_NCCL\nendif\n"
        yield Fix("the Makefile has lost its USE_NCCL block", MAKEFILE, r"\Z", block)
    if not libraries.has("hdf5_serial"):
        yield Fix("HDF5 is not called hdf5_serial here", MAKEFILE, r"\bhdf5_serial", "hdf5")
    for name in re.findall(r"\b(?:boost_system|opencv_\w+)\b", tree["Makefile"]):
        if not libraries.has(name) and (name == "boost_system" or libraries.has("opencv_core")):
            yield Fix(f"there is no {name} to link any more", MAKEFILE, rf"[ \t]{name}\b", "")
    yield Fix(
        "the Makefile's -isystem hides edited headers from make",
        MAKEFILE,
        r"-MMD\b",
        "-MD",
        only_in="-isystem",
    )
    # Makefile.config is read first, so its folders would come ahead of the fork's own.
    yield Fix(
        "an installed header hides one of the fork's own",
        MAKEFILE,
        r"^(?=COMMON_FLAGS \+= \$\(foreach \w+, ?\$\(INCLUDE_DIRS\))",
        "INCLUDE_DIRS := $(filter-out /%,$(INCLUDE_DIRS)) $(filter /%,$(INCLUDE_DIRS))\n",
        precaution=True,
    )
    yield Fix(nvidia.NVML, MAKEFILE, r"[ \t](-l)?nvidia-ml\b", "")
    if "absl/" in libraries.header("google/protobuf/message.h"):
        line = r"\nLDFLAGS += -Wl,--copy-dt-needed-entries -lprotobuf\n"
        yield Fix("protobuf's headers call into Abseil", MAKEFILE, r"\Z", line)
