"""The layer graph as a format: files of version 1 keep their meaning, and damaged ones are refused."""

import contextlib
import copy
import json
import random
import shutil
import zlib
from pathlib import Path
from typing import Dict, NamedTuple, Tuple

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

import relight
from support import archive_of, assert_same

SAMPLE = Path(__file__).parent / "samples" / "layer_graph_v1.json"
R = torch.randn


class Result(NamedTuple):
    rows: Tensor
    extras: Dict[str, Tuple[Tensor, str]]


class Sample(nn.Module):
    """What the sample was exported from."""

    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(2, 1)
        self.fc.load_state_dict({"weight": torch.tensor([[1.0, 2.0]]), "bias": torch.tensor([0.5])})
        self.calls = 0

    def forward(self, x, gain: float = 2.0, shift: Tensor = torch.ones(1)):
        assert x.size(0) < 9, "too many rows"
        y = self.fc(x)
        if bool(y.sum() < 0):
            y = -y
        rows = [shift]
        for i in range(x.size(0)):
            rows.append(y[i] * gain)
        self.calls += 1
        return Result(torch.cat(rows) * self.calls, {"top": (y.clamp(max=float("inf")).amax([0], True), "!")})


@pytest.fixture
def sample(tmp_path):
    shutil.copy(SAMPLE.with_suffix(".graph.safetensors"), tmp_path)
    return Path(shutil.copy(SAMPLE, tmp_path))


@pytest.fixture
def weights(sample):
    return sample.with_suffix(".graph.safetensors")


def as_saved_on_windows(text):
    return "\ufeff" + json.dumps(json.loads(text), indent=4, sort_keys=True).replace("\n", "\r\n")


@pytest.mark.parametrize("resave", [str, as_saved_on_windows])
def test_reads_version_1(resave, sample, optimize):
    sample.write_bytes(resave(sample.read_text()).encode())
    ours, theirs = relight.load(sample, optimize=optimize), Sample()
    for args in [(torch.ones(1, 2),), (-torch.ones(3, 2), 0.5), (R(5, 2), 1.0, R(1))]:
        assert_same(ours(*args), theirs(*args))
    assert ours(R(1, 2))._fields == Result._fields
    with pytest.raises(relight.Error, match="too many rows"):
        ours(R(9, 2))


def test_the_checksum_is_as_documented(weights):
    tensors = load_file(weights)
    contents = b"".join(tensors[name].numpy().tobytes() for name in sorted(tensors))
    assert json.loads(SAMPLE.read_text())["weights"]["checksum"] == f"{zlib.crc32(contents):08x}"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "version is 2"),
        ('"checksum":"', '"checksum":"0', "another export"),
        ('"file":"', '"file":"../', "must lie beside it"),
        ('"file":"', '"file":"/', "must lie beside it"),
        ('"file":"', '"file":"gone', "cannot read the weights"),
        ('"input":"x"', '"input":"if:0"', "used where it is not defined\n  in node 'fc/linear'"),
        ("aten::linear", "aten::nothing", "needs the operator"),
        ("aten::linear", "relight::linear", "cannot be a node"),
        ("aten::neg", "aten::neg_", "cannot be a node"),
        ('"result"', '"result', "malformed layer graph: parse error at line"),
        ('"states"', '"state"', "the key 'states' is missing"),
        ('"bias":"fc.bias"', '"baas":"fc.bias"', "has no parameter 'baas'"),
        ('"attributes"', '"attribute"', "the key 'attribute' has no meaning"),
        ('{"ints":[0]}', "[0]", "typed constant"),
        ('{"ints":[0]}', '{"str":"0"}', "the argument 'dim' is str"),
        ('"shape": ["x_0",2]', '"shape": ["x_0",-2]', "expected a size, got '-2'\n  in value 'x'"),
    ],
)
def test_refuses_a_damaged_graph(old, new, cause, sample):
    assert old in sample.read_text()
    sample.write_text(sample.read_text().replace(old, new))
    with pytest.raises(relight.Error, match=f"(?s){cause}.*\n  in .*layer_graph_v1.json"):
        relight.load(sample)


def places(tree):
    """Each container in a JSON document, with each of its keys."""
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], (dict, list)):
            yield from places(tree[key])


def test_no_edit_crashes(sample, optimize):
    rng, text = random.Random(optimize), sample.read_text()
    for _ in range(150):
        document = json.loads(text)
        (owner, key), (other, other_key) = rng.sample(list(places(document)), 2)
        if rng.random() < 0.2:
            del owner[key]
        else:
            owner[key] = copy.deepcopy(rng.choice([other[other_key]] * 4 + [None, -1, {"list": []}]))
        sample.write_text(json.dumps(document))
        try:
            relight.load(sample, optimize=optimize)(torch.ones(2, 2))
        except relight.Error as error:
            assert "internal error" not in str(error), json.dumps(document)


def test_damage_to_the_weights_never_changes_a_result(sample, weights):
    contents, x = weights.read_bytes(), R(2, 2)
    for at in range(len(contents)):
        weights.write_bytes(contents[:at] + bytes([contents[at] ^ 4]) + contents[at + 1 :])
        with contextlib.suppress(relight.Error):
            assert_same(relight.load(sample)(x), Sample()(x))
    for length in (0, 7, 8, 50, len(contents) - 1):
        weights.write_bytes(contents[:length])
        with pytest.raises(relight.Error, match="cannot read the weights"):
            relight.load(sample)


def test_takes_other_weights_if_they_fit(sample, weights):
    tensors = {name: tensor.clone() for name, tensor in load_file(weights).items()}
    save_file(tensors | {"fc.bias": torch.tensor([7.0])}, weights)
    assert relight.load(sample)(torch.zeros(1, 2)).rows.tolist() == [1, 14]
    save_file(tensors | {"fc.bias": R(2)}, weights)
    with pytest.raises(relight.Error, match=r"fc\.bias. must be float32\[1\], got float32\[2\]"):
        relight.load(sample)


@pytest.fixture
def run_node(tmp_path):
    """Writes and runs a graph of one of Relight's own operators. It gives the first result."""

    def run(name, arguments, results=("tensor",)):
        values, tensors = [], {}

        def operand(value):
            if isinstance(value, Tensor):
                key, dtype = f"t{len(tensors)}", str(value.dtype).removeprefix("torch.")
                tensors[key] = value.clone()
                values.append(
                    {"name": key, "kind": "tensor", "dtype": dtype, "shape": value.shape, "role": "constant"}
                )
                return key
            if isinstance(value, list):
                return {"list": [operand(item) for item in value]}
            return None if value is None else {type(value).__name__: value}

        inputs = {key: operand(value) for key, value in arguments.items()}
        outputs = [f"n:{index}" for index in range(len(results))]
        for output, kind in zip(outputs, results, strict=True):
            values.append({"name": output, "kind": kind, "dtype": "float64", "shape": []})
        node = {"name": "n", "type": f"relight::{name}", "inputs": inputs, "outputs": outputs}
        document = {"format": "relight-layer-graph", "version": 1, "name": "One", "weights": {"file": "w"}}
        document |= {"parameters": [], "states": [], "symbols": []}
        document |= {"values": values, "nodes": [node], "result": outputs[0]}
        save_file(tensors, tmp_path / "w")
        (tmp_path / "one.json").write_text(json.dumps(document))
        return relight.load(tmp_path / "one.json")()

    return run


def test_own_operators_keep_their_meaning(run_node):
    x, y, row, rows = R(2, 3), R(2, 3), R(3), torch.tensor([1, 0])
    heads, index = R(1, 2, 3, 4), torch.tensor([[2, 2], [0, 1]])
    attention = {"mask": None, "is_causal": True, "scale": 0.5, "enable_gqa": False}
    for name, arguments, wanted in [
        ("materialize", {"self": row, "size": [2, 3], "dtype": 7}, row.expand(2, 3).double()),
        ("index", {"self": x, "indices": [None, rows]}, x[:, rows]),
        (
            "index_put",
            {"self": x, "indices": [rows], "values": y, "accumulate": True},
            x.index_put([rows], y, accumulate=True),
        ),
        (
            "scatter",
            {"self": x, "dim": 1, "index": index, "src": y, "reduce": "amax"},
            x.scatter_reduce(1, index, y, "amax"),
        ),
        ("where_nonzero", {"test": x.relu(), "self": x, "other": y}, torch.where(x > 0, x, y)),
        ("broadcast_matmul", {"left": x, "right": heads}, x @ heads),
        ("channel_affine", {"input": x, "scale": row, "shift": y[0]}, x * row + y[0]),
        ("pad_from_inside", {"self": x, "pad": [1, 2], "mode": "reflect"}, F.pad(x, [1, 2], "reflect")),
        (
            "attention",
            {"query": heads, "key": heads, "value": -heads} | attention,
            F.scaled_dot_product_attention(heads, heads, -heads, is_causal=True, scale=0.5),
        ),
        ("random_integers", {"low": 3, "high": 4, "size": [2]}, torch.tensor([3, 3])),
    ]:
        assert_same(run_node(name, arguments), wanted)
    assert run_node("single", {"value": 0.1}, ["number"]) == torch.tensor(0.1).item()
    assert (
        run_node("uniform_like", {"self": R(999)}).min()
        >= 0
        > run_node("normal_like", {"self": R(999)}).min()
    )


def test_own_quantized_operators_keep_their_meaning(run_node):
    x, state, weight = R(1, 2, 3), torch.zeros(2, 3), R(3, 3)
    quantized = torch.quantize_per_tensor_dynamic(x, torch.quint8, reduce_range=True)
    levels = run_node("quantize_dynamic", {"self": x, "reduce_range": True}, ["tensor"] * 2)
    assert_same(levels, quantized.int_repr().float() - quantized.q_zero_point())
    arguments = {
        "cell": "rnn_tanh",
        "from_input": x,
        "batch_sizes": None,
        "hidden": state + 1,
        "cell_state": state,
    }
    arguments |= {"weight": weight, "scales": None, "bias": None, "reduce_range": False, "backwards": False}
    assert_same(run_node("quantized_recurrence", arguments, ["tensor"] * 3), (x + weight.sum(1)).tanh())


def test_it_can_be_inspected_but_keeps_no_outputs_of_modules(tmp_path):
    model = nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2), nn.ReLU()).eval()
    x, path = torch.randn(1, 2, 3), tmp_path / "model.json"
    relight.export(relight.load(archive_of(model)), path, examples=[(x,)])
    assert "forward" in str(relight.inspect(path))
    with pytest.raises(relight.Error, match="a layer graph does not keep the output of '0'"):
        relight.tap(relight.load(path), "0")(x)
