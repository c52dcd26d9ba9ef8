"""Run by PyTorch's Python. Prints MobileNet v1's images/sec in its better layout, and at sgemm's peak."""

import statistics
import timeit

import torch
from torch import nn

BATCH = 16
BLOCKS = [
    (64, 1),
    (128, 2),
    (128, 1),
    (256, 2),
    (256, 1),
    (512, 2),
    *[(512, 1)] * 5,
    (1024, 2),
    (1024, 1),
]
# 569 million multiply-adds an image, for the output and for each of the two gradients.
OPERATIONS = 569e6 * 2 * 3


def unit(inputs, outputs, kernel, stride=1, groups=1):
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU6(inplace=True)]


def rate(layout):
    layers, channels = unit(3, 32, 3, 2), 32
    for outputs, stride in BLOCKS:
        layers += [*unit(channels, channels, 3, stride, channels), *unit(channels, outputs, 1)]
        channels = outputs
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000)
    net = nn.Sequential(*layers, *head).to(memory_format=layout)
    images = torch.randn(BATCH, 3, 224, 224).to(memory_format=layout)
    labels, sgd = torch.randint(1000, [BATCH]), torch.optim.SGD(net.parameters(), 0.001, 0.9)

    def step():
        sgd.zero_grad()
        nn.functional.cross_entropy(net(images), labels).backward()
        sgd.step()

    return BATCH / statistics.median(timeit.repeat(step, number=1, repeat=8)[2:])


square = torch.randn(2048, 2048)
peak = 2 * 2048**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=8))
print(max(map(rate, (torch.contiguous_format, torch.channels_last))), peak / OPERATIONS)
