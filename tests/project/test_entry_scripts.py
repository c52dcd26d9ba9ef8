"""Which scripts decide, and what they come to import."""

import json

import pytest

from gpuforge.project import dialect, needs, recipes, still_needed, survey
from tests.support import trees

LAYER = 'layer { type: "Python" python_param { module: "feeds.images" } }'


def read(root, contents):
    return survey.read(trees.write(root, contents))


def test_the_readmes_commands_are_essential_and_a_stray_script_is_not_read(tmp_path):
    contents = {"README.md": "Run `python -u tools/go.py`. See plot.py.", "misc/old.py": "import x"}
    found = read(tmp_path, contents | dict.fromkeys(["tools/go.py", "plot.py", "demo.py"], ""))
    entries = {one.entry.name: one.entry.is_essential for one in found.reaches}
    assert entries == {"tools/go.py": True, "plot.py": False, "demo.py": False}


def test_imports_are_followed_to_the_folders_that_must_be_on_the_path(tmp_path):
    found = read(
        tmp_path,
        {
            "exp/solve.py": "import helper, lmdb, yaml\nfrom ops.fast import nms\ndef f():\n import cv2",
            "helper.py": "from pack import (a,\n b as c)",
            "lib/pack/__init__.py": "",
            "lib/pack/b.py": "from . import d",
            "lib/pack/d.py": "import h5py",
            "lib/ops/__init__.py": "",
            "data/lmdb/list.txt": "",
            "misc/yaml.py": "",
            "exp/net.prototxt": LAYER,
            "layers/feeds/images.py": "",
        },
    )
    solve = found.reaches[0]
    needed = {one.top: is_needed for one, (_, is_needed) in solve.outside.items()}
    assert needed == {"lmdb": True, "yaml": True, "h5py": True, "cv2": False}
    assert solve.unbuilt == {"lib/ops/fast": "exp/solve.py"}
    assert [*needs.find_path(found, found.reaches)] == [".", "layers", "lib"]


def test_an_extension_in_c_is_the_projects_own_module(tmp_path):
    setup = 'setup(ext_modules=[Extension("fast", ["fast.c"])])'
    (reach,) = read(tmp_path, {"train.py": "import fast", "lib/setup.py": setup}).reaches
    assert (reach.outside, [*reach.folders]) == ({}, ["lib"])
    assert reach.unbuilt == {"lib/fast": "train.py"}


def test_its_own_copy_of_a_known_package_is_not_installed(tmp_path):
    contents = {"tools/train.py": "import feed", "lib/feed.py": "import pycocotools.mask, yaml"}
    copies = ["lib/pycocotools/__init__.py", "lib/pycocotools/mask.py", "old/yaml/__init__.py"]
    (reach,) = read(tmp_path, contents | dict.fromkeys(copies, "")).reaches
    assert reach.modules == {"yaml"}


@pytest.mark.parametrize("version", [3, 4])
def test_a_notebook_is_a_script(tmp_path, version):
    cell = {"cell_type": "code", "source" if version == 4 else "input": ["%ls\n", "import caffe"]}
    content = {"cells": [cell]} if version == 4 else {"worksheets": [{"cells": [cell]}]}
    (reach,) = read(tmp_path, {"dream.ipynb": json.dumps(content)}).reaches
    assert reach.modules == {"caffe"}


@pytest.mark.parametrize(
    ("code", "python"),
    [
        ("try: pass\nexcept IOError, e: pass", 2),
        ("f = lambda (a, b): a", 2),
        ("os.chmod(a, 0755)", 2),
        ("off = (w - h) / 2\nim[off:]", 2),
        ("from __future__ import division\noff = w / 2\nim[off:]", None),
        ("off = w / 2\noff = int(off)\nim[off:]", None),
        ("six.iteritems(d)", None),
        ("{{ a template }}", None),
        ("def f(a: int): print(xrange)", 3),
        ("[*a, *b]", 3),
        ("print(a, end='')", 3),
    ],
)
def test_the_parser_tells_the_python(code, python):
    found = dialect.read(code)
    assert (2 if found.python2 else 3 if found.python3 else None) == python


def test_the_codes_names_and_calls_limit_its_packages(tmp_path):
    code = "import numpy as np, yaml, PIL\nnp.float(np.quantile(a))\nyaml.load(open(f))\nPIL.Image.open(f)"
    found = read(tmp_path, {"train.py": code + "\nsubprocess.call('cd a && mogrify b')"})
    assert [*needs.find_packages(found, found.reaches, None).limits] == [
        "numpy>=1.15,<1.24",
        "PyYAML<6",
    ]
    assert [*needs.find_preloads(found)] == ["PIL.Image"]
    assert [*needs.find_programs(found)] == ["imagemagick"]


def test_a_recipe_is_run_only_if_it_is_used_and_stays_in_its_folder(tmp_path):
    contents = {"train.py": "import fast, fetched"}
    for name, more in {"fast": "", "spare": "", "fetched": "wget a\n"}.items():
        contents |= {f"{name}/a.c": "", f"{name}/compile.sh": f"{more}gcc a.c -o {name}.so"}
    found = {
        one.name: one.passed_over[:12] for one in recipes.find(read(tmp_path, contents), set())
    }
    assert [*found.values()] == ["", "it runs wget", "no entry scr"]


def test_what_is_absent_is_listed_and_what_is_there_or_written_is_not(tmp_path):
    code = "load('a.caffemodel', 'b.h5', 'm.binaryproto', '/home/kim/voc')\nsave('c.h5')\njoin(d, 'e.npy')"
    assert still_needed.find(read(tmp_path, {"train.py": code, "b.h5": ""}), {}) == [
        "weights: a.caffemodel, in train.py",
        "the authors' own path: /home/kim/voc, in train.py",
        "a mean image: m.binaryproto, in train.py",
    ]
