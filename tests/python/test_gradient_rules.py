"""Each gradient rule against PyTorch and against finite differences, to second order."""

import re

import pytest
import torch

import relight
from gradient_cases import AT_KINKS, CASES, KINKS
from support import assert_same, scripted

SOURCE = """
def value(self, xs: List[Tensor]) -> Tensor:
    a, b, c = xs[0], xs[min(1, len(xs) - 1)], xs[-1]
    y = ({})
    return (torch.sin(y * 0.5) * torch.arange(1, y.numel() + 1).view(y.size()).to(y.dtype).cos()).sum()

def slopes(self, y: Tensor, xs: List[Tensor]) -> List[Tensor]:
    found = torch.autograd.grad([y + sum_of_cubes(xs)], xs, create_graph=True)
    return [torch.jit._unwrap_optional(each) for each in found]

def first(self, xs: List[Tensor]) -> List[Tensor]:
    leaves = [x.detach().requires_grad_() for x in xs]
    return self.slopes(self.value(leaves), leaves)

def second(self, xs: List[Tensor], vs: List[Tensor]) -> List[Tensor]:
    leaves = [x.detach().requires_grad_() for x in xs]
    found = self.slopes(self.value(leaves), leaves)
    return self.slopes(torch.stack([(found[i] * vs[i]).sum() for i in range(len(vs))]).sum(), leaves)
""".replace("sum_of_cubes(xs)", "torch.stack([x.pow(3).sum() for x in xs]).sum() * 0")


def spelled_for_pytorch(call):
    is_shadowed = call[1] in ("einsum", "max_pool2d", "rms_norm") or not hasattr(torch, call[1])
    return f"torch.ops.aten.{call[1]}(" if is_shadowed else call[0]


def compiled(expression):
    """PyTorch's module, and ours in each tier."""
    source = SOURCE.format(expression)
    # PyTorch's Python namespace lacks some of the names that its archives use.
    theirs = scripted(re.sub(r"torch\.(\w+)\(", spelled_for_pytorch, source))
    ours = [relight.Module("m", 1, optimize=optimize) for optimize in (False, True)]
    for module in ours:
        module.define(source)
    return theirs, ours


def difference(function, xs, vs, step=1e-6):
    ahead, behind = (function([x + sign * step * v for x, v in zip(xs, vs, strict=True)]) for sign in (1, -1))
    return [(p - q) / (2 * step) for p, q in zip(ahead, behind, strict=True)]


def check(expression, shapes):
    xs = [torch.rand(shape, dtype=torch.float64) * 0.8 + 0.1 for shape in shapes]
    vs = [torch.randn_like(x) for x in xs]
    theirs, ours = compiled(expression)
    first = theirs.first(xs)
    try:
        second = theirs.second(xs, vs)
    except RuntimeError as error:  # PyTorch lacks a few second derivatives
        assert "not implemented" in str(error)
        second = None
    for module in ours:
        assert_same(module.first(xs), first)
        if second is not None:
            assert_same(module.second(xs, vs), second)
    module = ours[0]
    along = sum((slope * v).sum() for slope, v in zip(module.first(xs), vs, strict=True))
    assert_same([along], difference(lambda at: [module.value(at)], xs, vs), rtol=1e-5, atol=1e-5)
    assert_same(module.second(xs, vs), difference(module.first, xs, vs), rtol=1e-4, atol=1e-4)
    floats = [x.float() for x in xs]
    if "dtype=7" not in expression:
        scale = max(float(slope.abs().max()) for slope in first)
        assert_same(
            ours[1].first(floats), [slope.float() for slope in first], rtol=1e-3, atol=1e-3 * scale + 1e-5
        )


@pytest.fixture(autouse=True)
def unoptimised():
    with torch.jit.optimized_execution(False):
        yield


@pytest.mark.parametrize(
    ("expression", "shapes"), [case for family in CASES.values() for case in family], ids=str
)
def test_a_rule_agrees_to_second_order(expression, shapes):
    check(expression, shapes)


@pytest.mark.parametrize("padding", [0, 1, 2])
def test_sampling_agrees_to_second_order(padding):
    check(f"torch.grid_sampler(a, b * 3 - 1.5, 0, {padding}, {padding == 1})", [(2, 2, 3, 4), (2, 3, 2, 2)])


@pytest.mark.parametrize("expression", AT_KINKS)
def test_a_kink_has_the_slope_that_pytorch_gives_it(expression):
    xs = [torch.tensor(KINKS, dtype=torch.float64)]
    theirs, ours = compiled(expression)
    for module in ours:
        assert_same(module.first(xs), theirs.first(xs))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "options",
    ["", ", is_causal=True", ", torch.arange(5).unsqueeze(1) > torch.arange(5), scale=0.3", ", c[0, 0]"],
)
def test_attention_agrees(options, dtype):
    theirs, ours = compiled(f"torch.scaled_dot_product_attention(a, b, c{options}, enable_gqa=True)")
    xs = [torch.randn(2, heads, 5, 5, dtype=dtype) for heads in (4, 2, 2)]
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        first, second = theirs.first(xs), theirs.second(xs, xs)
    for module in ours:
        assert_same([module.first(xs), module.second(xs, xs)], [first, second], rtol=1e-4, atol=1e-4)
