"""Modules whose attributes change between calls, which plans must neither miss nor fold."""

import pytest
import torch
from torch import Tensor, nn

import relight
from support import assert_agrees, assert_same


class Streaming(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(2, 3, 3)
        self.register_buffer("history", torch.zeros(1, 2, 2))
        self.calls = 0
        self.gain = 1.0

    def forward(self, x):
        signal = torch.cat([self.history, x], -1)
        self.history = signal[..., -2:]
        self.calls += 1
        self.gain *= 0.9
        return self.conv(signal) * self.gain + self.calls


class RingBuffer(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(5, 4))
        self.position = 0

    def forward(self, x):
        self.rows[self.position] = x.mean(-1).sum()
        self.position = (self.position + 1) % 5
        return self.rows.sum(0)


class Swap(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("a", torch.randn(3))
        self.register_buffer("b", torch.randn(3))

    def forward(self, x):
        old = self.a.clone()
        self.a.copy_(self.b)
        self.b.copy_(old)
        self.b[0] += x.sum()
        return self.a * 2 - self.b


class TiedState(nn.Module):
    """The weight is a view of the memory that forward writes."""

    def __init__(self):
        super().__init__()
        self.register_buffer("memory", torch.randn(2, 4))
        self.register_buffer("weight", self.memory[:, :2])

    def forward(self, x):
        before = x.transpose(1, 2) @ self.weight
        self.memory.mul_(0.9)
        return before + x.transpose(1, 2) @ self.weight


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.count = 0

    def forward(self, x):
        self.count += 1
        return x * self.count


class SharedChild(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = Counter()
        self.second = self.first

    def forward(self, x):
        return self.first(x) - self.second(x) * 3


class History(nn.Module):
    seen: list[Tensor]
    totals: dict[int, Tensor]

    def __init__(self):
        super().__init__()
        self.seen, self.totals = [], {}

    def forward(self, x):
        self.seen.append(x.sum())
        self.totals[x.size(-1)] = torch.stack(self.seen).sum()
        return torch.stack(self.totals.values())


@pytest.mark.parametrize("make", [Streaming, RingBuffer, Swap, TiedState, SharedChild, History])
def test_state_carries_over(load, make):
    theirs = torch.jit.script(make().eval())
    ours = load(theirs)
    for call in range(45):
        assert_agrees(ours, theirs, torch.randn(1, 2, 4 + call % 3), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("make", [Streaming, RingBuffer, Swap, TiedState])
def test_prepared_results_stay_as_they_were_returned(load, make):
    theirs = torch.jit.script(make().eval())
    ours = load(theirs)
    ours.prepare(torch.randn(1, 2, 4))
    inputs = [torch.randn(1, 2, 4) for _ in range(8)]
    with torch.no_grad():
        assert_same([ours(x) for x in inputs], [theirs(x) for x in inputs], rtol=1e-4, atol=1e-4)


class FailsHalfway(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(4, 2)
        self.register_buffer("before", torch.zeros(1))
        self.register_buffer("after", torch.zeros(1))

    def forward(self, ids):
        self.before += 1
        rows = self.table(ids)
        self.after += 1
        return rows


def test_an_error_leaves_the_effects_that_came_before_it(load):
    module = load(FailsHalfway())
    module(torch.tensor([1, 2]))
    with pytest.raises(relight.Error, match=r"^embedding: .*9.*\n(.*\n)?  in table"):
        module(torch.tensor([1, 9]))
    module(torch.tensor([3, 0]))
    assert (module.before.item(), module.after.item()) == (3, 2)


class RunningTotal(nn.Module):
    """Tracing makes a constant of `total`, which is no buffer."""

    def __init__(self):
        super().__init__()
        self.total = torch.zeros(3)

    def forward(self, x):
        return self.total.add_(x) * 2


def test_preparing_leaves_written_constants_as_they_were(load):
    module = load(torch.jit.trace(RunningTotal(), torch.zeros(3), check_trace=False))
    for calls in range(1, 4):
        module.prepare(torch.ones(3))
        assert_same(module(torch.ones(3)), torch.full([3], 2.0 * calls))


def test_a_prepared_call_never_writes_to_an_earlier_argument(define):
    module = define("def forward(self, x, y):\n  return (x + 1).set_(y) * 2\n")
    module.prepare(torch.zeros(3), torch.zeros(3))
    arguments = [torch.full([3], 7.0) for _ in range(6)]
    assert_same([module(torch.zeros(3), y) for y in arguments], [torch.full([3], 14.0)] * 6)
    assert_same(arguments, [torch.full([3], 7.0)] * 6)
