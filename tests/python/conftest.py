import pytest
import torch

import relight
from support import archive_of

torch.set_num_threads(1)


def keep_builtins_alive():
    """TorchScript knows a builtin by its address, and frees some when an operator gains an overload.

    An attribute that is later allocated there fails to script: "builtin cannot be used as a value".
    """
    register, kept = torch.jit._builtins._register_builtin, []

    def register_and_keep(function, name):
        kept.append(function)
        register(function, name)

    torch.jit._builtins._register_builtin = register_and_keep


keep_builtins_alive()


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
