"""Projects that need CUDA, on the emulator."""

from pathlib import Path

import numpy as np

from tests.emulator.server import Server
from tests.support import forks, packages, projects
from tests.support.arrays import assert_close
from tests.support.machines import touch

SCRIPTS = Path(__file__).parents[1] / "real/scripts"


def test_a_cmake_only_fork_with_cudnn_2_loose_layers_and_a_cuda_extension(project, row):
    top = projects.with_cuda_extension(project.folder / "paper")
    forks.with_cudnn2_and_cmake_only(top / "caffe")
    loose = project.folder / "loose"
    forks.add_layer(loose, "Loose", "this->layer_param_.loose_param().amount()")
    options = f"src={top}", f"layers={loose}", "cudnn=1", "arch=7.5", "opencv=0"
    assert f"{loose}/additions.proto" in project.run("project", *options, ok=False)
    addition = "optional LooseParameter loose_param = 900;\nmessage LooseParameter { optional int32 amount = 1; }"
    touch(loose / "additions.proto", addition)
    assert "Python 3.6 imports caffe, fill" in project.run("project")

    extension = next(project.out.glob("project/*/ops/fill*.so"))
    assert packages.cuobjdump_archs(extension) == {75}
    net = 'layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 1 } } }'
    net += 'layer { name: "a" type: "Loose" bottom: "x" top: "a" loose_param { amount: 5 } }'
    touch(project.folder / "net", net + 'layer { name: "b" type: "Driver" bottom: "x" top: "b" }')
    script = "import caffe; o = caffe.Net('net', 1).forward(); print(o['a'], o['b'])"
    assert project.shell(f'python -c "{script}"').endswith("[5.] [12.]\n")
    assert "Optimization Done" in project.shell(
        "cd paper; PYTHONPATH=. caffe train --solver=solver.prototxt"
    )

    server = Server(project, extension).having(gpus=1)
    assert "filled 42" in server.shell("cd paper; python demo.py")
    script = f"GLOG_minloglevel=2 python {SCRIPTS}/net_results.py"
    project.shell(f"{script} cpu cpu.npz")
    server.shell(f"{script} gpu gpu.npz")
    assert_close(np.load(project.folder / "gpu.npz"), np.load(project.folder / "cpu.npz"))
    row(
        "sm_75",
        "`project`: a CMake-only fork with cuDNN 2's calls, loose layers and a CUDA extension",
    )
