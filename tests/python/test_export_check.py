"""relight.export runs what it wrote, and keeps no file that is wrong."""

import sys

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import relight
from relight._native import exporting
from support import archive_of

FORMATS = ["onnx", "py", "json"]


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        self.total = self.total * 0.5 + x.sum(0)
        return x + self.total


@pytest.fixture
def module():
    return relight.load(archive_of(nn.Sequential(nn.Linear(3, 4), Accumulator(), nn.Tanh()).eval()))


@pytest.fixture
def examples():
    return [(torch.randn(2, 3),), (torch.randn(5, 3).numpy(),)]


@pytest.mark.parametrize("extension", FORMATS)
def test_a_check_leaves_no_trace(module, examples, tmp_path, extension):
    random_state = torch.get_rng_state()
    result = relight.export(module, tmp_path / f"model.{extension}", examples)
    assert result.checked and str(result).startswith("wrote ") and str(result).endswith("on 2 examples")
    assert sorted(tmp_path.iterdir()) == sorted(result.files)
    assert not module.state_dict()["1.total"].any()
    assert torch.equal(torch.get_rng_state(), random_state)
    assert not [name for name in sys.modules if name.startswith("_relight_export")]


def test_examples_are_not_written_to(tmp_path):
    x = np.full(3, -1, np.float32)
    assert relight.export(
        relight.load(archive_of(nn.ReLU(inplace=True))), tmp_path / "m.onnx", [(x,)]
    ).checked
    assert (x == -1).all()


def spoil_onnx(path):
    model = onnx.load(path)
    [half] = [item for item in model.graph.initializer if onnx.numpy_helper.to_array(item).tolist() == 0.5]
    half.raw_data = np.float32(-3).tobytes()
    onnx.save(model, path)


def spoil_source(path):
    path.write_text(path.read_text().replace("0.5", "-3.0"))


@pytest.mark.parametrize(
    ("name", "writer", "spoil"), [("m.onnx", "write_onnx", spoil_onnx), ("m.py", "write", spoil_source)]
)
def test_wrong_state_is_traced_to_its_module(module, examples, tmp_path, monkeypatch, name, writer, spoil):
    write = getattr(exporting, writer)

    def write_wrongly(model, path, *options):
        written = write(model, path, *options)
        spoil(path)
        return written

    monkeypatch.setattr(exporting, writer, write_wrongly)
    (tmp_path / name).write_text("earlier")
    with pytest.raises(relight.Error, match=r"(?s)wrong.*on example 2.*first module that diverges is 1$"):
        relight.export(module, tmp_path / name, examples)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_an_unchecked_export_says_why(module, examples, tmp_path, monkeypatch):
    assert "unchecked: there are no examples" in str(relight.export(module, tmp_path / "m.py"))
    noisy = relight.Module("m")
    noisy.define("def forward(self, x):\n    return x + torch.randn_like(x)\n")
    assert "unchecked: the module's results are random" in str(
        relight.export(noisy, tmp_path / "n.py", examples)
    )
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    result = relight.export(module, tmp_path / "m.onnx", examples)
    assert not result.checked and "unchecked: onnxruntime cannot be imported" in str(result)
    assert result.files[0].exists()


def test_the_input_is_never_overwritten(examples, tmp_path):
    archive = archive_of(nn.Linear(3, 4))
    (tmp_path / "m.safetensors").write_bytes(archive)
    with pytest.raises(relight.Error, match="would overwrite the input"):
        relight.export(relight.load(tmp_path / "m.safetensors"), tmp_path / "m.py", examples)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [archive]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("m.txt", {}, "cannot tell the format"),
        ("absent/m.onnx", {}, "there is no folder"),
        ("m.onnx", {}, "example"),
        ("m.onnx", {"examples": [torch.ones(1, 3)]}, "example 1 must be a tuple"),
        ("m.onnx", {"examples": [(torch.ones(1, 9),)]}, "does not fit"),
        ("m.onnx", {"dynamic_dims": {"input": [0]}}, "dynamic_dims must be like"),
        ("m.onnx", {"opset": "new"}, "opset must be"),
        ("m.py", {"opset": 20}, "only to ONNX"),
    ],
)
def test_bad_arguments_are_refused(module, tmp_path, name, options, message):
    with pytest.raises(relight.Error, match=message):
        relight.export(module, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
