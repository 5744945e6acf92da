"""The examples against PyTorch. scripts/test_installed builds them, and runs this."""

import math
import os
import shutil
import subprocess
import wave
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

PREFIX = Path(os.environ["RELIGHT_PREFIX"])
DETECTOR = os.environ["RELIGHT_DETECTOR"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def run(program, *arguments):
    return subprocess.run([PREFIX / "bin" / program, *arguments], capture_output=True, text=True)


def table_from(program, *arguments):
    finished = run(program, *arguments)
    assert finished.returncode == 0, finished.stderr
    return np.loadtxt(finished.stdout.replace("speech", "").splitlines())


def saved(module):
    torch.jit.script(module).save("model.pt")
    return "model.pt"


def speech_between_silences(rate):
    subprocess.run(
        ["espeak-ng", "-w", "spoken.wav", "The quick brown fox jumps over the lazy dog"], check=True
    )
    with wave.open("spoken.wav") as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        places = np.arange(0, len(samples), file.getframerate() / rate)
    return np.pad(np.interp(places, np.arange(len(samples)), samples), rate)


def write_wav(frames, rate):
    with wave.open("speech.wav", "wb") as file:
        file.setparams((frames.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(frames.tobytes())
    return "speech.wav"


@pytest.mark.parametrize(("rate", "gains"), [(16000, [1]), (8000, [1, 0.5])])
def test_cpp_detects_voice(rate, gains):
    frames = np.outer(speech_between_silences(rate), gains).astype("<i2")
    times, chances = table_from("detect_voice", DETECTOR, write_wav(frames, rate)).T
    mixed = torch.tensor(frames.mean(1) / 32768, dtype=torch.float32)
    expected = torch.jit.load(DETECTOR).eval().audio_forward(mixed[None], rate)[0]
    np.testing.assert_allclose(chances, expected, atol=1e-4)
    assert chances[times < 0.9].max() < 0.5 < np.median(chances[(times > 1.2) & (times < 3)])


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(2, 16)
        self.head = nn.Sequential(nn.Dropout(), nn.Linear(16, 1))
        self.register_buffer("memory", torch.zeros(1, 16))

    def forward(self, state):
        self.memory = self.cell(state, self.memory)
        return self.head(self.memory)


def test_c_controls_a_pendulum():
    policy = Policy()
    got = table_from("control_loop", saved(policy))
    angle, speed, expected = 0.5, 0.0, []
    for _ in range(100):
        torque = policy.eval()(torch.tensor([[angle, speed]])).item()
        speed += 0.02 * (torque - 9.81 * math.sin(angle))
        angle += 0.02 * speed
        expected.append((angle, torque))
    np.testing.assert_allclose(got, expected, atol=1e-5)


def test_fortran_steps_columns():
    heating = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Dropout(), nn.Linear(16, 8)).double()
    got = table_from("columns", saved(heating))
    temperature = torch.arange(1, 6).double()[:, None] / torch.arange(1, 9)
    for _ in range(20):
        temperature += 0.1 * heating.eval()(temperature)
    np.testing.assert_allclose(got, temperature, rtol=0, atol=1e-11)


class Cubing(nn.Module):
    def forward(self, x):
        return torch.ops.myops.cube(x) + 1


def test_a_c_plugin_loads_into_the_installed_command():
    torch.library.define("myops::cube", "(Tensor x) -> Tensor")
    x = torch.randn(2, 3).numpy()
    np.save("x.npy", x)
    words = ["run", saved(Cubing()), "x.npy", "--output", "y.npy", "--plugin", PREFIX / "libmyops.so"]
    assert run("relight", *words).returncode == 0
    np.testing.assert_allclose(np.load("y.npy"), x**3 + 1, atol=1e-5)

    rival = run("relight", *words, "--plugin", shutil.copy(PREFIX / "libmyops.so", "rival.so"))
    assert rival.returncode == 1
    assert "myops::cube" in rival.stderr
    assert "in the plugin rival.so" in rival.stderr


def test_failures_give_their_cause():
    music = write_wav(np.zeros((10, 1), "<i2"), 44100)
    misfit = saved(nn.Linear(3, 1).double())
    for words, cause in [
        (["detect_voice", DETECTOR, music], "got 44100"),
        (["detect_voice", DETECTOR, "absent.wav"], "cannot read absent.wav"),
        (["control_loop", "absent.pt"], "absent.pt"),
        (["columns", misfit], "linear: "),
    ]:
        finished = run(*words)
        assert (finished.returncode, finished.stdout) == (1, "")
        assert cause in finished.stderr
