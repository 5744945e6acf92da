"""Programs that torch.export.save wrote."""

import copy
import functools
import io
import json
import math
import zipfile
from typing import NamedTuple

import pytest
import torch
from torch import nn
from torch._export.serde.serialize import serialize
from torch.export import Dim
from torch.utils import _pytree

import relight
from support import assert_agrees, assert_same


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args, **options):
        return self.function(*args, **options)


def saved(program, **extra_files):
    buffer = io.BytesIO()
    torch.export.save(program, buffer, extra_files=extra_files)
    return buffer.getvalue()


def exported(function, *args, shapes=None):
    """The file for a plain function; `shapes` has an entry for each argument."""
    dynamic_shapes = shapes and {"args": shapes}
    return saved(torch.export.export(Function(function), args, dynamic_shapes=dynamic_shapes))


def zip_of(records):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, contents in records.items():
            archive.writestr(name, contents)
    return buffer.getvalue()


def records_of(file):
    with zipfile.ZipFile(io.BytesIO(file)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def edited(file, edit):
    """The file, after `edit` has changed its program's JSON."""
    records = records_of(file)
    name = next(name for name in records if name.endswith("models/model.json"))
    program = json.loads(records[name])
    edit(program)
    return zip_of(records | {name: json.dumps(program)})


@pytest.fixture
def read(optimize):
    return lambda file: relight.load(file, 2, optimize=optimize)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2, 1)
        )
        self.norm = nn.GroupNorm(2, 4)
        self.first = nn.Linear(4, 4)
        self.tied = nn.Linear(4, 4)
        self.tied.weight = self.first.weight
        self.unused = nn.Linear(1, 1)
        self.register_buffer("calls", torch.zeros(1))
        self.register_buffer("scale", torch.rand(4), persistent=False)
        self.shift = torch.rand(4)

    def forward(self, x):
        self.calls.add_(1)
        tokens = self.norm(self.stem(x)).flatten(2).transpose(1, 2).unsqueeze(1)
        mixed = nn.functional.scaled_dot_product_attention(self.first(tokens), tokens, tokens)
        with torch.no_grad():
            mixed = self.tied(mixed) * self.scale + self.shift
        return mixed.reshape(x.shape[0], -1) * torch.tensor(2.0) + self.calls


@functools.cache
def net_and_program():
    net = Net().eval()
    shapes = {"x": {0: Dim("batch", max=8)}}
    return net, torch.export.export(copy.deepcopy(net), (torch.randn(2, 3, 5, 5),), dynamic_shapes=shapes)


@functools.cache
def net_file(core_aten=False):
    program = net_and_program()[1]
    return saved(program.run_decompositions() if core_aten else program, note="hello")


@pytest.mark.parametrize("core_aten", [False, True])
def test_a_model_with_state_agrees_at_each_batch_size(read, core_aten):
    ours, theirs = read(net_file(core_aten)), copy.deepcopy(net_and_program()[0])
    for batch in (2, 5, 1):
        assert_agrees(ours, theirs, torch.randn(batch, 3, 5, 5), atol=1e-4, rtol=1e-4)
    assert ours.calls.item() == 3


def test_modules_and_weights_keep_their_names(read):
    ours, theirs = read(net_file()), net_and_program()[0]
    assert [name for name, _ in ours.named_modules()] == [name for name, _ in theirs.named_modules()]
    assert_same(dict(ours.state_dict()), dict(theirs.state_dict()))
    assert_same([ours.scale, ours.shift], [theirs.scale, theirs.shift])
    assert list(ours.extra_files) == ["note"]
    ours.load_state_dict({"first.weight": torch.eye(4)}, strict=False)
    assert_same(ours.tied.weight, torch.eye(4))


def test_nodes_know_their_module_and_line():
    graph = relight.load(net_file()).get_method("forward").inlined_graph
    assert [node.scope for node in graph.nodes() if node.kind == "aten::linear"] == ["first", "tied"]
    origins = {node.kind: (node.scope, node.source) for node in graph.nodes()}
    assert origins["aten::conv2d"][0] == "stem.0"
    assert origins["aten::add_"] == ("", f"{__file__}:{Net.forward.__code__.co_firstlineno + 1}:0")


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (torch.zeros(9, 3, 5, 5), "dimension 0 of x must be at most 8, got 9"),
        (torch.zeros(2, 3, 5, 6), r"x must have shape \[\*, 3, 5, 5\], .* got \[2, 3, 5, 6\]"),
        (torch.zeros(3, 5, 5), "x must have shape"),
        (torch.zeros(2, 3, 5, 5).double(), "x must be float32, .* got float64"),
    ],
)
def test_an_argument_unlike_the_example_is_refused_before_any_write(read, x, message):
    ours = read(net_file())
    ours(torch.zeros(2, 3, 5, 5))
    with pytest.raises(relight.Error, match=message):
        ours(x)
    assert ours.calls.item() == 1


def test_training_mode_is_refused(read):
    with pytest.raises(relight.Error, match="cannot be put in training mode"):
        read(net_file()).train()(torch.zeros(2, 3, 5, 5))


def test_related_dimensions(read):
    def function(x, y, z):
        return x[1::2] + y[::2] + z.sum()

    half, other = Dim("half", min=3, max=9), Dim("other")
    shapes = ({0: 2 * half + 1}, {0: 2 * half}, {0: other, 1: other})
    ours = read(exported(function, torch.ones(9), torch.ones(8), torch.ones(2, 2), shapes=shapes))
    assert_agrees(ours, function, torch.randn(13), torch.randn(12), torch.randn(3, 3))
    for (x, y, z), message in {
        (12, 12, 3): r"dimension 0 of args_0 must be of the form 2 \* n \+ 1, got 12",
        (13, 10, 3): "dimension 0 of args_1 must be 12 .* got 10",
        (13, 12, 4): "dimension 1 of args_2 must be 3 to go with dimension 0 of args_2, got 4",
        (5, 4, 3): "must be at least",
    }.items():
        with pytest.raises(relight.Error, match=message):
            ours(torch.ones(x), torch.ones(y), torch.ones(3, z))


def test_a_branch_that_export_took_is_guarded(read):
    def function(*, x):
        return x + 1 if x.shape[0] % 3 == 0 and x.shape[0] != 12 else x

    program = torch.export.export(
        Function(function), (), {"x": torch.ones(6)}, dynamic_shapes={"x": {0: Dim.AUTO}}
    )
    ours = read(saved(program))
    assert_same(ours(x=torch.ones(9)), function(x=torch.ones(9)))
    for length in (7, 12):
        with pytest.raises(relight.Error, match="break a condition under which the program was exported"):
            ours(x=torch.ones(length))


def test_arithmetic_on_sizes(read):
    def function(x, count):
        n = x.shape[0]
        ints = [n // 2, -n % 5, n**2 - count, torch.sym_max(n, 6), torch.sym_min(n, 6), math.trunc(n / 3)]
        return (
            ints,
            n / 4,
            torch.sym_float(n) * 0.5,
            torch.sym_ite((n > 5) & (n != 8), n, count),
            x / torch.sym_sqrt(n) + count,
        )

    ours = read(exported(function, torch.ones(7), 4, shapes=({0: Dim.DYNAMIC}, Dim.DYNAMIC)))
    for length in (3, 7, 8):
        assert_agrees(ours, function, torch.randn(length), length + 2)


def test_sizes_that_depend_on_data(read):
    def function(x, count):
        n = count.item()
        torch._check(n > 0)
        return x[x > 0].sum() + torch.ones(n), x * x.max().item()

    ours = read(exported(function, torch.ones(5), torch.tensor(2)))
    for count in (1, 4):
        assert_agrees(ours, function, torch.randn(5), torch.tensor(count))
    with pytest.raises(relight.Error, match="assertion failed"):
        ours(torch.ones(5), torch.tensor(0))


class Pair(NamedTuple):
    low: torch.Tensor
    high: torch.Tensor


class Output(dict):
    """A pytree node that only Python knows, as transformers' ModelOutput is."""


_pytree._register_namedtuple(Pair, serialized_type_name="tests.Pair")
_pytree.register_pytree_node(
    Output,
    lambda output: (list(output.values()), list(output)),
    lambda values, keys: Output(zip(keys, values, strict=True)),
    serialized_type_name="tests.Output",
)


def test_nested_arguments_and_results(read):
    def function(batch, pair, mode, *, gain):
        x = batch["x"][0] + batch["x"][1] * batch["k"] * gain
        return Output(pair=Pair(pair.low, x), parts=list(x.split(1)), rest=(None, 3, {1: pair.high}))

    def arguments(**changes):
        batch = {"k": 2, "x": [torch.randn(2), torch.randn(2)]} | changes
        return batch, Pair(torch.randn(1), torch.randn(3)), "fast"

    gain = torch.randn(2)
    ours = read(saved(torch.export.export(Function(function), arguments(), {"gain": gain})))
    args = arguments()
    result = ours(*args, gain=gain)
    assert_same(result, function(*args, gain=gain))
    assert result["pair"]._fields == ("low", "high")
    for wrong, message in [
        (arguments(k=3), r"args_0\['k'\] must be 2"),
        (arguments(k=[gain, gain]), r"args_0\['k'\] must be int"),
        (arguments(more=1), "args_0 must have 2 keys"),
        (({"k": 2}, *args[1:]), r"args_0\['x'\] is missing"),
        ((*args[:2], "slow"), "args_2 must be fast"),
    ]:
        with pytest.raises(relight.Error, match=message):
            ours(*wrong, gain=gain)


def writes(x, y):
    x[1:].mul_(2)
    y[0] = 7
    return x + y, (x > 0) + 1.5, torch.div(y.long(), 2, rounding_mode="floor")


@pytest.mark.parametrize("core_aten", [False, True])
def test_writes_to_arguments(read, core_aten):
    program = torch.export.export(Function(writes), (torch.ones(3), torch.ones(3)))
    ours = read(saved(program.run_decompositions() if core_aten else program))
    assert_agrees(ours, writes, torch.randn(3), torch.randn(3))


def control_flow(x, limit):
    x = torch.cond(x.sum() > 0, lambda x: x.cos(), lambda x: x * x.shape[0], (x,))
    return torch.while_loop(lambda i, y: i < limit, lambda i, y: (i + 1, y + x), (torch.tensor(0), x.sin()))


@functools.cache
def control_flow_file():
    return exported(control_flow, torch.ones(3), torch.tensor(2), shapes=({0: Dim("n")}, None))


@pytest.mark.parametrize(("sign", "limit"), [(1, 0), (-1, 3)])
def test_cond_and_while_loop(read, sign, limit):
    x = sign * torch.rand(4)
    chosen = x.cos() if sign > 0 else x * 4
    want = torch.tensor(limit), chosen.sin() + limit * chosen
    assert_same(read(control_flow_file())(x, torch.tensor(limit)), want)


def test_autocast(read):
    def function(x, y):
        with torch.autocast("cpu", torch.bfloat16):
            low = x @ y
            with torch.autocast("cpu", enabled=False):
                high = x @ y
        return low, high

    ours = read(exported(function, torch.ones(2, 3), torch.ones(3, 2)))
    assert_agrees(ours, function, torch.randn(2, 3), torch.randn(3, 2))


def test_other_strides_than_the_examples(read):
    def flat(x):
        return x.contiguous().view(-1) + 1

    def strided(x):
        return x.as_strided([2], [x.stride(0)]) + 1

    transposed = torch.randn(3, 2).t()
    assert_agrees(read(exported(flat, torch.ones(2, 3))), flat, transposed)
    ours = read(exported(strided, torch.ones(2, 3)))
    assert_agrees(ours, strided, torch.randn(2, 3))
    with pytest.raises(relight.Error, match=r"expected strides \[3, 1\]"):
        ours(transposed)


@pytest.mark.parametrize("flat", [True, False], ids=["2.7", "2.8"])
def test_older_layouts(flat):
    net, program = net_and_program()
    parts = serialize(program)
    if flat:
        names = "serialized_exported_program.json", "serialized_state_dict.pt", "serialized_constants.pt"
    else:
        names = "m/models/model.json", "m/data/weights/model.pt", "m/data/constants/model.pt"
    records = dict(zip(names, (parts.exported_program, parts.state_dict, parts.constants), strict=True))
    file = zip_of(records | ({"version": "8.7"} if flat else {"m/archive_format": "pt2"}))
    ours = relight.load(file)
    assert relight.inspect(file).to_dict() == relight.inspect(ours).to_dict()
    assert_agrees(ours, copy.deepcopy(net), torch.randn(3, 3, 5, 5), atol=1e-4, rtol=1e-4)


def nodes_of(program):
    return program["graph_module"]["graph"]["nodes"]


@pytest.mark.parametrize("target", ["torch.ops.mine.fancy.default", "torch.ops.prim.If.default", "os.getpid"])
def test_an_unknown_operator_fails_only_when_it_is_reached(read, target):
    def rename(program):
        next(node for node in nodes_of(program) if "conv2d" in node["target"])["target"] = target

    ours = read(edited(net_file(), rename))
    assert ours.first.bias.shape == (4,)
    with pytest.raises(relight.Error, match=r"unsupported operator: \w+::.*\n.* in stem\.0 at"):
        ours(torch.zeros(2, 3, 5, 5))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda program: program["schema_version"].update(major=9), "schema version is 9"),
        (lambda program: program.pop("graph_module"), "malformed exported program"),
        (lambda program: nodes_of(program).reverse(), "before defining it"),
        (lambda program: program["graph_module"]["graph"]["outputs"].clear(), "describes 1 of 0 outputs"),
        (lambda program: program.update(guards_code=["open('x')"]), "cannot check"),
    ],
)
def test_a_damaged_program_is_refused(edit, message):
    with pytest.raises(relight.Error, match=message):
        relight.load(edited(net_file(), edit))


def test_a_short_weight_is_refused():
    records = {
        name: b"" if name.endswith("weight_0") else data for name, data in records_of(net_file()).items()
    }
    with pytest.raises(relight.Error, match="storage"):
        relight.load(zip_of(records))


def test_an_aotinductor_package_is_refused():
    with pytest.raises(relight.Error, match="AOTInductor package"):
        relight.load(zip_of({"m/archive_format": "pt2", "m/data/aotinductor/model/model.so": ""}))


class DelayLine(nn.Module):
    def __init__(self):
        super().__init__()
        for name in ("newest", "older", "oldest"):
            self.register_buffer(name, torch.rand(2, 2))

    def forward(self, x):
        mixed = self.newest + 2 * self.older + 4 * self.oldest
        self.oldest.copy_(self.older.t())
        self.older.copy_(self.newest)
        self.newest.copy_(x)
        return mixed


def test_old_contents_are_taken_before_buffers_are_written(read):
    model = DelayLine()
    program = torch.export.export(copy.deepcopy(model), (torch.randn(2, 2),))
    ours = read(saved(program.run_decompositions()))
    for _ in range(4):
        assert_agrees(ours, model, torch.randn(2, 2))
