"""Modules in other processes: pickles, fork and Ray."""

import io
import multiprocessing
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import relight
from small_models import EXAMPLE, Mode, archives, layers
from support import archive_of, assert_same

SAMPLE = Path(__file__).parent / "samples/module_v1.pickle"


def through_pickle(module):
    return pickle.loads(pickle.dumps(module))


@pytest.mark.parametrize("kind", ["scripted", "traced", "quantized", "lite"])
def test_a_pickle_goes_on_from_the_present_state(kind, optimize, tmp_path):
    path = tmp_path / "model.pt"
    path.write_bytes(archives()[kind])
    theirs, ours = torch.jit.load(path), relight.load(path, optimize=optimize)
    path.unlink()
    with torch.no_grad():
        for _ in range(3):
            assert_same(ours(EXAMPLE), theirs(EXAMPLE), rtol=1e-4, atol=1e-5)
            ours = through_pickle(ours)


def test_an_exported_program_pickles():
    theirs, file = layers().train(), io.BytesIO()
    torch.export.save(torch.export.export(theirs, (EXAMPLE,)), file)
    ours = relight.load(file.getvalue())
    ours(EXAMPLE), theirs(EXAMPLE)
    ours = through_pickle(ours)
    assert_same(ours(EXAMPLE), theirs(EXAMPLE))
    assert_same(ours.state_dict()["2.running_mean"], theirs[2].running_mean)


def test_a_pickle_holds_changed_weights_added_methods_and_extra_files():
    theirs = nn.Sequential(nn.Linear(4, 4), nn.Dropout())
    ours = relight.load(archive_of(theirs, note="text")).eval()
    nn.init.eye_(theirs[0].weight)
    ours.load_state_dict(theirs.state_dict())
    ours.define("def twice(self, x):\n    return self.forward(self.forward(x))")
    copy = through_pickle(ours)
    assert_same(copy.twice(EXAMPLE), theirs.eval()(theirs(EXAMPLE)))
    assert copy.extra_files == {"note": b"text"}
    assert_same(through_pickle(ours.get_submodule("0"))(EXAMPLE), theirs[0](EXAMPLE))


def test_attributes_that_share_memory_still_do(define):
    module = define(
        """
def link(self):
    self.row = self.table[1]
    self.names.clear()

def forward(self):
    self.row.add_(1)
    self.names.append("x")
    return self.table, self.names
""",
        table=np.zeros((2, 2), np.float32),
        row=np.zeros(2, np.float32),
        names=["a"],
    )
    module.link()
    table, names = through_pickle(module)()
    assert (table.tolist(), names) == ([[0, 0], [1, 1]], ["x"])
    assert not module.table.any()


def test_a_pickle_holds_each_weight_once():
    archive = archive_of(nn.Linear(512, 512))
    model = relight.load(archive)
    model(np.ones((4, 512), np.float32))
    assert len(pickle.dumps(model.clone())) < 1.05 * len(archive)


class Tally(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.arange(8.0).reshape(2, 4).t())
        self.register_buffer("total", torch.zeros(2))
        self.mode, self.seen = Mode.FAST, {"rows": [0]}

    def forward(self, x):
        self.total.add_((x @ self.weight).sum(0))
        self.seen["rows"].append(x.size(0))
        return self.total, self.seen, self.mode == Mode.FAST


def test_the_sample_of_version_1_opens():
    """It holds a Tally that has been called once."""
    ours, theirs = pickle.loads(SAMPLE.read_bytes()), Tally()
    theirs(EXAMPLE)
    assert_same(ours(EXAMPLE), theirs(EXAMPLE))


def test_what_cannot_pickle_says_so(tmp_path):
    relight.export(relight.load(archive_of(layers())), tmp_path / "graph.json", [(EXAMPLE,)])
    with pytest.raises(relight.Error, match=r"load its \.json file in each process"):
        pickle.dumps(relight.load(tmp_path / "graph.json"))
    with pytest.raises(relight.Error, match="version 2, and this Relight reads up to 1"):
        relight._pickling.restored(2)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_model_works_after_fork_while_another_thread_runs_a_clone():
    theirs, x = nn.Sequential(nn.Conv2d(16, 32, 3), nn.ReLU()), torch.randn(1, 16, 64, 64)
    model, array = relight.load(archive_of(theirs), threads=2), x.numpy()
    model(array)
    context, done = multiprocessing.get_context("fork"), threading.Event()
    results = context.Queue()

    def keep_running(clone):
        while not done.is_set():
            clone(array)

    thread = threading.Thread(target=keep_running, args=[model.clone()])
    thread.start()
    try:
        for side in (64, 40, 64):
            child = context.Process(
                target=lambda n: results.put(model(array[..., :n, :n])), args=[side], daemon=True
            )
            child.start()
            assert_same(results.get(timeout=60), theirs(x[..., :side, :side]))
            child.join()
    finally:
        done.set()
        thread.join()


def test_the_ray_example(tmp_path):
    theirs, rows = (
        nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3), nn.Dropout()),
        torch.randn(300, 6),
    )
    model, inputs, outputs = tmp_path / "model.pt", tmp_path / "x.npy", tmp_path / "y.npy"
    model.write_bytes(archive_of(theirs))
    np.save(inputs, rows.numpy())
    example = Path(__file__).parents[2] / "examples/batch_with_ray.py"
    subprocess.run([sys.executable, example, model, inputs, outputs], check=True, timeout=300)
    assert_same(np.load(outputs), theirs.eval()(rows))
