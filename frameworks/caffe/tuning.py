"""The tuned variant: hooks at the top of Caffe's slowest layer functions call our kernels.

A hook goes only into a layer whose code is upstream's to the token. A fork that has changed a
layer keeps its own, since ours would silently undo the change.
"""

from dataclasses import dataclass
from pathlib import Path

from frameworks.caffe import hooking, net_tuning, source
from frameworks.caffe.config import Config
from frameworks.caffe.source import Tree
from gpuforge.base import files, records

CPU_KERNELS = "src/caffe/gpuforge/cpu_kernels.cpp"
CPU_PRODUCTS = "src/caffe/gpuforge/cpu_products.cpp"
_OVERLAY = Path(__file__).parent / "tuned"
_SHARED = Path(__file__).parents[1] / "native"
_FACTORY = "src/caffe/layer_factory.cpp"
_HOOKS = "gpuforge::Hooks<Dtype>"
_CONVOLUTION = (
    f"typename {_HOOKS}::Convolution{{this->group_, this->channels_, this->num_output_, "
    "this->channel_axis_, this->kernel_shape_, this->stride_, this->pad_, this->dilation_, "
    "this->blobs_, %s}"
)
_CONVOLUTION_BACKWARD = ".Backward(top, propagate_down, bottom, this->param_propagate_down_)"
_BATCH_NORM = (
    f"typename {_HOOKS}::BatchNorm{{use_global_stats_, moving_average_fraction_, eps_, "
    "this->blobs_, mean_, variance_, x_norm_}"
)
_SCALE = (
    f"typename {_HOOKS}::ChannelScale"
    "{{outer_dim_, scale_dim_, inner_dim_}, this->blobs_, temp_}"
)
_RELU = f"{_HOOKS}::ReLU(this->layer_param_, bottom[0], top[0], %s)"
_CLIP = (
    f"{_HOOKS}::Clamp(this->layer_param_.clip_param().min(), "
    "this->layer_param_.clip_param().max(), bottom[0], top[0], %s)"
)
# Once woken, OpenBLAS's threads spin for a while, on the cores that the next layers need.
_SERIAL_BLAS = "const gpuforge::SerialBlas serial(%s);"


@dataclass(frozen=True)
class Layer:
    name: str
    digest: str
    """Of upstream's functions: those that are hooked, and then those in `relies_on`."""
    hooks: dict[tuple[str, str], str]
    """By file, below src/caffe/layers, and function."""
    relies_on: tuple[tuple[str, str], ...] = ()
    statement: str = "if (%s) return;"


LAYERS = (
    Layer(
        "Convolution",
        "4bdc77d71a82",
        {
            ("conv_layer.cpp", "Forward_cpu"): _CONVOLUTION % "false" + ".Forward(bottom, top)",
            ("conv_layer.cpp", "Backward_cpu"): _CONVOLUTION % "false" + _CONVOLUTION_BACKWARD,
            ("conv_layer.cu", "Forward_gpu"): _CONVOLUTION % "false" + ".Forward(bottom, top)",
            ("conv_layer.cu", "Backward_gpu"): _CONVOLUTION % "false" + _CONVOLUTION_BACKWARD,
        },
        (
            ("conv_layer.cpp", "compute_output_shape"),
            *(
                ("base_conv_layer.cpp", f"{direction}_{device}_gemm")
                for direction in ("forward", "backward", "weight")
                for device in ("cpu", "gpu")
            ),
        ),
    ),
    Layer(
        "BatchNorm",
        "a7e84ea51bf1",
        {
            ("batch_norm_layer.cpp", "Forward_cpu"): _BATCH_NORM + ".Forward(bottom[0], top[0])",
            ("batch_norm_layer.cpp", "Backward_cpu"): _BATCH_NORM + ".Backward(top[0], bottom[0])",
        },
    ),
    Layer(
        "Scale",
        "818307428201",
        {
            ("scale_layer.cpp", "Forward_cpu"): _SCALE + ".Forward(bottom, top[0])",
            ("scale_layer.cpp", "Backward_cpu"): _SCALE
            + ".Backward(top[0], propagate_down[0], bottom, this->param_propagate_down_)",
        },
    ),
    Layer(
        "ReLU",
        "dea9870aa92f",
        {
            ("relu_layer.cpp", "Forward_cpu"): _RELU % "false",
            ("relu_layer.cpp", "Backward_cpu"): "propagate_down[0] && " + _RELU % "true",
        },
    ),
    Layer(
        "Clip",
        "9b3149dff36a",
        {
            ("clip_layer.cpp", "Forward_cpu"): _CLIP % "false",
            ("clip_layer.cpp", "Backward_cpu"): "propagate_down[0] && " + _CLIP % "true",
        },
    ),
    Layer(
        "InnerProduct",
        "11feebcfafd6",
        {
            ("inner_product_layer.cpp", function): "gpuforge::IsSmallProduct(M_, N_, K_)"
            for function in ("Forward_cpu", "Backward_cpu")
        },
        statement=_SERIAL_BLAS,
    ),
    Layer(
        "Eltwise",
        "0498dac2d2c8",
        {
            ("eltwise_layer.cpp", function): "gpuforge::UsesOwnKernels()"
            for function in ("Forward_cpu", "Backward_cpu")
        },
        statement=_SERIAL_BLAS,
    ),
    Layer(
        "Split",
        "6624568776ed",
        {("split_layer.cpp", "Backward_cpu"): "gpuforge::UsesOwnKernels()"},
        statement=_SERIAL_BLAS,
    ),
)


def apply(tree: Tree, config: Config) -> list[str]:
    """Edits the tree, and returns the names of the layers that now use our kernels."""
    tuned = [layer for layer in LAYERS if digest(tree, layer) == layer.digest]
    if not tuned or "include/caffe/layers/conv_layer.hpp" not in tree:
        return []
    names = [layer.name for layer in tuned]
    parts = net_tuning.suited(tree, names)
    if "Convolution" in names and (forks := _forks_depthwise(tree)):
        tuned.append(forks)
    for layer in tuned:
        for (name, function), call in layer.hooks.items():
            hooking.insert(tree, _path(name), function, layer.statement % call, "hooks")
    for part in parts:
        part.edit(tree)
    if "Convolution" in names:
        own = "return shared_ptr<Layer<Dtype> >(new ConvolutionLayer<Dtype>(param));"
        statement = f"if ({_HOOKS}::AvoidsCudnn(param.convolution_param())) {own}"
        hooking.insert(tree, _FACTORY, "GetConvolutionLayer", statement, "hooks")
    _add_sources(tree, config, names, parts)
    # -march is left alone: the kernels choose their instructions when the library is loaded.
    flags = "-O3 -fno-trapping-math"
    if config.toolchain.compiler_version.major >= 5:
        flags += " -fopenmp-simd"
    tree["Makefile"] += (
        f"\n%/gpuforge/cpu_kernels.o %/gpuforge/cpu_products.o: CXXFLAGS += {flags}\n"
    )
    return [layer.name for layer in tuned] + [part.name for part in parts]


def digest(tree: Tree, layer: Layer) -> str:
    places = (*layer.hooks, *layer.relies_on)
    return hooking.digest(tree, [(_path(name), function) for name, function in places])


def _path(name: str) -> str:
    return f"src/caffe/layers/{name}"


def _forks_depthwise(tree: Tree) -> Layer | None:
    """The layer that MobileNet's forks add: a Convolution with GPU code of its own."""
    registered = "REGISTER_LAYER_CLASS(DepthwiseConvolution)"
    found = (Path(name) for name, text in tree.items() if registered in text)
    path = next((path for path in found if _path(path.name) == str(path)), None)
    if path is None or _path(f"{path.stem}.cu") not in tree:
        return None
    shape, forward = "compute_output_shape", "Forward_cpu"
    theirs, stock = (
        hooking.digest(tree, [(name, shape), (name, forward), (name, "Backward_cpu")])
        for name in (str(path), _path("conv_layer.cpp"))
    )
    hooks = {
        (path.stem + Path(name).suffix, function): call.replace("false}", "true}")
        for (name, function), call in LAYERS[0].hooks.items()
    }
    return Layer("DepthwiseConvolution", "", hooks) if theirs == stock else None


def _add_sources(
    tree: Tree, config: Config, layers: list[str], parts: list[net_tuning.Part]
) -> None:
    unused = {part.source for part in net_tuning.PARTS if part not in parts}
    unused |= set() if "Convolution" in layers else {"src/caffe/gpuforge/convolution.cpp"}
    ours = source.read(_OVERLAY, [name for name in files.walk(_OVERLAY) if name not in unused])
    shared = source.read(_SHARED, [path.name for path in _SHARED.glob("*.h")])
    ours |= {f"include/gpuforge/{name}": text for name, text in shared.items()}
    # A kernel's trial on a GPU holds for as long as this name does.
    build = records.digest(sorted(ours.items()), config.text)
    macros = [f'GPUFORGE_BUILD "{build}"', *(["GPUFORGE_TUNES_CLIP"] if "Clip" in layers else [])]
    tree |= ours | {"include/gpuforge/build.hpp": "".join(f"#define {one}\n" for one in macros)}
