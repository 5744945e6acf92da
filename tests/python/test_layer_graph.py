"""The layer graph: what it holds, and that its JSON gives PyTorch's results on calls it has not seen."""

import json
import os
import shutil
from pathlib import Path
from typing import List, NamedTuple, Optional

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

import relight
from support import archive_of, assert_same, scripted

SAMPLE = Path(__file__).parent / "samples" / "layer_graph_v1.json"
R = torch.randn


@pytest.fixture
def export(tmp_path):
    def export_module(module, *examples, **options):
        path = tmp_path / "out.json"
        relight.export(relight.load(archive_of(module)).eval(), path, examples=list(examples), **options)
        return path

    return export_module


def assert_runs_alike(path, module, calls, optimize):
    ours = relight.load(path, optimize=optimize)
    for args in calls:
        with torch.no_grad(), torch.jit.optimized_execution(False):
            assert_same(ours(*args), module(*args), atol=1e-5, rtol=1e-4)


def method(body):
    return scripted("def forward(self, x, y):\n" + "".join(f"    {line}\n" for line in body.split("\n")))


PROGRAMS = {
    "branch on values": "return x.relu() if bool(x.sum() > y.sum()) else x * 2",
    "branch on a size": "return x + 1 if x.size(0) > 3 else x - 1",
    "broadcast": "return x + y[:1], x[:, None] * y[None]",
    "short slices": "a = x[-3:]\nreturn a, a.size(0), x[2:].sum(), x[::2].flatten()",
    "write through views": (
        "b = x * 2\nb.view(-1, 2).t()[1].add_(1.0)\nb[:, 1:3] = 0.5\nb.diagonal().zero_()\nreturn b"
    ),
    "write in a branch": "b = x.clone()\nv = b[0]\nif bool(y[0, 0] > 0):\n    b.mul_(3.0)\nreturn v",
    "write in a loop": "b = torch.zeros_like(x)\nfor i in range(x.size(0)):\n    b[i] = x[i] * i\nreturn b",
    "growing list": (
        "o = [x[0]]\nfor i in range(y.size(0)):\n    o.append(o[-1] + y[i])\nreturn torch.stack(o), len(o)"
    ),
    "while": "n = 0\nwhile float(x.abs().max()) > 0.01:\n    x = x / 2\n    n += 1\nreturn x, n",
    "exits": (
        "t = x[0]\nfor i in range(y.size(0)):\n    k = float(y[i, 0])\n    if k < -0.5:\n        continue\n"
        "    if k > 1.0:\n        return -t\n    t = t + y[i]\n    if k > 0.5:\n        break\nreturn t"
    ),
    "masks": "a = x[x > 0]\nreturn a, a.numel(), (y > 0).nonzero(), torch.sort(a)[0]",
    "optional": (
        "o: Optional[Tensor] = None\nif bool(x[0, 0] > 0):\n    o = x\nreturn x * 0 if o is None else o + 1"
    ),
    "split": "return torch.cat(x.split(2), 0), x.chunk(2, 1)[1]",
    "numbers": (
        "return x / x.size(0) ** 0.5, torch.arange(y.size(0) // 2), max(x.size(0), 3), x.size(0) % 3 == 1"
    ),
    "constants": (
        "return x.clamp(max=float('inf')), x.masked_fill(x > 0, float('nan')), x.long() + 9007199254740993"
    ),
    "structure": "return {'a': [x, y], 'b': [y.t()]}, (None, 'text', 2.5)",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_holds_for_unseen_sizes_and_values(name, export, optimize):
    module = method(PROGRAMS[name])
    path = export(module, (R(1, 4), R(2, 4)), (R(2, 4), R(1, 4)))
    calls = [(R(rows, 4), R(others, 4)) for rows in (1, 2, 3, 5, 8) for others in (1, 4, 7)]
    assert_runs_alike(path, module, calls, optimize)
    assert json.loads(path.read_text())["notes"] == []


def test_a_gradient_becomes_nodes(export, optimize):
    module = method(
        "p = x.detach().requires_grad_(True)\n"
        "slope = torch.autograd.grad([((p[:, None] - p[None]) * y + 1).sin().sum()], [p])[0]\n"
        "assert slope is not None\nreturn slope"
    )
    loaded = relight.load(export(module, (R(1, 4), R(4)), (R(2, 4), R(4))), optimize=optimize)
    x, y = R(5, 4), R(4)
    assert_same(loaded(x, y), module(x, y))


class Streaming(nn.Module):
    last: Optional[Tensor]

    def __init__(self):
        super().__init__()
        self.tail = torch.zeros(0)
        self.register_buffer("total", torch.zeros(2))
        self.last = None
        self.calls = 0

    def forward(self, x):
        if not len(self.tail) or self.tail.size(0) != x.size(0):
            self.tail = torch.zeros(x.size(0), 1)
        joined = torch.cat([self.tail, x], 1)
        self.tail = joined[:, -1:]
        self.total += x.sum(0)
        self.calls += 1
        last = self.last
        self.last = x.mean(0)
        return joined * self.calls, self.total + (0.0 if last is None else float(last.sum()))


def test_state_carries_over(export, optimize):
    module = torch.jit.script(Streaming())
    path = export(module, (R(1, 2),), (R(3, 2),))
    paths = {state["path"] for state in json.loads(path.read_text())["states"]}
    assert paths == {"tail", "total", "calls", "last", "last@set"}
    assert_runs_alike(path, module, [(R(rows, 2),) for rows in (2, 2, 5, 5, 1)], optimize)


class Scores(NamedTuple):
    raw: Tensor
    scaled: Tensor


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(inplace=True))
        self.head, self.tied = nn.Linear(3, 3), nn.Linear(3, 3)
        self.tied.weight = self.head.weight

    def forward(self, x, gain: float, flags: List[int]):
        raw = self.tied(self.head(self.stem(x).mean([2, 3])))
        return Scores(raw, raw * gain * flags[0])


def test_describes_layers(export, optimize):
    module = torch.jit.script(Net().eval())
    path = export(
        module, (R(1, 2, 5, 5), 0.5, [2]), (R(1, 2, 6, 5), 2.0, [2]), dynamic_dims={"x": {0: "batch"}}
    )
    graph = json.loads(path.read_text())
    nodes = {node["name"]: node for node in graph["nodes"]}
    values = {value["name"]: value for value in graph["values"]}
    convolution = nodes["stem.0/conv2d"]
    assert (convolution["type"], convolution["scope"]) == ("aten::conv2d", "stem.0")
    assert convolution["weights"] == {"weight": "stem.0.weight", "bias": "stem.0.bias"}
    assert convolution["attributes"]["stride"] == {"ints": [1, 1]}
    assert nodes["tied/linear"]["weights"]["weight"] == "head.weight"
    assert values["stem.2/relu:0"]["shape"] == ["batch", 3, "x_2 - 2", 3]
    layouts = [values[name]["layout"] for name in ("x", "stem.2/relu:0", "stem.0.weight", "head.weight")]
    assert layouts == ["NCHW", "NCHW", "OIHW", "OI"]
    assert graph["notes"] == ["argument flags.0 is fixed at 2"]
    weights = load_file(path.with_suffix(".graph.safetensors"))
    assert_same(weights["stem.1.running_var"], module.state_dict()["stem.1.running_var"])

    assert_runs_alike(path, module, [(R(4, 2, 9, 5), -1.0, [2])], optimize)
    loaded = relight.load(path)
    assert loaded(R(1, 2, 5, 5), 1.0, [2])._fields == ("raw", "scaled")
    assert "stem.0" in {node.scope for node in loaded.get_method("forward").inlined_graph.nodes()}
    with pytest.raises(relight.Error, match=r"x must have shape \[\*, 2, \*, 5\]"):
        loaded(R(1, 2, 5, 6), 1.0, [2])
    with pytest.raises(relight.Error, match=r"flags\.0 must be 2"):
        loaded(R(1, 2, 5, 5), 1.0, [3])


def test_layout_can_be_set(export):
    path = export(method("return x.permute(0, 2, 1) + y"), (R(2, 3, 4), R(1)), layouts={"x": "NWC"})
    assert json.loads(path.read_text())["values"][-1]["layout"] == "NCW"


@pytest.mark.parametrize("body", ["return x.squeeze(0)", "return x[0] if x.size(0) == 1 else x"])
def test_an_assumption_is_told_and_enforced(body, export):
    path = export(method(body), (R(2, 4), R(1)), (R(3, 4), R(1)))
    assert "the export assumes" in json.loads(path.read_text())["notes"][0]
    assert relight.load(path)(R(5, 4), R(1)).shape == (5, 4)
    with pytest.raises(relight.Error, match="the export assumes"):
        relight.load(path)(R(1, 4), R(1))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            "if bool(y.sum() > 1e9):\n    x = x[0]\nreturn x",
            "number of dimensions depends on a branch on tensors",
        ),
        ("return x.squeeze()", "size 1 in some calls only"),
        ("b = x * 2\nc = b if bool(y.sum() > 0) else x * 3\nc.add_(1)\nreturn b", "may also change a tensor"),
    ],
)
def test_refuses_what_it_cannot_express(body, cause, export, tmp_path):
    with pytest.raises(relight.Error, match=f"(?s){cause}.*\n  at "):
        export(method(body), (R(1, 4), R(1)), (R(3, 4), R(1)))
    assert os.listdir(tmp_path) == []


def test_never_overwrites_its_input(export, tmp_path):
    path = export(method("return x + y"), (R(2), R(2)))
    os.link(path, tmp_path / "link.json")
    for name in ("out.json", "link.json"):
        with pytest.raises(relight.Error, match="overwrite the input"):
            relight.export(relight.load(path), tmp_path / name, examples=[(R(2), R(2))])


@pytest.fixture
def sample(tmp_path):
    shutil.copy(SAMPLE.with_suffix(".graph.safetensors"), tmp_path)
    return Path(shutil.copy(SAMPLE, tmp_path))


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_reads_version_1(mark, sample, optimize):
    sample.write_bytes(mark + sample.read_bytes())
    module = relight.load(sample, optimize=optimize)
    assert module(torch.tensor([[1.0, 1.0]])).tolist() == [[3.5]]
    assert module(torch.tensor([[-1.0, -1.0], [1.0, 0.0]])).tolist() == [[5.0], [-3.0]]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "version is 2"),
        ('"fingerprint":"', '"fingerprint":"0', "another export"),
        ('"file":"', '"file":"../', "must lie beside it"),
        ('"file":"', '"file":"gone', "cannot read the weights"),
        ('"input":"x"', '"input":"if:0"', "used where it is not defined"),
        ("aten::linear", "aten::nothing", "needs the operator"),
        ('"result"', '"result', "malformed layer graph"),
    ],
)
def test_refuses_a_damaged_graph(old, new, cause, sample):
    assert old in sample.read_text()
    sample.write_text(sample.read_text().replace(old, new))
    with pytest.raises(relight.Error, match=cause):
        relight.load(sample)


def test_refuses_weights_that_do_not_fit(sample):
    path = sample.with_suffix(".graph.safetensors")
    save_file({name: tensor.clone() for name, tensor in load_file(path).items()} | {"fc.bias": R(2)}, path)
    with pytest.raises(relight.Error, match=r"fc\.bias. must be float32\[1\], got float32\[2\]"):
        relight.load(sample)
