"""Patterns that passes replace, and near misses that they must leave alone."""

import math

import pytest
import torch

from support import assert_agrees, scripted

ROOT_TWO, SLOPE = math.sqrt(2), math.sqrt(2 / math.pi)
MEAN = "x.mean(-1, keepdim=True)"
VARIANCE = f"(x - {MEAN}).pow(2).mean(-1, keepdim=True)"
SCORES = "x @ x.flip([1]).transpose(-1, -2)"
HIDDEN = "torch.zeros(x.size(1), 1).index_fill(0, torch.tensor([1]), float('-inf'))"

EXPRESSIONS = [
    f"x * 0.5 * (1.0 + torch.erf(x / {ROOT_TWO}))",
    f"(torch.erf(x * {1 / ROOT_TWO}) + 1.0) * x / 2",
    "x * 0.5 * (1.0 + torch.erf(x / 1.41))",
    f"x * 0.5 * (1.0 + torch.erf((x + v) / {ROOT_TWO}))",
    f"0.5 * x * (1.0 + torch.tanh({SLOPE} * (x + 0.044715 * torch.pow(x, 3.0))))",
    f"0.5 * x * (1.0 + torch.tanh(x * {SLOPE} * (1.0 + 0.044715 * x * x)))",
    "x * torch.sigmoid(x)",
    "x * torch.sigmoid(1.702 * x)",
    f"v * ((x - {MEAN}) / torch.sqrt({VARIANCE} + 1e-2)) + v",
    f"((x - {MEAN}) * torch.rsqrt(x.var(-1, False, True) + 1e-2) + v) * v",
    f"(x - {MEAN}) / torch.sqrt(x.var(-1, True, True) + 1e-2)",
    "(x - x.mean(1, keepdim=True)) / torch.sqrt(x.var(1, False, True) + 1e-2)",
    "x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-2) * v",
    f"x / torch.sqrt({VARIANCE} + 1e-2)",
    f"torch.softmax({SCORES} / 3.0, -1) @ x",
    f"torch.softmax({SCORES} / 3.0, 1) @ x",
    f"torch.softmax({SCORES} * 0.3 + x[:, None, :, 0], -1) @ x",
    f"torch.softmax({SCORES} * 0.3 + {HIDDEN}, -1) @ x",
    "torch.addmm(v, x.view(-1, 8), w).view(x.size(0), -1, 8).tanh() + x",
    "torch.addmm(v, x.view(-1, 8), w).view(x.size(0), -1, 4).relu()",
    "((x @ w + v) * 2.0 + x).relu() - 1.0",
    "x @ w + x @ w.t()",
    "x[:1] @ w + x",
    "((x @ w).permute(2, 0, 1) * v[:, None, None] + x.permute(-1, 0, 1)).relu()",
    "(x @ w).transpose(1, -1) * x[0, :, 0] - x.transpose(1, 2)",
    "(x[:, :1] @ w).transpose(1, 2) + x.transpose(1, 2)",
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_agrees_with_pytorch(load, expression):
    theirs = scripted(f"def forward(self, x, w, v):\n  return {expression}\n")
    ours = load(theirs)
    for shape in [(2, 5, 8), (3, 8, 8), (1, 2, 8)]:
        assert_agrees(
            ours, theirs, torch.randn(shape), torch.randn(8, 8), torch.randn(8), rtol=1e-5, atol=1e-5
        )


def test_attention_over_no_keys_gives_zeros(define):
    module = define("def forward(self, q, k):\n  return torch.softmax(q @ k.transpose(1, 2), -1) @ k\n")
    assert torch.equal(module(torch.ones(2, 3, 4), torch.ones(2, 0, 4)), torch.zeros(2, 3, 4))
