"""Run by TensorFlow's Python: the fused op's gradient against finite differences."""

import numpy as np
import tensorflow as tf
from gpuforge_ops import batch_norm_relu6

random = np.random.RandomState(3)
for layout, channels in (("NHWC", 5), ("NCHW", 3)):
    x = tf.constant(random.normal(0, 1, (2, 3, 2, 5)), tf.float32)
    scale, offset = (tf.constant(random.uniform(2, 3, channels), tf.float32) for _ in range(2))

    def output(*inputs, layout=layout):
        return batch_norm_relu6(*inputs, data_format=layout)[0]

    y = output(x, scale, offset).numpy()
    assert (y == 0).any() and (y == 6).any()
    exact, numeric = tf.test.compute_gradient(output, [x, scale, offset], delta=1 / 1024)
    for ours, measured in zip(exact, numeric, strict=True):
        np.testing.assert_allclose(ours, measured, atol=5e-3)

    z = batch_norm_relu6(x, scale, offset, data_format=layout, activation="none")[0].numpy()
    relu = batch_norm_relu6(x, scale, offset, data_format=layout, activation="relu")[0].numpy()
    assert z.min() < 0 and z.max() > 6
    assert (z.clip(0, 6) == y).all() and (z.clip(0) == relu).all()

try:
    batch_norm_relu6(x, scale, offset)
except tf.errors.InvalidArgumentError as refusal:
    print(refusal.message)
