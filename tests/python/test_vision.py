"""Grid sampling, unpooling, and torchvision's operators on boxes."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torchvision import ops

import relight
from support import assert_agrees, assert_same

SAMPLE = """
def forward(self, x, grid, mode: str, padding: str, corners: bool):
    return F.grid_sample(x, grid, mode, padding, corners)
"""


def boxes(count, dtype=torch.float32):
    corners = torch.rand(count, 2, dtype=dtype) * 30 - 5
    return torch.cat([corners, corners + torch.rand(count, 2, dtype=dtype) * 20], 1)


@pytest.mark.parametrize("sizes", [(9, 14), (1, 5), (3, 4, 5)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_grid_sample(define, sizes, dtype):
    x = torch.randn(2, *sizes, 3, dtype=dtype).movedim(-1, 1)
    grid = torch.randn(2, *[11] * len(sizes), len(sizes), dtype=dtype) * 1.5
    modes = ["bilinear", "nearest", "bicubic"][: 5 - len(sizes)]
    ours = define(SAMPLE)
    for options in itertools.product(modes, ["zeros", "border", "reflection"], [False, True]):
        assert_agrees(ours, F.grid_sample, x, grid, *options, atol=5e-5, rtol=0)


def test_a_grid_must_fit(define):
    with pytest.raises(relight.Error, match="does not fit an input"):
        define(SAMPLE)(torch.ones(1, 1, 2, 2), torch.ones(1, 2, 2, 3), "bilinear", "zeros", False)


@pytest.mark.parametrize("size", [[2, 3, 4, 5], [2, 1, 1, 3], [2, 1, 3, 4, 2]])
def test_affine_grid(define, size):
    ours = define("def forward(self, theta, size: List[int], c: bool): return F.affine_grid(theta, size, c)")
    for corners in (False, min(size[2:]) > 1):
        assert_agrees(ours, F.affine_grid, torch.randn(2, len(size) - 2, len(size) - 1), size, corners)


def test_max_unpool(define):
    ours = define("def forward(self, x, i): return F.max_unpool2d(x, i, 2), F.max_unpool2d(x, i, 3, 2)")
    pooled = F.max_pool2d(torch.randn(2, 3, 6, 8), 2, return_indices=True)
    assert_same(ours(*pooled), (F.max_unpool2d(*pooled, 2), F.max_unpool2d(*pooled, 3, 2)))


@pytest.mark.parametrize("count", [0, 1, 200])
def test_nms(define, count):
    ours = define("def forward(self, b, s, limit: float): return ops.torchvision.nms(b, s, limit)")
    for limit in (0.0, 0.3, 0.7):
        assert_agrees(ours, ops.nms, boxes(count), torch.randint(20, (count,)).float(), limit)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "layer",
    [ops.RoIAlign((3, 4), 0.5, 2), ops.RoIAlign(2, 0.75, -1, aligned=True), ops.RoIPool((3, 2), 0.5)],
    ids=repr,
)
def test_region_pooling(load, layer, dtype):
    x = torch.randn(2, 5, 12, 15, dtype=dtype)
    regions = torch.cat([torch.randint(2, (30, 1)), boxes(30, dtype)], 1)
    ours = load(torch.jit.trace(layer, (x, regions)))
    assert_agrees(ours, layer, x, regions)
    assert_agrees(ours, layer, x, regions[:0])
    with pytest.raises(relight.Error, match="there are 1 images"):
        ours(x[:1], regions)
