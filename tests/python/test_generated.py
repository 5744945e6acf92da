"""Seeded random programs that mix views, in-place writes, state and control flow.

Eager PyTorch runs the same text, and is the oracle.
"""

import copy
import random
import types

import pytest
import torch

from support import assert_same

# Every variable is a square matrix of one size, so that any of these applies to any variable.
EXPRESSIONS = [
    "{a}",
    "{a}.t()",
    "{a}.detach()",
    "{a}.clone()",
    "{a}.contiguous()",
    "{a}.t().contiguous()",
    "{a}.reshape(-1).view({a}.size(0), -1)",
    "{a}.unsqueeze(0).squeeze(0)",
    "{a}.to(torch.float32)",
    "{a}.double().float()",
    "{a} + {b}",
    "{a} * 0.5 - {b}[0]",
    "torch.tanh({a} @ {b})",
    "torch.relu(torch.linear({a}, {b}.sigmoid()) * 0.25 + {c})",
    "torch.cat([{a}[1:], {b}[:1]])",
    "torch.stack([{a}, {b}])[flag]",
    "torch.ones({a}.shape) * ({a}.size(0) ** -0.5)",
    "torch.zeros_like({a})",
    "{a} * flag",
    "{a}.softmax(0)",
    "[{a}, {b}][flag]",
]
WRITES = [
    "{a}.mul_(0.5)",
    "{a}.add_({b}.clone())",
    "{a}.relu_()",
    "{a}.copy_({b}[0].clone())",
    "{a}[0].add_(1.0)",
    "{a}[:, -1] = {b}[1].clone()",
    "{a}[::2, 1:].neg_()",
    "{a}.diagonal().zero_()",
    "{a}.reshape(-1)[1:3].sub_(2.0)",
    "{a}.t().reshape(-1).mul_(-1.0)",
    "{a}[flag].fill_(0.25)",
    "kept.append({a})",
]
HEADS = [
    "if bool({a}[0, 1] > 0.123):",
    "if {a}.size(0) > 3:",
    "if flag == 1:",
    "for _ in range(2):",
    "for _ in range({a}.size(0) - 2):",
]
NAMES = ["x", "y", "u", "v"]


def statements(rng, count, depth):
    lines = []
    for _ in range(count):
        names = {key: rng.choice(NAMES) for key in "abc"}
        choice = rng.random()
        if choice < 0.15 and depth < 2:
            lines.append(rng.choice(HEADS).format(**names))
            lines += ["  " + line for line in statements(rng, rng.randint(1, 3), depth + 1)]
        elif choice < 0.55:
            lines.append(rng.choice(WRITES).format(**names))
        else:
            lines.append(f"{rng.choice(NAMES)} = {rng.choice(EXPRESSIONS).format(**names)}")
    return lines


def program(seed):
    body = ["u = x * 2.0", "v = y.t()", "kept = [u]", *statements(random.Random(seed), 12, 0)]
    lines = [*body, "return x, y, u, v, kept"]
    return "def forward(self, x, y, flag: int):\n" + "".join(f"  {line}\n" for line in lines)


def arguments(size, layout, flag):
    """Two matrices, which are views of one buffer for some layouts, and that buffer."""
    base = torch.randn(2 * size, 2 * size)
    x, y = {
        "apart": lambda: (torch.randn(size, size), torch.randn(size, size)),
        "transposed": lambda: (torch.randn(size, size).t(), torch.randn(size, size)),
        "gaps": lambda: (base[::2, ::2], base[1::2, size:]),
        "overlapping": lambda: (base[:size, :size], base[1 : size + 1, :size]),
    }[layout]()
    return base, (x, y, flag)


CALLS = [(3, "apart", 0), (3, "apart", 0), (5, "apart", 0), (4, "apart", 1), (3, "transposed", 1)]
CALLS += [(4, "gaps", 0), (3, "overlapping", 1), (6, "apart", 1), (3, "apart", 0)]


def tensors_of(results):
    return [*results[:-1], *results[-1]]


@pytest.mark.parametrize("seed", range(60))
def test_agrees_with_eager_pytorch(define, seed):
    source = program(seed)
    module = define(source)
    namespace = {"torch": types.SimpleNamespace(**vars(torch), linear=torch.nn.functional.linear)}
    exec(source, namespace)
    for call in CALLS:
        their_base, their_args = arguments(*call)
        our_base, our_args = copy.deepcopy((their_base, their_args))
        want, got = namespace["forward"](None, *their_args), module(*our_args)
        assert_same(got, want, rtol=1e-3, atol=1e-3)
        # A write to one result must show in just those others that share its memory in PyTorch.
        for index, pair in enumerate(zip(tensors_of(got), tensors_of(want), strict=True)):
            for result in pair:
                result[0, 1] += index + 1
        assert_same((got, our_args, our_base), (want, their_args, their_base), rtol=1e-3, atol=1e-3)
