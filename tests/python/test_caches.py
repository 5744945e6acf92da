"""Writes by index to a small part of a tensor, which are done in place once it is large."""

import pytest
import torch

from support import assert_agrees, scripted

WRITES = [
    "cache[:, at] = x",
    "cache.index_put_([at % 2, at], x[0], True)",
    "cache.t()[at] = x.t()",
    "cache.index_copy_(1, at, x)",
    "cache.index_add_(1, at, x, alpha=2)",
    "cache.scatter_(1, at.expand(2, 3), 0.5)",
    "cache.scatter_add_(1, at.expand(2, 3), x)",
]


@pytest.mark.parametrize("length", [8, 40_000])
@pytest.mark.parametrize("write", WRITES)
def test_agrees_with_pytorch(load, write, length):
    source = (
        f"def forward(self, cache, at, x):\n  before = cache + 1\n  {write}\n  return before, cache * 2\n"
    )
    theirs = scripted(source)
    ours = load(theirs)
    for first in range(3):
        assert_agrees(ours, theirs, torch.randn(2, length), torch.arange(3) + first, torch.randn(2, 3))


@pytest.mark.parametrize("write", ["cache[at] = cache[:3]", "cache.index_copy_(0, at, cache[:3])"])
def test_reads_an_overlapping_source_before_writing(define, write):
    cache = torch.arange(80_000)
    define(f"def forward(self, cache, at):\n  {write}\n")(cache, torch.tensor([1, 2, 3]))
    assert cache[:5].tolist() == [0, 0, 1, 2, 4]
