"""Calls that store their result in a tensor given as `out`."""

import pytest
import torch

import relight
from support import assert_agrees, scripted

CALLS = [
    "torch.add(x, y, alpha=2, out=x)",
    "torch.mul(x, y[0], out=wide)",
    "torch.tanh(x[0], out=y[1])",
    "torch.clamp(x, min=0.0, out=y)",
    "torch.gt(x, y, out=wide)",
    "torch.matmul(x, y.t(), out=torch.empty(0))",
    "torch.cat([x, y], dim=1, out=torch.empty(0))",
    "torch.mean(x, dim=0, keepdim=True, out=y[:1])",
    "torch.sum(x > 0, [0], out=wide[0])",
    "torch.arange(3, out=x[0])",
    "torch.zeros([2, 3], out=torch.empty(0, dtype=torch.int32))",
    "torch.linspace(0.0, 0.1, 3, out=wide[0])",
]


@pytest.mark.parametrize("call", CALLS)
def test_agrees_with_pytorch(load, call):
    theirs = scripted(f"def forward(self, x, y, wide):\n  return {call}\n")
    ours = load(theirs)
    for rows in [2, 4, 2]:
        assert_agrees(ours, theirs, torch.randn(rows, 3), torch.randn(rows, 3), torch.zeros(rows, 3).double())


def test_refuses_an_out_of_a_lower_kind(define):
    module = define("def forward(self, x, out):\n  return torch.add(x, x, out=out)\n")
    with pytest.raises(relight.Error, match="float32 result cannot be stored in a int64"):
        module(torch.ones(2), torch.ones(2, dtype=torch.int64))
