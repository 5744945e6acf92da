"""Elementwise operators against PyTorch: values, promotion, broadcasting, layouts and fusion."""

import itertools
import math

import pytest
import torch

import relight
from support import assert_agrees, assert_same, scripted

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -2.5, 1e-12, 30.0, -30.0, math.inf, -math.inf, math.nan]
FLOATS = [torch.float32, torch.float64]
DTYPES = [*FLOATS, torch.int64, torch.int32, torch.uint8, torch.bool, torch.float16]

UNARY = """neg abs sign sgn angle reciprocal sqrt rsqrt square exp exp2 expm1 log log2 log10 log1p sin cos tan
    asin acos atan sinh cosh tanh asinh acosh atanh deg2rad rad2deg sinc sigmoid erf erfc erfinv lgamma logit
    floor ceil trunc round frac relu relu6 selu celu elu leaky_relu softplus log_sigmoid silu mish hardsigmoid
    hardswish hardtanh hardshrink softshrink rrelu isnan isinf isfinite isposinf isneginf isreal signbit
    logical_not nan_to_num"""
BINARY = """add sub rsub mul div floor_divide remainder fmod pow atan2 maximum minimum fmax fmin copysign
    xlogy eq ne lt le gt ge logical_and logical_or logical_xor"""


def source_of(expression, parameters):
    return f"def forward(self, {parameters}):\n    return {expression}\n"


def sample(dtype, *shape):
    """Small values that are never zero, but for bools."""
    values = torch.rand(shape) * 4 + 1
    if dtype == torch.bool:
        return values > 3
    return (values * (torch.randint(2, shape) * 2 - 1) if dtype.is_signed else values).to(dtype)


def awkward(dtype):
    return torch.cat([torch.tensor(SPECIAL), torch.randn(24) * 2]).to(dtype)


@pytest.fixture
def both(define):
    def build(expression, parameters="x"):
        source = source_of(expression, parameters)
        return define(source), scripted(source)

    return build


def agree_where_defined(ours, theirs, cases):
    """Passes over the cases that PyTorch refuses, which must not be all of them."""
    checked = 0
    for args in cases:
        try:
            with torch.jit.optimized_execution(False):
                want = theirs(*args)
        except RuntimeError:
            continue
        assert_same(ours(*args), want)
        checked += 1
    assert checked


@pytest.mark.parametrize("name", UNARY.split())
def test_unary(both, name):
    cases = [awkward(dtype) for dtype in FLOATS] + [sample(torch.int64, 5), sample(torch.float32)]
    agree_where_defined(*both(f"torch.ops.aten.{name}(x)"), [(x,) for x in cases])


@pytest.mark.parametrize("name", BINARY.split())
def test_binary_on_special_values(both, name):
    cases = [(values[:, None], values) for values in (torch.tensor(SPECIAL, dtype=dtype) for dtype in FLOATS)]
    agree_where_defined(*both(f"torch.{name}(x, y)", "x, y"), cases)


@pytest.mark.parametrize("expression", ["x + y", "x * y", "x / y", "x < y", "torch.where(x > 2, x, y)"])
def test_promotion(both, expression):
    pairs = itertools.product(DTYPES, DTYPES, [(), (3,)])
    agree_where_defined(
        *both(expression, "x, y"), [(sample(a, 2, 3), sample(b, *shape)) for a, b, shape in pairs]
    )


@pytest.mark.parametrize(
    "expression",
    [
        "x + 2, x + 2.5, x * 100, x / 3, x / 4, 3 / x, x == 2, x >= 2.5",
        "x - 1, 2 - x, torch.add(x, x, alpha=3), torch.sub(x, 2, 3), x % -3, torch.fmod(x, 2)",
        "x ** 2, x ** 3, x ** 0.5, x ** -0.5, x ** 1.7, torch.pow(2, x.abs())",
        "torch.div(x, 2, rounding_mode='floor'), torch.div(x, -2, rounding_mode='trunc')",
        "x.clamp(1, 3), x.clamp(min=1.5), x.clamp(max=2), x.clamp(3, 1), x.clamp(x.flip(0), x * 2)",
        "x.masked_fill(x > 2, 7), x.masked_fill(x[0] > 2, x[0, 0]), torch.where(x > 2, x, 0.5)",
        "x & x.flip(0), x | 3, x ^ x[0], ~x",
        "x << 2, x >> 1, x << x, torch.gcd(x, x[0]), torch.lcm(x, x[0])",
        "torch.lerp(x, x * 2, 0.3), torch.addcmul(x, x, x, value=2), torch.addcdiv(x, x, x[0])",
        "torch.hypot(x, x[0]), torch.logaddexp(x, x[0]), torch.logaddexp2(x, x[0]), torch.heaviside(x, x)",
        "torch.ops.aten.gelu(x), torch.ops.aten.gelu(x, approximate='tanh')",
        "torch.ops.aten.glu(x, 0), torch.prelu(x, x[0]), torch.logit(x / 5, 0.1)",
        "torch.ops.aten.elu(x, 2, 3, 0.5), torch.ops.aten.softplus(x, 2, 3), torch.threshold(x, 2, 9)",
        "torch.round(x, decimals=1), torch.isclose(x, x[0]), torch.equal(x, x), torch.allclose(x, x + 1)",
        "x.clone().add_(1).mul_(x).clamp_(0, 9).relu_()",
    ],
)
def test_operands_of_every_kind(both, expression):
    dtypes = [dtype for dtype in DTYPES if dtype != torch.float16]
    agree_where_defined(*both(expression), [(sample(dtype, 4, 19),) for dtype in dtypes])


def test_complex_arithmetic(both):
    ours, theirs = both("x * y + 1, x / y, -x, x.abs(), x.angle(), x.exp(), x.sqrt(), x == y", "x, y")
    assert_agrees(ours, theirs, torch.randn(5, dtype=torch.complex64), torch.randn(5))


@pytest.mark.parametrize("dtype", FLOATS)
def test_results_follow_their_operands_layout(both, dtype):
    ours, theirs = both("torch.relu(x * y + 1)", "x, y")
    image = sample(dtype, 2, 35, 24, 25)
    last = image.contiguous(memory_format=torch.channels_last)
    for x, y in [
        (last, image),
        (image, last),
        (last, image[:, :, :1, :1]),
        (image[..., ::2], image[0, 0, 0, ::2]),
    ]:
        assert_agrees(ours, theirs, x, y)
        assert ours(x, y).stride() == theirs(x, y).stride()
    assert_agrees(ours, theirs, image[:0], image[0])


def test_a_fused_chain_agrees_as_sizes_change(both):
    inner = "0.79788 * (x + 0.044715 * torch.pow(x, 3.0))"
    ours, theirs = both(f"0.5 * x * (1.0 + torch.tanh({inner})) * torch.sigmoid(y) / x.size(0) - y", "x, y")
    for rows, columns in [(1, 1), (3, 17), (40, 1030), (5, 1), (700, 24)]:
        assert_agrees(ours, theirs, torch.randn(rows, columns), torch.randn(columns))
        assert_agrees(ours, theirs, torch.randn(columns, rows).t(), torch.randn(rows, 1))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("x // 0", "division by zero"),
        ("x % (x - x)", "division by zero"),
        ("x ** -1", "negative power"),
        ("x + x[:2]", r"\[3\] and \[2\] do not broadcast"),
        ("(x > 1) - (x > 2)", "bool tensors"),
        ("torch.add(x, x, alpha=0.5)", "alpha"),
        ("x.float() & x", "float32 tensors are not supported"),
        ("x.masked_fill(x, 1)", "mask must be bool"),
        ("x.to(torch.int8).clamp(max=1000)", "1000 does not fit in int8"),
        ("torch.ops.relight.pointwise([x], [0, 1, 0, 0], [0.0, 0.0])", "must be below 1"),
    ],
)
def test_refusals(define, expression, message):
    with pytest.raises(relight.Error, match=message):
        define(source_of(expression, "x"))(torch.tensor([1, 2, 3]))
