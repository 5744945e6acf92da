"""Runs exported PyTorch source against the archives and the programs that it came from."""

import ast
import copy
import enum
import importlib.util
import inspect
import io
import itertools
import random
import subprocess
import sys
from collections import OrderedDict
from typing import Dict, List, NamedTuple, Optional, Tuple

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import programs
import relight
from support import archive_of, assert_agrees, assert_same, scripted

NUMBERS = itertools.count()


@pytest.fixture
def export(tmp_path):
    """Gives the model that the source's load() makes, with the text as `source`."""

    def export_module(module):
        if not isinstance(module, relight.Module):
            module = relight.load(module if isinstance(module, bytes) else archive_of(module))
        path = tmp_path / f"exported{next(NUMBERS)}.py"
        relight.export(module, path, check=False)
        spec = importlib.util.spec_from_file_location(path.stem, path)
        code = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(code)
        model = code.load()
        model.__dict__["source"] = path.read_text()
        return model

    return export_module


def defined(source):
    module = relight.Module("m")
    module.define(source)
    return module


def assert_exports(export, module, *calls):
    archive = archive_of(module)
    model, reference = export(archive), torch.jit.load(io.BytesIO(archive))
    assert list(model.state_dict()) == list(reference.state_dict())
    assert list(dict(model.named_parameters())) == list(dict(reference.named_parameters()))
    for args in calls:
        assert_agrees(model, reference, *args)
    return model


def text_of(function):
    source = inspect.getsource(function)
    return source[source.index("def ") :].replace(function.__name__, "forward", 1)


@pytest.mark.parametrize("function", programs.SCRIPTED, ids=lambda function: function.__name__)
def test_programs(export, function):
    reference = torch.jit.script(type(function.__name__, (nn.Module,), {"forward": function})())
    for model in (export(defined(text_of(function))), export(reference)):
        for args in function.calls:
            assert_agrees(model, reference, *args)


@pytest.mark.parametrize("function", programs.PYTHON_ONLY, ids=lambda function: function.__name__)
def test_programs_beyond_torchscript(export, function):
    model = export(defined(text_of(function)))
    for args in function.calls:
        assert_agrees(model, lambda *args: function(None, *args), *args)


def random_block(rng, depth, in_loop):
    lines = []
    for _ in range(rng.randint(1, 3)):
        a, b, c = (rng.choice("abc") for _ in range(3))
        test = rng.choice([f"{a} % 3 == 0", f"{a} > {b}", f"{a} < 5 and log.pop() > 2", "flag", "not flag"])
        simple = [
            f"{a} = ({b} + {c} + 1) % 11",
            f"{a}, {b} = {b}, {c}",
            f"{a} = {b}",
            f"flag = {test}",
            f"flag = {rng.choice([True, False])}",
            f"log.append({a})",
            f"{a} = log.pop() - len(log) % 5 + log.pop()",
            f"{a} = {b} if {test} else log[-1]",
        ]
        choice = rng.random() if depth < 3 else 1
        if choice < 0.3:
            jumps = [f"return [{a}, {b}] + log", *(["break", "continue"] * 2 if in_loop else []), "pass"]
            body = [*random_block(rng, depth + 1, in_loop), rng.choice(jumps)]
            lines += [f"if {test}:", *["  " + line for line in body]]
            if rng.random() < 0.4:
                lines += ["else:", *["  " + line for line in random_block(rng, depth + 1, in_loop)]]
        elif choice < 0.5:
            counter = f"k{depth}"
            heads = [
                [f"for {counter} in range(1, {a} % 4 + 1):", f"  {b} = {b} + {counter}"],
                [f"{counter} = 0", f"while {counter} < 3:", f"  {counter} += 1"],
            ]
            lines += rng.choice(heads) + ["  " + line for line in random_block(rng, depth + 1, True)]
        else:
            lines.append(rng.choice(simple))
    return lines


@pytest.mark.parametrize("seed", range(4))
def test_random_control_flow(export, seed):
    rng = random.Random(seed)
    methods = []
    for number in range(10):
        body = ["flag = a > 2", "log = [i % 7 for i in range(300)]"]
        body += [*random_block(rng, 0, False), *random_block(rng, 0, False), "return [a, b, c] + log"]
        methods.append("\n  ".join([f"def f{number}(self, a: int, b: int, c: int):", *body]) + "\n")
    source = "".join(methods)
    python = {}
    exec(source, python)
    for model in (export(defined(source)), export(scripted(source))):
        for number, args in itertools.product(range(10), [(0, 1, 2), (3, 3, 7), (9, 4, 1), (4, 6, 6)]):
            assert getattr(model, f"f{number}")(*args) == python[f"f{number}"](None, *args), methods[number]


def test_writes_keep_their_order(export):
    source = """
    def forward(self, x: Tensor, i: Tensor):
        first = (x * 2) + x.add_(1)
        row = x[i]
        row.mul_(3)
        x[0] = x[1] * 2
        x[:, 1:][x[:, 1:] > 2] = torch.tensor(0.5)
        clock = x - 3
        clock %= 2.0
        return first, row, clock, x.t()[..., None, 1], x.size(), x.chunk(2)
    """
    assert_exports(export, scripted(source), (torch.randn(3, 4), torch.tensor(1)))


def test_torchscript_meanings(export):
    source = """
    def forward(self, s: str, a: int, b: float, x: Tensor):
        empty: List[int] = []
        kinds = [x.dtype, torch.int64]
        table = {"a": 1, "b": 2}
        return (len(s), s.find("z"), s.upper(), a ** 2, a / (a - 3), b // 0.1, round(b + 1.5), str(b),
                "{} {}".format([b], a), torch.tensor(empty), kinds, x.to(kinds[1]), table.popitem(), table)
    """
    assert_exports(export, scripted(source), ("é z", 3, 1.0, torch.randn(2)))


def test_gradients_in_forward(export):
    source = """
    def forward(self, x: Tensor):
        p = x.detach().requires_grad_(True)
        slope = torch.autograd.grad([p.sin().sum()], [p])[0]
        p.square().sum().backward()
        return slope, p.grad
    """
    x = torch.randn(3)
    assert_same(export(scripted(source))(x), (x.cos(), 2 * x))


LAYERS = [
    (nn.Conv1d(4, 6, 3, stride=2, groups=2, bias=False), (2, 4, 9)),
    (nn.Conv2d(4, 2, (3, 1), padding="same", dilation=2), (2, 4, 7, 7)),
    (nn.Conv2d(4, 2, (3, 5), padding=(1, 2), padding_mode="reflect"), (2, 4, 7, 7)),
    (nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), (2, 4, 3, 3)),
    (nn.Linear(4, 3), (2, 4)),
    (nn.BatchNorm1d(4, eps=0.01, affine=False), (2, 4)),
    (nn.InstanceNorm1d(4, eps=0.01, affine=True), (2, 4, 3)),
    (nn.GroupNorm(2, 4), (2, 4, 3)),
    (nn.LayerNorm((3, 3), bias=False), (2, 3, 3)),
    (nn.MaxPool2d(3, 2, ceil_mode=True), (1, 2, 8, 8)),
    (nn.AvgPool2d(3, 1, 1, count_include_pad=False), (1, 2, 5, 5)),
    (nn.AdaptiveAvgPool2d((2, 3)), (1, 2, 5, 5)),
    (nn.Upsample(scale_factor=1.5, mode="bilinear"), (1, 2, 4, 4)),
    (nn.ReflectionPad1d((1, 2)), (1, 2, 4)),
    (nn.Dropout(0.25), (4,)),
    (nn.ReLU6(), (4,)),
    (nn.LeakyReLU(0.2, inplace=True), (4,)),
    (nn.GELU("tanh"), (4,)),
    (nn.PReLU(4), (2, 4)),
    (nn.Softmax(1), (2, 4)),
    (nn.Flatten(), (2, 4, 3)),
    (nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True), (2, 5, 4)),
    (nn.GRU(4, 3, bias=False), (5, 2, 4)),
]


class Holder(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)


@pytest.mark.parametrize("traced", [False, True], ids=["scripted", "traced"])
@pytest.mark.parametrize(("layer", "shape"), LAYERS, ids=[type(layer).__name__ for layer, _ in LAYERS])
def test_layers_are_torch_nn(export, layer, shape, traced):
    holder, x = Holder(layer).eval(), torch.randn(shape)
    module = torch.jit.trace(holder, x.clone(), check_trace=False) if traced else holder
    model = assert_exports(export, module, (x,))
    assert type(model.layer) is type(layer)


def test_traced_recurrence_with_state(export):
    class Cell(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = nn.LSTM(2, 3)

        def forward(self, c, x, h):
            _, (h, c) = self.rnn(x, (h, c))
            return c, self.rnn(x + h.sum())[0]

    args = (torch.randn(1, 2, 3), torch.randn(4, 2, 2), torch.randn(1, 2, 3))
    assert type(assert_exports(export, torch.jit.trace(Cell().eval(), args), args).rnn) is nn.LSTM


def test_transformer_is_torch_nn(export):
    module = nn.Transformer(8, 2, 2, 1, 16, activation="gelu", batch_first=True).eval()
    model = assert_exports(export, module, (torch.randn(2, 5, 8), torch.randn(2, 3, 8)))
    assert type(model) is nn.Transformer


class Doubled(nn.Linear):
    def forward(self, x):
        return F.linear(x, self.weight, self.bias) * 2


def halve(module, inputs: Tuple[Tensor], output):
    return output / 2


def test_look_alikes_are_written_out(export):
    x = torch.randn(2, 3)
    hooked = nn.Linear(3, 3)
    hooked.register_forward_hook(halve)
    normed = nn.utils.parametrizations.weight_norm(nn.Linear(3, 3))
    in_training = torch.jit.trace(Holder(nn.BatchNorm1d(3)), x, check_trace=False).eval()
    for module in (
        Holder(Doubled(3, 3)),
        Holder(hooked),
        torch.jit.trace(Holder(normed), x),
        in_training,
    ):
        model = assert_exports(export, module, (x,))
        assert not type(model.layer).__module__.startswith("torch")


class Block(nn.Module):
    def __init__(self, width, gain):
        super().__init__()
        self.fc, self.back, self.gain = nn.Linear(4, width), nn.Linear(width, 4), gain

    def forward(self, x):
        return self.back(self.fc(x).relu()).view(x.size(0) * 1, -1).clamp(max=self.gain)


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block(3, 0.5), Block(5, 0.25), Block(3, 2.0)])
        self.head = nn.Sequential(OrderedDict(first=nn.Linear(4, 4), second=nn.Linear(4, 4)))
        self.head.second.weight = self.head.first.weight
        self.offset = torch.randn(4)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x) + self.offset


@pytest.mark.parametrize("traced", [False, True], ids=["scripted", "traced"])
def test_alike_instances_share_a_class(export, traced):
    module, x = Stack().eval(), torch.randn(2, 4)
    model = export(torch.jit.trace(module, x) if traced else module)
    assert list(model.state_dict()) == list(module.state_dict())
    assert_agrees(model, module, torch.randn(3, 4))
    assert len({type(block) for block in model.blocks}) == 1
    assert "for block in self.blocks:" in model.source
    assert "scalar_tensor" not in model.source
    assert model.head.second.weight is model.head.first.weight
    assert_same(torch.export.export(model, (x,)).module()(x), module(x))
    assert model.to("meta")(x.to("meta")).is_meta


class Dilated(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.norm, self.step = nn.LayerNorm(6), step
        self.weight = nn.Parameter(torch.randn(2, 2, 3))

    def forward(self, x):
        x = x + F.conv1d(self.norm(x), self.weight, padding=self.step, dilation=self.step)
        return x + self.norm(x)


def test_traced_instances_differ_only_in_numbers(export):
    x = torch.randn(1, 2, 6)
    model = assert_exports(
        export, torch.jit.trace(nn.Sequential(nn.Tanh(), Dilated(2), Dilated(3), Dilated(4)), x), (x,)
    )
    assert len({type(block) for block in model[1:]}) == 1


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(4, 2)

    def forward(self, x):
        y = self.attention(x, x, x)[0]
        return F.interpolate(y, size=torch.div(y.size(2) - 9, 2, rounding_mode="trunc") + 7, mode="linear")


def test_traced_sizes_become_ints(export):
    x = torch.randn(3, 2, 4)
    model = assert_exports(export, torch.jit.trace(Attending().eval(), x), (torch.randn(5, 1, 4),))
    assert "torch.ops" not in model.source
    assert_same(torch.export.export(model.attention, (x,)).module()(x), model.attention(x))


def blend(a, b, F: float = 0.5, shift: float = 0.0, len: int = 1):
    return a * F + b + shift * len


class Idiomatic(nn.Module):
    def forward(self, x, labels, counts: List[int]):
        assert x.size(0) <= 3, f"{x.size(0)} rows"
        for index, count in enumerate(counts):
            x = blend(x, x.sum(0) * index, len=count)
        return F.cross_entropy(x, labels, ignore_index=1), F.max_pool2d(x.unsqueeze(0), 2)


def test_idioms(export):
    labels = torch.tensor([0, 1, 2])
    model = assert_exports(export, Idiomatic(), (torch.randn(3, 4), labels, [2, 3]))
    for line in (
        "if x.shape[0] > 3:",
        "x.sum(0)",
        "len_=count)",
        "F.cross_entropy(x, labels, ignore_index=1)",
    ):
        assert line in model.source
    assert "padding" not in model.source and "min(" not in model.source
    with pytest.raises(AssertionError, match=r"^4 rows"):
        model(torch.randn(4, 4), labels, [])


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Pair(NamedTuple):
    value: Tensor
    count: int


@torch.jit.script
class Counter:
    def __init__(self, start: int):
        self.total = start

    def add(self, n: int) -> int:
        self.total += n
        return self.total


@torch.jit.interface
class Stage(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        pass


class Stateful(nn.Module):
    stage: Stage
    last: Optional[Tensor]
    history: List[Tensor]
    tables: Dict[str, Tensor]

    def __init__(self):
        super().__init__()
        self.stage = Holder(nn.Tanh())
        self.colour, self.counter = Colour.BLUE, Counter(3)
        self.last, self.history, self.tables = None, [torch.ones(2)], {"a": torch.randn(2)}

    def forward(self, x):
        last = self.last
        self.last = x
        self.history.append(x)
        with torch.no_grad():
            y = self.stage.forward(x if last is None else x + last) + self.tables["a"]
        n = self.counter.add(Counter(1).add(2)) if self.colour == Colour.BLUE else 0
        return Pair(y + torch.stack(self.history).sum(0), n)

    @torch.jit.export
    def reset(self):
        self.last = None


def test_state_and_classes(export):
    module = Stateful()
    module.stage.eval()
    model = assert_exports(export, module, *[(torch.randn(2),) for _ in range(3)])
    assert model.training and not model.stage.training
    assert model(torch.ones(2))._fields == ("value", "count")
    model.reset()
    assert model.last is None


def test_resnet(export, tmp_path):
    from torchvision.models import resnet18

    original = resnet18(num_classes=10)
    model = export(original)
    assert len(model.source.splitlines()) < 120
    for command in (["check"], ["format", "--check"]):
        subprocess.run(
            [sys.executable, "-m", "ruff", *command, "--isolated", "--no-cache", tmp_path], check=True
        )
    model.load_state_dict(original.state_dict())
    x = torch.randn(2, 3, 32, 32)
    for each in (model, original):
        each(x).square().mean().backward()
        torch.optim.SGD(each.parameters(), 0.1).step()
    assert_same(model.state_dict(), original.state_dict())


def test_exported_program(export):
    module, x = Stack().eval(), torch.randn(2, 4)
    buffer = io.BytesIO()
    torch.export.save(torch.export.export(module, (x,), dynamic_shapes=[{0: torch.export.Dim("n")}]), buffer)
    model = export(buffer.getvalue())
    assert sorted(model.state_dict()) == sorted(module.state_dict())
    assert_agrees(model, module, torch.randn(5, 4))
    with pytest.raises(ValueError, match="shape"):
        model(torch.randn(5, 3))


HOSTILE = ['"); injected(); ("', "a\ninjected()", "'''", '"""', "{injected()}", "\\", "# x", "\u202e", "\x00"]
SHADOWING = ["class", "torch", "nn", "F", "self", "len", "Tensor", "größe", "7", "a-b", "a_b"]


@pytest.mark.parametrize("is_archive", [True, False], ids=["archive", "pt2"])
def test_names_stay_text(export, is_archive):
    # PyTorch writes a module's name into an archive's code without escapes.
    names = [name for name in HOSTILE[:-2] if not (is_archive and set(name) & set('"\n\\'))] + SHADOWING

    class Parts(nn.Module):
        def __init__(self):
            super().__init__()
            self.parts = nn.ModuleDict([(name, nn.Linear(2, 2)) for name in names])
            self.words = list(HOSTILE)

        def forward(self, x):
            for part in self.parts.values():
                x = part(x)
            return x, self.words

    module, buffer = Parts(), io.BytesIO()
    if not is_archive:
        torch.export.save(torch.export.export(module, (torch.ones(2),)), buffer)
    model = export(module if is_archive else buffer.getvalue())
    assert list(model.state_dict()) == list(module.state_dict())
    assert_agrees(model, module, torch.randn(2))
    assert model.source.isascii()
    assert "injected" not in {
        node.id for node in ast.walk(ast.parse(model.source)) if isinstance(node, ast.Name)
    }


def test_names_shadow_nothing(export):
    attributes = {"eval": 1, "_modules": 2, "__class__": 3, "torch": 4, "train": torch.ones(1)}
    module = relight.Module("torch", attributes=attributes)
    module.define("""
def forward(self, F: Tensor, nn: List[int], DTYPES: int):
    math = F.sum() + self.eval + self._modules + self.__class__ + self.train
    Tensor = "{0}\\"{}".format(len(nn))
    return math.to(DTYPES), Tensor, self.to(2)

def to(self, n: int):
    return n + 1
""")
    args = (torch.ones(2), [1], 7)
    model = export(module).eval().to(torch.float32)
    assert_same(model(*copy.deepcopy(args)), module(*args))


def test_refusal_names_the_place_and_leaves_no_file(tmp_path):
    quantized = torch.ao.quantization.quantize_dynamic(Holder(nn.Linear(2, 2)))
    with pytest.raises(
        relight.Error, match=r"(?s)quantized::linear_dynamic.*in layer \(Linear.forward\).*at .*py:\d+"
    ):
        relight.export(relight.load(archive_of(quantized)), tmp_path / "out.py")
    assert not list(tmp_path.iterdir())


def test_no_grad_in_an_exported_program_stops_gradients(export):
    class Scaled(nn.Module):
        def forward(self, x):
            with torch.no_grad():
                scale = x.abs().max()
            return (x / scale).sum()

    file = io.BytesIO()
    torch.export.save(torch.export.export(Scaled(), (torch.ones(3),)), file)
    x = torch.arange(3.0).requires_grad_()
    assert_same(torch.autograd.grad(export(file.getvalue())(x), x), torch.autograd.grad(Scaled()(x), x))


def test_an_embedding_with_a_largest_norm(export):
    class Table(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.randn(4, 3) * 5)

        def forward(self, indices):
            return F.embedding(indices, self.weight, max_norm=1.0)

    for model in (Table(), nn.Embedding(4, 30, max_norm=1.0)):
        assert_exports(export, model, (torch.tensor([0, 2]),), (torch.tensor([2, 3]),))
