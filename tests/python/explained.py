"""Models for the tests of inspect, graph and report."""

import io
import json

import torch
import torch.nn.functional as F
from torch import nn

from support import archive_of, rewritten

# PyTorch itself cannot save a name with a quote or a line feed, so `hostile` puts them in afterwards.
HOSTILE_NAMES = [
    'say "hi"',
    "</script><script>alert(1)</script>",
    "two\nlines",
    "\x1b[31m",
    "größe模型",
    "a\\N&lt",
]


class Unit(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 3, 1)
        self.bn = nn.BatchNorm2d(3)
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        return self.fc(F.relu(self.bn(self.conv(x)))) + x


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Sequential(Unit(), Unit())
        self.down = nn.Sequential(Unit())

    def forward(self, x):
        return self.down(self.up(x)).mean(1)


def image():
    return torch.randn(2, 3, 4, 4)


def saved(module, how, *args):
    """The bytes of a module that is scripted, traced or exported."""
    if how != "export":
        return archive_of(module if how == "script" else torch.jit.trace(module, args, check_trace=False))
    buffer = io.BytesIO()
    torch.export.save(torch.export.export(module, args), buffer)
    return buffer.getvalue()


def hostile():
    """An exported chain of 2 by 2 linear layers, named HOSTILE_NAMES."""

    def rename(record, contents):
        for index, name in enumerate(HOSTILE_NAMES if record.endswith(".json") else []):
            contents = contents.replace(f"layer{index}x".encode(), json.dumps(name)[1:-1].encode())
        return contents

    chain = nn.Sequential()
    for index in range(len(HOSTILE_NAMES)):
        chain.add_module(f"layer{index}x", nn.Linear(2, 2))
    return rewritten(saved(chain, "export", torch.ones(1, 2)), rename)
