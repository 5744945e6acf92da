"""The packages, each in an environment without PyTorch. scripts/package makes those, and runs this."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

ENVIRONMENTS = Path(os.environ["RELIGHT_ENVIRONMENTS"]).resolve()
DETECTOR = os.environ["RELIGHT_DETECTOR"]
ROOT = Path(__file__).parents[2]
# Those that a manylinux wheel may expect of any system.
SYSTEM_LIBRARY = re.compile(r"lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+|z)\.so")

PROGRAM = """
import importlib.util, sys
import numpy as np
import relight

assert importlib.util.find_spec("torch") is None
assert relight.__file__.startswith(sys.prefix)
model = relight.load(sys.argv[1]).eval()
np.save("from_python.npy", model(np.load("x.npy"), 16000))
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def output_of(*words):
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout


def installed_package(route):
    (package,) = (ENVIRONMENTS / route).glob("lib/python*/site-packages/relight")
    return package


@pytest.mark.parametrize("route", ["sdist", "wheel", "git"])
def test_the_package_and_the_command_run_a_model(route):
    x = torch.sin(torch.arange(512) * torch.tensor([[0.05], [0.1], [0.2]]))
    np.save("x.npy", x.numpy())
    programs = ENVIRONMENTS / route / "bin"
    output_of(programs / "python", "-c", PROGRAM, DETECTOR)
    output_of(programs / "relight", "run", DETECTOR, "x.npy", "16000", "--output", "from_command.npy")
    expected = torch.jit.load(DETECTOR).eval()(x, 16000).detach()
    for name in "from_python.npy", "from_command.npy":
        np.testing.assert_allclose(np.load(name), expected, rtol=1e-3, atol=1e-6)


def test_the_wheel_holds_its_libraries_and_their_notices():
    package = installed_package("wheel")
    (extension,) = package.glob("_native*.so")
    for binary in extension, package / "bin/relight":
        paths = dict(re.findall(r"(\S+) => (\S+)", output_of("ldd", binary)))
        assert "librelight.so.1" in paths
        for name, path in paths.items():
            assert SYSTEM_LIBRARY.match(name) or path.startswith(str(package.parent)), f"{name} is {path}"
    for name in "LICENSE", "NOTICE":
        (copy,) = package.parent.glob(f"relight-*.dist-info/licenses/{name}")
        assert copy.read_text() == (ROOT / name).read_text()


def test_a_program_links_the_wheels_library():
    output_of(
        "cmake", "-S", ROOT / "examples/c", "-B", ".", f"-DCMAKE_PREFIX_PATH={installed_package('wheel')}"
    )
    output_of("cmake", "--build", ".")
    policy = torch.nn.Linear(2, 1)
    torch.jit.script(policy).save("policy.pt")
    first_torque = float(output_of("./control_loop", "policy.pt").split()[1])
    assert first_torque == pytest.approx(policy(torch.tensor([0.5, 0])).item(), abs=1e-5)
