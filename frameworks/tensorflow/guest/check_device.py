"""A matrix product and a convolution on one device. Reports those that come out wrong.

Small whole numbers are exact in float32 and in TF32, whichever algorithm cuDNN picks.
"""

import numpy as np
import startup
import tensorflow as tf

TOLERANCE = 1e-3


def main() -> None:
    startup.gpus()
    tf.config.set_soft_device_placement(False)
    random = np.random.RandomState(0)
    shapes = (96, 128), (128, 80), (2, 12, 12, 16), (3, 3, 16, 24)
    left, right, image, kernel = (random.randint(-4, 5, s).astype(np.float32) for s in shapes)
    taps = [(y, x) for y in range(3) for x in range(3)]
    convolved = np.sum([image[:, y : y + 10, x : x + 10].dot(kernel[y, x]) for y, x in taps], 0)
    with tf.device(startup.question()):
        results = [
            ("the matrix product", tf.matmul(left, right).numpy(), left.dot(right)),
            ("the convolution", tf.nn.conv2d(image, kernel, [1] * 4, "VALID").numpy(), convolved),
        ]
    errors = [(name, abs(got - known).max() / abs(known).max()) for name, got, known in results]
    startup.answer(
        [f"{name} is off by {size:.1e}" for name, size in errors if not size < TOLERANCE]
    )


main()
