"""Files from older versions of PyTorch, and files prepared for another backend."""

import io
import re

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils import mkldnn

import relight
from support import archive_of, assert_agrees, assert_same, rewritten, scripted

needs_mkldnn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no MKL-DNN")


def with_body(body, version=10, module=None):
    """An archive of that version, whose forward(self, x, y) has this saved code."""
    module = module or scripted("def forward(self, x, y):\n  return x\n")

    def change(name, contents):
        if name.endswith("version"):
            return f"{version}\n".encode()
        return contents.replace(b"return x", body.encode()) if name.endswith(".py") else contents

    return rewritten(archive_of(module), change)


BY_VERSION = [
    ("torch.div(x, y)", 3),
    ("torch.div(x, 2)", 3),
    ("torch.div(x, 2.)", 3),
    ("torch.div(x, torch.to(y, 6))", 3),
    ("torch.div(torch.to(x, 6), 2)", 3),
    ("torch.div_(torch.to(x, 6), y)", 3),
    ('torch.div(x, y, rounding_mode="floor")', 3),
    ("torch.full([2], 3)", 4),
    ("torch.full([2], True)", 4),
    ("torch.full([2], 3, dtype=3)", 4),
    ("torch.linspace(0, 1, 5)", 7),
    ("torch.logspace(0, 1, 5, 2.)", 8),
    ("torch.gelu(torch.to(x, 6))", 9),
]
ONLY_OLD = [
    ("torch.div_(x, y)", 3),
    ("torch.div_(x, 2)", 3),
    ("torch.linspace(0, 1)", 7),
    ("torch.linspace(0, 1, None, dtype=7)", 7),
    ("torch.logspace(0, 1)", 8),
]


@pytest.mark.parametrize(
    "expression, version", ONLY_OLD + [(code, last + later) for code, last in BY_VERSION for later in (0, 1)]
)
def test_operators_keep_the_meaning_of_their_version(optimize, expression, version):
    archive = with_body(f"return {expression}", version)
    theirs = torch.jit.load(io.BytesIO(archive))
    ours = relight.load(archive, optimize=optimize)
    assert_agrees(ours, theirs, torch.tensor([7, -7, 1]), torch.tensor([2, 2, -3]))


CONTEXTS = {
    "linear": ((4, 6), "", lambda x, w, b: F.linear(x, w, b)),
    "conv2d": (
        (4, 2, 3, 2),
        "[2, 1], [0, 1], [1, 2], 2, ",
        lambda *a: F.conv2d(*a, (2, 1), (0, 1), (1, 2), 2),
    ),
    "conv2d_transpose": (
        (4, 2, 3, 2),
        "[2, 3], [0, 1], [1, 0], [1, 2], 2, ",
        lambda *a: F.conv_transpose2d(*a, (2, 3), (0, 1), (1, 0), 2, (1, 2)),
    ),
}


@pytest.mark.parametrize("name", CONTEXTS)
@pytest.mark.parametrize("low, high", [(None, None), (0, None), (-0.5, 1.5)])
def test_prepacked_operators(define, name, low, high):
    shape, settings, reference = CONTEXTS[name]
    x, w, b = torch.randn(2, 4, 5, 6), torch.randn(shape), torch.randn(4)
    source = f"""
    def forward(self, x):
        context = ops.prepacked.{name}_clamp_prepack(self.w, self.b, {settings}{low}, {high})
        return ops.prepacked.{name}_clamp_run(x, context)
    """
    want = reference(x, w, b)
    assert_same(define(source, w=w, b=b)(x), want if low is None else want.clamp(low, high))


class Holder(nn.Module):
    def __init__(self, context):
        super().__init__()
        self.context = context

    def forward(self, x, y):
        return x


def test_saved_prepacked_context(optimize):
    """PyTorch's wheels lack XNNPACK, so a saved tuple is turned into a context with that state."""
    x, w, b = torch.randn(1, 3, 6, 6), torch.randn(4, 3, 3, 3), torch.randn(4)
    holder = torch.jit.script(Holder((w, b, [2, 2], [1, 1], [1, 1], 1, 0.0, 6.0)))
    archive = with_body("return ops.prepacked.conv2d_clamp_run(x, self.context)", module=holder)
    package = b"__torch__.torch.classes.xnnpack"

    def change(name, contents):
        if name.endswith("data.pkl"):
            opening = b"c" + package + b"\nConv2dOpContext\n)\x81"
            contents = re.sub(rb"(contextq.)", lambda key: key[0] + opening, contents, flags=re.DOTALL)
            return contents[: contents.rindex(b"ub")] + b"bub."
        return re.sub(rb"context : .*", b"context : " + package + b".Conv2dOpContext", contents)

    model = relight.load(rewritten(archive, change), optimize=optimize)
    assert_same(model(x, x), F.conv2d(x, w, b, 2, 1).clamp(0, 6))


@pytest.mark.filterwarnings("ignore:.*quant")
def test_packed_weights_declared_as_a_tensor(optimize):
    """PyTorch 1.3 and 1.4 had no native classes."""
    x, w = torch.rand(2, 4), torch.quantize_per_tensor(torch.randn(3, 4), 0.1, 0, torch.qint8)
    body = """self.context = ops.quantized.linear_prepack(self.context, None)
    return ops.quantized.linear_dynamic(x, self.context, True)"""
    model = relight.load(with_body(body, 2, torch.jit.script(Holder(w))), optimize=optimize)
    want = torch.ops.quantized.linear_dynamic(x, torch.ops.quantized.linear_prepack(w, None), True)
    assert_same(model(x, x), want)


def test_add_relu(define):
    source = """
    def forward(self, x, y):
        return torch._add_relu(x, y, alpha=2), torch._add_relu(x, 0.5), torch._add_relu_(x, y)
    """
    assert_agrees(define(source), scripted(source), torch.randn(3, 4), torch.randn(4))


@pytest.fixture
def net():
    layers = nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Linear(2, 5)
    return nn.Sequential(*layers).eval()


@needs_mkldnn
def test_mkldnn_modules(load, net):
    x = torch.randn(2, 3, 8, 8)
    want = net(x)
    assert_same(load(mkldnn.to_mkldnn(net))(x), want)


def test_optimized_for_inference(load):
    layers = torch.jit.script(nn.Sequential(nn.Linear(4, 6), nn.Dropout(), nn.GELU(), nn.Linear(6, 2)).eval())
    assert_agrees(load(torch.jit.optimize_for_inference(layers)), layers, torch.randn(3, 4))


@needs_mkldnn
def test_weights_that_optimize_for_inference_loses_are_explained(load, net):
    model = load(torch.jit.optimize_for_inference(torch.jit.script(net)))
    with pytest.raises(relight.Error, match=r"lacks the weights.*freeze"):
        model(torch.randn(2, 3, 8, 8))
