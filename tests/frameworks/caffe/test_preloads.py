import pytest

from frameworks.caffe.supply import preloads
from tests.support.machines import script, touch

NAMES = ("libstdc++.so.6", "libcrypto.so.3", "libssl.so.3")


@pytest.mark.parametrize(
    ("broken", "chosen"), [("nothing", NAMES), ("ssl", NAMES[:1]), ("scipy.sparse", NAMES[1:])]
)
def test_a_library_that_breaks_the_pythons_own_module_is_left_out(tmp_path, step, broken, chosen):
    for name in NAMES:
        touch(tmp_path / "lib" / name)
    python = script(tmp_path / "python", f'case "$3" in *CDLL*"import {broken}") exit 1; esac')
    assert preloads.choose(step, python, tmp_path) == chosen
