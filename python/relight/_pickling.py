"""Pickles a module with its code, weights and present state."""

from __future__ import annotations

import copyreg
import io
import zipfile
from typing import Any

import numpy as np

from relight import _native
from relight._fallback import resolver
from relight._native import Error, Module

_VERSION = 1


def restored(version: int, *parts: Any) -> Module:
    """Stored pickles name this function."""
    if version > _VERSION:
        raise Error(f"the pickle has version {version}, and this Relight reads up to {_VERSION}: upgrade it")
    archive, buffers, state, threads, optimize, has_fallback = parts
    arrays = [np.frombuffer(buffer, np.uint8) for buffer in buffers]
    return _native.unpickled(
        archive, arrays, state, threads, optimize, resolver("torch" if has_fallback else None)
    )


def _reduced(module: Module) -> tuple[Any, ...]:
    records, *rest = _native.pickled(module)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, contents in records.items():
            zipped.writestr(zipfile.ZipInfo(f"model/{name}"), contents, zipfile.ZIP_DEFLATED, compresslevel=1)
    return restored, (_VERSION, archive.getvalue(), *rest)


def register() -> None:
    copyreg.pickle(Module, _reduced)
