import pytest
import torch

import relight
from support import archive_of

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=[False, True], ids=["interpreter", "compiled"])
def optimize(request):
    """Runs a test once in each tier."""
    return request.param


@pytest.fixture
def load(optimize):
    """Saves a module, scripting it unless that is done, and loads it into Relight."""

    def load_module(module, threads=2):
        return relight.load(archive_of(module), threads, optimize=optimize)

    return load_module


@pytest.fixture
def define(optimize):
    """Makes a module from the TorchScript source of its methods, with any attributes given by name."""

    def define_module(source, threads=2, **attributes):
        module = relight.Module("m", threads, optimize=optimize, attributes=attributes)
        module.define(source)
        return module

    return define_module
