"""Holds Relight against PyTorch."""

import copy
import io
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import numpy as np
import torch

import relight

BUILD = Path(relight.__file__).parents[2]


def run_python(source):
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(BUILD / 'python')!r})\n{source}"]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def archive_of(module, **extra_files):
    """The bytes that torch.jit.save writes. A plain module is scripted first."""
    if not isinstance(module, torch.jit.ScriptModule):
        module = torch.jit.script(module)
    buffer = io.BytesIO()
    torch.jit.save(module, buffer, _extra_files=extra_files)
    return buffer.getvalue()


def scripted(source):
    """A PyTorch module with the methods in TorchScript source."""
    module = torch.jit.script(torch.nn.Module())
    module = torch.jit.load(io.BytesIO(archive_of(module)))  # for a class of its own
    module.define(textwrap.dedent(source))
    return module


def assert_same(got, want, **tolerances):
    """Compares nested results: structure, types, dtypes, shapes and values."""
    if isinstance(want, torch.Tensor):
        assert isinstance(got, (torch.Tensor, np.ndarray)), f"got {type(got)}, want a tensor"
        got = torch.from_numpy(got.copy()) if isinstance(got, np.ndarray) else got
        torch.testing.assert_close(got, want.detach(), equal_nan=True, **tolerances)
    elif isinstance(want, dict):
        assert isinstance(got, dict) and list(got) == list(want), f"got {got!r}, want {want!r}"
        assert_same(list(got.values()), list(want.values()), **tolerances)
    elif isinstance(want, (list, tuple)):
        assert isinstance(got, list if isinstance(want, list) else tuple), f"got {got!r}, want {want!r}"
        for got_item, want_item in zip(got, want, strict=True):
            assert_same(got_item, want_item, **tolerances)
    elif isinstance(want, (float, complex)):
        assert type(got) is type(want), f"got {got!r}, want {want!r}"
        np.testing.assert_allclose(got, want, **({"rtol": 1e-6} | tolerances))
    else:
        assert type(got) is type(want) and got == want, f"got {got!r}, want {want!r}"


def assert_agrees(ours, theirs, *args, **tolerances):
    """Calls both with their own copy of the arguments, and compares the results and those copies."""
    our_args, their_args = copy.deepcopy(args), copy.deepcopy(args)
    with torch.no_grad(), torch.jit.optimized_execution(False):
        want = theirs(*their_args)
    assert_same(ours(*our_args), want, **tolerances)
    assert_same(our_args, their_args, **tolerances)


def rewritten(archive, change=lambda name, contents: contents, compression=zipfile.ZIP_STORED):
    """Zips the records anew, under another folder. `change` gives a record's contents, or None to drop it."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(buffer, "w", compression) as new:
        new.writestr("my model/", "")
        for path in old.namelist():
            name = path.partition("/")[2]
            contents = change(name, old.read(path))
            if contents is not None:
                new.writestr(f"my model/{name}", contents)
        new.writestr("__MACOSX/._my model", "")
    return buffer.getvalue()
