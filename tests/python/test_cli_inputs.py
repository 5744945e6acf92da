"""The command's input files, and runs over many of them."""

import json
import os
import pty
import subprocess
from pathlib import Path
from typing import Any, NamedTuple, Optional

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from support import archive_of
from test_cli import PROGRAM, fail, succeed


class Pair(NamedTuple):
    h: torch.Tensor
    steps: int


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 2)
        self.register_buffer("total", torch.zeros(2))
        self.calls = 0

    def forward(self, x, shift: Optional[torch.Tensor] = None, scale: float = 1.0):
        self.calls += 1
        self.total += self.fc(x.float()) * scale * self.calls
        return self.total if shift is None else self.total + shift.neg_()

    @torch.jit.export
    def echo(self, value: Any) -> Any:
        return value

    @torch.jit.export
    def same(self, x):
        return x

    @torch.jit.export
    def nested(self, pair: Pair, table: dict[int, list[torch.Tensor]], word: str):
        return pair.h * pair.steps, table[7], len(word)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("cli") / "model.pt"
    path.write_bytes(archive_of(Model()))
    return path


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


def assert_saved(path, model, *args, **kwargs):
    """Holds a result against the first call of a model that PyTorch has just loaded."""
    args = [torch.tensor(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    want = torch.jit.load(model)(*args, **kwargs).detach()
    np.testing.assert_allclose(np.load(path), want, atol=1e-5)


def assert_results(model, method, words, arrays):
    succeed("run", model, "--method", method, *words, "-o", "out.npy")
    for index, want in enumerate(arrays):
        got = np.load(f"out.{index}.npy" if len(arrays) > 1 else "out.npy")
        np.testing.assert_array_equal(got, want, strict=True)


def run(*words, **options):
    return subprocess.run([PROGRAM, "run", *words], capture_output=True, text=True, **options)


def vector(seed, size=3):
    return np.random.default_rng(seed).normal(size=size).astype(np.float32)


WIDENED = {"uint16": "int32", "uint32": "int64", "uint64": "int64"}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_files_of_every_dtype_and_order(model, save):
    arrays = {}
    for code in "?bBhHiIlLefdFD":
        values = np.arange(-12, 12).reshape(2, 3, 4).astype(code)
        values = values // 2 if code == "L" else values * (1 + 2j) if code in "FD" else values
        for layout in ("<C", "<F", ">C", ">F"):
            arrays[f"all/{code}{layout}"] = values.astype(layout[0] + code, order=layout[1])
    arrays |= {"all/scalar": np.float32(3), "all/empty": np.zeros((0, 2))}
    save("x.npz", **arrays)
    wanted = [array.astype(WIDENED.get(array.dtype.name, array.dtype.name)) for array in arrays.values()]
    assert_results(model, "echo", ["x.npz"], wanted)
    assert_results(
        model,
        "echo",
        ["(x.npz[all/scalar],x.npz[all/H>F])"],
        [np.float32(3), arrays["all/H>F"].astype(np.int32)],
    )


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions(model, version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, vector(0), version)
    assert_results(model, "same", ["x.npy"], [vector(0)])


@pytest.mark.parametrize(
    "array",
    [
        np.array(["a"]),
        np.array([b"a"]),
        np.array([None]),
        np.zeros(2, "M8[ns]"),
        np.zeros(2, [("a", "f4", (2,)), ("it's", "i1")]),
        np.zeros(2, np.longdouble),
        np.array([2**63], np.uint64),
    ],
    ids=lambda array: array.dtype.name,
)
def test_arrays_that_are_no_tensor(model, array):
    np.savez("x.npz", odd=array, x=vector(0))
    error = fail(1, "run", model, "x.npz")
    assert "a tensor cannot hold" in error and "in odd\n  in x.npz" in error
    assert_results(model, "same", ["x.npz[x]"], [vector(0)])


@pytest.mark.parametrize("name", ["(old) x.npy", "[v2] x.npy"])
def test_a_file_whose_name_starts_as_a_literal_does(model, name):
    np.save(name, vector(0))
    assert_results(model, "same", [name], [vector(0)])


def test_what_is_no_tensor_is_named(model):
    Path("ragged.json").write_text("[[1, 2], [3]]")
    assert "lists that differ in length" in fail(1, "run", model, "ragged.json")
    assert "must be Tensor, got str 'missing/'" in fail(1, "run", model, "missing/")


def test_safetensors(model):
    dtypes = [torch.bfloat16, torch.bool, torch.float16, torch.float64, torch.int64, torch.uint8]
    tensors = {str(dtype): torch.arange(6).reshape(2, 3).to(dtype) for dtype in dtypes}
    safetensors.torch.save_file(tensors, "x.safetensors")
    wanted = [tensor.float() if tensor.dtype == torch.bfloat16 else tensor for tensor in tensors.values()]
    assert_results(model, "echo", ["x.safetensors"], [tensor.numpy() for tensor in wanted])


def test_names_in_a_file_find_their_parameters(model):
    x, shift = vector(0), vector(1, 2)
    np.savez("named.npz", scale=2.0, shift=shift, x=x)
    np.savez("ordered.npz", x, shift)
    np.savez("one.npz", anything=x)
    np.savez("last.npz", scale=2)
    for words, arguments in [
        (["named.npz"], (x, shift, 2.0)),
        (["ordered.npz", "3"], (x, shift, 3.0)),
        (["one.npz", "last.npz"], (x, None, 2.0)),
        (["named.npz[x]", "--keyword", "scale=last.npz"], (x, None, 2.0)),
    ]:
        succeed("run", model, *words, "-o", "out.npy")
        assert_saved("out.npy", model, *arguments)
    np.savez("typo.npz", x=x, shfit=shift)
    assert "unknown argument 'shfit'" in fail(1, "run", model, "typo.npz")
    assert "no array 'y'; the file has x, shfit" in fail(1, "run", model, "typo.npz[y]")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_json_is_read_as_the_parameters_types(model, encoding, newline):
    np.save("in/h.npy", vector(0))
    lists = [[[1, 2], [3, 4]], [1, 0.5, float("nan"), float("-inf")], [True], [], 3]
    arguments = {"word": "é", "table": {7: lists}, "pair": {"steps": 2, "h": "h.npy"}}
    Path("in/x.json").write_text(
        json.dumps(arguments, indent=1, ensure_ascii=False), encoding, newline=newline
    )
    wanted = [2 * vector(0), *(torch.tensor(item).numpy() for item in lists), np.int64(2)]
    assert_results(model, "nested", ["in/x.json"], wanted)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("x.json", b"[1, 2", "the JSON is malformed"),
        ("x.json", b"", "the JSON is malformed"),
        ("x.json", "[1]".encode("utf-16"), "UTF-16"),
        ("x.json", b'"absent.npy"', "No such file"),
        ("x.json", b"[[1], [2, 3]]", "argument 'x' must be Tensor"),
        ("x.npz", b"", "not a .npz file"),
        ("x.npz", b"PK\3\4 and no more", "truncated"),
        ("x.safetensors", b"not even a header", "not a safetensors file"),
    ],
)
def test_bad_files(model, name, contents, message):
    Path(name).write_bytes(contents)
    assert message in fail(1, "run", model, name)


def test_other_commands_read_the_files(model):
    np.savez("x.npz", x=vector(0), scale=2.0)
    Path("x.json").write_text("[1.0, 2, 3]")
    for command in (
        ["inspect"],
        ["graph"],
        ["compare"],
        ["bench", "--seconds=0"],
        ["profile", "--seconds=0"],
    ):
        assert succeed(*command, model, "x.npz") and succeed(*command, model, "x.json")
    assert "only `relight run` takes a folder" in fail(2, "bench", model, "in")


@pytest.mark.parametrize("words", [["in"], ["in/"], ["in/*"], ["--keyword", "x=in"]])
def test_inputs_are_independent_and_a_bad_one_loses_no_other(model, optimize, words):
    np.save("in/a.npy", vector(0))
    Path("in/b.npy").write_bytes(b"damaged")
    np.savez("in/c.npz", vector(1))
    np.save("in/d.npy", vector(2, 5))
    safetensors.torch.save_file({"x": torch.tensor(vector(3))}, "in/e.safetensors")
    Path("in/e.json").write_text(json.dumps(vector(4).tolist()))
    for ignored in ("in/._a.npy", "in/notes.txt"):
        Path(ignored).touch()
    np.save("shift.npy", vector(5, 2))
    words = [*words, "--keyword", "shift=shift.npy", *([] if optimize else ["--interpret"])]
    done = run(model, *words, "-o", "out/deep", "--json")

    assert done.returncode == 1 and "\r" not in done.stderr
    assert done.stderr.endswith("error: 2 of 6 inputs failed: in/b.npy, in/d.npy\n")
    errors = {entry["files"][0]: entry.get("error") for entry in json.loads(done.stdout)["inputs"]}
    assert len(errors) == 6 and "not a .npy file" in errors["in/b.npy"] and "linear" in errors["in/d.npy"]
    seeds = {"a.npy": 0, "c.npy": 1, "e.json.npy": 4, "e.safetensors.npy": 3}
    assert sorted(os.listdir("out/deep")) == list(seeds)
    for name, seed in seeds.items():
        assert_saved(f"out/deep/{name}", model, vector(seed), vector(5, 2))


def test_writes_to_a_traced_constant_do_not_reach_the_next_input():
    total = torch.zeros(3)
    traced = torch.jit.trace(lambda x: total.add_(x), torch.zeros(3), check_trace=False)
    traced.save("traced.pt")
    for seed in range(3):
        np.save(f"in/{seed}.npy", vector(seed))
    succeed("run", "traced.pt", "in", "-o", "out")
    for seed in range(3):
        np.testing.assert_array_equal(np.load(f"out/{seed}.npy"), vector(seed))


def test_patterns_are_paired_by_what_they_match(model):
    for seed, clip in enumerate(["one", "two (2)", "three"]):
        Path("in", clip).mkdir()
        np.save(f"in/{clip}/x.npy", vector(seed))
        if clip != "three":
            np.savez(f"in/{clip}/more.npz", a=vector(seed, 2), b=0)
    done = run(model, "in/*/x.npy", "in/*/more.npz[a]", "-o", "out", "--tap", "fc")
    assert done.returncode == 1
    assert "no file in in/*/more.npz goes with it\n  for the input in/three/x.npy" in done.stderr
    assert done.stdout.startswith("in/one/x.npy in/one/more.npz\n  result: float32[2] ")
    assert "\n  fc: float32[2] " in done.stdout
    assert_saved("out/one/x.0.npy", model, vector(0), vector(0, 2))
    assert_saved("out/two (2)/x.0.npy", model, vector(1), vector(1, 2))


def test_a_pattern_that_the_shell_expanded(model):
    names = [f"{seed}.npy" for seed in range(4)]
    for seed, name in enumerate(names):
        np.save(name, vector(seed))
    succeed("run", model, *names, "None", "2", "-o", "out")
    for seed, name in enumerate(names):
        assert_saved(f"out/{name}", model, vector(seed), None, 2.0)


def test_no_input_or_earlier_result_is_overwritten(model):
    np.save("in/a.npy", vector(0))
    os.symlink("in", "link")
    Path("a.json").write_text('"in/a.npy"')
    for words in (["in", "-o", "link"], ["in/a.npy", "-o", "link/a.npy"], ["*.json", "-o", "in"]):
        assert "it is an input" in fail(1, "run", model, *words)
    np.testing.assert_array_equal(np.load("in/a.npy"), vector(0))

    np.savez("in/b.npz", vector(1), vector(2))
    np.save("in/b.1.npy", vector(3))
    done = run(model, "--method", "echo", "in", "-o", "out")
    assert done.returncode == 1 and "out/b.1.npy: it holds another input's result" in done.stderr


@pytest.mark.parametrize(
    ("code", "words", "message"),
    [
        (1, ["absent/*.npy"], "there is no .npy, .npz, .safetensors or .json file in absent/*.npy"),
        (2, ["in/**/*.npy"], "takes no **"),
        (2, ["in", "-o", "out.npy"], "--output names a folder"),
        (1, ["in", "-o", "in/a.npy/out"], "cannot make the folder"),
        (2, ["in", "f32[1,"], "expected a value"),
    ],
)
def test_wrong_calls_with_many_inputs(model, code, words, message):
    np.save("in/a.npy", vector(0))
    assert message in fail(code, "run", model, *words)


def test_progress_shows_on_a_terminal(model):
    for seed in range(2):
        np.save(f"in/{seed}.npy", vector(seed))
    ours, theirs = pty.openpty()
    subprocess.run([PROGRAM, "run", model, "in"], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.close(theirs)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    assert "] 0/2" in shown and "[############            ] 1/2" in shown and shown.endswith("\x1b[K")
