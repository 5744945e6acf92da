"""Taps and cuts, against forward hooks in eager PyTorch."""

import copy
import io
from collections import defaultdict
from typing import NamedTuple

import pytest
import torch
from torch import Tensor, nn

import relight
from support import archive_of, assert_same


def hooked(module, *args):
    """The result, and what a forward hook sees of each call of each submodule."""
    module, seen = copy.deepcopy(module), defaultdict(list)
    for path, child in list(module.named_modules())[1:]:
        child.register_forward_hook(lambda _, __, out, path=path: seen[path].append(copy.deepcopy(out)))
    with torch.no_grad():
        return module(*copy.deepcopy(args)), dict(seen)


def saved(module, args, form):
    if form == "script":
        return archive_of(module)
    if form == "trace":
        return archive_of(torch.jit.trace(module, args, check_trace=False))
    buffer = io.BytesIO()
    torch.export.save(torch.export.export(module, args), buffer)
    return buffer.getvalue()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.relu = (
            nn.Conv2d(4, 4, 3, padding=1),
            nn.BatchNorm2d(4),
            nn.ReLU(inplace=True),
        )

    def forward(self, x):
        y = self.relu(self.norm(self.conv(x)))
        y = y * 2
        y += x
        return self.relu(y)


class Halves(nn.Module):
    def forward(self, x):
        return x.sin(), x.cos()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks, self.halves, self.head = nn.ModuleList([Block(), Block()]), Halves(), nn.Linear(5, 3)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        sine, cosine = self.halves(x)
        return self.head(cosine.exp() + sine)


@pytest.fixture(scope="module", params=["script", "trace", "pt2"])
def net(request):
    module, args = Net().eval(), (torch.randn(2, 4, 5, 5),)
    return saved(module, args, request.param), args, *hooked(module, *args)


def test_every_tap_is_what_a_hook_sees(net, optimize):
    archive, args, result, seen = net
    assert_same(relight.tap(relight.load(archive, optimize=optimize), "*")(*args), (result, seen))


def test_one_tap_or_one_cut_at_a_time(net, optimize):
    archive, args, result, seen = net
    model = relight.load(archive, optimize=optimize)
    for path, outputs in seen.items():
        assert_same(relight.tap(model, path)(*args), (result, {path: outputs}))
        assert_same(relight.tap(model, until=path)(*args), (outputs[0], {}))


def test_patterns(net):
    archive, args, _, _ = net
    model = relight.load(archive)
    assert list(relight.tap(model, "blocks.[1-9].*o??", "h*d")(*args)[1]) == [
        "blocks.1.conv",
        "blocks.1.norm",
        "head",
    ]
    assert list(relight.tap(model, "*.conv", until="blocks.0")(*args)[1]) == ["blocks.0.conv"]
    with pytest.raises(relight.Error, match=r"no module matches 'block\.0'; the nearest are blocks\.0, "):
        relight.tap(model, "block.0")
    with pytest.raises(relight.Error, match="'blocks' is never called"):
        relight.tap(model, "blocks")
    with pytest.raises(relight.Error, match="only one module"):
        relight.tap(model, until="*.conv")


class Pair(NamedTuple):
    first: Tensor
    rest: dict[str, list[Tensor]]


class Nested(nn.Module):
    def forward(self, x):
        return Pair(x, {"more": [x + 1]})


class Looping(nn.Module):
    def __init__(self):
        super().__init__()
        self.same, self.nested, self.step, self.rare = nn.Identity(), Nested(), nn.Linear(3, 3), nn.Tanh()
        self.register_buffer("before", torch.zeros(1))
        self.register_buffer("after", torch.zeros(1))

    def forward(self, x, trips: int):
        self.before.add_(1)
        pair = self.nested(self.same(x))
        pair.rest["more"][0].mul_(3)
        pair.rest["more"].append(x)
        x.neg_()
        for _ in range(trips):
            x = self.step(x)
            if bool(x.sum() > 1e9):
                x = self.rare(x)
        self.after.add_(1)
        return x


@pytest.mark.parametrize("trips", [0, 3, 70])
def test_structures_loops_and_later_writes(load, trips):
    module, x = Looping(), torch.randn(3)
    tapped = relight.tap(load(module), "*")
    for _ in range(2):
        result, outputs = tapped(x.clone(), trips=trips)
        assert_same((result, outputs), hooked(module, x, trips))
        assert outputs["nested"][0]._fields == Pair._fields


def test_a_cut_makes_no_later_write(load):
    module, x = Looping(), torch.randn(3)
    model, seen = load(module), hooked(module, x, 5)[1]
    argument = x.clone()
    assert_same(relight.tap(model, until="same")(argument, 5)[0], x)
    assert_same(argument, x)
    assert_same(relight.tap(model, "same", until="step")(x.clone(), 5), (seen["step"][0], {"same": [x]}))
    assert (model.before.item(), model.after.item()) == (2, 0)
    with pytest.raises(relight.Error, match="without calling 'rare'"):
        relight.tap(model, until="rare")(x.clone(), 5)


@torch.jit.interface
class Stage(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


class Pluggable(nn.Module):
    stage: Stage

    def __init__(self):
        super().__init__()
        self.stage = nn.Sequential(nn.Linear(3, 3), nn.ReLU())

    def forward(self, x):
        return self.stage.forward(x) + 1


def test_taps_reach_through_an_interface(load):
    module, x = Pluggable(), torch.randn(3)
    assert_same(relight.tap(load(module), "stage.*")(x), hooked(module, x))


class Converting(nn.Module):
    def forward(self, x):
        return x.to(torch.float32).contiguous().exp().reshape(x.size(0), 1)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = Converting()

    def forward(self, x):
        return self.inner(x) + x


@pytest.mark.parametrize("form", ["trace", "pt2"])
def test_an_input_that_a_module_converts_is_no_output(form, optimize):
    module, x = Residual(), torch.randn(3)
    model = relight.load(saved(module, (x,), form), optimize=optimize)
    assert_same(relight.tap(model, "inner")(x), hooked(module, x))


def test_a_trace_keeps_no_output_of_an_identity():
    x = torch.randn(3)
    model = relight.load(saved(nn.Sequential(nn.Tanh(), nn.Identity(), nn.Tanh()), (x,), "trace"))
    with pytest.raises(relight.Error, match="does not keep the output of '1'"):
        relight.tap(model, "1")
