"""What one step of MobileNet, as people write it, asks of each GPU."""

import shlex

from tests.emulator.server import counters
from tests.support import users_nets


def of_a_step(project, folder, batch, size, gpus=1, before=""):
    """Two steps less one, after a run that takes the kernels' trials. `peak` is of the whole run."""
    numbers, runs = ",".join(map(str, range(gpus))), []
    for steps in (1, 1, 2)[bool(before) :]:
        users_nets.write(folder, users_nets.mobilenet_v1, batch, size, f"max_iter: {steps}")
        command = f"{before} caffe train --solver=solver.prototxt --gpu={numbers}"
        runs.append(counters(project.shell(f"cd {shlex.quote(str(folder))}; {command}"))[0])
    one, two = runs[-2:]
    return {name: two[name] - one[name] for name in two} | {"peak": two["peak"]}
