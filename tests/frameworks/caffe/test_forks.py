"""What planning sees in a fork, and which of its files are taken."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from frameworks.caffe.source import source_tree
from gpuforge.base.findings import FatalError
from gpuforge.plan import planner
from tests.support import trees
from tests.support.hosts import ids, refusal, request, server
from tests.support.machines import touch

LAYER = "src/caffe/layers/mine.cpp"


def planned(path, *targets, **options):
    asked = request(*targets, caffe_src=path, **options)
    return planner.make(server(), asked, planner.read_sources(asked))


def finding(plan, id):
    return next(one for one in plan.findings if one.id == id)


def test_the_caffe_that_planning_saw_in_an_archive_is_the_one_that_is_built(tmp_path, cache):
    trees.caffe(tmp_path / "paper/build/caffe")
    touch(tmp_path / "paper/README")
    archive = Path(shutil.make_archive(tmp_path / "paper", "zip", tmp_path, "paper"))
    assert ids(planned(str(archive)), "error") == []
    assert (
        source_tree.fetch(SimpleNamespace(cache=cache), source_tree.specify(archive, ())).name
        == "caffe"
    )


@pytest.mark.parametrize("packing", ["", "zip", "gztar"])
def test_a_caffe_is_found_at_any_depth(tmp_path, packing):
    top = tmp_path / "paper"
    trees.caffe(top / "tools/deep/caffe", {"Makefile": trees.MAKEFILE + "LIBRARIES += turbojpeg\n"})
    path = shutil.make_archive(top, packing, tmp_path, "paper") if packing else str(top)
    assert "turbojpeg" in planned(path).libraries.names
    assert "tools/deep/caffe/Makefile" in source_tree.list_files(top)


def test_among_several_the_user_chooses(tmp_path):
    roots = [trees.caffe(tmp_path / name) for name in ("a", "b")]
    with pytest.raises(FatalError) as stop:
        planned(tmp_path)
    assert stop.value.findings[0].fix.split("\n") == [
        f"scons plan caffe_src={root}" for root in roots
    ]


def test_loose_layers_are_pointed_to_their_option(tmp_path):
    touch(tmp_path / "mine.cpp", "REGISTER_LAYER_CLASS(Mine);")
    with pytest.raises(FatalError, match=f"caffe_src= layers={tmp_path}"):
        planned(tmp_path)


@pytest.mark.parametrize(
    ("header", "needs_cuda"),
    [
        ("#ifndef MINE_\n#define MINE_\n#include <cublas_v2.h>\n#endif", True),
        (
            "#ifndef MINE_\n#define MINE_\n#ifndef CPU_ONLY\n#include <cuda.h>\n#endif\n#endif",
            False,
        ),
        ("#ifdef CPU_ONLY\n#else\n#include <cuda.h>\n#endif", False),
        ("// #include <cuda.h>", False),
    ],
)
def test_a_fork_that_needs_cuda_gets_it_or_is_refused(tmp_path, header, needs_cuda):
    unused = {"include/caffe/only_for_kernels.hpp": "#include <cuda.h>"}
    used = {LAYER: '#include "caffe/mine.hpp"', "include/caffe/mine.hpp": header}
    trees.caffe(tmp_path, unused | used)
    assert (planned(tmp_path).cuda is not None) == needs_cuda
    assert ids(planned(tmp_path, cuda="0"), "error") == (["cuda-only-fork"] if needs_cuda else [])


def test_what_it_links_and_includes_is_supplied_or_named(tmp_path):
    makefile = (
        trees.MAKEFILE
        + "LIBRARIES += nvidia-ml matio odd\nifeq ($(USE_MPI), 1)\nLIBRARIES += mpi\nendif"
    )
    plan = planned(trees.caffe(tmp_path, {"Makefile": makefile, LAYER: "#include <nvml.h>"}))
    assert ("matio" in plan.libraries.names, plan.cuda) == (True, None)
    assert planned(tmp_path, cuda="1").cuda.extras == ("nvml",)
    assert "links odd, which" in finding(plan, "library-unknown").message


@pytest.mark.parametrize(
    ("linked", "header", "parts"),
    [
        ("", "cufftXt.h", ("cufft",)),
        ("", "cusparse_v2.h", ("cusparse",)),
        ("", "cusolverSp.h", ("cusolver", "cusparse")),
        ("", "nppi_geometry_transforms.h", ("npp",)),
        ("cusparse nppi", "vector", ("cusparse", "npp")),
        ("", "nppm/own.h", ()),
    ],
)
def test_a_part_of_cuda_is_planned_by_any_of_its_headers_or_libraries(
    tmp_path, linked, header, parts
):
    texts = {"Makefile": f"{trees.MAKEFILE}LIBRARIES += {linked}", LAYER: f"#include <{header}>"}
    plan = planned(trees.caffe(tmp_path, texts), "caffe", cuda="11.8")
    assert plan.cuda.extras == parts
    assert {f"{name} of CUDA 11.8" for name in parts} <= {one.what for one in plan.downloads}


def test_what_is_left_out_is_said_until_a_config_turns_it_on(tmp_path):
    makefile = trees.MAKEFILE + "ifeq ($(USE_MPI), 1)\nCOMMON_FLAGS += -DUSE_MPI\nendif"
    code = "#ifdef USE_MPI\n#endif\n#ifdef USE_CUDNN\n#endif"
    root = trees.caffe(tmp_path / "fork", {"Makefile": makefile, LAYER: code, "matlab/a.m": ""})
    matlab = "the MATLAB interface"
    found = finding(planned(root), "features-left-out").evidence
    assert found == (matlab, f"the code under USE_MPI, as in {LAYER}")
    config = touch(tmp_path / "config", "BLAS := open\nUSE_MPI := 1")
    assert finding(planned(root, caffe_config=config), "features-left-out").evidence == (matlab,)


@pytest.mark.parametrize(
    "makefile", ["# CMake wrote it", "include Makefile.config\nfrom_2014/%.cuo: %.cu"]
)
def test_an_unusable_makefile_gives_way_to_the_pinned_one_and_the_included_libraries(
    tmp_path, makefile
):
    plan = planned(trees.caffe(tmp_path, {"Makefile": makefile, LAYER: "#include <matio.h>"}))
    assert "matio" in plan.libraries.names
    assert "Caffe's source" in [download.what for download in plan.downloads]


def test_a_makefile_with_no_switch_for_opencv_keeps_it(tmp_path):
    trees.caffe(
        tmp_path, {"Makefile": "include Makefile.config\nLIBRARIES += lmdb \\\n opencv_core"}
    )
    assert refusal(planned(tmp_path, opencv="0")).fix.endswith("opencv=1")


def test_a_fork_with_another_kind_of_layer_builds_and_is_not_benchmarked(tmp_path):
    layer = "template<typename Ftype, typename Btype>\nclass Layer : public LayerBase {"
    trees.caffe(tmp_path, {"include/caffe/layer.hpp": layer})
    assert ids(planned(tmp_path, "caffe"), "error") == []
    assert refusal(planned(tmp_path, "bench")).id == "benchmark-unsuitable"


@pytest.mark.parametrize(
    ("name", "text", "python"),
    [
        ("python/caffe/nets.py", "for i in xrange(2): pass", "2.7"),
        ("lib/roi.py", "class Roi(caffe.Layer):\n  def setup(self, b, t): print 'roi'", "2.7"),
        ("examples/pycaffe/layers/of_bvlc.py", "class A(caffe.Layer):\n  print 'a'", "3.13"),
        ("scripts/plot.py", "print 'a stray script'", "3.13"),
    ],
)
def test_a_fork_in_python_2_gets_python_2(tmp_path, name, text, python):
    plan = planned(trees.caffe(tmp_path, {name: text}))
    assert (str(plan.python.version), ids(plan, "warning")) == (python, [])
    assert (name in plan.python.why) == (python == "2.7")


def test_python_3_is_given_to_such_a_fork_only_if_it_is_asked_for(tmp_path):
    trees.caffe(tmp_path, {"python/caffe/nets.py": "for i in xrange(2): pass"})
    assert finding(planned(tmp_path, python="3.9"), "pycaffe-too-old").fix.endswith("python=2.7")
    assert refusal(planned(tmp_path, python="3.5")).fix.endswith("python=3.6")
    assert planned(tmp_path, pycaffe="0").python is None


@pytest.mark.parametrize(
    ("lines", "python"),
    [
        ("PYTHON_INCLUDE := /usr/include/python2.7", "2.7"),
        ("ANACONDA_HOME := /a\nPYTHON_INCLUDE := $(ANACONDA_HOME)/include/python2.7", "2.7"),
        ("PYTHON_INCLUDE := /usr/include/python2.7\nPYTHON_LIBRARIES := boost_python3", "3.13"),
        ("# PYTHON_INCLUDE := /usr/include/python2.7", "3.13"),
    ],
)
def test_a_makefile_config_for_python_2_gets_python_2(tmp_path, lines, python):
    config = touch(tmp_path / "Makefile.config", f"BLAS := atlas\n{lines}\n")
    assert str(planned(None, caffe_config=config).python.version) == python


def test_code_under_a_switch_that_is_off_is_a_warning(tmp_path):
    trees.caffe(tmp_path, {LAYER: "#ifdef USE_MPI\n#endif"})
    assert ids(planned(tmp_path), "warning") == ["features-left-out"]


def test_small_data_is_taken_and_data_sets_models_and_output_are_not(tmp_path):
    taken = [
        "data/voc/labels.txt",
        "examples/a.ipynb",
        "examples/x/detect.cpp",
        "examples/images/a.jpg",
    ]
    left = ["examples/db/data.mdb", "models/a.caffemodel", "jobs/a.log", "Makefile.config"]
    left += ["python/caffe/proto/__init__.py", *(f"examples/set/{n}.jpg" for n in range(101))]
    trees.caffe(tmp_path, dict.fromkeys(taken + left, "") | {"data/big.txt": "x" * (5 << 20)})
    assert source_tree.list_files(tmp_path) == sorted([*trees.CAFFE, *taken])
