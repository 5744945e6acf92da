import copy
import io
from concurrent.futures import ThreadPoolExecutor
from typing import Final

import numpy as np
import pytest
import torch
from torch import nn

import relight
from support import archive_of, assert_agrees, assert_same


class Streaming(nn.Module):
    size: Final[int] = 3

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 3), nn.Dropout(), nn.BatchNorm1d(3))
        self.register_buffer("total", torch.zeros(2, 3))
        self.gain = 2.0
        self.calls = 0

    def forward(self, x, shift: float = 0.0):
        self.calls += 1
        self.total += self.body(x) * self.gain + shift
        return self.total

    @torch.jit.export
    def first_row(self):
        return self.body[0].weight[0]


@pytest.fixture
def theirs():
    return Streaming().eval()


@pytest.fixture
def ours(load, theirs):
    return load(theirs)


@pytest.fixture
def x():
    return torch.randn(2, 3)


def test_loads_from_a_path_bytes_or_a_file(theirs, x, tmp_path):
    contents = archive_of(theirs, note=b"\xff")
    path = tmp_path / "größe.pt"
    path.write_bytes(contents)
    want = theirs(x)
    for source in (path, str(path), contents, bytearray(contents), io.BytesIO(contents)):
        model = relight.load(source)
        assert_same(model(x), want)
        assert model.extra_files == {"note": b"\xff"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("absent.pt",), "absent.pt"), ((3,), "got int"), ((b"", 0), "at least 1"), ((b"", 1000), "from 1 to")],
)
def test_wrong_loads(arguments, message):
    with pytest.raises(relight.Error, match=message):
        relight.load(*arguments)


@pytest.mark.parametrize(
    ("arguments", "keywords", "cause"),
    [
        ((), {}, "missing argument 'x'"),
        ((np.ones(1), 1, 2), {}, "too many arguments: expected at most 2, got 3"),
        (([1.0],), {}, "argument 'x' must be Tensor, got List[float]"),
        ((np.ones(1),), {"shift": None}, "argument 'shift' must be float, got None"),
        ((np.ones(1),), {"shft": 1}, "unknown argument 'shft'"),
        ((np.ones(1), 1), {"shift": 1}, "argument 'shift' is given twice"),
    ],
)
def test_wrong_arguments(ours, arguments, keywords, cause):
    with pytest.raises(relight.Error) as error:
        ours(*arguments, **keywords)
    first, second = str(error.value).splitlines()
    assert first.startswith(cause)
    assert second.startswith("  in forward(x: Tensor, shift: float = 0")
    assert ours.calls == 0


def test_a_wrong_shape_is_located_and_the_model_goes_on(ours, theirs, x):
    with pytest.raises(relight.Error, match=r"(?s)^linear: .*\[2, 5\].*in body\.0 \(Linear\.forward\)"):
        ours(torch.ones(2, 5))
    assert_agrees(ours, theirs, x)


def test_attributes_and_submodules(ours, theirs, x):
    assert (ours.gain, ours.size, ours.get_attribute("calls")) == (2.0, 3, 0)
    assert [name for name, _ in ours.named_modules()] == [name for name, _ in theirs.named_modules()]
    assert_agrees(ours.body, theirs.body, x)
    assert_agrees(ours.get_submodule("body.0"), theirs.body[0], x)
    assert {"gain", "first_row", "eval"} <= set(dir(ours))
    assert not hasattr(ours, "absent")
    with pytest.raises(relight.Error, match=r"no method 'absent'; it has .*first_row"):
        ours.get_method("absent")


def test_setting_attributes_changes_later_calls(ours, theirs, x):
    assert_agrees(ours, theirs, x)
    weight = torch.randn(3, 3)
    ours.gain = theirs.gain = 3
    ours.get_submodule("body.0").weight = weight
    theirs.body[0].weight.data.copy_(weight)
    weight.zero_()
    assert_agrees(ours, theirs, x)
    assert_same(ours.gain, 3.0)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("calls", 0.5, "must be int, got float"), ("size", 4, "is read-only"), ("absent", 1, "no attribute")],
)
def test_wrong_attributes(ours, name, value, message):
    with pytest.raises(relight.Error, match=message):
        setattr(ours, name, value)


def test_nothing_that_comes_out_is_tied_to_the_model(ours, theirs, x):
    before = ours.total
    result = ours(x)
    want = theirs(x).detach().clone()
    ours.first_row().fill(7)
    ours(x).zero_()
    theirs(x)
    assert not before.flags.writeable and not before.any()
    assert_same(result, want)
    assert_agrees(ours, theirs, x)


def test_train_and_eval(load):
    model = load(Streaming().train())
    assert model.training and model.eval() is model
    assert not any(module.training for _, module in model.named_modules())
    assert model.body.train().training and not model.training


@pytest.mark.parametrize("clone", [relight.Module.clone, copy.deepcopy])
def test_clones_have_their_own_state(ours, theirs, x, clone):
    assert_agrees(ours, theirs, x)
    our_clone, their_clone = clone(ours), copy.deepcopy(theirs)
    for _ in range(2):
        assert_agrees(our_clone, their_clone, x)
    our_clone.load_state_dict({"body.0.bias": torch.ones(3)}, strict=False)
    assert_agrees(ours, theirs, x)
    assert_agrees(ours.body.clone(), theirs.body, x)
    assert (ours.calls, our_clone.calls) == (2, 3)


def test_prepare_leaves_the_state(ours, theirs, x):
    ours.prepare(x, shift=1)
    assert ours.calls == 0
    assert_agrees(ours, theirs, x, 1.0)


def test_state_dict(ours, theirs, x):
    assert_agrees(ours, theirs, x)
    assert_same(ours.state_dict(), dict(theirs.state_dict()))
    other = Streaming().eval()
    ours.load_state_dict(other.state_dict())
    assert_agrees(ours, other, x)
    ours.load_state_dict(ours.state_dict())
    assert_agrees(ours, other, x)


def test_loading_reaches_the_lists_that_hold_a_parameter(load):
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(3, 4)

        def forward(self, x):
            return self.lstm(x)

    model, other, x = load(Recurrent().eval()), Recurrent().eval(), torch.randn(5, 1, 3)
    model(x)
    model.load_state_dict(other.state_dict())
    assert_agrees(model, other, x)


def test_loading_spares_an_argument_that_the_model_kept(define):
    model = define("def forward(self, x):\n    self.last = x", last=np.zeros(2))
    mine = np.ones(2)
    model(mine)
    model.load_state_dict({"last": np.full(2, 5.0)})
    assert (mine.tolist(), model.last.tolist()) == ([1, 1], [5, 5])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"body.2.bias": torch.ones(4)}, r"body.2.bias must be float32\[3\], got float32\[4\]"),
        ({"extra": torch.ones(1)}, "keys that the module lacks: extra"),
        ({"body.2.bias": None}, "lacks body.2.bias"),
        ({"body.2.bias": 1.0}, "must be a tensor, got float"),
    ],
)
def test_a_refused_state_dict_changes_nothing(ours, theirs, change, message):
    state = Streaming().state_dict() | change
    with pytest.raises(relight.Error, match=message):
        ours.load_state_dict({key: value for key, value in state.items() if value is not None})
    assert_same(ours.state_dict(), dict(theirs.state_dict()))


def test_saved_state_is_restored_by_the_models_own_code(load):
    class Restoring(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.arange(3.0)

        @torch.jit.export
        def __getstate__(self):
            return self.table.numel(), self.training

        @torch.jit.export
        def __setstate__(self, state: tuple[int, bool]):
            self.table = torch.arange(state[0]).float()
            self.training = state[1]

        def forward(self, x):
            return x + self.table

    assert_agrees(load(Restoring()), Restoring(), torch.randn(3))


def doubled_input(module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
    return inputs[0] * 2


def test_calling_runs_hooks_and_forward_does_not(load, x):
    theirs = nn.Linear(3, 2)
    theirs.register_forward_pre_hook(doubled_input)
    ours = load(theirs)
    assert_agrees(ours, theirs, x)
    assert_agrees(ours.forward, theirs.forward, x)


def test_properties(load):
    class Timer(nn.Module):
        def __init__(self):
            super().__init__()
            self.seconds = 120.0

        @property
        def minutes(self) -> float:
            return self.seconds / 60

        @minutes.setter
        def minutes(self, value: float):
            self.seconds = value * 60

    model = load(Timer())
    assert model.minutes == 2
    model.minutes = 3
    assert model.seconds == 180


def test_threads_take_turns_and_may_drop_each_others_arrays(define):
    source = "def forward(self, x):\n    self.last = x\n    self.calls += 1\n    return x + 1"
    model = define(source, last=np.zeros(1), calls=0)

    def work(value):
        return model(np.full(50, float(value)))[0], len(model.last)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(400))) == [(value + 1, 50) for value in range(400)]
    assert model.calls == 400


def test_a_call_leads_to_its_callee(define):
    model = define('''
def add(self, x, y):
    """Adds two tensors."""
    return x + y

def forward(self, x, y):
    return self.add(x, y)
''')
    graph = model.get_method("forward").graph
    (call,) = (node for node in graph.nodes() if node.kind == "prim::CallMethod")
    receiver = call.inputs()[0]
    assert (call.attribute("name"), receiver.type.name) == ("add", "__torch__.m")
    assert receiver == graph.inputs()[0] and graph.outputs()[0].node == call
    assert "aten::add(" in str(receiver.type.get_method(call.attribute("name")).graph)
    assert relight.strip_mangling("a.___torch_mangle_123.foo") == "a.foo"
    assert_same(model(torch.ones(1), torch.ones(1)), torch.full([1], 2.0))


def test_inlined_nodes_know_their_instance_and_source(ours):
    def linear_nodes(method):
        return [node for node in method.inlined_graph.nodes() if node.kind == "aten::linear"]

    (node,) = linear_nodes(ours.forward)
    assert node.scope == "body.0" and node.source.startswith(f"{__file__}:")
    (node,) = linear_nodes(ours.body.forward)
    assert node.scope == "body.0" and "linear.py:" in node.source


def test_load_names_a_wrong_argument():
    with pytest.raises(relight.Error, match="threads must be a whole number, got 'cpu'"):
        relight.load(b"", "cpu")
    with pytest.raises(relight.Error, match="binary mode"):
        relight.load(io.StringIO())
