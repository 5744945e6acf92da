"""Depthwise convolutions with their pointwise neighbours, which plans run in bands of rows."""

import random

import pytest
import torch
from torch import nn

from support import assert_agrees


class Gate(nn.Module):
    def forward(self, x):
        return x.mean([2, 3], keepdim=True).sigmoid() * x


class Block(nn.Module):
    def __init__(self, rng):
        super().__init__()
        self.channels = rng.choice([3, 16, 40])
        wide = rng.choice([self.channels, 10, 96, 200])
        kernel, stride, dilation = (
            rng.choice([1, 2, 3, 3, 5]),
            rng.choice([1, 1, 2, 3]),
            rng.choice([1, 1, 2]),
        )
        padding = rng.choice([kernel // 2 * dilation] * 3 + [0, 6])
        layers = [] if wide == self.channels else [nn.Conv2d(self.channels, wide, 1), nn.SiLU()]
        layers += [nn.Conv2d(wide, wide, kernel, stride, padding, dilation, groups=wide), nn.ReLU6()]
        layers += [Gate()] if rng.random() < 0.3 else []
        layers += [nn.Conv2d(wide, self.channels, 1, bias=False)] if rng.random() < 0.8 else []
        self.layers = nn.Sequential(*layers)

    def forward(self, x):
        y = self.layers(x)
        return y + x if y.shape == x.shape else y


@pytest.mark.parametrize("seed", range(40))
def test_agrees_with_pytorch(load, seed):
    theirs = Block(random.Random(seed)).eval()
    ours = load(theirs, threads=1 + seed % 3)
    for batch, height, width in [(1, 57, 44), (2, 9, 13), (3, 30, 9), (1, 14, 14)]:
        assert_agrees(ours, theirs, torch.randn(batch, theirs.channels, height, width), rtol=1e-4, atol=1e-5)
