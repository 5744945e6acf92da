"""relight.capture, against the same code run as plain Python."""

import contextvars
import copy
import dataclasses
import enum
import gc
import sys
import threading
import traceback
import types
import warnings
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import capture_programs
import relight
from relight import lazy
from relight._capture.backend import compile_graph
from support import run_python

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="capture needs Python 3.11")


@pytest.fixture(autouse=True)
def no_grad():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def counts(captured):
    """How many graphs and breaks it has."""
    words = captured.explain().split()
    return int(words[0]), int(words[2])


def small_net():
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(36, 5)]
    return nn.Sequential(*layers).eval()


def images(batch=2):
    return torch.randn(batch, 3, 5, 5)


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_generated_programs_behave_as_in_python(first):
    graphs = sum(capture_programs.check(seed, torch.tensor) for seed in range(first, first + 20))
    assert graphs > 20


def test_generated_programs_on_lazy_arrays():
    assert sum(capture_programs.check(seed, lazy.array) for seed in range(100, 120)) > 20


LAZY_EXPRESSIONS = [
    "x + x, 2 - x, x * i, 1 / (1 + x.exp()), x // 0.3, 2**x, i % 2, i << 1, x > 0, (i == 2) | (x < 0)",
    "x.T.reshape(-1), x[:, ::-1].flatten(), x[..., None], x[:, i[0]], x @ x.T, lazy.stack([x, x * 2])",
    "x.astype('float64'), i.mean(), x.std(0), x.prod((0, 1)), x.max(1, keepdims=True), x.stop_grad() * x",
    "lazy.zeros(3), lazy.arange(3)",
    "lazy.ones(3), lazy.full(3, 2.0) * x",
]


@pytest.mark.parametrize("expression", LAZY_EXPRESSIONS)
def test_lazy_expressions_are_one_graph(expression):
    function = eval(f"lambda x, i: ({expression})")
    x, i = lazy.array(torch.randn(2, 3)), lazy.array([[1, 2, 0], [2, 2, 1]])
    for got, want in zip(relight.capture(function, fullgraph=True)(x, i), function(x, i), strict=True):
        assert type(got) is lazy.Array
        assert_close(got.numpy().copy(), want.numpy().copy())
        if want.dtype.kind == "f":
            assert_close(lazy.grad(got, x).tolist(), lazy.grad(want, x).tolist(), rtol=1e-5, atol=1e-6)


def test_a_lazy_array_has_no_strides_to_see():
    def function(x):
        return x.T.is_contiguous(), x.T.stride(0), x[1].storage_offset()

    assert relight.capture(function)(lazy.zeros((2, 3))) == (True, 2, 0)


def test_lazy_arrays_keep_their_gradients_and_writes():
    def function(x, total):
        total += (x * x).sum()
        y = x.relu()
        y[0] = 5
        return y[1:] * 3

    x, total = lazy.array([1.0, 2.0]), lazy.array(1.0)
    y = relight.capture(function, fullgraph=True)(x, total)
    assert (y.tolist(), total.item()) == ([6], 6)
    assert lazy.grad(y.sum() + total, x).tolist() == [2, 7]


EXPRESSIONS = [
    "x[1], x[:, -1], x[..., None, ::2], x[[2, 0]], x[i], x[:, i], x[i, i], x[0, i], x[...]",
    "2 - x, 2 / x, x**2, 2**x, x // 0.3, x % 0.3, -x, abs(x), x @ x.T, (x > 0) & ~(x > 1), i << 1",
    "x.to(torch.float64), x.long(), x.to('cpu'), x.to(i), x.type_as(i), "
    "x.to(device=x.device, dtype=torch.half)",
    "x.max(1), x.max(dim=0).indices, torch.sort(x).values, x.sum(axis=0, keepdims=True), "
    "x.std(0), x.std(False)",
    "x.view(-1, 2), x.permute(1, 0), x.split([1, 2]), x.chunk(2, 1), x.unflatten(1, (2, 2)), list(x), len(x)",
    "torch.zeros(2, 3), x.new_ones(x.shape), torch.tensor([[1, 2.5]]), torch.arange(3) / 2, "
    "x.new_tensor([1])",
    "x.where(x > 0, -x), torch.where(x > 0, x, 0.0), x.clamp(min=torch.finfo(x.dtype).eps), "
    "x.masked_fill(x > 0, 1)",
    "F.softmax(x, -1), F.pad(x, (1, 2)), F.interpolate(x[None], scale_factor=2.0), "
    "torch.einsum('ab,cb', x, x)",
    "torch.cat([x, x]), torch.stack((x, x), dim=-1), torch.ops.aten.add.Tensor(x, x), torch.linalg.norm(x)",
    "x.shape[1:] + (1,), x.size(0), x.ndim, x.numel(), x.stride(), x.t().is_contiguous(), "
    "x.is_floating_point()",
    "torch.tensor([]), torch.tensor((), dtype=torch.bool), i.new_tensor([]), x.type(torch.int32), "
    "i.type(dtype=x.dtype)",
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_tensor_expressions_are_one_graph(expression):
    function = eval(f"lambda x, i: ({expression})")
    args = torch.randn(3, 4), torch.tensor([2, 0])
    got, want = relight.capture(function, fullgraph=True)(*args), function(*args)
    assert [type(each) for each in got] == [type(each) for each in want]
    assert_close(got, want)


def test_writes_reach_arguments_and_views_share_memory():
    def function(x, i):
        x[0] = 1
        x[:, 1] += x[:, 2]
        x[i, i] = -x[0, :2]
        x[x > 0.5] = 3
        y = x * 2
        return x, x[1], y, y.t()

    x, i = torch.randn(3, 4), torch.tensor([2, 0])
    want = function(x.clone(), i)
    same, row, y, transposed = got = relight.capture(function, fullgraph=True)(x, i)
    assert_close(got, want)
    assert same is x and row._base is x and transposed._base is y and x._version > 0


def test_arguments_that_alias_are_told_apart():
    def function(a, b, first, second):
        a.add_(1)
        first.append(1)
        return b * len(second)

    captured = relight.capture(function, fullgraph=True)
    for pick in [(0, 1), (0, 0), (0, 1), (0, 2)]:
        results = []
        for run in (function, captured):
            x, items = torch.ones(2), [0]
            tensors, lists = [x, torch.ones(2), x[:]], [items, [0], items]
            results.append(run(*(tensors[k] for k in pick), *(lists[k] for k in pick)))
        assert_close(*results)


def test_an_error_in_a_graph_is_pythons_and_writes_happen_once():
    def function(x, index, log):
        x += 1
        log.append("before")
        try:
            x[index]
        except IndexError as error:
            return str(error)

    captured = relight.capture(function)
    x, log = torch.zeros(2), []
    assert captured(x, torch.tensor([1]), log) is None
    assert captured(x, torch.tensor([5]), log) == function(torch.zeros(2), torch.tensor([5]), [])
    assert x.tolist() == [2, 2] and log == ["before"] * 2


def branching(x):
    y = x * 2
    if y.sum() > 0:
        y = y + 1
    return y.relu()


def test_a_break_is_explained_and_capture_resumes():
    captured = relight.capture(branching)
    for x in (torch.ones(2), -torch.ones(2)):
        assert_close(captured(x), branching(x))
    report = captured.explain()
    assert counts(captured) == (3, 1)
    assert "x: float32[2]" in report and "x is float32[2]" in report
    assert "a branch depends on a tensor's elements" in report
    assert f"test_capture.py:{branching.__code__.co_firstlineno + 2}   if y.sum() > 0:" in report


def test_fullgraph_refuses_a_break_before_any_effect(capsys):
    def function(x):
        x += 1
        print("hello")

    x = torch.zeros(1)
    with pytest.raises(relight.Error, match=r"it calls print.*\n  at .*test_capture.py:\d+   print"):
        relight.capture(function, fullgraph=True)(x)
    assert x.item() == 0 and not capsys.readouterr().out


def test_fullgraph_lets_the_programs_own_exception_through():
    def function(x):
        raise KeyError(x.dim())

    with pytest.raises(KeyError, match="1") as caught:
        relight.capture(function, fullgraph=True)(torch.ones(1))
    assert traceback.extract_tb(caught.tb)[-1].line == "raise KeyError(x.dim())"


def test_no_graph_is_made_without_tensor_work():
    captured = relight.capture(lambda x, n: (x, [n + x.dim()]), fullgraph=True)
    assert captured(torch.ones(1), 2)[1] == [3]
    assert counts(captured) == (0, 0)


def test_functions_that_look_at_their_frame():
    def peek(x):
        y = x + 1
        return eval("y * 2"), sorted(locals())

    got = relight.capture(lambda x: peek(x * 3))(torch.ones(1))
    assert got[0].item() == 8 and got[1] == ["x", "y"]


class Mode(enum.Enum):
    ADD = 1
    SCALE = 2


@dataclasses.dataclass(slots=True)
class Settings:
    mode: Mode
    amount: float = 2.0


scale = contextvars.ContextVar("scale", default=1.0)


def test_enums_slots_context_variables_and_grad_mode():
    @torch.no_grad()
    def function(x, settings):
        token = scale.set(settings.amount)
        try:
            settings.amount += 1
            y = {Mode.ADD: x.add, Mode.SCALE: x.mul}[settings.mode](scale.get())
        finally:
            scale.reset(token)
        return y * scale.get(), Settings(Mode.ADD)

    captured = relight.capture(function, fullgraph=True)
    for mode in Mode:
        ours, theirs, x = Settings(mode), Settings(mode), torch.ones(2, requires_grad=True)
        with torch.enable_grad():
            got, want = captured(x, ours), function(x, theirs)
            assert torch.is_grad_enabled() and not got[0].requires_grad
        assert_close(got[0], want[0])
        assert (got[1], ours) == (want[1], theirs)


CHANGES = {
    "data": lambda net: net[0].weight.data.mul_(2),
    "small data": lambda net: net[1].running_var.data.add_(1),
    "new data": lambda net: setattr(net[4].bias, "data", torch.randn(5)),
    "parameter": lambda net: setattr(net[4], "weight", nn.Parameter(torch.randn(5, 36))),
    "state dict": lambda net: net.load_state_dict(small_net().state_dict()),
    "flag": lambda net: setattr(net[1], "eps", 0.5),
    "mode": lambda net: net.train(),
    "hook": lambda net: net[0].register_forward_hook(lambda module, args, result: result + 1),
    "submodule": lambda net: net.__setitem__(2, nn.Tanh()),
    "appended": lambda net: net.append(nn.Sigmoid()),
    "method": lambda net: setattr(net[2], "forward", torch.sin),
}


@pytest.mark.parametrize("change", CHANGES)
def test_nothing_is_served_stale(change):
    net, x = small_net(), images()
    captured = relight.capture(net, fullgraph=True)
    before = captured(x)
    for _ in range(4):
        CHANGES[change](net)
        assert_close(captured(x), net(x), rtol=1e-4, atol=1e-4)
    assert not torch.allclose(before, net(x))


def test_frozen_models_follow_shapes_and_run_no_pytorch_kernel():
    net = small_net()
    captured = relight.capture(net, fullgraph=True, freeze=True)
    for x in (images(1), images(3), images(1)):
        with torch.profiler.profile() as profile:
            got = captured(x)
        assert "aten::convolution" not in {event.name for event in profile.events()}
        assert_close(got, net(x))
    assert counts(captured) == (2, 0)


@pytest.mark.parametrize("change", ["parameter", "state dict"])
def test_a_frozen_model_sees_the_writes_that_pytorch_counts(change):
    net, x = small_net(), images()
    captured = relight.capture(net, fullgraph=True, freeze=True)
    for _ in range(5):
        assert_close(captured(x), net(x))
        CHANGES[change](net)


def test_weights_made_in_inference_mode_can_be_frozen():
    with torch.inference_mode():
        net, x = small_net(), images()
        captured = relight.capture(net, fullgraph=True, freeze=True)
        assert_close([captured(x), captured(x)], [net(x)] * 2)
    assert "failure" not in captured.explain()


def test_counters_logs_and_changing_floats_need_no_new_capture():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls, self.log = 0, []

        def forward(self, x, factor):
            self.calls += 1
            self.log.append(f"call {self.calls}")
            return x * factor

    module = Counting()
    captured = relight.capture(module, fullgraph=True)
    assert [captured(torch.ones(1), float(n)).item() for n in range(50)] == list(range(50))
    assert module.log == [f"call {n + 1}" for n in range(50)]
    assert counts(captured)[0] <= 3


def test_a_function_that_keeps_changing_settles_into_python():
    captured = relight.capture(lambda x: x + 1)
    for size in range(1, 100):
        assert_close(captured(torch.ones(size)), torch.full((size,), 2.0))
    assert counts(captured)[0] == 64 and "plain Python" in captured.explain()


def test_what_pytorch_treats_specially_is_left_to_it():
    class Loud(torch.Tensor):
        pass

    def function(x):
        return F.dropout(x @ x, 0.5) + torch.rand(2)

    captured = relight.capture(function)
    x = torch.randn(2, 2)
    for argument, context in [
        (x, torch.no_grad()),
        (x.as_subclass(Loud), torch.no_grad()),
        (x, torch.autocast("cpu")),
    ]:
        results = []
        for run in (function, captured):
            torch.manual_seed(1)
            with context:
                results.append(run(argument))
        assert type(results[0]) is type(results[1])
        assert_close(*results)


def gradients(run, net, x):
    net.zero_grad()
    x = x.clone().requires_grad_()
    with torch.enable_grad():
        run(x).square().sum().backward()
    return [x.grad, *(each.grad for each in net.parameters())]


@pytest.mark.parametrize("training", [False, True])
def test_backward_gives_pytorchs_gradients(training):
    net, x = small_net().train(training), images()
    captured = relight.capture(net, fullgraph=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_close(gradients(captured, net, x), gradients(net, net, x), rtol=1e-3, atol=1e-4)
    assert net[1].num_batches_tracked == 2 * training


def test_gradients_of_inner_results_and_of_gradients():
    def function(x, unused):
        hidden = x.sin()
        return hidden, (hidden * x.detach()).exp().sum(), unused * 2

    found = []
    for run in (function, relight.capture(function, fullgraph=True)):
        x, unused = torch.arange(3.0).requires_grad_(), torch.ones(1, requires_grad=True)
        with torch.enable_grad():
            hidden, total, _ = run(x, unused)
            by_hidden, by_x = torch.autograd.grad(total, [hidden, x], create_graph=True)
            (by_x.sum() + total).backward()
        found.append([by_hidden, by_x, x.grad, unused.grad])
    assert_close(*found)


def same_with_gradients(scenario, function, **options):
    with torch.enable_grad():
        expected = scenario(function)
        assert_close(scenario(relight.capture(function, **options)), expected)


@pytest.mark.parametrize("base", [lambda x: x, torch.sin])
def test_a_view_lies_on_the_way_of_what_is_computed_from_it(base):
    def function(x):
        view = base(x).view(2, 2)[0]
        return view, (view * view).sum()

    def scenario(run):
        view, total = run(torch.arange(4.0).requires_grad_())
        return torch.autograd.grad(total, view)

    same_with_gradients(scenario, function, fullgraph=True)


@pytest.mark.parametrize("create_graph", [False, True])
def test_backward_uses_the_weights_that_forward_saw(create_graph):
    def scenario(run):
        bias, x = nn.Parameter(torch.zeros(3)), torch.arange(3.0).requires_grad_()
        first = run(x, bias)
        bias.data += 1
        second = run(x, bias)
        bias.data += 1
        return torch.autograd.grad(first + second, [x, bias], create_graph=create_graph)

    same_with_gradients(scenario, lambda x, bias: (x + bias).tanh().sum())


def test_gradients_see_a_write_through_another_argument():
    def function(weight, target, alias):
        target.add_(1)
        return (weight * alias).sum()

    def scenario(run):
        weight, buffer = torch.ones(3, requires_grad=True), torch.arange(3.0)
        return torch.autograd.grad(run(weight, buffer, buffer[:]), weight), buffer

    same_with_gradients(scenario, function)


def test_independent_results_have_a_backward_each():
    def scenario(run):
        a, b = torch.ones(2, requires_grad=True), torch.ones(3, requires_grad=True)
        first, second = run(a.exp(), b.exp())
        first.backward()
        second.backward()
        return a.grad, b.grad

    same_with_gradients(scenario, lambda a, b: (a.sin().sum(), b.cos().sum()), fullgraph=True)


@pytest.mark.parametrize(
    "differentiate",
    [
        lambda run, x: torch.autograd.functional.jacobian(run, x, vectorize=True),
        lambda run, x: torch.autograd.grad(checkpoint(run, x, use_reentrant=False).sum(), x),
        lambda run, x: torch.autograd.grad(F.embedding(torch.tensor([1]), run(x), sparse=True).sum(), x),
    ],
)
def test_pytorchs_other_ways_to_differentiate(differentiate):
    x = torch.randn(2, 3, requires_grad=True)
    same_with_gradients(lambda run: differentiate(run, x), lambda x: (x.sin() + 1).exp())


def test_a_sparse_embedding_gets_a_sparse_gradient():
    table = nn.Embedding(5, 2, sparse=True)
    with torch.enable_grad():
        relight.capture(table)(torch.tensor([1, 3])).sum().backward()
    assert table.weight.grad.is_sparse


def test_a_captured_module_takes_the_originals_place():
    plain = nn.Sequential(small_net(), nn.Linear(5, 2))
    model = copy.deepcopy(plain)
    model[0] = relight.capture(model[0]).to("cpu").eval()
    assert isinstance(model[0], relight.Captured)
    assert (len(model[0]), type(model[0][1])) == (5, nn.BatchNorm2d)
    assert list(model.state_dict()) == list(plain.state_dict())
    plain[0][0].weight.mul_(2)
    model.load_state_dict(plain.state_dict())
    x = images().double()
    expected = plain.double().eval()(x)
    assert_close(copy.deepcopy(model.double().eval())(x), expected)
    whole = relight.capture(model, fullgraph=True)
    assert_close(whole(x), expected)
    assert "0.0.weight" in whole.to_module(x).state_dict()


def test_tensors_inside_an_argument_become_inputs():
    @dataclasses.dataclass
    class Batch:
        values: torch.Tensor
        scale: int

    module = relight.capture(lambda batch: batch.values * batch.scale).to_module(Batch(torch.ones(2), 3))
    assert_close(module(torch.arange(2.0)), torch.tensor([0.0, 3.0]))


def test_an_argument_may_link_to_objects_that_all_link_to_one_another():
    nodes = [types.SimpleNamespace() for _ in range(30)]
    for node in nodes:
        node.neighbours = nodes[:]
    nodes[-1].values = torch.ones(2)
    module = relight.capture(lambda node: node.neighbours[-1].values * 3).to_module(nodes[0])
    assert_close(module(torch.arange(2.0)), torch.tensor([0.0, 3.0]))


def test_pooling_with_its_default_stride_is_one_graph():
    x = images()
    assert_close(relight.capture(lambda x: F.max_pool2d(x, 2), fullgraph=True)(x), F.max_pool2d(x, 2))


def test_a_missing_gradient_rule_is_told_once():
    def function(x):
        return torch.linalg.qr(x * 2).R.sum()

    captured = relight.capture(function)
    with pytest.warns(UserWarning, match="no gradient for") as told:
        for x in (torch.randn(2, 2), torch.randn(3, 3)):
            assert_close(gradients(captured, nn.ReLU(), x), gradients(function, nn.ReLU(), x))
    assert len(told) == 1


def test_a_captured_model_exports_and_profiles(tmp_path):
    net, x = small_net(), images()
    captured = relight.capture(net)
    module = captured.to_module(x)
    nodes = module.get_method("forward").inlined_graph.nodes()
    [linear] = [node for node in nodes if node.kind == "aten::linear"]
    assert linear.scope == "4" and "linear.py:" in linear.source
    assert set(module.state_dict()) <= set(net.state_dict())
    with pytest.raises(relight.Error, match="must have shape"):
        module(images(3))
    relight.export(captured, tmp_path / "net.json", examples=[(x,)])
    assert_close(relight.load(tmp_path / "net.json")(x), net(x))
    assert "Conv2d" in str(relight.profile(captured, x, seconds=0.01))
    assert "Conv2d" in relight.report(captured, tmp_path / "net.html", x).read_text()
    with pytest.raises(relight.Error, match="one graph"):
        relight.capture(branching).to_module(x)


def test_references_stay_flat():
    marker, x = object(), torch.ones(2)

    def function(x, marker, log):
        log[:] = [marker]
        y = x + 1
        id(sys.getrefcount(marker))
        return {"y": y * 2, "marker": marker}

    captured, log = relight.capture(function), []
    captured(x, marker, log)
    gc.collect()
    before = sys.getrefcount(marker), sys.getrefcount(x), sys.getallocatedblocks()
    for _ in range(100_000):
        captured(x, marker, log)
    gc.collect()
    assert (sys.getrefcount(marker), sys.getrefcount(x)) == before[:2]
    assert sys.getallocatedblocks() - before[2] < 100


def test_a_model_that_holds_its_capture_is_collected():
    net = small_net()
    net.forward = relight.capture(net.forward)
    net(images())
    reference = weakref.ref(net)
    del net
    gc.collect()
    assert reference() is None


def test_threads_share_one_capture():
    captured, results = relight.capture(branching), {}

    def work(n):
        results[n] = [captured(torch.full((n,), 1.0)).sum().item() for _ in range(50)]

    threads = [threading.Thread(target=work, args=(n,)) for n in range(1, 4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: [3.0 * n] * 50 for n in range(1, 4)}


def test_python_exits_while_a_daemon_thread_is_in_a_captured_call():
    finished = run_python("""
import threading, time, relight
started = threading.Event()
@relight.capture
def work(x):
    while True:
        x = x * 1
        started.set()
        time.sleep(0)
threading.Thread(target=work, args=[relight.lazy.ones(2)], daemon=True).start()
started.wait()
""")
    assert (finished.returncode, finished.stderr) == (0, "")


def test_as_a_backend_of_torch_compile():
    net, x = small_net(), images()
    compiled = torch.compile(net, backend=compile_graph)
    compiled(x)
    with torch.profiler.profile() as profile:
        got = compiled(x)
    assert "aten::convolution" not in {event.name for event in profile.events()}
    assert_close(got, net(x))
