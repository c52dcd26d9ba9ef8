"""Run by TensorFlow's Python: our convolution against TensorFlow's, on seeded shapes."""

import random

import tensorflow as tf
from check_fused_op import convolution_errors
from gpuforge_ops import convolve

draw = random.Random(5).choice
SIDES = (1, 2, 4, 7, 14, 16, 23, 40)
cases = [(14, 14, 530, 1, 515, 1), (56, 56, 17, 1, 700, 1), (1, 1, 300, 1, 9, 1)]
for _ in range(150):
    outputs = draw((0, 0, 0, 1, 5, 6, 13, 64))
    shape = draw(SIDES), draw(SIDES), draw((1, 3, 16, 33, 70))
    cases.append((*shape, draw((1, 2, 3, 3, 3, 5)), outputs, draw((1, 1, 2, 2, 3))))
for case in cases:
    errors = convolution_errors(case, draw((1, 2, 5)))
    assert all(error < 1e-4 for error in errors), (case, errors)

try:
    convolve(tf.ones([1, 3, 4, 4]), tf.ones([1, 1, 2, 2]))
except tf.errors.InvalidArgumentError as refusal:
    print(refusal.message)
