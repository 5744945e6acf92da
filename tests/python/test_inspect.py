"""relight.inspect and run-time errors, against what PyTorch says of the same modules."""

import inspect
import io

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import relight
from explained import HOSTILE_NAMES, Net, Unit, hostile, image, saved
from support import archive_of, rewritten

WAYS = ["script", "trace", "export"]


def facts(model, *args):
    return relight.inspect(model, *args).to_dict()


@pytest.mark.parametrize("how", WAYS)
def test_the_tree_is_named_modules_and_needs_no_weights(how):
    net = Net().eval()
    net.down[0].fc.weight = net.up[0].fc.weight
    archive = bytearray(saved(net, how, image()))
    archive[archive.index(net.up[1].fc.weight.detach().numpy().tobytes())] ^= 1
    with pytest.raises(relight.Error, match="damaged"):
        relight.load(archive)
    want = [(path, sum(p.numel() for p in module.parameters())) for path, module in net.named_modules()]
    modules = facts(archive)["modules"]
    assert [(module["path"], module["parameters"]) for module in modules] == want
    assert [module["class"] for module in modules[2:4]] == ["Unit", "Conv2d"]


@pytest.mark.parametrize("how", WAYS)
def test_inputs_add_the_shapes_that_hooks_see(how, optimize):
    net, x, want = Net().eval(), image(), {}
    model = relight.load(saved(net, how, x), optimize=optimize)
    for path, module in net.named_modules():
        module.register_forward_hook(lambda _, __, y, path=path: want.update({path: list(y.shape)}))
    with FlopCounterMode(display=False) as counter:
        net(x)
    modules = {module["path"]: module for module in facts(model, x)["modules"]}
    assert {path: module["outputs"][0][0]["shape"] for path, module in modules.items()} == want
    assert modules["up.1.conv"]["activation_bytes"] == x.nbytes
    assert modules["up.1.conv"]["flops"] == sum(counter.get_flop_counts()["Net.up.1.conv"].values())


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        for name in ("viewed", "listed", "looped", "read", "trained"):
            self.register_buffer(name, torch.zeros(3))
        self.history = [0]
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        self.history.append(self.calls)
        self.viewed[1:].add_(1)
        parts = [self.listed]
        parts.append(x)
        parts[0].mul_(2)
        [self.read].append(x)
        (self.read + 1).relu_()
        first, _second = (x, self.read)
        first.neg_()
        for _ in range(self.calls):
            x.zero_()
            x = self.looped
        if self.training:
            self.trained.add_(1)
        return x

    @torch.jit.export
    def reset(self):
        self.read = torch.zeros(3)


def test_state_is_what_calls_set_or_write():
    state = facts(archive_of(nn.Sequential(Counter(), nn.BatchNorm1d(3))))["state"]
    assert {(s["attribute"], s["in_place"], s["method"]) for s in state if not s["only_in_training"]} == {
        ("0.calls", False, "forward"),
        ("0.history", True, "forward"),
        ("0.viewed", True, "forward"),
        ("0.listed", True, "forward"),
        ("0.looped", True, "forward"),
        ("0.read", False, "0.reset"),
    }
    assert {s["attribute"] for s in state if s["only_in_training"]} == {
        "0.trained",
        "1.num_batches_tracked",
        "1.running_mean",
        "1.running_var",
    }


class Baked(nn.Module):
    def forward(self, x):
        return x.view(len(x), -1) + torch.ones(1, device=x.device) + x.reshape(x.size(0), -1)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_trace_bakes_in_devices_and_shapes():
    model, line = nn.Sequential(Baked()), f"{__file__}:{inspect.getsourcelines(Baked.forward)[1] + 1}:0"
    traced = facts(
        rewritten(saved(model, "trace", image()), lambda _, code: code.replace(b'"cpu"', b'"mps"'))
    )
    assert traced["shapes"] == [{"shape": "[2, -1]", "used_by": "aten::view", "scope": "0", "source": line}]
    assert traced["devices"] == [{"device": "mps", "used_by": "aten::ones", "scope": "0", "source": line}]
    scripted = facts(archive_of(model))
    assert scripted["shapes"] == scripted["devices"] == []
    exported = facts(saved(model, "export", image()))
    assert (exported["shapes"][0]["shape"], exported["devices"][0]["scope"]) == ("[2, 3, 4, 4]", "0")


class Stubborn(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.ones(5)

    def forward(self, x):
        return x.sin().cos() + x.tan()

    @torch.jit.export
    def other(self, x):
        return x.exp()

    @torch.jit.export
    def __getstate__(self):
        return self.weight, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[torch.Tensor, bool]):
        self.training = state[1]
        self.weight = state[0].tanh()


def test_a_model_that_cannot_load_is_still_explained():
    def spoil(name, code):
        if not name.endswith(".py"):
            return code
        for operator in (b"sin", b"tan", b"tanh"):
            code = code.replace(b"torch.%s(" % operator, b"ops.mine.%s(" % operator)
        return code.replace(b"torch.exp(x)", b"torch.exp(y)")

    archive = rewritten(archive_of(nn.Sequential(Stubborn()), **{"notes.txt": "abc"}), spoil)
    with pytest.raises(relight.Error, match="mine::tanh"):
        relight.load(archive)
    found = relight.inspect(archive)
    data = found.to_dict()
    assert [(u["operator"], u["scope"]) for u in data["unsupported"]] == [
        (f"mine::{name}", "0") for name in ("sin", "tan", "tanh")
    ]
    assert [error["method"] for error in data["errors"]] == ["0.other"]
    assert data["extra_files"] == [{"name": "notes.txt", "bytes": 3}]
    assert data["modules"][0]["bytes"] == 20
    assert data["methods"][0] == {"name": "forward", "signature": "forward(input: Tensor) -> Tensor"}
    assert found.code("0.other").startswith("def other(self") and found.code("0.other").endswith(
        "  return torch.exp(y)\n"
    )
    with pytest.raises(relight.Error, match="no method 'nothing'; it has"):
        found.code("0.nothing")


def test_code_is_the_definition_alone(define):
    first, second = (
        "def a(self, x):\n    if x.dim() > 0:\n        x = -x\n    return x\n",
        "def b(self):\n    return 1\n",
    )
    found = relight.inspect(define(first + "\n" + second))
    assert (found.code("a"), found.code("b")) == (first, second)


@pytest.mark.filterwarnings("ignore:Lite Interpreter")
@pytest.mark.parametrize("how", ["script", "trace"])
def test_a_frozen_file_uses_its_call_stacks_or_says_that_it_has_none(how):
    frozen = torch.jit.freeze(torch.jit.load(io.BytesIO(saved(Net().eval(), how, image()))))
    assert "kept no call stacks" in str(relight.inspect(archive_of(frozen)))
    lite = frozen._save_to_buffer_for_lite_interpreter(_save_mobile_debug_info=True)
    nodes = relight.load(lite).get_method("forward").inlined_graph.nodes()
    units = ["up.0", "up.1", "down.0"]
    assert [node.scope for node in nodes if node.kind == "aten::linear"] == [f"{unit}.fc" for unit in units]
    assert [node.scope for node in nodes if "conv" in node.kind] == [f"{unit}.conv" for unit in units]
    assert [module["path"] for module in facts(lite)["modules"][:5]] == [
        "",
        "up",
        "up.0",
        "up.0.conv",
        "up.0.fc",
    ]
    damaged = rewritten(lite, lambda name, contents: contents[:40] if "callstack" in name else contents)
    assert relight.load(damaged)(image()).shape == (2, 4, 4)


def test_names_stay_text():
    model = relight.load(hostile())
    found = relight.inspect(model, torch.ones(1, 2))
    assert [module["path"] for module in found.to_dict()["modules"][1:]] == HOSTILE_NAMES
    assert "two\\nlines" in str(found) and "größe模型" in str(found) and "\x1b" not in str(found)


@pytest.mark.parametrize("how", ["script", "trace"])
def test_an_error_has_its_parts(how, optimize):
    model = relight.load(saved(Net().eval(), how, image()), optimize=optimize)
    model(image())
    with pytest.raises(relight.Error) as raised:
        model(torch.ones(2, 3, 4, 5))
    error = raised.value
    assert (error.operator, error.scope) == ("aten::linear", "up.0.fc")
    assert error.shapes == [(2, 3, 4, 5), (4, 4), (4,)]
    code = Unit.forward.__code__
    assert error.source.startswith(f"{code.co_filename}:{code.co_firstlineno + 1}:")
    assert str(error).split("\n") == [
        f"linear: {error.cause}",
        "  in up.0.fc (Linear.forward)",
        f"  at {error.source}   {error.source_line}",
    ]


def test_an_error_keeps_to_six_lines(define):
    model = define(f"""
        def forward(self, parts: List[Tensor], message: str):
            assert len(parts) > 0, message  # {"long " * 500}
            return torch.cat(parts, 7)
    """)
    message = "\x1b[2J" + "line\n" * 50
    with pytest.raises(relight.Error) as raised:
        model([], message)
    assert len(str(raised.value).split("\n")) <= 6 and len(str(raised.value)) < 300
    assert "\x1b" not in str(raised.value) and message in raised.value.cause
    with pytest.raises(relight.Error, match=r"\[2\].*") as raised:
        model([torch.ones(2)] * 1000, "")
    assert len(raised.value.shapes) == 1000 and len(str(raised.value)) < 300


def test_other_errors_have_no_parts():
    with pytest.raises(relight.Error) as raised:
        relight.inspect(b"no model")
    assert raised.value.scope is None and raised.value.shapes is None
