import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch import nn

import relight
from relight import lazy
from support import archive_of

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def checked():
    yield
    assert lazy.check_graph() == []


def assert_close(ours, expected):
    torch.testing.assert_close(torch.from_dlpack(ours), expected.detach(), rtol=1e-3, atol=1e-5)


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        y = self.fc(x)
        part = y[:, 1:3]
        part.mul_(x[:, :2])
        y[0] += 1
        while bool(y.abs().sum() < 50):
            y = y * 2
        return y + part.sum()


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(5, 4, padding_idx=0)
        self.lstm = nn.LSTM(4, 3)

    def forward(self, x):
        return self.lstm((x + self.embedding(torch.arange(3))).unsqueeze(1))[0]


class Forces(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 2)

    def forward(self, x):
        x.requires_grad_(True)
        force = torch.autograd.grad([self.fc(x).tanh().sum()], [x], create_graph=True)[0]
        assert force is not None
        return force


MODELS = {
    "branching": Branching,
    "recurrent": Recurrent,
    "forces": Forces,
    "norm": lambda: nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.GELU(), nn.Linear(6, 2)),
    "attention": lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0),
}


@pytest.mark.parametrize("name", MODELS)
def test_tunes_a_loaded_module_as_pytorch_does(name, load):
    module = MODELS[name]()
    model = load(module)
    parameters = lazy.parameters(model)
    assert list(parameters) == [key for key, _ in module.named_parameters()]
    for _ in range(2):
        x = torch.randn(3, 4, requires_grad=True)
        ours = lazy.array(x)
        y, expected = model(ours), module(x)
        assert_close(y, expected)
        gradients = torch.autograd.grad(expected.sin().sum(), [x, *module.parameters()])
        found = lazy.grad(y.sin(), {"x": ours, **parameters})
        for each, right in zip(found.values(), gradients, strict=True):
            torch.testing.assert_close(torch.from_dlpack(each), right, rtol=1e-2, atol=1e-3)
        with lazy.no_grad(), torch.no_grad():
            for (key, parameter), gradient in zip(module.named_parameters(), gradients[1:], strict=True):
                parameters[key] -= 0.01 * lazy.array(gradient)
                parameter.sub_(0.01 * gradient)
        model.load_state_dict(parameters, strict=False)
    for key, expected in module.state_dict().items():
        np.testing.assert_allclose(model.state_dict()[key], expected, rtol=1e-4, atol=1e-6)


def test_writes_state_once(define):
    model = define(
        """
def forward(self, x, fails: bool = False):
    self.total[1:] += x[1:]
    self.last = x * 2
    self.seen.append(x + self.last)
    self.calls += 1
    x += 1
    assert not fails
    return {"x": x, "total": self.total}, self.calls
""",
        total=np.zeros(2),
        last=np.zeros(2),
        seen=[np.zeros(2)],
        calls=0,
    )
    x = lazy.array(np.array([1.0, 2.0]))
    first, calls = model(x)
    with pytest.raises(relight.Error, match="AssertionError"):
        model(x, fails=True)
    model(x.numpy().copy())
    assert (calls, first["x"].tolist(), first["total"].tolist(), x.tolist()) == (1, [2, 3], [0, 2], [1, 2])
    assert (model.calls, model.total.tolist(), model.last.tolist()) == (3, [0, 6], [2, 4])
    assert [each.tolist() for each in model.seen[1:]] == [[3, 6]] * 3
    model.last = x + 1
    assert model.last.tolist() == [2, 3]


def test_state_that_cannot_be_computed_is_not_stored(define):
    model = define(
        "def forward(self, i):\n    self.table = self.table[i]\n    return i", table=np.arange(3.0)
    )
    with pytest.raises(relight.Error, match="out of range"):
        model(lazy.array([7]))
    assert model.table.tolist() == [0, 1, 2]


def test_a_clone_has_parameters_of_its_own(load):
    model = load(nn.Linear(2, 1))
    x = lazy.ones((1, 2))
    early = model(x)
    parameters = lazy.parameters(model)
    assert lazy.grad(model(x) + model.clone()(x), parameters)["bias"].tolist() == [1]
    with pytest.raises(relight.Error, match=r"hold parameters\(\)"):
        lazy.grad(early, parameters)


def test_the_training_example_learns_in_flat_memory():
    trainer = runpy.run_path(str(EXAMPLES / "train_classifier.py"))["Trainer"]()
    history = [(trainer.step(step), lazy.stats()) for step in range(200)]
    assert history[-1][0] < 0.2 < 1 < history[0][0]
    assert {stats for _, stats in history[3:]} == {history[3][1]}


def test_the_saliency_example_draws_pytorchs_gradient(tmp_path, monkeypatch):
    resnet = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1, 1, 1, 1], 10).eval()
    (tmp_path / "resnet.pt").write_bytes(archive_of(torch.jit.trace(resnet, torch.zeros(1, 3, 32, 32))))
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "in.png")
    paths = [str(tmp_path / name) for name in ("resnet.pt", "in.png", "out.png")]
    monkeypatch.setattr(sys, "argv", ["saliency.py", *paths, "--size", "32"])
    example = runpy.run_path(str(EXAMPLES / "saliency.py"), run_name="__main__")

    picture = (torch.tensor(pixels) / 255).requires_grad_()
    normal = (picture - torch.tensor(example["MEAN"])) / torch.tensor(example["DEVIATION"])
    strength = (
        torch.autograd.grad(resnet(normal.permute(2, 0, 1)[None]).max(), picture)[0].abs().amax(2).numpy()
    )
    expected = 255 * np.clip(strength / np.percentile(strength, 99), 0, 1)
    np.testing.assert_allclose(np.asarray(Image.open(paths[2])), expected, atol=1.5)


class HiddenWrites(nn.Module):
    def forward(self, x):
        whole, part, data = x * 2, x * 3, x * 4
        row = part[0]
        with torch.no_grad():
            whole.clamp_(min=0.5)
            part[0].mul_(2)
            scale = row.sum()
        data.data.add_(x)
        return (whole * whole + part * part + data * data).sum() + (row * scale).sum()


def test_writes_that_autograd_does_not_see_keep_the_history():
    x = torch.linspace(-1, 1, 6).view(2, 3).requires_grad_()
    total = HiddenWrites()(x)
    array = lazy.array(x.detach())
    ours = relight.load(archive_of(HiddenWrites()))(array)
    assert_close(ours, total)
    assert_close(lazy.grad(ours, [array])[0], torch.autograd.grad(total, x)[0])
