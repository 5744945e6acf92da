"""Profiles and comparisons, in Python and in the command."""

import copy
import json
import subprocess
from collections import OrderedDict

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import relight
from support import archive_of, assert_same
from test_cli import PROGRAM, fail, succeed
from test_taps import Looping, Net, hooked, saved

AWKWARD = '<script>"é\n'


def total_of(rows, field):
    return sum(row["own"][field] for row in rows)


@pytest.mark.parametrize(
    ("module", "args"), [(Net(), (torch.ones(2, 4, 5, 5),)), (Looping(), (torch.ones(3), 70))]
)
def test_each_table_adds_up_to_the_call(load, module, args):
    profile = relight.profile(load(module.eval()), args, seconds=0.001).to_dict()
    for table in ("modules", "operators", "lines"):
        for field, total in profile["total"].items():
            assert total_of(profile[table] + profile["overhead"], field) == pytest.approx(
                total, abs=1e-9 if "time" in field else 20
            )
    assert profile["modules"][0]["total"]["time_ms"] == pytest.approx(total_of(profile["modules"], "time_ms"))


def test_fused_parts_keep_their_modules_and_flops(load):
    module, x = Net().eval(), torch.randn(2, 4, 5, 5)
    with FlopCounterMode(display=False) as counter:
        module(x)
    profile = relight.profile(load(module), x, seconds=0).to_dict()
    rows = {row["path"]: row for row in profile["modules"]}
    for path in ("blocks.0.conv", "blocks.1.conv", "head"):
        assert rows[path]["own"]["flops"] == sum(counter.get_flop_counts()[f"Net.{path}"].values())
    assert rows["blocks.1.relu"]["own"]["flops"] == 2 * x.numel()
    assert rows["blocks.1.norm"]["class"] == "BatchNorm2d" and rows["blocks.1.norm"]["own"]["time_ms"] > 0
    assert {"aten::conv2d", "aten::batch_norm", "aten::linear"} <= {
        row["name"] for row in profile["operators"]
    }
    assert {"y = y * 2", "y = self.relu(self.norm(self.conv(x)))"} <= {
        row["text"] for row in profile["lines"]
    }


class Gate(nn.Module):
    def forward(self, x):
        return torch.sigmoid(x)


class Permuted(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.gate = nn.Linear(4, 6), Gate()

    def forward(self, x):
        y = self.fc(x).permute(1, 0)
        return y * self.gate(y)


def test_a_part_survives_several_fusions(load):
    rows = relight.profile(load(Permuted()), torch.ones(5, 4), seconds=0).to_dict()["modules"]
    assert {row["path"]: row["own"]["flops"] for row in rows} == {"": 30, "fc": 240, "gate": 30}


def test_the_state_and_the_arguments_stay(load):
    module, x = Looping(), torch.ones(3)
    model = load(module)
    relight.profile(model, (x,), {"trips": 2}, seconds=0.001)
    assert not relight.compare(model, args=(x, 2)).diverges
    assert (model.before.item(), model.after.item(), x.tolist()) == (0, 0, [1, 1, 1])
    assert_same(model(x.clone(), 2), hooked(module, x, 2)[0])


def test_the_spans_of_a_trace_nest(load, tmp_path):
    relight.profile(load(Net().eval()), torch.ones(2, 4, 5, 5), seconds=0).save_trace(tmp_path / "trace.json")
    stack, parents = [], {}
    for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]:
        start, end = round(1e3 * event["ts"]), round(1e3 * (event["ts"] + event["dur"]))
        while len(stack) > 1 and start >= stack[-1][1] and end > stack[-1][1]:
            stack.pop()
        assert event["ph"] == "X" and (not stack or end <= stack[-1][1])
        parents[event["name"]] = stack[-1][0] if stack else None
        stack.append((event["name"], end))
    assert (parents["blocks.1"], parents["blocks.1.conv"]) == ("(top)", "blocks.1")


@pytest.mark.parametrize("form", ["script", "trace", "pt2"])
def test_compare_names_the_first_module_that_differs(load, form):
    module, x = Net().eval(), torch.randn(2, 4, 5, 5)
    other = relight.load(saved(module, (x,), form))
    same = relight.compare(load(module), other, x)
    assert (same.diverges, same.to_dict()["outputs_compared"]) == (False, 12)
    module.blocks[1].norm.bias.data[2] += 0.5
    found = relight.compare(load(module), other, x).to_dict()["divergence"]
    assert (found["path"], found["call"], found["error"]) == (
        "blocks.1.norm",
        0,
        pytest.approx(0.5, abs=1e-4),
    )
    assert not relight.compare(load(module), other, x, atol=1e3).diverges


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ("x / 0 * 0, x / 0", "x / 0 * 0, x / 0", None),
        ("torch.rand(3)", "torch.rand(3)", None),
        ("x / 0", "-x / 0", "inf against -inf"),
        ("x", "x / 0 * 0", "nan"),
        ("x", "x[:1]", "the shape is [2] against [1]"),
        ("[x]", "[x.double()]", "in [0], the dtype is float32 against float64"),
        ("x.long() + 100000", "x.long() + 100001", "100001 against 100002"),
        ("{'a': x}", "{'b': x}", "only the first has the key 'a'"),
    ],
)
def test_what_counts_as_a_difference(define, first, second, reason):
    found = relight.compare(
        *(define(f"def forward(self, x):\n  return {each}") for each in (first, second)), torch.ones(2)
    ).to_dict()["divergence"]
    assert found is None if reason is None else found["path"] == "" and reason in found["reason"]


class Scale(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return x * self.factor


def test_a_difference_that_taps_would_hide():
    """Fused, the factors are multiplied in double precision, and nothing overflows."""
    module = nn.Sequential(nn.Linear(3, 3), Scale(1e30), Scale(1e30), Scale(1e-30), nn.ReLU())
    found = relight.compare(relight.load(archive_of(module)), args=torch.ones(50, 3) * torch.randn(50, 1))
    first = found.to_dict()["divergence"]
    assert (first["only_when_fused"], first["error"], found.to_dict()["results_agree"]) == (True, None, False)
    assert first["path"] in ("2", "3")


class Keywords(nn.Module):
    def forward(self, x, *, scale):
        return x * scale


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module, x = nn.Sequential(OrderedDict([(AWKWARD, nn.Linear(3, 3)), ("last", nn.Tanh())])), torch.randn(3)
    changed = copy.deepcopy(module)
    changed[0].bias.data += 1
    (tmp_path / "a.pt").write_bytes(saved(module, (x,), "pt2"))  # torch.jit.save garbles such a name
    (tmp_path / "b.pt").write_bytes(saved(changed, (x,), "pt2"))
    np.save("x.npy", x.numpy())
    shown = AWKWARD.replace("\n", "\\n")

    assert succeed("run", "a.pt", "x.npy", "--tap", "<*").splitlines()[1].startswith(f"{shown}: float32[3]")
    taps = json.loads(succeed("run", "a.pt", "--tap", "*", "x.npy", "--json", "--output", "y.npy"))["taps"]
    assert [(tap["path"], tap["call"]) for tap in taps] == [(AWKWARD, 0), ("last", 0)]
    succeed("run", "a.pt", "x.npy", "--until", AWKWARD, "--output", "cut.npy")
    assert_same([np.load("y.1.npy"), np.load("cut.npy")], [module[0](x)] * 2)
    assert shown in fail(1, "run", "a.pt", "x.npy", "--tap", "nothing")

    assert f"{shown} (Linear)" in succeed(
        "profile", "a.pt", "x.npy", "--seconds=0", "--all", "--trace", "t.json"
    )
    assert AWKWARD in [
        event["name"] for event in json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    ]
    assert (
        json.loads(succeed("profile", "a.pt", "x.npy", "--seconds=0", "--json"))["modules"][1]["path"]
        == AWKWARD
    )
    fail(1, "profile", "a.pt", "x.npy", "--seconds=0", "--trace", "a.pt")

    assert succeed("compare", "a.pt", "x.npy").startswith("no divergence in 2 module outputs")
    done = subprocess.run([PROGRAM, "compare", "a.pt", "b.pt", "x.npy"], capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[0]) == (
        1,
        f"first divergence: {shown}, with an error of 1",
    )


def test_the_command_passes_a_keyword(tmp_path):
    program = torch.export.export(Keywords(), (torch.ones(1),), {"scale": torch.ones(1)})
    torch.export.save(program, tmp_path / "m.pt2")
    words = ["run", tmp_path / "m.pt2", "f32[1]:2..2.0000001", "--keyword"]
    assert succeed(*words, "scale=f32[1]:3..3.0000001") == "result: float32[1] 6\n"
    assert "aten::mul" in succeed("graph", *words[1:], "scale=f32[1]")
    assert "NAME=VALUE" in fail(2, *words, "scale")
