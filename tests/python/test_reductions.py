"""Reductions, softmax, norms, pooling and resizing against PyTorch."""

import math

import pytest
import torch
from torch import nn

import relight
from support import assert_agrees, scripted


def source_of(expression, parameters="x"):
    return f"def forward(self, {parameters}):\n    return {expression}\n"


def layouts(x):
    """The same values in order, channels-last, and with gaps."""
    return [x, x.movedim(1, -1).contiguous().movedim(-1, 1), torch.stack([x, x], -1)[..., 0]]


@pytest.mark.parametrize(
    "expression",
    [
        "x.sum(dims), x.mean(dims, True), x.amax(dims), x.amin(dims, True), x.logsumexp(dims)",
        "x.var(dims), x.std(dims, False, True), torch.var_mean(x, dims, correction=2), torch.std_mean(x)",
        "torch.norm(x, 2, dims), torch.norm(x, 1, dims), torch.frobenius_norm(x, dims[:2])",
        "[torch.ops.aten.linalg_vector_norm(x, order, dims) for order in [0.0, 3.0, -1.0, float('inf')]]",
        "x.nansum(dims), x.nanmean(dims), (x > 1).any(dims), (x > -1).all(dims), (x > 0).count_nonzero(dims)",
        "x.max(dims[0]), x.min(dims[0], True), x.argmax(dims[0]), x.argmin(), x.max(), x.prod(dims[0])",
        "x.cumsum(dims[0]), x.cumprod(dims[0]), x.softmax(dims[0]), x.log_softmax(dims[0])",
        "torch.cosine_similarity(x, x[0] + 1, dims[0]), torch._weight_norm(x, x[:, :1, :1, :1] + 0)",
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_along_any_axes_in_any_layout(define, expression, dtype):
    source = source_of(expression, "x, dims: List[int]")
    ours, theirs = define(source), scripted(source)
    values = torch.randn(3, 19, 4, 5, dtype=dtype)
    values[1, 2, 3, 4] = math.nan
    for x in layouts(values):
        for dims in ([0], [1], [-1], [2, 3], [3, 0], [0, 2, 3]):
            assert_agrees(ours, theirs, x, dims)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.uint8, torch.bool])
def test_integers_stay_exact(define, dtype):
    source = source_of(
        "x.sum(), x.prod(1), x.amax(0), x.min(1), x.any(0), x.cumsum(1), x.sum(dtype=torch.int8)"
    )
    x = torch.randint(-(2**62), 2**62, (5, 7)) * torch.randint(2, (5, 7))
    assert_agrees(define(source), scripted(source), x.to(dtype))


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0)])
def test_scalars_and_empty_tensors(define, shape):
    source = source_of("x.sum(0), x.mean(), x.prod(), x.all(), x.softmax(0), x.cumsum(0), x.logsumexp(0)")
    assert_agrees(define(source), scripted(source), torch.randn(shape))


LAYERS = [
    (nn.BatchNorm1d(19), 1),
    (nn.Sequential(nn.BatchNorm2d(19), nn.ReLU()), 2),
    (nn.BatchNorm2d(19, affine=False, track_running_stats=False), 2),
    (nn.InstanceNorm2d(19, affine=True), 2),
    (nn.InstanceNorm1d(19, track_running_stats=True), 1),
    (nn.GroupNorm(1, 19), 2),
    (nn.LayerNorm([7, 21]), 2),
    (nn.LayerNorm(21, elementwise_affine=False), 1),
    (nn.RMSNorm(21), 1),
    (nn.MaxPool1d(3, 2, 1, dilation=2), 1),
    (nn.MaxPool2d(3, 2, 1), 2),
    (nn.MaxPool3d(2, ceil_mode=True), 3),
    (nn.MaxPool2d((2, 3), ceil_mode=True, return_indices=True), 2),
    (nn.AvgPool1d(4, 3, 2, ceil_mode=True), 1),
    (nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False), 2),
    (nn.AvgPool3d(2, 1, 1, divisor_override=3), 3),
    (nn.AdaptiveAvgPool2d(1), 2),
    (nn.AdaptiveAvgPool2d((3, 30)), 2),
    (nn.AdaptiveAvgPool3d(2), 3),
    (nn.AdaptiveMaxPool1d(4, return_indices=True), 1),
    (nn.Upsample(scale_factor=2), 2),
    (nn.Upsample(scale_factor=1.7), 3),
    (nn.Upsample(size=8, mode="nearest-exact"), 2),
    (nn.Upsample(scale_factor=0.6, mode="linear"), 1),
    (nn.Upsample(size=(10, 33), mode="bilinear", align_corners=True), 2),
    (nn.Upsample(scale_factor=1.5, mode="trilinear"), 3),
    (nn.Upsample(size=(9, 12), mode="bicubic"), 2),
]


@pytest.mark.parametrize(("layer", "spatial_rank"), LAYERS, ids=lambda value: type(value).__name__)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_layers_in_any_layout(load, layer, spatial_rank, dtype):
    layer = layer.to(dtype).eval()
    for tensor in layer.state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 0.5)
    x = torch.randn(2, 19, *(5, 7, 21)[-spatial_rank:], dtype=dtype)
    ours = load(torch.jit.trace(layer, x))
    for each in layouts(x):
        assert_agrees(ours, layer, each)


def test_group_norm_with_a_large_mean(load):
    layer = nn.GroupNorm(3, 6)
    x = torch.randn(2, 6, 9) + 100
    assert_agrees(load(layer), lambda x: layer.double()(x.double()).float(), x, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", [nn.BatchNorm2d, nn.InstanceNorm2d])
def test_training_updates_running_statistics(load, kind):
    layer = kind(3, track_running_stats=True).train()
    ours = load(layer)
    for _ in range(2):
        assert_agrees(ours, layer, torch.randn(4, 3, 5, 2) * 2 + 1)
    assert_agrees(ours.eval(), layer.eval(), torch.randn(4, 3, 5, 2))


@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
def test_antialiasing(define, name):
    source = source_of(f"torch.ops.aten._upsample_{name}2d_aa(x, size, False)", "x, size: List[int]")
    for size in ([4, 9], [20, 7], [11, 50]):
        assert_agrees(define(source), scripted(source), torch.randn(1, 2, 11, 23), size)


@pytest.mark.parametrize(
    "name", ["nearest2d(x, None", "bilinear2d(x, None, False", "bicubic2d(x, None, False"]
)
@pytest.mark.parametrize("width", [9, 140])
def test_a_scale_that_the_sizes_round_away(define, name, width):
    source = source_of(f"torch.ops.aten.upsample_{name}, [scale, scale])", "x, scale: float")
    for scale in (1.1, 2.1):
        x = torch.randn(1, 2, 6, width)
        assert_agrees(define(source), scripted(source), x, scale, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("x.sum([3])", "dimension 3 is out of range"),
        ("x.sum([1, -2])", "appears twice"),
        ("x[:0].amax([0])", "no elements"),
        ("x.long().mean()", "int64 tensors are not supported"),
        ("torch.layer_norm(x, [3])", "does not end in normalized_shape"),
        ("torch.batch_norm(x, None, None, x[0, 0], x[0, 0], False, 0.1, 1e-5, False)", "channels differ"),
        ("torch.max_pool2d(x, [5, 5])", "does not fit"),
        ("torch.avg_pool1d(x, [2], [0])", "stride must be"),
        ("torch.upsample_nearest1d(x, [0])", "positive sizes"),
    ],
)
def test_refusals(define, expression, message):
    with pytest.raises(relight.Error, match=message):
        define(source_of(expression))(torch.randn(2, 3, 4))
