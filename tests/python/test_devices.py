"""Devices other than the CPU."""

import pytest
import torch

import relight
from one_liners import check_line, each_line

DEVICES = """
x.device == torch.device('cuda'), x.device != torch.device('cuda:0'), x.device == torch.device('cpu')
d = torch.device('cuda:1'); d.type, d.index, str(d), d == torch.device('cuda'), torch.device('mps').index
d = torch.device('cuda:' + str(n)); d.index, d == torch.device('cuda:4'), d, v.device
"""


@each_line(DEVICES)
def test_agrees_with_pytorch(define, line):
    check_line(define, line)


def test_tensors_stay_on_the_cpu(define):
    module = define("def forward(self, x, name: str): return x.to(torch.device(name)).device.type")
    assert module(torch.ones(1), "cuda:0") == "cpu"
    with pytest.raises(relight.Error, match="expected a device"):
        module(torch.ones(1), "cuda:x")
