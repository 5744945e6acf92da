"""relight export, as a script would call it."""

import json
import os
import runpy
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import relight
from support import archive_of, assert_same
from test_cli import fail, succeed


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.drop = nn.Linear(3, 2), nn.Dropout(0.9)

    def forward(self, x, shift: float = 0.0, scale: float = 1.0):
        return self.drop(self.fc(x)) * scale + shift


@pytest.fixture(autouse=True)
def module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = Scaled()
    Path("m.pt").write_bytes(archive_of(module))
    return module.eval()


def test_source(module):
    lines = succeed("export", "m.pt", "out.py").splitlines()
    assert lines == ["wrote out.py", "wrote out.safetensors", "unchecked: it has not been run"]
    x = torch.randn(4, 3)
    assert_same(runpy.run_path("out.py")["load"]()(x), module(x))


def test_layer_graph(module):
    words = ["f32[1,3]", "0.5", "+", "f32[2,3]", "-2.0", "--keyword", "scale=3.0", "--layout", "x=TC"]
    assert json.loads(succeed("export", "m.pt", "out.json", *words, "--json")) == {
        "files": ["out.json", "out.graph.safetensors"],
        "notes": ["argument scale is fixed at 3."],
        "checked": True,
        "version": 1,
    }
    assert json.loads(Path("out.json").read_text())["values"][0]["layout"] == "TC"
    x = torch.randn(4, 3)
    np.save("x.npy", x.numpy())
    succeed("run", "out.json", "x.npy", "7.0", "3.0", "--output", "y.npy")
    assert_same(np.load("y.npy"), module(x, 7.0, 3.0))


def test_onnx(module):
    words = ["--keyword", "x=f32[1,3]", "--dynamic", "x:0=batch", "--opset", "20", "--json"]
    assert json.loads(succeed("export", "m.pt", "out.onnx", *words))["files"] == ["out.onnx"]
    session, x = onnxruntime.InferenceSession("out.onnx"), torch.randn(4, 3)
    assert session.get_inputs()[0].shape == ["batch", 3]
    assert_same(session.run(None, {"x": x.numpy()})[0], module(x))


@pytest.mark.parametrize(
    ("code", "words", "cause"),
    [
        (2, [], "output is required"),
        (2, ["out.txt"], "must end in .py, .onnx or .json"),
        (2, ["out.json", "f32[1,3]", "--dynamic", "x=batch"], "expected INPUT:AXIS"),
        (2, ["out.json", "f32[1,3]", "--method", "other"], "no --method"),
        (1, ["out.json"], "needs an example"),
        (1, ["out.json", "f32[1,3]", "+", "f32[1,4]"], "fails on example 2"),
        (1, ["out.json", "f32[1,3]", "--keyword", "gain=2"], "unknown argument 'gain'"),
        (1, ["out.json", "f32[1,3]", "--dynamic", "y:0=batch"], "the inputs are x"),
        (1, ["out.py", "--layout", "x=NC"], "layouts do not apply"),
        (1, ["absent/out.py"], "there is no folder"),
    ],
)
def test_a_failure_changes_no_file(code, words, cause):
    Path("out.json").write_text("earlier")
    assert cause in fail(code, "export", "m.pt", *words)
    assert sorted(os.listdir()) == ["m.pt", "out.json"] and Path("out.json").read_text() == "earlier"


def test_weights_that_cannot_be_written_leave_no_source():
    os.mkdir("out.safetensors")
    assert "not a regular file" in fail(1, "export", "m.pt", "out.py")
    assert sorted(os.listdir()) == ["m.pt", "out.safetensors"]


def test_no_input_is_overwritten():
    os.symlink("m.pt", "link.py")
    save_file({"x": torch.ones(1, 3)}, "x.safetensors")
    relight.export(relight.load("m.pt").eval(), "g.json", [(torch.ones(1, 3),)])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for words in (["m.pt", "link.py"], ["m.pt", "x.py", "x.safetensors"], ["g.json", "g.graph.py"]):
        assert "would overwrite the input" in fail(1, "export", *words)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
