"""torch.autograd inside a model's methods."""

import io
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import relight
from support import archive_of, assert_same, scripted

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import potential

# Each body starts with a leaf `x` of three columns, and a tensor `w` like it that requires nothing.
PROGRAMS = {
    "slices are written": """
        y = torch.zeros([x.size(0), 5])
        early = y[:, 1:4]
        y[:, 0] = x[:, 0] * x[:, 1]
        y[:, 1:4] = x.sin()
        y[1:, 2:] *= x[:-1]
        y.t()[4].add_(x[:, 2])
        y[0, 1] = 7.0
        return grad([(y * y).sum() + early.exp().sum()], [x])""",
    "a write under no_grad changes only values": """
        y = x * 2
        with torch.no_grad():
            y.add_(x * x)
            z = x * 3
        return grad([(y * y * z).sum()], [x]), z.requires_grad, torch.is_grad_enabled()""",
    "operators work in place": """
        y = (x * w).relu_().clone().mul_(x).add_(x, alpha=2).masked_fill_(w > 0.5, 0.0)
        y = y.index_add_(0, torch.tensor([0, 0]), x[:2]).unsqueeze_(0).transpose_(0, 1)
        return grad([y.sin().sum()], [x])""",
    "a few rows of a large tensor are written": """
        y = torch.zeros([30000, 3])
        y[torch.arange(x.size(0)) * 2] = x.cos()
        y.index_add_(0, torch.arange(x.size(0)), x)
        y[5] = x[0]
        return grad([(y * y).sum()], [x])""",
    "a view is made before a branch on data": """
        y = torch.zeros_like(w)
        row = y[1]
        if bool(w.sum() > -100):
            row.copy_(x[0] * x[1])
        return grad([y.exp().sum()], [x])""",
    "control flow depends on data": """
        y = x.abs() + 1
        while bool(y.sum() < 1000):
            y = y * y.mean() + x[x > 0].sum()
        return grad([y.log().sum()], [x])""",
    "each trip of a loop takes a gradient": """
        for _ in range(70):
            slope = torch.jit._unwrap_optional(grad([(x * x * w * w).sum()], [x])[0])
            x = (x - 0.01 * slope).detach().requires_grad_()
        return x.detach(), x.requires_grad""",
    "detach and data cut the graph": """
        y = x * x.detach() + x.data * x.exp().detach_()
        return grad([y.sum()], [x]), x.detach().requires_grad, y.requires_grad, y.is_leaf, x.is_leaf""",
    "outputs have gradients, and inputs need not be leaves": """
        y = x.tanh()
        given: List[Optional[Tensor]] = [w, None]
        return grad([y * x, y.sum()], [x, y], given)""",
    "an input is unused": """
        other = w.clone().requires_grad_()
        return grad([x.floor().sum()], [x, other], allow_unused=True)""",
    "the graph is retained": """
        y = x.exp().sum()
        return grad([y], [x], retain_graph=True), grad([y * y], [x])""",
    "a third derivative": """
        y = x
        for _ in range(3):
            y = torch.jit._unwrap_optional(grad([(y * x.sin()).sum()], [x], create_graph=True)[0])
        return y""",
    "backward accumulates": """
        y = x * w
        y.retain_grad()
        (y * y).sum().backward()
        first = x.grad.clone()
        x.cos().backward(w)
        return first, x.grad, y.grad""",
    "grad mode is switched": """
        torch.set_grad_enabled(False)
        y = x * x
        torch.set_grad_enabled(True)
        z = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
        return grad([(x * y * z).sum()], [x, z])""",
    "dtypes are converted": "return grad([(x.double().sin() * w).to(torch.float32).sum()], [x])",
}

REFUSALS = {
    "grad([w.sum()], [x])": "output 0 does not require a gradient",
    "grad([x.sum()], [x, w])": "input 1 does not require a gradient",
    "grad([x * 2], [x])": r"output 0 has shape \[4, 3\], and so needs its gradient given",
    "grad([x.sum()], [w.clone().requires_grad_()])": "no output depends on input 0",
    "x[0].mul_(2)": "a leaf that requires a gradient cannot be changed in place",
    "w.long().requires_grad_()": "int64 tensor cannot require a gradient",
    "[grad([y], [x]) for y in [x.exp().sum()] * 2]": "retain_graph=True",
    "grad([torch.special_bessel_j0(x).sum()], [x])": r"(?s)special_bessel_j0: .* no rule.*:\d+:\d+",
    "grad([torch.fft_rfft(x).abs().sum()], [x])": "complex",
    "grad([x.as_strided([2], [2]).sum()], [x])": "as_strided: .* no rule",
}


def method(body):
    lines = ["x = given.clone().requires_grad_()", *textwrap.dedent(body).strip().splitlines()]
    text = "def forward(self, given: Tensor, w: Tensor):\n" + textwrap.indent("\n".join(lines), "    ")
    return text.replace("grad([", "torch.autograd.grad([") + "\n"


@pytest.fixture(autouse=True)
def unoptimised():
    with torch.jit.optimized_execution(False):
        yield


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_agrees(load, name):
    theirs = scripted(method(PROGRAMS[name]))
    ours = load(theirs)
    for rows in (4, 4, 7):
        x, w = torch.randn(rows, 3), torch.rand(rows, 3)
        assert_same(ours(x, w), theirs.forward(x, w), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("expression", REFUSALS)
def test_a_mistake_is_refused(define, expression):
    module = define(method(f"x.sum().backward()\nreturn {expression}"))
    with pytest.raises(relight.Error, match=REFUSALS[expression]):
        module(torch.randn(4, 3), torch.randn(4, 3))


def test_grad_modes_nest(define):
    body = """
        with torch.no_grad():
            with torch.enable_grad():
                y = x * x
            with torch.set_grad_enabled(w.dim() == 1):
                z = x * 2
        return grad([(y * z).sum()], [x])[0]"""
    x = torch.randn(4, 3)
    assert_same(define(method(body))(x, x), 4 * x * x)


def test_a_write_to_a_saved_tensor_does_not_change_the_gradient(define):
    x = torch.randn(4, 3)
    module = define(method("y = x.exp()\ntotal = y.sum()\ny.zero_()\nreturn grad([total], [x])[0]"))
    assert_same(module(x, x), x.exp())


def test_a_long_chain_needs_no_deep_stack(define):
    body = "y = x\nfor _ in range(30000):\n    y = (y + 1)[:]\nv = y\nfor _ in range(30000):\n    v = v[:]\n"
    module = define(method(body + "y.mul_(2)\nreturn grad([v.sum()], [x])[0]"))
    assert_same(module(torch.zeros(1), torch.zeros(1)), torch.full([1], 2.0))


def test_an_input_arrives_requiring_a_gradient(define):
    module = define("def forward(self, x):\n    return torch.autograd.grad([(x * x).sum()], [x])[0]")
    x = torch.randn(3)
    for _ in range(2):
        assert_same(module(x.clone().requires_grad_()), 2 * x)
        np.testing.assert_array_equal(module(relight.RequiresGrad(x.numpy())), 2 * x.numpy())
        with pytest.raises(relight.Error, match="does not require a gradient"):
            module(x)


class Learner(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(
            nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.Flatten(), nn.Linear(36, 1)
        )
        self.net[4].bias.requires_grad_(False)

    def forward(self, x):
        loss = self.net(x).square().mean()
        loss.backward()
        return loss, self.net[0].weight.grad, self.net[4].bias.requires_grad

    @torch.jit.export
    def step(self):
        with torch.no_grad():
            for weight in [self.net[0].weight, self.net[1].weight, self.net[4].weight]:
                weight.sub_(weight.grad, alpha=0.1)
                weight.grad.zero_()


def test_parameters_are_trained(load):
    theirs = torch.jit.load(io.BytesIO(archive_of(Learner())))
    ours = load(theirs)
    for trip in range(7):
        x = torch.randn(3, 2, 5, 5)
        if trip == 3:
            ours.prepare(x)
            ours = ours.clone()
        assert_same(ours(x), theirs(x), rtol=1e-3, atol=1e-4)
        if trip % 2:
            ours.step()
            theirs.step()
    assert_same(dict(ours.state_dict()), dict(theirs.state_dict()), rtol=1e-3, atol=1e-4)


class Remembers(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.rand(3))
        self.state = torch.zeros(3)

    def forward(self, x):
        self.state = (self.state + x).tanh() * self.gain
        return torch.autograd.grad([self.state.sum()], [self.gain], retain_graph=True)


def test_a_history_in_an_attribute_lasts_from_call_to_call(load):
    theirs = torch.jit.script(Remembers())
    ours = load(theirs)
    for x in torch.randn(4, 3):
        assert_same(ours(x), theirs(x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_potential_gives_energy_forces_and_stress(load, dtype):
    theirs = torch.jit.script(potential.Potential(channels=12).to(dtype))
    ours = load(theirs)
    tolerance = 1e-4 if dtype == torch.float32 else 1e-10
    for frame in potential.trajectory(8, 3, dtype) + potential.trajectory(20, 2, dtype):
        assert_same(ours(*frame), theirs(*frame), rtol=tolerance, atol=tolerance / 100)
