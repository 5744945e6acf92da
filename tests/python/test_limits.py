"""A caller's timeout, memory limit and cancellation, and Ctrl-C."""

import subprocess
import sys
import threading

import numpy as np
import pytest
import torch

import relight
from handmade import handmade
from support import archive_of
from test_cli import PROGRAM

MEGABYTE = 1 << 20
X = np.ones(3, np.float32)

# With n = 2 each ends at once, and with a negative n never, or not for years.
ENDLESS = {
    "numbers": "while n != 0:\n        n = n - 1",
    "an empty loop": "for i in range(n % 10000000000000):\n        pass",
    "tensors": "while n != 0:\n        n = n - 1\n        x = torch.tanh(x) * 0 + x",
    "a condition on elements": "while bool(x.sum() * n < 0):\n        x = x * 1",
    "loops that unroll": "if n < 0:"
    + "".join(f"\n{'    ' * level}for i{level} in range(60):" for level in range(2, 10))
    + f"\n{'    ' * 10}n = n + 1",
    "one product": "if n < 0:\n        a = x.repeat(6000, 2000)\n        x = a.mm(a).mm(a).mm(a)",
}
GREEDY = {
    "one tensor": "x = x + torch.rand(n * 1000).sum()",
    "many tensors": "kept = [x]\n    for i in range(n):\n        kept.append(x.repeat(1000) + i)",
    "many views": "kept = [x]\n    for i in range(n * n):\n        kept.append(x[1:])",
    "a string": "s = 'a'\n    for i in range(n):\n        s = s + s\n    x = x + len(s) * 0",
    "a join": "x = x + len('a'.ljust(n).join([''] * 200)) * 0",
    "a list": "kept = [0]\n    for i in range(n):\n        kept.extend(kept)",
    "a repeated list": "x = x + len([0] * (n * 100)) * 0",
    "a dict": "kept = {0: 0}\n    for i in range(n * n):\n        kept[i] = i",
    "tolist": "kept: List[float] = x[0].expand(n * 100).tolist()\n    x = x + len(kept) * 0",
}


def source_of(body):
    return f"def forward(self, x: Tensor, n: int):\n    {body}\n    return x + n * 0\n"


def stops(reason, message):
    return pytest.raises(relight.Stopped, match=message, check=lambda error: error.reason == reason)


@pytest.mark.parametrize("case", ENDLESS)
def test_a_timeout_ends_the_call_and_the_model_goes_on(define, case):
    model = define(source_of(ENDLESS[case]))
    with stops("timeout", r"^timed out after 0\.02 s"), relight.Limits(timeout=0.02):
        model(X, -1)
    np.testing.assert_array_equal(model(X, 2), X)


@pytest.mark.parametrize("case", GREEDY)
def test_a_memory_limit_ends_the_call_and_the_model_goes_on(define, case):
    model = define(source_of(GREEDY[case]))
    with relight.Limits(memory=4 * MEGABYTE):
        with stops("memory", "^over the memory limit of 4194304 bytes"):
            model(X, 1_000_000)
        np.testing.assert_array_equal(model(X, 0), X)


def test_what_is_freed_counts_no_longer(define):
    model = define("""
        def forward(self, x: Tensor):
            parts = {str(i): [x * i, x[1:]] for i in range(20)}
            return parts, torch.cat(parts["3"])
        """)
    x = np.ones(5000, np.float32)
    with relight.Limits(memory=2 * MEGABYTE):
        for _ in range(1000):
            assert model(x)[1][0] == 3


def test_another_thread_cancels(define):
    model, limits = define(source_of(ENDLESS["tensors"])), relight.Limits()
    threading.Timer(0.02, limits.cancel).start()
    with stops("cancelled", "^cancelled"), limits:
        model(X, -1)
    with stops("cancelled", "^cancelled"), limits:
        model(X, 2)
    np.testing.assert_array_equal(model(X, 2), X)


def test_a_timeout_ends_the_wait_for_another_threads_call(define):
    model, holder = define(source_of(ENDLESS["numbers"])), relight.Limits()

    def hold():
        with pytest.raises(relight.Stopped), holder:
            model(X, -1)

    thread = threading.Thread(target=hold)
    thread.start()
    with stops("timeout", "timed out"), relight.Limits(timeout=0.05):
        while True:
            model(X, 2)
    holder.cancel()
    thread.join()


def test_limits_nest_and_hold_only_on_their_thread(define):
    model, results = define(source_of(ENDLESS["numbers"])), []
    with relight.Limits(timeout=0), relight.Limits(timeout=1000):
        thread = threading.Thread(target=lambda: results.append(model(X, 2)))
        thread.start()
        thread.join()
        with stops("timeout", "after 0 s"):
            model(X, 2)
    np.testing.assert_array_equal(results, [X])


def test_a_call_stopped_at_any_point_leaves_the_answers_right(optimize):
    """Each limit is a little larger, so the first call stops later: in compiling, packing or running."""
    nn = torch.nn
    net = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.GELU(), nn.Flatten(), nn.Linear(288, 40)
    ).eval()
    archive, x, stopped = archive_of(net), torch.randn(2, 3, 8, 8), 0
    want = net(x).detach()
    for memory in range(0, 300_000, 3_000):
        model = relight.load(archive, optimize=optimize)
        try:
            with relight.Limits(memory=memory):
                model(x)
        except relight.Stopped:
            stopped += 1
        np.testing.assert_allclose(model(x), want, atol=1e-5)
    assert 10 < stopped < 100


def test_loading_is_limited_too():
    archive = archive_of(torch.nn.Linear(1000, 1000))
    with stops("memory", "memory limit"), relight.Limits(memory=MEGABYTE):
        relight.load(archive)
    with stops("timeout", "timed out"), relight.Limits(timeout=0):
        relight.load(archive)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="capture needs Python 3.11")
@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize("reason", ["timeout", "memory"])
def test_limits_reach_a_captured_call_and_its_handlers(reason, is_warm):
    def function(x, log):
        try:
            print(end="")  # a break, so that the graph starts inside the block
            return x.repeat(MEGABYTE) * 2
        finally:
            log.append("left")

    captured, x, log = relight.capture(function), torch.ones(2), []
    if is_warm:
        captured(x, [])
    with stops(reason, None), relight.Limits(**{"timeout": 0} if reason == "timeout" else {"memory": 1e6}):
        captured(x, log)
    assert log == ["left"]
    assert torch.equal(captured(x, []), function(x, []))
    assert captured.explain().startswith("1 graph, 1 break")


@pytest.mark.parametrize("limits", [{"timeout": -1}, {"timeout": float("nan")}, {"memory": -1}])
def test_wrong_limits(limits):
    with pytest.raises(relight.Error, match="zero or more"):
        relight.Limits(**limits)


def test_ctrl_c_ends_an_endless_call():
    script = f"""
import signal, threading, numpy, relight
signal.signal(signal.SIGINT, signal.default_int_handler)
x = numpy.ones(3, "f")
for source in {[source_of(ENDLESS[case]) for case in ("an empty loop", "tensors", "loops that unroll")]!r}:
    for optimize in False, True:
        model = relight.Module("m", optimize=optimize)
        model.define(source)
        try:
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            model(x, -1)
        except KeyboardInterrupt:
            print(model(x, 2).sum())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (result.stderr, result.stdout) == ("", "3.0\n" * 6)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--timeout", "0.05"], 1, "error: timed out after 0.05 s"),
        (["--memory", "1MB"], 1, "error: over the memory limit of 1000000 bytes"),
        (["--memory", "lots"], 2, "--memory"),
        (["--timeout=-1"], 2, "--timeout"),
        (["--timeout", "inf"], 2, "--timeout"),
        (["--timeout", "2s"], 2, "--timeout: expected a number that is zero or more, got 2s"),
    ],
)
def test_the_commands_flags(tmp_path, flags, status, message):
    source = (
        "def forward(self) -> int:\n  x = torch.rand([1000000])\n  while True:\n    x = x + 1\n  return 0"
    )
    (tmp_path / "m.pt").write_bytes(handmade(source))
    result = subprocess.run([PROGRAM, "run", tmp_path / "m.pt", *flags], capture_output=True, text=True)
    assert result.returncode == status and message in result.stderr


def test_an_input_that_times_out_does_not_lose_the_others(tmp_path):
    source = "def forward(self, x: Tensor) -> int:\n  n = int(x)\n  while n != 0:\n    n -= 1\n  return 7"
    (tmp_path / "m.pt").write_bytes(handmade(source))
    np.save(tmp_path / "a.npy", -1)
    np.save(tmp_path / "b.npy", 3)
    command = [PROGRAM, "run", "m.pt", "*.npy", "--timeout", "0.3"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert "timed out" in result.stderr and "1 of 2 inputs failed: a.npy" in result.stderr
    assert "b.npy" in result.stdout and "7" in result.stdout
