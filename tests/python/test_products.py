"""Matrix products and convolutions, against PyTorch."""

import pytest
import torch
from torch import nn

import relight
from support import assert_agrees, assert_same, scripted

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def source_of(expression, count):
    parameters = ", ".join("abcd"[:count])
    return f"def forward(self, {parameters}):\n    return {expression}\n"


@pytest.fixture
def check(define):
    """Compares an expression in a, b, c and d, given as tensors or as shapes."""

    def check_expression(expression, *operands, dtype=torch.float32, tolerances=CLOSE):
        tensors = [x if torch.is_tensor(x) else (3 * torch.randn(x)).to(dtype) for x in operands]
        source = source_of(expression, len(tensors))
        assert_agrees(define(source), scripted(source), *tensors, **tolerances)

    return check_expression


PRODUCTS = [
    ("torch.ops.aten.linear(a, b, c)", (2, 7, 19), (21, 19), (21,)),
    ("torch.ops.aten.linear(a, b, c)", (5, 3), (4, 3), (5, 1)),
    ("torch.ops.aten.linear(a[:, 1], b.t())", (3, 4, 5), (5, 6)),
    ("torch.ops.aten.linear(a.transpose(0, 1), b[::2])", (3, 4, 5), (6, 5)),
    ("torch.ops.aten.linear(a, b, c)", (3, 0), (4, 0), (4,)),
    ("torch.ops.aten.linear(a, b)", (0, 3), (4, 3)),
    ("a @ b", (5,), (5,)),
    ("a @ b", (2, 3, 5), (5,)),
    ("a @ b", (5,), (2, 5, 3)),
    ("a @ b", (3, 5), (2, 5, 4)),
    ("a @ b", (2, 1, 3, 5), (4, 5, 6)),
    ("a @ b", (2, 3, 5), (1, 5, 6)),
    ("a @ b", (2, 3, 0), (2, 0, 6)),
    ("a.transpose(1, 2) @ b.permute(0, 2, 3, 1)", (2, 7, 3, 5), (2, 9, 3, 5)),
    ("torch.bmm(a.transpose(1, 2), b)", (3, 20, 4), (3, 20, 33)),
    ("torch.mm(a, b)", (4, 5), (5, 1)),
    ("torch.mv(a, b)", (40, 35), (35,)),
    ("torch.dot(a, b[::2])", (50,), (100,)),
    ("torch.dot(a / 30, b / 30)", (40_000,), (40_000,)),
    ("a @ b.transpose(1, 2)", (3, 2, 70), (3, 9, 70)),
    ("torch.outer(a, b)", (3,), (4,)),
    ("torch.addmm(c, a, b)", (4, 5), (5, 6), (6,)),
    ("torch.addmm(c, a, b, beta=2, alpha=3)", (4, 5), (5, 6), (4, 6)),
    ("torch.addmv(c, a, b, beta=2)", (4, 5), (5,), (4,)),
    ("torch.baddbmm(c, a, b, alpha=2)", (2, 4, 5), (2, 5, 6), (1, 6)),
]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int32, torch.complex64], ids=str)
@pytest.mark.parametrize("case", PRODUCTS, ids=str)
def test_products(check, case, dtype):
    check(*case, dtype=dtype)


def test_a_zero_beta_ignores_the_addend(check):
    check("torch.addmm(c, a, b, beta=0)", (2, 3), (3, 4), torch.full((4,), torch.nan))


def test_bilinear(check):
    check("torch.bilinear(a, b, c, d)", (2, 3, 4), (2, 3, 5), (6, 4, 5), (6,), dtype=torch.float64)


CONVOLUTIONS = [
    ("torch.conv1d(a, b, c, 2, 1)", (2, 5, 9), (7, 5, 3), (7,)),
    ("torch.conv1d(a, b, None, 1, 1)", (1, 20, 1), (17, 20, 3)),
    ("torch.conv1d(a, b, None, 2, 2)", (2, 20, 2), (70, 20, 5)),
    ("torch.conv1d(a, b, None, 1, 15, 1, 20)", (2, 20, 12), (20, 1, 31)),
    ("torch.conv1d(a, b, None, [1], 'same', [3])", (5, 9), (7, 5, 4)),
    ("torch.conv2d(a, b, c, [2, 1], [3, 0], [1, 2])", (2, 3, 11, 12), (9, 3, 7, 3), (9,)),
    ("torch.conv2d(a, b, c, 1, 1, 1, 2)", (1, 6, 5, 5), (4, 3, 3, 3), (4,)),
    ("torch.conv2d(a, b, c, 2, 2, 1, 19)", (2, 19, 9, 20), (19, 1, 5, 5), (19,)),
    ("torch.conv2d(a, b, None, 1, 0, 1, 3)", (3, 6, 6), (6, 1, 3, 3)),
    ("torch.conv2d(a.permute(0, 3, 1, 2)[:, 2:, 1:], b)", (2, 6, 5, 7), (4, 5, 2, 2)),
    ("torch.conv2d(a, b.permute(0, 3, 1, 2))", (2, 5, 6, 7), (4, 2, 3, 5)),
    ("torch.conv2d(a, b, None, [1, 1], 'same')", (1, 2, 6, 7), (4, 2, 2, 3)),
    ("torch.conv2d(a, b, None, 1, [6, 7], 6, 2)", (2, 4, 5, 3), (6, 2, 3, 3)),
    ("torch.conv2d(a, b)", (0, 2, 6, 7), (4, 2, 2, 3)),
    ("torch.conv3d(a, b, c, [1, 2, 1], 1)", (2, 3, 4, 5, 6), (5, 3, 3, 2, 3), (5,)),
    ("torch.conv_transpose1d(a, b, c, 3, 1, 2)", (2, 4, 6), (4, 5, 4), (5,)),
    ("torch.conv_transpose2d(a, b, c, [2, 1], [1, 0], [1, 1], 2, [1, 2])", (2, 4, 3, 5), (4, 3, 3, 2), (6,)),
    ("torch.conv_transpose3d(a, b, None, 2)", (3, 2, 3, 2), (3, 4, 2, 2, 2)),
    (
        "torch._convolution(a, b, None, [1], [0], [1], False, [0], 1, False, False, True)",
        (1, 2, 5),
        (3, 2, 2),
    ),
]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("case", CONVOLUTIONS, ids=str)
def test_convolutions(check, case, dtype):
    check(*case, dtype=dtype)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_sums_in_float32(load, dtype):
    for layer, shape in [(nn.Linear(300, 9), (4, 300)), (nn.Conv1d(30, 9, 5), (2, 30, 8))]:
        x = torch.randn(shape).to(dtype)
        got = load(layer.to(dtype))(x)
        assert_same(got, layer.float()(x.float()).to(dtype))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_a_convolution_keeps_the_layout_of_its_input(load, layout):
    x = torch.randn(2, 3, 5, 5).contiguous(memory_format=layout)
    layer = nn.Conv2d(3, 4, 1)
    assert load(layer)(x).stride() == layer(x).stride()


def test_an_infinity_reaches_only_the_outputs_that_read_it(load):
    layer = nn.Conv2d(64, 64, 3, padding=1)
    model = load(layer)
    x = torch.randn(1, 64, 16, 16)
    assert_agrees(model, layer, x, **CLOSE)
    x[0, 3, 5, 6] = torch.inf
    assert_agrees(model, layer, x, **CLOSE)


def test_large_layers_stay_accurate_whatever_the_size_of_a_row(load):
    layer = nn.Linear(1000, 200, bias=False)
    x = torch.randn(40, 1000).relu() * torch.logspace(-6, 6, 40).unsqueeze(1)
    got = load(layer)(x)
    want = layer.double()(x.double())
    assert ((got - want).norm(dim=1) < 2e-6 * want.norm(dim=1)).all()


def test_packed_weights_can_still_be_read(load):
    module = nn.Sequential(nn.Conv1d(6, 70, 3, groups=2), nn.Linear(21, 5))
    model = load(module)
    assert_agrees(model, module, torch.randn(2, 6, 23), **CLOSE)
    for name, weight in module.state_dict().items():
        assert_same(model.state_dict()[name], weight, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("expression", "left", "right", "message"),
    [
        ("torch.ops.aten.linear(a, b)", (2, 5), (4, 4), r"input \[2, 5\] does not fit weight \[4, 4\]"),
        ("torch.ops.aten.linear(a, b.double())", (2, 4), (4, 4), "input is float32 but weight is float64"),
        ("torch.mm(a, b)", (2, 2, 2), (2, 2), "expected two matrices"),
        ("torch.bmm(a, b)", (1, 2, 2), (3, 2, 2), "equal batches"),
        ("a @ b", (2, 3, 4), (2, 5, 6), "4 columns meet 5 rows"),
        ("torch.conv2d(a, b)", (1, 4, 5, 5), (2, 3, 1, 1), "expected 3 channels, got 4"),
        ("torch.conv2d(a, b)", (1, 3, 2, 5), (2, 3, 3, 3), "too small"),
        ("torch.conv2d(a, b)", (3, 5), (2, 3, 3, 3), "do not fit a 2-d convolution"),
        ("torch.conv1d(a, b, None, 0)", (1, 3, 5), (2, 3, 3), r"stride \[0\] is out of range"),
    ],
)
def test_mistakes(define, expression, left, right, message):
    with pytest.raises(relight.Error, match=message):
        define(source_of(expression, 2))(torch.randn(left), torch.randn(right))
