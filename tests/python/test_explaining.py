"""What inspect, graph, report, profile, tap and compare have in common."""

import pytest
import torch
from torch import nn

import relight
from support import archive_of, assert_same
from test_taps import hooked, saved


def asked_in_every_way(model, x, page, **options):
    relight.report(model, page, x, **options)
    return [
        relight.inspect(model, x, **options),
        relight.graph(model, x, check=True, **options),
        relight.profile(model, x, seconds=0, **options),
        relight.compare(model, args=x, **options),
    ]


class Encoding(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.drop = nn.Linear(3, 2), nn.Dropout()

    @torch.jit.export
    def encode(self, x):
        return self.drop(self.fc(x))


@pytest.mark.parametrize("kind", ["path", "bytes", "module"])
def test_one_convention(tmp_path, kind):
    module, x, path = Encoding(), torch.randn(9, 3), tmp_path / "model.pt"
    path.write_bytes(archive_of(module))
    model = {"path": path, "bytes": path.read_bytes(), "module": relight.load(path).eval()}[kind]
    answers = asked_in_every_way(model, x, tmp_path / "page.html", method="encode")
    assert [answer.to_dict()["version"] for answer in answers] == [1] * 4
    y = module.fc(x).detach()
    assert_same(relight.tap(model, "fc", method="encode")(x), (y, {"fc": [y]}))
    assert not relight.compare(model, path, kwargs={"x": x}, method="encode").diverges


@pytest.mark.parametrize("ask", [relight.inspect, relight.graph, relight.profile])
def test_misplaced_arguments_are_explained(ask):
    model, x = relight.load(archive_of(nn.ReLU())), torch.ones(3)
    with pytest.raises(relight.Error, match="several arguments go in one tuple"):
        ask(model, x, x)
    with pytest.raises(relight.Error, match="got Method; a call goes in args=, kwargs= and method="):
        ask(model.get_method("forward"), x)
    with pytest.raises(relight.Error, match="must be a method's name"):
        ask(model, x, method=model.get_method("forward"))


def test_the_random_generator_stays_as_it_was(define, tmp_path):
    model = define("""
def forward(self, x):
    return x + torch.rand(3)
def seed(self, x):
    torch.manual_seed(7)
    return x
""")
    x = torch.zeros(3)
    model.seed(x)
    expected = [model(x), model(x)]
    model.seed(x)
    first = model(x)
    model.prepare(x)
    relight.profile(model, x, method="seed", seconds=0)
    assert not asked_in_every_way(model, x, tmp_path / "page.html")[-1].diverges
    assert_same([first, model(x)], expected)


@pytest.mark.parametrize(("form", "norm_first"), [("script", False), ("script", True), ("trace", False)])
def test_the_fast_path_of_a_layer_shows_its_submodules(form, norm_first, optimize):
    module = nn.Sequential(
        nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=norm_first)
    ).eval()
    x = torch.randn(2, 5, 8)
    with torch.no_grad():
        model = relight.load(saved(module, (x,), form), optimize=optimize)
    assert "aten::_transformer_encoder_layer_fwd" in str(relight.graph(model))

    result, seen = hooked(module, x)
    expected = {path: seen[path] for path in ("0.norm1", "0.norm2", "0.linear1", "0.linear2", "0.self_attn")}
    tapped, outputs = relight.tap(model, *expected)(x)
    assert_same((tapped, sorted(outputs.items())), (result, sorted(expected.items())))
    assert_same(relight.tap(model, until="0.self_attn")(x)[0], seen["0.self_attn"][0])
    assert_same(relight.tap(model, until="0.linear1")(x)[0], seen["0.linear1"][0])

    (plan,) = relight.graph(model, x, check=True).to_dict()["graphs"]
    parts = [part for node in plan["nodes"] for part in node["parts"] or [node]]
    assert {part["scope"] for part in parts if part["kind"].endswith("::linear")} == {
        "0.self_attn",
        "0.linear1",
        "0.linear2",
    }
    rows = {row["path"]: row for row in relight.profile(model, x, seconds=0).to_dict()["modules"]}
    assert (rows["0.linear1"]["class"], rows["0.linear1"]["own"]["flops"]) == ("Linear", 2 * x.numel() * 16)


class Forces(nn.Module):
    def __init__(self):
        super().__init__()
        self.energy = nn.Sequential(nn.Linear(3, 4), nn.SiLU(), nn.Linear(4, 1))

    def forward(self, points):
        points = points.detach().requires_grad_(True)
        slope = torch.autograd.grad([self.energy(points).sum()], [points])[0]
        assert slope is not None
        return -slope


def test_a_model_that_takes_gradients(load, tmp_path):
    module, x = Forces(), torch.randn(5, 3)
    model = load(module)
    inspection, _, profile, comparison = asked_in_every_way(model, x, tmp_path / "page.html")
    assert inspection.to_dict()["modules"][2]["outputs"] == [[{"dtype": "float32", "shape": [5, 4]}]]
    assert {"energy.0", "energy.1"} <= {row["path"] for row in profile.to_dict()["modules"]}
    assert not comparison.diverges

    seen = {f"energy.{n}": [output.detach()] for n in range(3) for output in [module.energy[: n + 1](x)]}
    assert_same(relight.tap(model, "energy.*")(x), (module(x), seen))
    assert_same(relight.tap(model, until="energy.1")(x)[0], seen["energy.1"][0])
