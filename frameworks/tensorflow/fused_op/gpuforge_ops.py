"""Fused BatchNorm + ReLU6 for training. tf/bin/python has this module on its path."""

import os
from typing import Any, Tuple

import tensorflow as tf

_library = tf.load_op_library(os.path.join(os.path.dirname(__file__), "batch_norm_relu6.so"))


def batch_norm_relu6(
    x: Any, scale: Any, offset: Any, epsilon: float = 1e-3, data_format: str = "NHWC"
) -> Tuple[Any, Any, Any]:
    """Returns relu6(batch_norm(x)), and the batch's mean and biased variance.

    No gradient flows through the last two, which are for updating moving averages.
    """
    y, mean, variance = _library.batch_norm_relu6(
        x, scale, offset, epsilon=epsilon, data_format=data_format
    )
    return y, tf.stop_gradient(mean), tf.stop_gradient(variance)


def lap() -> float:
    """Milliseconds since the last call on this device, by CUDA's events on a GPU. One thread's."""
    return float(_library.gpuforge_lap().numpy())


def _gradient(op: Any, dy: Any, *_: Any) -> Any:
    attributes = {name: op.get_attr(name) for name in ("epsilon", "data_format")}
    inputs = list(op.inputs) + list(op.outputs[1:]) + [dy]
    return tuple(_library.batch_norm_relu6_grad(*inputs, **attributes))


tf.RegisterGradient("BatchNormRelu6")(_gradient)
