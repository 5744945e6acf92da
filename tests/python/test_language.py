"""The TorchScript language, as people write it for `define` and as PyTorch prints it in archives."""

import enum
import functools
import inspect
import io
import random
import zipfile
from typing import Any, NamedTuple, Tuple

import pytest
import torch
from torch import nn

import relight
from programs import PYTHON_ONLY, SCRIPTED, V, X
from support import archive_of, assert_agrees, assert_same


def each(functions):
    return pytest.mark.parametrize("function", functions, ids=lambda function: function.__name__)


def source_of(definition):
    source = inspect.getsource(definition)
    return source[source.index("\ndef ") :] if source.startswith("@program") else source


@functools.cache
def script(function):
    return torch.jit.script(type(function.__name__, (nn.Module,), {"forward": function})())


@each(SCRIPTED)
def test_defined_program(define, function):
    method = define(source_of(function)).get_method(function.__name__)
    for args in function.calls:
        assert_agrees(method, script(function), *args)


@each(SCRIPTED)
def test_saved_program(load, function):
    module = load(script(function))
    for args in function.calls:
        assert_agrees(module, script(function), *args)


@each(PYTHON_ONLY)
def test_program_that_only_python_accepts(define, function):
    method = define(source_of(function)).get_method(function.__name__)
    for args in function.calls:
        assert_agrees(method, functools.partial(function, None), *args)


def random_block(rng, depth, in_loop):
    lines = []
    for _ in range(rng.randint(1, 3)):
        a, b, k = rng.choice("abc"), rng.choice("abc"), rng.randint(2, 5)
        test = rng.choice(
            [f"{a} % {k} == 0", f"{a} < {b} or {b} % {k} == 1", f"not ({a} > {k} and {b} % 2 == 0)"]
        )
        headers = {
            "if": [f"if {test}:"],
            "else": [f"if {test}:", f"elif {b} % {k} == 0:", "else:"],
            "for": [f"for {a} in range({b} % {k}):"],
            "while": [f"while fuel > 0 and ({test}):"],
        }
        kind = rng.choice(["assign", *headers] if depth else ["assign"])
        if kind == "assign":
            lines.append(f"{a} = ({a} * {k} + {b} + 1) % 101")
        for header in headers.get(kind, []):
            body = random_block(rng, depth - 1, in_loop or kind in ("for", "while"))
            lines += [header, "  fuel -= 1", *(f"  {line}" for line in body)]
    exits = ["return a, b, c, -fuel"] + ["break", "continue"] * 2 * in_loop
    return lines + [rng.choice(exits)] if rng.random() < 0.35 else lines


@pytest.mark.parametrize("seed", range(60))
def test_random_control_flow_agrees_with_python(define, seed):
    rng = random.Random(seed)
    body = ["fuel = 40", *random_block(rng, 3, False), "return a, b, c, fuel"]
    source = "\n  ".join(["def forward(self, a: int, b: int, c: int):", *body])
    python = {}
    exec(source, python)
    module = define(source)
    for _ in range(8):
        args = [rng.randrange(30) for _ in range(3)]
        assert module(*args) == python["forward"](None, *args), f"{args} in\n{source}"


FUNCTIONAL_CALLS = [
    *(f"F.{name}(x)" for name in ["logsigmoid", "softsign", "tanhshrink"]),
    *(
        f"F.{name}(x, inplace={inplace})"
        for name in "relu relu6 silu mish selu hardswish hardsigmoid elu celu leaky_relu hardtanh".split()
        for inplace in (False, True)
    ),
    "F.threshold(x, 0.5, -1.0)",
    "F.softmin(x, 1)",
    "F.embedding(torch.tensor([2, 0]), x[0])",
    "F.batch_norm(x, x[0, :, 0], x[1, :, 0])",
    "F.instance_norm(x)",
    "F.mse_loss(x, x * x)",
    "F.l1_loss(x, x * x, reduction='none')",
    "F.unfold(x[None], 2)",
    "F.fold(x[None, 0].mT, (2, 4), 2)",
    "F.adaptive_max_pool1d(x, 2)",
    "F.adaptive_max_pool2d(x, 2)",
    "F.interpolate(x, size=7, mode='linear')",
    "F.interpolate(x, scale_factor=0.7, mode='area')",
    "F.interpolate(x[None], scale_factor=1.7, mode='nearest-exact')",
    "F.interpolate(x[None], size=[2, 2], mode='bilinear', antialias=True)",
    "F.interpolate(x, scale_factor=1.7, mode='linear', align_corners=None, recompute_scale_factor=True)",
    "F.dropout2d(x[None], training=False)",
    "F.smooth_l1_loss(x, x * 3, reduction='sum', beta=0.5)",
    "F.huber_loss(x, x * 3, 'none', 0.5)",
    "F.binary_cross_entropy(x.sigmoid(), x.cos().abs(), reduction='none')",
    "F.binary_cross_entropy_with_logits(x, x.cos().abs(), pos_weight=x[0].abs())",
    "F.kl_div(x, x.softmax(-1), reduction='batchmean')",
    "F.nll_loss(x, x.argmax(1), reduction='sum')",
    "F.interpolate(x[None], size=[5, 3], mode='bilinear', align_corners=True)",
    "F.interpolate(x[None], scale_factor=[2.0, 1.5], mode='bicubic')",
    "F.interpolate(x[None, None], scale_factor=2.0, mode='trilinear')",
]


@pytest.mark.parametrize("call", FUNCTIONAL_CALLS)
def test_functional_names(define, call):
    module = define(f"def forward(self, x): return {call}")
    assert_agrees(module, lambda x: eval(call, {"F": nn.functional, "torch": torch, "x": x}), X)


class Color(enum.Enum):
    RED = 1
    GREEN = 2


class Pair(NamedTuple):
    count: int
    scale: float = 2.0


class Counter:
    def __init__(self, start: int):
        self._value = start

    @property
    def value(self):
        return self._value

    @value.setter
    def value(self, value: int):
        self._value = 2 * value

    def __add__(self, other: int):
        return self._value + other

    def __enter__(self):
        self._value += 1
        return self._value

    def __exit__(self, kind: Any, value: Any, traceback: Any):
        self._value = -self._value


def use_classes(self, n: int):
    counter = Counter(n)
    counter.value = counter + 1
    with counter as inside:
        pair = Pair(inside)
    color = Color.RED if n > 0 else Color.GREEN
    return counter.value, pair.count * pair.scale, pair[0], color == Color.RED, color.name, color.value


@pytest.mark.parametrize("n", [3, -3])
def test_classes_enums_and_named_tuples(define, load, n):
    source = "\n".join(map(source_of, [Color, Pair, Counter, use_classes]))
    assert_agrees(define(source).get_method("use_classes"), script(use_classes), n)
    assert_agrees(load(script(use_classes)), script(use_classes), n)


class Scale(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * self.factor


@torch.jit.interface
class Layer(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pass


class Switch(nn.Module):
    last: Layer

    def __init__(self):
        super().__init__()
        self.choices = nn.ModuleList([Scale(2.0), Scale(3.0)])
        self.last = Scale(-1.0)

    def forward(self, x, index: int):
        choice: Layer = self.choices[index]
        future = torch.jit.fork(self.choices[0], x)
        return self.last.forward(choice.forward(x)) + torch.jit.wait(future)


def test_interfaces_and_forks(load):
    theirs = torch.jit.script(Switch())
    ours = load(theirs)
    for index in (0, 1):
        assert_agrees(ours, theirs, V, index)
    with pytest.raises(relight.Error, match="no module with that index"):
        ours(V, 2)


def test_methods_defined_on_a_loaded_module_reach_its_children(load):
    module = load(Switch())
    module.define("""
        def chain(self, x):
            for i, layer in enumerate(self.choices):
                x = layer(x) + i
            return self.choices[-1](x) * len(self.choices)
    """)
    assert_same(module.chain(V), (V * 6 + 1) * 6)


def shift_input(self, inputs: Tuple[torch.Tensor]) -> torch.Tensor:
    return inputs[0] + 1


def add_input(self, inputs: Tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
    return output + inputs[0]


def test_hooks_run_when_a_module_is_called(load):
    def hooked(module):
        module.register_forward_pre_hook(shift_input)
        module.register_forward_hook(add_input)
        return module

    theirs = torch.jit.script(hooked(nn.Sequential(hooked(Scale(3.0)))))
    assert_agrees(load(theirs), theirs, V)


def test_awkward_module_names(load):
    class Named(nn.Module):
        def __init__(self):
            super().__init__()
            names = ["größe", "class", "in", "torch", "self", "range", "a-b"]
            self.parts = nn.ModuleDict({name: Scale(1.0 + i) for i, name in enumerate(names)})

        def forward(self, x):
            for part in self.parts.values():
                for _ in range(2):
                    x = torch.tanh(part(x))
            return x

    theirs = torch.jit.script(Named())
    assert_agrees(load(theirs), theirs, V)


def test_raise_and_assert(define):
    module = define("""
        def forward(self, n: int):
            assert n >= 0, "{} is negative".format(n)
            if n > 9:
                raise ValueError("too large")
            return n
    """)
    assert module(3) == 3
    with pytest.raises(relight.Error, match=r"(?s)-1 is negative.*<string>:3:"):
        module(-1)
    with pytest.raises(relight.Error, match=r"(?s)too large.*<string>:5:"):
        module(10)


def with_version(archive, version):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(out, "w") as new:
        for name in old.namelist():
            new.writestr(name, f"{version}\n" if name.endswith("/version") else old.read(name))
    return out.getvalue()


def versioned(self, x, n: int):
    return x / n, x / x.flip(0), x / 2.0, x.float() / n, x.clone().div_(n), torch.full([2], n)


def test_operators_keep_the_meaning_of_the_archives_version(optimize):
    archive = with_version(archive_of(script(versioned)), 3)
    ours = relight.load(archive, optimize=optimize)
    assert_agrees(ours, torch.jit.load(io.BytesIO(archive)), torch.tensor([7, -9, 4]), 2)
