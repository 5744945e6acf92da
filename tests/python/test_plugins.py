import io
import itertools
import json
import subprocess
import threading
import warnings
from typing import List, Optional

import numpy as np
import pytest
import torch
from torch import nn

import relight
from support import BUILD, archive_of, assert_agrees, assert_same, run_python, scripted

PLUGIN = BUILD / "libexample_plugin.so"
X = torch.tensor([[1.0, -2.0, 3.0], [-4.0, 5.0, -6.0]])

library = torch.library.Library("plugged", "DEF")
numbers = itertools.count()


def in_torch(schema, function, library=library):
    library.define(schema)
    library.impl(schema.split("(")[0], function, "CompositeExplicitAutograd")


def forward(body):
    return "def forward(self, x):\n" + "".join(f"  {line}\n" for line in body.split("; "))


def like(x, *_):
    return x.shape, x.dtype


@pytest.fixture
def custom(define):
    """Registers an operator under a new name, and gives a module whose body calls it as OP."""

    def make(signature, kernel, rule=None, body="return OP(x)", **attributes):
        name = f"op{next(numbers)}"
        relight.register_operator(f"mine::{name}{signature}", kernel, rule=rule)
        return define(forward(body.replace("OP", f"torch.ops.mine.{name}")), **attributes)

    return make


@pytest.fixture
def with_torch(optimize):
    """Gives the module that has this body in Relight, with the fallback, and in PyTorch."""

    def make(body):
        theirs = scripted(forward(body.replace("ops.", "torch.ops.")))
        return relight.load(archive_of(theirs), optimize=optimize, fallback="torch"), theirs

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Relight lacks")
        yield make


BLEND = "blend(Tensor[] xs, Tensor? bias, *, float by=2.0) -> (Tensor, Tensor)"
in_torch(BLEND, lambda xs, bias, by=2.0: (sum(xs) * by + (0 if bias is None else bias), xs[0].sum()))
relight.register_operator(
    f"plugged::{BLEND}",
    lambda xs, bias, by: (sum(xs) * by + (0 if bias is None else bias), xs[0].sum()),
    rule=lambda xs, bias, by: [like(xs[0]), ((), xs[0].dtype)],
)


class Blended(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3)

    def forward(self, x, bias: Optional[torch.Tensor]):
        y = self.conv(x)
        parts: List[torch.Tensor] = [y, y.relu()]
        mixed, total = torch.ops.plugged.blend(parts, bias, by=float(x.size(0)))
        return mixed.flatten(1) + 1, total, torch.ops.plugged.blend([y], None)[0]


def test_a_saved_operator_runs_at_changing_sizes(load):
    theirs = Blended()
    ours = load(theirs)
    for batch, bias in [(2, None), (2, None), (3, None), (3, torch.ones(1)), (1, torch.ones(1))]:
        assert_agrees(ours, theirs, torch.randn(batch, 3, 6, 5), bias, atol=1e-4, rtol=1e-4)


def test_a_plan_asks_the_rule_only_for_new_sizes(custom, optimize):
    asked = []
    model = custom("(Tensor x) -> Tensor", lambda x: x * 2, lambda x: asked.append(x.shape) or like(x))
    model(X)
    asked.clear()
    assert_same(model(X + 1), (X + 1) * 2)
    assert asked == ([] if optimize else [(2, 3)])


@pytest.mark.parametrize("rule", [None, like])
def test_a_kernel_may_keep_its_arrays(custom, rule):
    kept, constant = [], np.ones((2, 3), np.float32)
    body = "return OP(x + 1).mul_(3)"
    model = custom("(Tensor x) -> Tensor", lambda x: kept.append(x) or constant, rule, body)
    for x in [X, -X]:
        assert_same(model(x), torch.full((2, 3), 3.0))
    del model
    assert_same(kept, [X + 1, 1 - X])


def test_shapes_may_depend_on_elements(custom):
    body = "kept, count = OP(x * 2); return kept + count"
    model = custom("(Tensor x) -> (Tensor, int)", lambda x: (x[x > 0], (x > 0).sum()), body=body)
    for x in [X, X.abs(), -X.abs()]:
        assert_same(model(x), 2 * x[x > 0] + (x > 0).sum())


def test_a_written_weight_changes_in_one_clone_only(custom):
    def bump(x):
        x += 1

    body = "OP(self.count); return x * self.count"
    model = custom("(Tensor(a!) x) -> ()", bump, body=body, count=torch.zeros(3))
    clone = model.clone()
    assert_same([model(X), model(X), clone(X)], [X, 2 * X, X])


def test_a_result_may_be_a_view(custom):
    model = custom("(Tensor(a) x) -> Tensor(a)", lambda x: x[1], body="y = x + 0; OP(y).zero_(); return y")
    assert_same(model(X), X * torch.tensor([[1], [0]]))


@pytest.mark.parametrize(
    ("kernel", "rule", "message"),
    [
        (lambda x: x[0], like, r"returned float32\[3\] where its shape rule gives float32\[2, 3\]"),
        (lambda x: x.astype(int), like, r"returned int64\[2, 3\] where"),
        (lambda x: None, like, "returned no array"),
        (lambda x: "x", None, "must return Tensor, got str"),
        (lambda x: x.fill(0), None, "read-only"),
        (lambda x: x.fill(0), like, "read-only"),
        (lambda x: 1 / 0, like, r"ZeroDivisionError: division by zero\n  raised at .*test_plugins.py:\d+"),
        (lambda x: x, lambda x: {}["k"], "KeyError: 'k'"),
        (lambda x: x, lambda x: x.shape, r"must return \(shape, dtype\)"),
        (lambda x: x, lambda x: [like(x)] * 2, "describes 2 results, but the schema has 1"),
    ],
)
def test_a_faulty_operator_gives_a_located_error(custom, kernel, rule, message):
    with pytest.raises(relight.Error, match=rf"(?s)^op\d+: .*{message}.*torch\.ops\.mine"):
        custom("(Tensor x) -> Tensor", kernel, rule)(X.clone())


@pytest.mark.parametrize(
    ("schema", "rule", "message"),
    [
        ("aten::relu(Tensor x) -> Tensor", None, "aten::relu is built into Relight"),
        ("plugged::blend(Tensor x) -> Tensor", None, "plugged::blend is registered already"),
        ("prim::If(Tensor x) -> Tensor", None, "keeps for itself"),
        ("f(Tensor x) -> Tensor", None, "must be like myops::scale"),
        ("a::f(Tensor x", None, "expected .* in the schema"),
        ("a::f(double x) -> Tensor", None, "unknown type double"),
        ("a::f(int[](a!) x) -> ()", None, "only tensors can be written"),
        ("a::f(Tensor x) -> int", like, "cannot have a shape rule"),
        ("a::f(Tensor(a!) x) -> Tensor", like, "writes or shares 'x'"),
        ("a::f(Tensor x) -> Tensor", 3, "shape rule must be callable"),
    ],
)
def test_a_bad_registration_is_refused(schema, rule, message):
    with pytest.raises(relight.Error, match=message):
        relight.register_operator(schema, lambda x: x, rule=rule)


def test_overloads_are_registered_beside_running_clones(custom, define):
    model = custom("(Tensor x) -> Tensor", lambda x: x + 1, like)
    results = []

    def work(clone):
        results.extend(clone(X) for _ in range(50))

    threads = [threading.Thread(target=work, args=[model.clone()]) for _ in range(3)]
    for thread in threads:
        thread.start()
    name = f"both{next(numbers)}"
    relight.register_operator(f"mine::{name}.int(int a) -> int", lambda a: a + 1)
    relight.register_operator(f"mine::{name}.str(str a) -> str", str.upper)
    assert define(f"def forward(self):\n  return ops.mine.{name}(1), ops.mine.{name}('a')")() == (2, "A")
    for thread in threads:
        thread.join()
    assert_same(results, [X + 1] * 150)


def test_interrupts_exit_and_a_missing_torch():
    finished = run_python("""
import numpy as np, relight
def interrupted(x):
    raise KeyboardInterrupt
relight.register_operator("a::f(Tensor x) -> Tensor", interrupted, rule=lambda x: (x.shape, x.dtype))
model = relight.Module("m")
model.define("def forward(self, x):\\n  return ops.a.f(x)")
try:
    try:
        model(np.ones(2))
    finally:
        print(end="")
except KeyboardInterrupt:
    print("interrupted", "torch" in sys.modules)
sys.modules["torch"] = None
try:
    relight.load(b"", fallback="torch")
except relight.Error as error:
    print(error)
""")
    assert (finished.returncode, finished.stderr) == (0, "")
    assert finished.stdout.startswith('interrupted False\nfallback="torch" needs PyTorch')


@pytest.mark.parametrize("expression", ["x * 2", "ops.a.f(x)"])
def test_python_exits_while_a_daemon_thread_runs_a_model(expression):
    finished = run_python(f"""
import threading, time, numpy as np, relight
relight.register_operator("a::f(Tensor x) -> Tensor", lambda x: time.sleep(0.001) or x)
model = relight.Module("m", 1)
model.define("def forward(self, x):\\n  return {expression}")
started = threading.Event()
def work():
    while model(np.ones(100000)).any():
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
""")
    assert (finished.returncode, finished.stderr) == (0, "")


example = torch.library.Library("example", "DEF")
in_torch("scale(Tensor x, float by) -> Tensor", lambda x, by: x * by, example)
in_torch("positives(Tensor x) -> Tensor", lambda x: x[x > 0], example)
needs_plugin = pytest.mark.skipif(
    not PLUGIN.exists(), reason="only a build with RELIGHT_TESTS has the plugin"
)


class Example(nn.Module):
    def forward(self, x):
        return torch.ops.example.positives(torch.ops.example.scale(x.t(), -2.0) + 1) * 3


@needs_plugin
def test_a_plugin_loads_into_python(load):
    relight.load_plugin(PLUGIN)
    relight.load_plugin(PLUGIN)
    model = load(Example())
    for x in [X, X + 1, torch.randn(5, 4), torch.zeros(0, 2)]:
        assert_agrees(model, Example(), x)
    with pytest.raises(
        relight.Error, match=r"(?s)^scale: the tensor holds float64, not float32.*test_plugins"
    ):
        model(X.double())


@needs_plugin
def test_a_plugin_loads_into_the_command(tmp_path):
    (tmp_path / "model.pt").write_bytes(archive_of(Example()))
    np.save(tmp_path / "x.npy", X.numpy())

    def command(*words):
        return subprocess.run([BUILD / "bin/relight", *words], capture_output=True, text=True, cwd=tmp_path)

    assert command("run", "--plugin", PLUGIN, "model.pt", "x.npy", "--output", "y.npy").returncode == 0
    assert_same(np.load(tmp_path / "y.npy"), Example()(X))
    timed = command("bench", "model.pt", "--plugin", PLUGIN, "x.npy", "--seconds", "0", "--json")
    assert json.loads(timed.stdout)["calls"] > 0
    assert "unsupported operators: example::scale" in command("run", "model.pt", "x.npy").stderr


def test_what_is_no_plugin_is_refused(tmp_path):
    with pytest.raises(relight.Error, match=r"(?s)cannot load the library.*in the plugin .*absent\.so"):
        relight.load_plugin(tmp_path / "absent.so")
    with pytest.raises(relight.Error, match="does not define relight_register_operators"):
        relight.load_plugin(relight._native.__file__)


def make_like(x, *, dtype=None, layout=None, device=None):
    return torch.ones_like(x, dtype=dtype, layout=layout, device=device)


in_torch("twice(Tensor x) -> Tensor", lambda x: x * 2)
in_torch("twice.int(int x) -> int", lambda x: x * 2)
in_torch(
    "rows(Tensor x, *, int start=0, int step=1) -> Tensor[]",
    lambda x, start=0, step=1: [*(x + 0)[start::step]],
)
in_torch(
    "like(Tensor x, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None) -> Tensor", make_like
)
in_torch("double_(Tensor(a!) x) -> Tensor(a!)", lambda x: x.mul_(2))
in_torch("last(Tensor(a) x) -> Tensor(a)", lambda x: x[-1])
in_torch("flip_(Tensor(a!) x) -> Tensor(a!)", lambda x: x.t_())
in_torch("sparse(Tensor x) -> Tensor", lambda x: x.to_sparse())
in_torch("third(Tensor x) -> Tensor", lambda x: x[2] + 0)


@pytest.mark.parametrize(
    "body",
    [
        "return ops.plugged.twice(x.t() + 1).relu() + ops.plugged.twice(x.size(1)) // 4",
        "return [row + 1 for row in ops.plugged.rows(x.t(), step=2)]",
        "return ops.plugged.like(x, dtype=torch.int32, layout=torch.strided, device=x.device)",
        "return ops.plugged.twice(x.to(torch.bfloat16)), ops.plugged.twice(x[:0])",
        "y = x + 1; ops.plugged.double_(y[:, 1]).add_(1); ops.plugged.double_(x); return y + x",
        "y = x + 1; row = ops.plugged.last(y); row.zero_(); y.add_(1); return y, row",
        "return ops.aten._test_optional_floatlist(x[0], None) + 1",
    ],
)
def test_the_fallback_agrees_with_pytorch(with_torch, body):
    ours, theirs = with_torch(body)
    for x in [X, X + 1, torch.randn(4, 5)]:
        assert_agrees(ours, theirs, x)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("flip_", "reshapes or replaces"),
        ("sparse", "only dense tensors"),
        ("third", "in PyTorch, IndexError"),
    ],
)
def test_the_fallback_refuses_what_it_cannot_do(with_torch, name, message):
    with pytest.raises(relight.Error, match=rf"^{name}: .*{message}"):
        with_torch(f"return ops.plugged.{name}(x + 1)")[0](X)


def test_the_fallback_stays_on_the_cpu(with_torch):
    ours, _ = with_torch("return ops.plugged.like(x, device=torch.device('cuda:1'))")
    assert_same(ours(X), torch.ones(2, 3))


def test_the_fallback_is_announced_and_belongs_to_one_model(with_torch, load):
    ours, theirs = with_torch("return ops.plugged.third(x) if x.size(0) > 2 else ops.plugged.twice(x)")
    assert relight.fallback_operators(ours) == []
    with pytest.warns(RuntimeWarning, match="Relight lacks plugged::twice") as caught:
        assert_same([ours(X.numpy()), ours.clone()(X)], [2 * X] * 2)
    assert len(caught) == 1
    assert relight.fallback_operators(ours) == ["plugged::twice"]
    with pytest.raises(relight.Error, match=r'(?s)unsupported operators: plugged::twice.*fallback="torch"'):
        load(theirs)(X)
    with pytest.raises(relight.Error, match='fallback must be "torch" or None'):
        relight.load(archive_of(theirs), fallback="onnx")


class Exported(nn.Module):
    def forward(self, x):
        mixed, total = torch.ops.plugged.blend([x, x.relu()], None, by=3.0)
        return torch.ops.plugged.rows(mixed, start=1)[0] + torch.ops.plugged.twice(total)


@pytest.mark.filterwarnings("ignore:Relight lacks")
def test_an_exported_program_takes_both_ways_out(optimize):
    saved = io.BytesIO()
    torch.export.save(torch.export.export(Exported(), (X,)), saved)
    model = relight.load(saved.getvalue(), optimize=optimize, fallback="torch")
    assert_agrees(model, Exported(), X + 1)
    assert relight.fallback_operators(model) == ["plugged::rows", "plugged::twice"]
