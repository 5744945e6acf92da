"""The layer graph: what it holds, and that its JSON gives PyTorch's results on calls it has not seen."""

import io
import json
import os
from typing import Dict, List, NamedTuple, Optional

import pytest
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

import relight
from support import archive_of, assert_same, scripted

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
    "einsum": (
        "return torch.einsum('ik,jk->ij', x, y), torch.einsum('ik,jk->', x, y),"
        " torch.einsum('ik,ik->k', x, y[:1])"
    ),
    "einsum that may broadcast": "return torch.einsum('ik,ik->k', x, x[: 1 if y.size(0) > 3 else x.size(0)])",
    "composites": (
        "return torch.fft.rfft(x).abs(), torch.sort(y, 0)[0], torch.linalg.inv(x.t() @ x + torch.eye(4))"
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


class Remembering(nn.Module):
    rows: Optional[int]
    gain: Optional[float]
    last: Optional[Tensor]

    def __init__(self):
        super().__init__()
        self.rows, self.gain, self.last = None, None, None

    def forward(self, x, gain: float):
        rows, before, last = self.rows, self.gain, self.last
        self.rows, self.gain, self.last = x.size(0), gain, x
        if rows is not None and before is not None and last is not None:
            return x * rows + before + last.size(0)
        return x


def test_state_remembers_an_earlier_call(export, optimize):
    module = torch.jit.script(Remembering())
    path = export(module, (R(2, 2), 0.5), (R(2, 2), 0.5), (R(2, 2), 3.0), dynamic_dims={"x": {0: "batch"}})
    assert_runs_alike(path, module, [(R(rows, 2), rows / 2) for rows in (3, 5, 1)], optimize)


class Defaulted(nn.Module):
    def forward(
        self,
        x,
        scale: float = 2.0,
        bias: Tensor = torch.ones(1),
        dim: int = 0,
        mask: Optional[Tensor] = None,
    ):
        return (x * scale + bias).sum(dim) + (0.0 if mask is None else float(mask.sum()))


def test_defaults_stay_the_models(export, optimize):
    module, x = torch.jit.script(Defaulted()), R(2, 3)
    assert_runs_alike(export(module, (x,), (x, 3.0)), module, [(x,), (x, 5.0, R(1))], optimize)
    with pytest.raises(relight.Error, match=r"scale must be 0\.5"):
        relight.load(export(module, (x, 0.5)))(x)
    with pytest.raises(relight.Error, match="missing argument 'mask'"):
        relight.load(export(module, {"x": x, "mask": x}))(x)


class Containers(nn.Module):
    def forward(self, parts: Dict[str, Tensor], extras: List[Optional[Tensor]]):
        total = torch.cat(list(parts.values()))
        for extra in extras:
            total = total if extra is None else total + extra
        return total


def test_containers_must_be_like_the_examples(export, optimize):
    module, x, y = torch.jit.script(Containers()), R(1), R(1)
    path = export(module, ({"a": x, "b": y}, [x, None]))
    assert_runs_alike(path, module, [({"a": y, "b": x}, [y, None])], optimize)
    for parts, extras, cause in [
        ({"b": y, "a": x}, [x, None], r"keys \[a, b\] in that order"),
        ({"a": x, "b": y}, [x, y], r"extras\.1 must be None"),
        ({"a": x, "b": y}, [x], "extras must have 2 items"),
    ]:
        with pytest.raises(relight.Error, match=cause):
            relight.load(path, optimize=optimize)(parts, extras)


def test_a_plugin_is_a_node(tmp_path):
    signature = "layers::shift(Tensor x, *, float by=0.5) -> Tensor"
    relight.register_operator(signature, lambda x, by: x + by, rule=lambda x, by: (x.shape, x.dtype))
    module, path, x = relight.Module("m"), tmp_path / "out.json", R(5)
    module.define("def forward(self, x):\n    return torch.ops.layers.shift(x, by=0.1)\n")
    relight.export(module, path, [(R(2),), (R(3),)])
    [node] = json.loads(path.read_text())["nodes"]
    assert (node["type"], node["attributes"]) == ("layers::shift", {"by": {"float": 0.1}})
    assert_same(relight.load(path)(x), x + 0.1)
    path.write_text(path.read_text().replace("layers::", "absent::"))
    with pytest.raises(relight.Error, match=r"needs the plugin operator 'absent::shift'.*by: float"):
        relight.load(path)


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 2)

    def forward(self, x, *, mask):
        return {"y": self.fc(x) * mask}


@pytest.mark.parametrize("extension", ["json", "py", "onnx"])
def test_exported_program_with_keywords(extension, tmp_path):
    module, buffer, rows = Masked(), io.BytesIO(), {0: torch.export.Dim("rows")}
    shapes = {"x": rows, "mask": rows}
    torch.export.save(
        torch.export.export(module, (R(2, 4),), {"mask": R(2, 1)}, dynamic_shapes=shapes), buffer
    )
    examples = [{"x": R(count, 4), "mask": R(count, 1)} for count in (2, 3)]
    path, x, mask = tmp_path / f"out.{extension}", R(6, 4), R(6, 1)
    assert relight.export(relight.load(buffer.getvalue()), path, examples).checked
    if extension == "json":
        assert_same(relight.load(path)(x, mask=mask), module(x, mask=mask))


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


def test_layout_passes_through_activations_and_blocks(export):
    body = (
        "x = torch.ops.aten.hardswish(x)\nfor i in range(int(y)):\n    x = x.sin() if y > i else x\nreturn x"
    )
    graph = json.loads(export(method(body), (R(2, 3, 4), torch.tensor(2)), layouts={"x": "NWC"}).read_text())
    assert graph["nodes"][0]["type"] == "aten::hardswish"
    assert {value.get("layout") for value in graph["values"] if value.get("shape")} == {"NWC"}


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
        (
            "p = x.detach().requires_grad_(True)\n"
            "return torch.autograd.grad([torch.linalg.inv(p.t() @ p + torch.eye(4)).sum()], [p])",
            "no operator for this step",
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
