"""Runs tables of one-line programs in Relight and in PyTorch.

A line is statements and a last expression, joined by "; ". Its arguments are the names from `arguments`
that it mentions.
"""

import re

import pytest
import torch

import relight
from support import assert_same

ANNOTATIONS = {bool: "bool", int: "int", float: "float", str: "str", torch.Tensor: "Tensor"}


def each_line(table):
    return pytest.mark.parametrize("line", [line for line in table.splitlines() if line])


def arguments(variant):
    """Each variant has other sizes and values. The last has gaps and axes out of order."""
    generator = torch.Generator().manual_seed(variant)
    n = 4 + 2 * variant

    def real(*sizes):
        if variant < 2:
            return torch.randn(sizes, generator=generator)
        backwards = torch.randn([2 * size for size in reversed(sizes)], generator=generator)
        return backwards[(slice(1, None, 2),) * len(sizes)].permute(*reversed(range(len(sizes))))

    return {
        "x": real(3, n, 5),
        "y": real(3, n, 5),
        "m": real(n, n + 1),
        "v": real(n),
        "image": real(2, 4, n, 6).contiguous(memory_format=torch.channels_last),
        "zero_d": real(1)[0],
        "hollow": torch.zeros(2, 0, n),
        "mask": real(3, n, 5) > 0,
        "ids": torch.randint(3, (2, n), generator=generator),
        "n": n,
        "a": (7, -7, -9)[variant],
        "b": (2, 3, -4)[variant],
        "p": (2.5, -0.1, 3.0)[variant],
        "q": (-0.75, 0.5, 1.5)[variant],
        "s": ("hello big World", " a,b,,C1 \n", "Title Case")[variant],
    }


def program(line):
    """The method's source, and the names of its arguments."""
    known = arguments(0)
    words = re.findall(r"(?<![\w.])\w+", re.sub(r"'[^']*'", "", line))
    names = [name for name in known if name in words]
    parameters = "".join(f", {name}: {ANNOTATIONS[type(known[name])]}" for name in names)
    *statements, result = line.split("; ")
    body = "".join(f"    {statement}\n" for statement in [*statements, f"return {result}"])
    return f"def forward(self{parameters}):\n{body}", names


def reference(source):
    """The method as a PyTorch function, whose names mean what they do in an archive."""
    names = {"torch": torch.ops.aten, "ops": torch.ops, "annotate": torch.jit.annotate}
    unit = torch.jit.CompilationUnit()
    unit.define(source.replace("(self, ", "(").replace("(self)", "()"), names.get)
    return unit.forward


def layouts(value, inputs):
    """For each tensor in the value, its strides that matter and the inputs whose memory it lies in."""
    if isinstance(value, (list, tuple)):
        return [layouts(item, inputs) for item in value]
    if not isinstance(value, torch.Tensor) or value.numel() == 0:
        return None
    storages = [tensor.untyped_storage() for tensor in inputs if isinstance(tensor, torch.Tensor)]
    return (
        [stride for size, stride in zip(value.shape, value.stride(), strict=True) if size > 1],
        [0 <= value.data_ptr() - storage.data_ptr() < storage.nbytes() for storage in storages],
    )


def check_line(define, line):
    source, names = program(line)
    ours, theirs = define(source), reference(source)
    for variant in (0, 1, 2, 0):  # the last call reuses a plan
        our_inputs, their_inputs = ([each[name] for name in names] for each in map(arguments, [variant] * 2))
        with torch.no_grad(), torch.jit.optimized_execution(False):
            want = theirs(*their_inputs)
        got = ours(*our_inputs)
        assert_same(got, want)
        assert_same(our_inputs, their_inputs)
        if any(isinstance(value, torch.Tensor) for value in our_inputs):
            assert layouts(got, our_inputs) == layouts(want, their_inputs)


def check_refusal(define, line):
    """The line ends in `# ` and a part of the message. PyTorch must refuse it too."""
    line, message = line.split("  # ")
    source, names = program(line)
    ours, theirs = define(source), reference(source)
    with pytest.raises((RuntimeError, torch.jit.Error)), torch.jit.optimized_execution(False):
        theirs(*(arguments(0)[name] for name in names))
    with pytest.raises(relight.Error, match=re.escape(message)):
        ours(*(arguments(0)[name] for name in names))
