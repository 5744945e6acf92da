import copy
import gc
import pickle
import re

import numpy as np
import pytest
import torch

import relight
from relight import lazy

A = np.random.default_rng(0).standard_normal((3, 4, 5))
B = np.random.default_rng(1).uniform(1, 2, (4, 5))
I = np.arange(1, 13).reshape(3, 4)  # noqa: E741


@pytest.fixture(autouse=True)
def checked():
    lazy.set_check_at_sync(True)
    yield
    lazy.set_check_at_sync(False)
    assert lazy.check_graph() == []


def for_each_expression(text):
    return pytest.mark.parametrize("code", re.split(r"; |\n +", text.strip()))


def counts():
    gc.collect(0)
    return np.array(lazy.stats())


def assert_same(ours, expected):
    assert isinstance(ours, lazy.Array)
    expected = expected.detach().numpy() if isinstance(expected, torch.Tensor) else np.asarray(expected)
    np.testing.assert_allclose(ours.numpy(), expected, rtol=1e-5, atol=1e-6, strict=True)


@for_each_expression("""
    a + b; 2 - a; a * 3; 1 / b; a // b; a % b; 7 % b; 7 // b; b ** a; 2 ** a; a ** 2; -a; +a; abs(a)
    a @ b.T; B + a; B.T @ b; a < b; 0 >= a; a != a; (a > 0) & (b > 1.5); ~(a > 0) | True; i ^ 5; i << 2
    1 << i; i // 5; a.sum(); a.sum(1); a.sum((0, -1), keepdims=True); a.sum(()); a.mean(axis=0); a.max()
    a.min(axis=(1, 2)); a.var(); a.std(1, ddof=1, keepdims=True); b.prod(); b.prod(0); a.argmax()
    a.argmin(axis=1); a.cumsum(); (a > 0).any(0); (a > -1).all(); (a > 0).sum(); a.reshape(6, -1)
    a.T.reshape((60,)); a.transpose(1, 0, 2); a.T.flatten(); a[:1].squeeze(); a.clip(-0.5, 0.5)
    a.astype(np.int32); a.repeat(2, axis=1); a.argsort(); a.take([0, 2], axis=-1); b.dot(b[0])
    (a > 0).nonzero()[2]; a.sum().sum(); a.sum().max(); b.cumprod(1)
    a.prod((0, -1)); b.prod((1,), keepdims=True); b.prod(()); a.sum().prod(0); a.argsort(None)
""")
def test_agrees_with_numpy(code):
    expected = eval(code, {"np": np, "a": A, "b": B, "i": I, "B": B})
    assert_same(
        eval(code, {"np": np, "a": lazy.array(A), "b": lazy.array(B), "i": lazy.array(I), "B": B}), expected
    )


S = np.s_
KEYS = [
    *(S[1], S[-1, 2, 3], S[...], S[()], S[1:], S[::-1], S[:, 3:0:-2], S[2:1], S[0:0:-1], S[..., None, ::2]),
    *(S[None, 1, :, -2:], S[[2, 0]], S[:, [1, 3], [0, 4]], S[[0, 2], :, [1, 3]], S[1, :, [0, 2]], S[[]]),
    *(S[::-1, None, [[0], [2]], 1], S[A > 0], S[:, B > 1.5], S[A[:, 0, 0] > 0, 1:, 2], S[np.uint8([1, 0])]),
]


@pytest.mark.parametrize("key", KEYS, ids=map(str, range(len(KEYS))))
def test_indexes_and_assigns_as_numpy(key):
    assert_same((lazy.array(A) * 1)[key], A[key])
    for value in (7, np.random.default_rng(2).standard_normal(A[key].shape)):
        ours, expected = lazy.array(A), A.copy()
        other = ours.copy()
        ours[key] = expected[key] = value
        assert_same(ours, expected)
        assert_same(other, A)


@pytest.mark.parametrize("key", [3, (0, 0, 0, 0), (..., ...), 1.5, "a", (0, -5)])
def test_refuses_a_bad_index(key):
    with pytest.raises(IndexError):
        lazy.array(A)[key]


def test_promotes_as_pytorch():
    assert lazy.array([1.0]).dtype == (lazy.array(I) / 2).dtype == (lazy.array(I) * 0.5).dtype == np.float32
    assert (lazy.ones(2, "float16") * lazy.array(np.float64(2))).dtype == np.float16
    assert (lazy.ones(2, "bfloat16") + 1).dtype == "bfloat16"
    assert (300 / lazy.array([2], "uint8")).tolist() == [150]
    whole = lazy.array(I)
    with pytest.raises(relight.Error, match="cannot be stored"):
        whole += 0.5


def test_values_never_change_behind_an_array():
    source = B.copy()
    x = lazy.array(source)
    y, row = x * 2, x[0]
    source[:] = 0
    x += 1
    x.mul_(3)
    torch.from_dlpack(x).zero_()
    assert not x.numpy().flags.writeable
    assert_same(x, (B + 1) * 3)
    assert_same(y, B * 2)
    assert_same(row, B[0])


def test_behaves_as_a_python_object():
    x = lazy.array([[1, 2], [3, 4]])
    assert repr(x[0]) == "lazy.array([1, 2], dtype=int64)"
    assert (len(x), x.size, [row.tolist() for row in x], 3 in x) == (2, 4, [[1, 2], [3, 4]], True)
    assert (int(x[1, 0]), f"{x.mean():.1f}", "abc"[x[0, 0]], bool(x[0, 0] > 1)) == (3, "2.5", "b", False)
    for other in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x), lazy.from_dlpack(torch.from_dlpack(x))):
        assert_same(other, np.asarray(x))
    with pytest.raises(TypeError):
        x + "text"


@for_each_expression("""
    f.softmax(a, -1); f.einsum("ijk,jk->i", [a, b]); f.where(a > 0, a, 0.0); f.cat([b, b * 2], 1)
    f.sort(a, 1)[0]; f.max(a, 2)[0]; f.layer_norm(a, [5]); f.diag_embed(b); f.tril(b)
    f.roll(a, [1], [2]); f.slice_scatter(b, b[:2] * 3, 0, 1, 3); f.masked_select(a, a > 0)
    f.logsumexp(a, [0]); f.flip(a, [0]); f.conv1d(a, a[:2, :, :3]); f.constant_pad_nd(a, [1, 2], 0.5)
    f.var(a, dim=[1]); f.split(a, 2, 2)[1]; f.add(a, b, alpha=3); f.clone(a).unsqueeze_(0) * 2
    f.clone(a).add_(b).relu_() * a; f.cumsum(a, 1)
""")
def test_operators_and_their_gradients_agree_with_pytorch(code):
    ours = {"a": lazy.array(A), "b": lazy.array(B)}
    theirs = {"a": torch.tensor(A, requires_grad=True), "b": torch.tensor(B, requires_grad=True)}
    y, expected = eval(code, {"f": lazy.ops, **ours}), eval(code, {"f": torch, **theirs})
    assert_same(y, expected)
    for _ in range(2):
        inputs = list(theirs.values())
        gradients = torch.autograd.grad(
            expected.sin().sum(), inputs, create_graph=True, materialize_grads=True
        )
        found = lazy.grad(y.sin(), list(ours.values()))
        for each, right in zip(found, gradients, strict=True):
            assert_same(each, right)
        y, expected = found[0] + found[1], gradients[0] + gradients[1]


def test_stops_gradients():
    x = lazy.array(B)
    with lazy.no_grad():
        fresh, same = x * x, x.astype(x.dtype)
    gradients = lazy.grad(x * lazy.stop_grad(x) + fresh * 3 + same, {"x": x, "fresh": fresh})
    assert_same(gradients["x"], B)
    assert_same(gradients["fresh"], np.full_like(B, 3))
    assert_same(lazy.grad(x * 2, fresh), np.zeros_like(B))
    with pytest.raises(relight.Error, match="only floating-point"):
        lazy.grad(x, lazy.array(I))


def test_refuses_a_gradient_that_has_no_rule():
    x = lazy.array(B)
    with pytest.raises(relight.Error, match=r"poisson.*gradient(.|\n)*lazy\.ops\.poisson\(x\)"):
        lazy.grad(lazy.ops.poisson(x), x)


def test_runs_a_case_that_has_no_gradient():
    image, grid = torch.randn(1, 1, 4, 4), torch.rand(1, 2, 2, 2)
    x = lazy.array(image)
    bicubic = lazy.ops.grid_sampler(x, grid, 2, 0, False)
    assert_same(bicubic, torch.grid_sampler(image, grid, 2, 0, False))
    with pytest.raises(relight.Error, match="gradient"):
        lazy.grad(bicubic, x)


def test_names_the_line_of_a_shape_error():
    with pytest.raises(relight.Error, match=r"^matmul: .*\n  at .*test_lazy.py:\d+:\d+ +lazy.array\(B\) @"):
        lazy.array(B) @ lazy.array(B)
    with pytest.raises(relight.Error, match=r"^relu: the arguments \(str\) fit none"):
        lazy.ops.relu("text")


def test_a_failing_sync_names_its_line_and_changes_nothing():
    x = lazy.array(B) + 1
    bad = x[lazy.array([9])] * 2
    for _ in range(2):
        with pytest.raises(relight.Error, match=r"out of range(.|\n)*bad = x"):
            bad.numpy()
    del bad
    assert_same(x, B + 1)


def test_draws_in_program_order():
    def draws(order):
        lazy.ops.manual_seed(3)
        arrays = [lazy.ops.randn([4]) + 1, lazy.ops.dropout(lazy.ones(64), 0.5, True)]
        return {index: arrays[index].tolist() for index in order}

    assert draws([0, 1]) == draws([1, 0])


def test_a_loop_compiles_once_more_when_its_numbers_change():
    data, ours, expected = lazy.array(A), lazy.array(B), B
    for step in range(12):
        with lazy.no_grad():
            ours = (ours * 0.9**step + data[step % 3] / (step + 1) + lazy.full(5, step)).clip(max=step + 3.5)
        expected = (expected * 0.9**step + A[step % 3] / (step + 1) + step).clip(max=step + 3.5)
        assert_same(ours, expected)
        if step == 1:
            settled = counts()
    assert (counts() == settled).all()


def test_keeps_only_the_buffers_that_a_gradient_can_need():
    x = lazy.array(np.full(1000, 0.5, np.float32))
    before = counts()
    lazy.ops.div(lazy.array(I), 0, rounding_mode="floor")  # nobody holds it, so it never fails
    y = (((x * x).tanh() + 1).log() * x).sync()
    assert (counts() - before)[3] == 4000
    assert_same(lazy.grad(y, x)[0], np.float32(np.log1p(np.tanh(0.25)) + 0.5 * (1 - np.tanh(0.25))))
    del x
    assert (counts() - before)[:4].tolist() == [0, 0, -1, 0]


def test_differentiates_across_the_bound_on_pending_work():
    x = y = lazy.array(np.float64(0.5))
    value, slope = 0.5, 1.0
    for _ in range(3000):
        y, value, slope = y.sin() * 1.0001, np.sin(value) * 1.0001, slope * np.cos(value) * 1.0001
    assert any(node.is_finished and not node.is_variable for node in lazy.dump_graphs())
    assert float(lazy.grad(y, x)) == pytest.approx(slope)


def test_dumps_nodes_with_their_edges():
    x = lazy.array(B)
    y = x * x
    leaf, source, product, result = lazy.dump_graphs()[-4:]
    assert [node.name for node in (leaf, source, product)] == ["array", "float64[4, 5]", "aten::mul"]
    assert (product.inputs, product.outputs) == ([source.id] * 2, [result.id])
    assert (source.forward, source.backward, source.pending) == (1, 3, 3)
    assert "test_lazy.py" in product.source
    assert f"n{product.id} -> n{result.id};" in lazy.dump_graphviz()
    assert y.sync() is y
