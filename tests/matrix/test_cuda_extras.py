"""Layers that call cuFFT, cuSPARSE, cuSOLVER and NPP, none of which Caffe's own code needs."""

import pytest

from tests.support import forks

# Each of these calls works with no GPU. Some of the headers are not their library's main one.
HEADERS = ("cufftXt.h", "cusparse_v2.h", "cusolverSp.h", "cusolverDn.h", "npp.h")
HELPERS = """
static int Major(int library) {
  int major = 0;
  if (library == 0) cufftGetProperty(MAJOR_VERSION, &major);
  if (library == 1) cusparseGetProperty(MAJOR_VERSION, &major);
  if (library == 2) cusolverGetProperty(MAJOR_VERSION, &major);
  if (library == 3) major = nppGetLibVersion()->major;
  return major;
}
// This needs a GPU, so it is only linked. It is in one of the libraries that nppi was split into.
auto* mirror = nppiMirror_8u_C1R_Ctx;"""
FORWARD = """import caffe
open("net.prototxt", "w").write("input: \\"x\\" input_shape { dim: 1 } "
    "layer { name: \\"y\\" type: \\"Majors\\" bottom: \\"x\\" top: \\"y\\" }")
print("majors: %d" % caffe.Net("net.prototxt", caffe.TEST).forward()["y"][0])"""


def add_layer(root):
    includes = "".join(f"#include <{name}>\n" for name in HEADERS)
    digits = " + ".join(f"Major({index}) % 10 * {1000 // 10**index}" for index in range(4))
    forks.add_layer(root, "Majors", f"10000 + {digits}", includes, HELPERS)


def read_majors(project):
    """The major version of each library, in the order of `Major`."""
    digits = project.shell(f"python -c '{FORWARD}'").partition("majors: 1")[2].strip()
    return [10 + int(digit) for digit in digits]


@pytest.mark.parametrize(
    ("options", "majors"),
    [(("arch=3.7",), [10, 11, 11, 11]), (("arch=7.5", "cuda=13"), [12, 12, 12, 13])],
    ids=["CUDA 11.8", "CUDA 13"],
)
def test_loose_layers_get_the_libraries_whose_headers_they_include(project, row, options, majors):
    add_layer(project.folder / "layers")
    project.run("caffe", "layers=layers", "nccl=0", "cudnn=0", *options, CUDA_VISIBLE_DEVICES="")
    assert read_majors(project) == majors
    cuda = project.json("plan.json")["cuda"]["version"]
    row(f"CUDA {cuda}", "a layer calls the supplied cuFFT, cuSPARSE, cuSOLVER and NPP")


def test_a_fork_gets_the_libraries_that_its_makefile_links(project, row):
    """Its NPP is nppi, which CUDA 9 split. Nothing includes NVRTC's header."""
    add_layer(root := forks.pinned(project.folder / "fork"))
    linked = r"\g<0> cufft cusparse cusolver nppc nppi nvrtc"
    forks.edit(root / "Makefile", "LIBRARIES := cudart cublas curand", linked)
    options = ("caffe_src=fork", "arch=6.0", "cuda=12", "nccl=0", "cudnn=0")
    project.run("caffe", *options, CUDA_VISIBLE_DEVICES="")
    assert read_majors(project) == [11, 12, 11, 12]
    row("CUDA 12", "a fork's Makefile links the supplied cuFFT, cuSPARSE, cuSOLVER, NPP and NVRTC")
