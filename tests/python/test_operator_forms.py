"""Operators that only older archives, decomposed programs or particular libraries call."""

import io

import pytest
import torch
from torch import nn
from torchvision import ops

import relight
from one_liners import check_line, each_line
from support import archive_of, assert_agrees, assert_same

LINES = """
torch.__interpolate(image, None, 1.7, 'bilinear', False), torch.__interpolate(x, 7, None)
torch.__interpolate(image, [5, 9], None, 'bicubic', True)
torch.__interpolate(image, None, [0.6, 2.0], 'area')
torch.__interpolate(x, None, 1.7, 'linear', False, False), torch.__interpolate(image[None], None, 1.5)
torch.__upsample(image, None, 2, 'bilinear', False), torch.__upsample_nearest(image, [5, 7])
torch.__upsample_bilinear(image, 9), torch._aminmax(x), torch._aminmax(x, 1, True)
torch.conv_tbc(x.contiguous(), y[:2, :1].expand(2, 5, 5).contiguous(), x[0, 0].contiguous(), 1)
x.multiply_(2).subtract_(y).true_divide_(3).negative_().absolute_().arctan_(), y.fix_().greater_(0)
torch.special_softmax(m, 0).clone(memory_format=0), torch.special_log_softmax(v, 0, dtype=7)
torch.linspace(v.min(), v.max(), n), torch.linspace(0, zero_d, n), torch.logspace(zero_d, 1, n, 2.0)
torch.range(0, n), torch.range(1, -2, -0.75), torch.range(0, n, 2, dtype=4)
torch.gradient(m.contiguous()), torch.gradient(v, spacing=0.5, dim=0, edge_order=2)
torch.gradient(ids, dim=[1, 0]), torch.isin(2, ids), torch.isin(a, ids, invert=True)
torch._no_grad_fill_(x, p), torch._no_grad_zero_(y)
torch.empty_permuted([2, n, 3], [2, 0, 1]).fill_(1), torch.zero(m)
torch._weight_norm_interface(m.contiguous(), v[:, None].contiguous(), 0)
torch._embedding_bag(m, ids.flatten(), torch.tensor([0, 3]), False, 1, False, None, False, 2)[0]
torch._trilinear(m[:3], y[:, :1].expand(3, m.size(1), 5), x[:, 0], [1, 3], [0], [1, 2], [2, 3]).sum()
torch._autocast_to_reduced_precision(x, True, True, 5, 15)
torch._autocast_to_reduced_precision(y, True, False, 5, 15)
torch._autocast_to_full_precision(x.to(15), False, True), torch._autocast_to_full_precision(ids, True, True)
"""


@each_line(LINES)
def test_agrees_with_pytorch(define, line):
    check_line(define, line)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def test_a_traced_mixture_of_experts_follows_the_routing(load):
    def run(rows, experts, ends):
        return torch._grouped_mm(rows, experts.transpose(1, 2), ends)

    rows, experts = torch.randn(9, 8), torch.randn(3, 4, 8)
    routings = torch.tensor([[2, 5, 9], [0, 9, 9], [4, 4, 9]], dtype=torch.int32)
    ours = load(torch.jit.trace(Function(run), (rows, experts, routings[0])))
    for ends in routings:
        assert_agrees(ours, run, rows, experts, ends)
    with pytest.raises(relight.Error, match="offsets must rise to at most 9"):
        ours(rows, experts, routings[0].flip(0))


@pytest.mark.parametrize("masked", [False, True])
def test_deformable_convolution(load, masked):
    def run(x, offset, mask, weight, bias):
        return ops.deform_conv2d(x, offset, weight, bias, (2, 1), (1, 0), (1, 2), mask if masked else None)

    shapes = [(2, 6, 7, 8), (2, 36, 4, 6), (2, 18, 4, 6), (4, 3, 3, 2), (4,)]
    arguments = tuple(torch.randn(shape) * 2 for shape in shapes)
    ours = load(torch.jit.trace(Function(run), arguments))
    assert_agrees(ours, run, *arguments, atol=2e-4, rtol=1e-4)


def test_an_exported_view_reads_bytes_as_another_dtype(optimize):
    def run(x):
        bits = (x + 1).view(torch.int32)
        return bits, (bits >> 1 << 1).view(torch.float32), x[1:].view(torch.uint8), x.view(torch.int64)

    file = io.BytesIO()
    torch.export.save(torch.export.export(Function(run), (torch.randn(3, 4),)), file)
    assert_agrees(relight.load(file.getvalue(), optimize=optimize), run, torch.randn(3, 4))


def test_refuses_a_view_that_splits_an_element(define):
    module = define("def forward(self, x):\n  return x.view(dtype=torch.int64)\n")
    with pytest.raises(relight.Error, match="cannot be viewed as int64"):
        module(torch.ones(2, 3))


class Profiled(nn.Module):
    def forward(self, x):
        with torch.autograd.profiler.record_function("double"):
            y = x * 2
        return y + 1


def test_profiler_ranges_do_nothing(load):
    x = torch.randn(3)
    for module in (torch.jit.script(Profiled()), torch.jit.trace(Profiled(), x)):
        assert_same(load(module)(x), x * 2 + 1)


class Autocast(nn.Module):
    __constants__ = ("device", "enabled")

    def __init__(self, device, enabled):
        super().__init__()
        self.device, self.enabled = device, enabled

    def forward(self, x):
        with torch.autocast(self.device, enabled=self.enabled):
            return x @ x


@pytest.mark.parametrize("device, enabled", [("cpu", False), ("cuda", True), ("cuda", False)])
def test_autocast_that_leaves_the_cpu_alone(load, device, enabled):
    x = torch.randn(3, 3)
    assert_same(load(Autocast(device, enabled))(x), x @ x)


def test_refuses_autocast_on_the_cpu(optimize):
    module = relight.load(archive_of(Autocast("cpu", True)), optimize=optimize)
    with pytest.raises(relight.Error, match="autocast on the CPU is not supported"):
        module(torch.randn(3, 3))


@torch.jit.script
class Hypothesis:
    def __init__(self, score: float, token: int):
        self.score = score
        self.token = token

    def __lt__(self, other: "Hypothesis") -> bool:
        return self.score < other.score


class Ranking(nn.Module):
    def forward(self, scores):
        beam = [Hypothesis(float(score), token) for token, score in enumerate(scores)]
        rising = [each.token for each in sorted(beam)]
        unchanged = [each.token for each in beam]
        beam.sort(reverse=True)
        return rising, unchanged, [each.token for each in beam]


def test_objects_sort_by_their_own_order(load):
    ours = load(Ranking())
    for count in (9, 0, 1, 30):
        assert_agrees(ours, Ranking(), torch.randn(count))
