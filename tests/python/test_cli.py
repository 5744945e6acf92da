import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from torch import nn

import relight
from support import archive_of

PROGRAM = shutil.which("relight", path=Path(relight.__file__).parents[2] / "bin") or "relight"


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.drop = nn.Dropout(0.9)

    def forward(self, x, scale: float = 1.0):
        return self.drop(x) * scale

    @torch.jit.export
    def echo(self, value: Any) -> Any:
        return value


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "model.pt"
    path.write_bytes(archive_of(Model().train()))
    return path


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def succeed(*words):
    done = subprocess.run([PROGRAM, *words], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def fail(code, *words):
    done = subprocess.run([PROGRAM, *words], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (code, "")
    assert done.stderr.startswith("error: ")
    return done.stderr


def echo(model, *words):
    return json.loads(succeed("run", model, "--method", "echo", "--json", *words))["results"]


def test_runs_in_eval_mode_and_summarises(model, optimize):
    np.save("x.npy", np.arange(10, dtype=np.float32).reshape(2, 5))
    summary = succeed("run", model, "x.npy", "-2", "--threads", "1", *([] if optimize else ["--interpret"]))
    assert summary == "result: float32[2,5] -0 -2 -4 -6 -8 -10 -12 -14 ... (min -18, max -0, mean -9)\n"


@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", "<i4", ">i8", ">f2", "<f4", ">f8", ">c8", "<c16"])
@pytest.mark.parametrize("order", "CF")
def test_npy_files_round_trip(model, dtype, order):
    values = np.arange(24).reshape(2, 3, 4) * (1 + 2j if "c" in dtype else 1)
    np.save("in.npy", values.astype(dtype, order=order))
    echo(model, "in.npy", "--output", "out.npy")
    np.testing.assert_array_equal(
        np.load("out.npy"), values.astype(np.dtype(dtype).newbyteorder("=")), strict=True
    )


def test_several_results_go_to_numbered_files(model):
    echo(model, '(f32[], "text", 7, [bf16[0,2]])', "--output", "out.npy")
    saved = {path.name: np.load(path) for path in Path().iterdir()}
    assert {name: (array.dtype.name, array.shape) for name, array in saved.items()} == {
        "out.0.npy": ("float32", ()),
        "out.1.npy": ("int64", ()),
        "out.2.npy": ("float32", (0, 2)),
    }


def test_literals(model):
    results = echo(model, """[1, -2.5e1, True, null, word, "a,\\"b\\u00e9", ('x',), {"k": []}]""")
    assert [(leaf["name"], leaf["type"], leaf["value"]) for leaf in results] == [
        ("result[0]", "int", 1),
        ("result[1]", "float", -25.0),
        ("result[2]", "bool", True),
        ("result[3]", "None", None),
        ("result[4]", "str", "word"),
        ("result[5]", "str", 'a,"bé'),
        ("result[6][0]", "str", "x"),
        ('result[7]["k"]', "list", []),
    ]
    for text in ("tea, or [milk]", "bench", ""):
        assert echo(model, text)[0]["value"] == text


def test_random_tensors_are_seeded_and_in_range(model):
    word = "[f32[2,500], i64[1000], i32[1000]:-3..4]"
    floats, bits, ints = results = echo(model, word)
    assert (floats["dtype"], floats["shape"]) == ("float32", [2, 500])
    assert -1 <= floats["min"] < -0.9 and 0.9 < floats["max"] <= 1
    assert (bits["min"], bits["max"], ints["min"], ints["max"]) == (0, 1, -3, 3)
    assert echo(model, word) == results != echo(model, word, "--seed", "1")


def test_bench(model):
    figures = json.loads(succeed("bench", model, "f32[4]", "--seconds", "0.01", "--json"))
    assert figures["calls"] >= 5 and 0 < figures["min_ms"] <= figures["median_ms"] <= figures["p99_ms"]
    assert succeed("bench", model, "f32[4]", "--seconds", "0").startswith("median ")


def test_help_and_version():
    assert "f32[1,3,224,224]" in succeed("run", "--help")
    assert succeed("--version") == f"relight {relight.__version__}\n"
    assert "a command is required" in fail(2)


@pytest.mark.parametrize(
    ("code", "words", "message"),
    [
        (2, ["f32[1,"], "expected a value"),
        (2, ["f32[-1]"], "a shape must list whole numbers"),
        (2, ["i64[2]:5..5"], "expected a range"),
        (2, ["[1 2]"], "expected ',' or ']' at character 4"),
        (2, ['"open'], "whole JSON string"),
        (2, ["[" * 100], "nest more than"),
        (2, ["9" * 30], "out of range"),
        (2, ["--thread", "1"], "unknown option --thread"),
        (2, ["--threads", "0"], "--threads"),
        (2, ["f32[1]", "--output", "out.txt"], "must end in .npy"),
        (1, [], "missing argument 'x'"),
        (1, ["16000"], "argument 'x' must be Tensor, got int"),
        (1, ["--method", "absent"], "no method 'absent'"),
        (1, ["absent.npy"], "No such file"),
        (1, ["f32[1]", "--output", "absent/out.npy"], "cannot write absent/out.npy"),
    ],
)
def test_wrong_calls(model, code, words, message):
    assert message in fail(code, "run", model, *words)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda contents: contents[:-1], "truncated"),
        (lambda contents: contents[:20], "truncated"),
        (lambda contents: contents.replace(b"(4,), }" + b" " * 12, b"(4000000000000,), }"), "truncated"),
        (lambda contents: contents.replace(b"<f8", b"<M8"), "cannot hold '<M8'"),
        (lambda contents: contents.replace(b"False", b"Fals["), "header is damaged"),
        (lambda contents: b"text", "not a .npy file"),
    ],
)
def test_damaged_npy_files(model, damage, message):
    np.save("x.npy", np.zeros(4))
    Path("x.npy").write_bytes(damage(Path("x.npy").read_bytes()))
    error = fail(1, "run", model, "x.npy")
    assert message in error.splitlines()[0] and "x.npy" in error


def test_inspect_graph_and_report(model):
    assert "forward(x: Tensor, scale: float = 1" in succeed("inspect", model)
    facts = json.loads(succeed("inspect", model, "f32[2,3]", "--json"))
    assert facts["modules"][1]["outputs"] == [[{"dtype": "float32", "shape": [2, 3]}]]
    assert succeed("inspect", "--code", model).startswith("def forward(")
    assert succeed("inspect", model, "--code", "echo").startswith("def echo(")
    assert "aten::dropout" in succeed("graph", model, "--scope", "drop", "--check")
    assert json.loads(succeed("graph", model, "f32[2,3]", "2.0", "--json"))["stage"] == "plan"
    assert succeed("graph", model, "--dot").startswith("digraph")
    assert "fuse_epilogues" in fail(2, "graph", model, "--stage", "nothing")
    assert Path(succeed("report", model, "f32[2,3]").strip()).read_text().startswith("<!doctype html>")
    fail(1, "report", model, "-o", model)
