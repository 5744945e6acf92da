"""Small models with many kinds of records, to mutate and to seed the fuzzers. Each takes a 2 by 4 matrix."""

import enum
from typing import NamedTuple

import torch
from torch import nn

from support import archive_of

EXAMPLE = torch.arange(8.0).reshape(2, 4) - 2


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


class Scores(NamedTuple):
    best: torch.Tensor
    count: int


class Restored(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.ones(4)

    @torch.jit.export
    def __getstate__(self):
        return [self.scale * 2]

    @torch.jit.export
    def __setstate__(self, state: list[torch.Tensor]):
        self.scale = state[0] / 2
        self.training = False

    def forward(self, x):
        return x * self.scale


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.restored = nn.GRUCell(4, 4), Restored()
        self.register_buffer("hidden", torch.zeros(4, 2).t())
        self.mode, self.names = Mode.FAST, {"a": [1, 2], "b": [3]}

    def forward(self, x, steps: int = 2):
        for step in range(steps):
            self.hidden = self.cell(self.restored(x), self.hidden)
            if self.mode == Mode.FAST and bool(x.sum() > step):
                x = x[:, self.names["a"] * 2] + self.hidden.clamp(-1, 1)
        return Scores(x.topk(2)[0], len(f"{steps} steps"))


def layers():
    return nn.Sequential(
        nn.Unflatten(1, (1, 2, 2)),
        nn.Conv2d(1, 2, 3, padding=1),
        nn.BatchNorm2d(2),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(2, 3),
        nn.Softmax(1),
    ).eval()


def archives():
    quantized = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 2)))
    frozen = torch.jit.freeze(torch.jit.script(layers()))
    return {
        "scripted": archive_of(Stateful()),
        "traced": archive_of(torch.jit.trace(layers(), EXAMPLE)),
        "quantized": archive_of(torch.jit.trace(quantized, EXAMPLE)),
        "lite": frozen._save_to_buffer_for_lite_interpreter(_save_mobile_debug_info=True),
    }
