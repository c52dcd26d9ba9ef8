"""Small ops in the layouts of well-known projects, written as for TensorFlow 1.x."""

from tests.support.machines import touch

_HEAD = """#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
using namespace tensorflow;
"""


def registration(name):
    return f"""REGISTER_OP("{name}").Input("x: float").Output("y: float")
    .SetShapeFn([](shape_inference::InferenceContext* c) {{ c->set_output(0, c->input(0)); return Status::OK(); }});
"""


def kernel(name, statement, device="CPU"):
    return f"""struct {name}{device} : OpKernel {{
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* context) override {{
    Tensor* out = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, context->input(0).shape(), &out));
    const float* x = context->input(0).flat<float>().data();
    float* y = out->flat<float>().data();
    {statement}
  }}
}};
REGISTER_KERNEL_BUILDER(Name("{name}").Device(DEVICE_{device}), {name}{device});
"""


def wrapper(library):
    return f"import os, tensorflow as tf\nops = tf.load_op_library(os.path.join(os.path.dirname(__file__), '{library}'))\n"


def launcher(name):
    return f"__global__ void {name}Kernel(const float* x, float* y) {{ *y = *x; }}\nvoid {name}(const float* x, float* y) {{ {name}Kernel<<<1, 1>>>(x, y); }}\n"


def write(root, texts):
    for name, text in texts.items():
        touch(root / name, text)
    return root


def pointnet(root):
    """A folder for each op, one of them for the CPU only, with programs beside the sources."""
    declared = "#include <cuda_runtime.h>\nvoid sampleLauncher(const float*, float*);\n"
    return write(root, {
        "sampling/tf_sampling.cpp": _HEAD + declared + registration("Sample") + kernel("Sample", "sampleLauncher(x, y);", "GPU"),
        "sampling/tf_sampling_g.cu": launcher("sampleLauncher"),
        "sampling/selection_sort.cu": launcher("sampleLauncher") + "int main() {}",
        "sampling/test/query.cpp": "int main(int, char**) {}",
        "sampling/tf_sampling.py": wrapper("tf_sampling_so.so"),
        "3d_interpolation/tf_interpolate.cpp": _HEAD + registration("Halve") + kernel("Halve", "*y = *x / 2;"),
        "3d_interpolation/tf_interpolate.py": wrapper("tf_interpolate_so.so"),
    })  # fmt: skip


def custom_op(root):
    """X.cc beside X.cu.cc, with the registration apart, as in tensorflow/custom-op."""
    on_gpu = f"#if GOOGLE_CUDA\n{kernel('TimesTwo', 'Launch(x, y);', 'GPU')}#endif\n"
    helper = """#if GOOGLE_CUDA
#define EIGEN_USE_GPU
#include "third_party/eigen3/unsupported/Eigen/CXX11/Tensor"
#include "third_party/gpus/cuda/include/cuda_fp16.h"
#include "tensorflow/core/util/cuda_kernel_helper.h"
__global__ void Double(const float* x, float* y) { CUDA_1D_KERNEL_LOOP(i, 1) y[i] = 2 * tensorflow::ldg(x + i); }
void Launch(const float* x, float* y) { Double<<<1, 1>>>(x, y); }
#endif
"""
    return write(root, {
        "cc/kernels/times_two.h": "void Launch(const float*, float*);\n",
        "cc/kernels/times_two_kernels.cc": f'{_HEAD}#include "{root.name}/cc/kernels/times_two.h"\n' + kernel("TimesTwo", "*y = 2 * *x;") + on_gpu,
        "cc/kernels/times_two_kernels.cu.cc": helper,
        "cc/ops/times_two_ops.cc": _HEAD + registration("TimesTwo"),
        "python/ops/times_two_ops.py": wrapper("_times_two_ops.so"),
    })  # fmt: skip


def kpconv(root):
    """Two libraries from one folder, with a helper from a sibling of it."""
    head = _HEAD + '#include "../cpp_utils/cloud.h"\n'
    return write(root, {
        "tf_neighbors/tf_neighbors.cpp": head + registration("Near") + kernel("Near", "*y = *x + offset();"),
        "tf_neighbors/tf_batch_neighbors.cpp": head + registration("BatchNear") + kernel("BatchNear", "*y = offset();"),
        "cpp_utils/cloud.h": "float offset();\n",
        "cpp_utils/cloud.cpp": '#include "cloud.h"\nfloat offset() { return 10; }\n',
    }) / "tf_neighbors"  # fmt: skip


def flownet(root):
    """Several files for each op, and wrappers elsewhere that load from a build folder."""
    return write(root, {
        "ops/warp/warp_op.cc": _HEAD + registration("Warp"),
        "ops/warp/warp_grad_op.cc": _HEAD + registration("WarpGrad"),
        "ops/warp/kernels/warp.cc": _HEAD + kernel("Warp", "*y = *x;") + kernel("WarpGrad", "*y = *x;"),
        "ops/warp/kernels/warp.cu.cc": launcher("warp"),
        "ops/downsample/downsample_op.cc": _HEAD + registration("Downsample") + kernel("Downsample", "*y = *x;"),
        "ops/downsample/downsample_gpu.cu.cc": launcher("downsample"),
        "warp.py": wrapper("./ops/build/warp.so"),
        "downsample.py": wrapper("./ops/build/downsample.so"),
    })  # fmt: skip


def stylegan(root):
    """One .cu for each op, with everything in it."""
    names = {"fused_bias_act": "FusedBiasAct", "upfirdn_2d": "UpFirDn2D"}
    return write(
        root,
        {f"{f}.cu": _HEAD + registration(op) + kernel(op, "", "GPU") for f, op in names.items()},
    )


def kpconv_top(root):
    """Its loader is elsewhere, and a Python extension has a second copy of the helper."""
    kpconv(root / "custom_ops")
    loader = "import tensorflow as tf\n" + "".join(
        f"{name} = tf.load_op_library('custom_ops/{name}.so')\n"
        for name in ("tf_neighbors", "tf_batch_neighbors")
    )
    return write(root, {
        "datasets/common.py": loader,
        "wrappers/cloud.cpp": "float offset() { return 10; }\n",
        "utils/renderer.cpp": "void render(int n) { for (; n; --n) { if (n) {} } }\n",
    })  # fmt: skip


def with_gradient_apart(root):
    """Its helpers have no header, and one is in another folder."""
    return write(root, {
        "ops/scale.cc": _HEAD + "float factor();\n" + registration("Scale") + kernel("Scale", "*y = *x * factor();"),
        "ops/backward.cc": _HEAD + registration("ScaleGrad") + kernel("ScaleGrad", "*y = *x * 3;"),
        "common/numbers.cc": "float factor() { return 3; }\n",
        "common/unused.cc": "float other() { return 4; }\n",
    })  # fmt: skip


def with_one_loader(root):
    """It makes each library's name from a word."""
    stylegan(root / "ops")
    loader = """import os, tensorflow as tf
def load(name):
    return tf.load_op_library(os.path.join(os.path.dirname(__file__), "lib", "lib" + name + ".so"))
"""
    return write(root, {"loader.py": loader, "model.py": "a = load('upfirdn_2d')\n"})
