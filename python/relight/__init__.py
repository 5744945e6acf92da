"""Runs TorchScript models natively and fast, without PyTorch."""

from __future__ import annotations

import io
import os
from typing import IO, Literal, SupportsIndex

from relight import _fallback, _native, _pickling, lazy
from relight._capture import Captured, capture
from relight._explain import GraphListing, Inspection, graph, inspect, report
from relight._export import ExportResult, export
from relight._gradients import RequiresGrad
from relight._native import (
    Block,
    Error,
    Function,
    Graph,
    Limits,
    Method,
    Module,
    Node,
    Object,
    Opaque,
    Stopped,
    Type,
    Var,
    fallback_operators,
    strip_mangling,
)
from relight._observing import Comparison, Profile, Tap, compare, profile, tap
from relight._plugins import load_plugin, register_operator

_pickling.register()

__version__: str = _native.version
__all__ = [
    "Block",
    "Captured",
    "Comparison",
    "Error",
    "ExportResult",
    "Function",
    "Graph",
    "GraphListing",
    "Inspection",
    "Limits",
    "Method",
    "Module",
    "Node",
    "Object",
    "Opaque",
    "Profile",
    "RequiresGrad",
    "Stopped",
    "Tap",
    "Type",
    "Var",
    "capture",
    "compare",
    "export",
    "fallback_operators",
    "graph",
    "inspect",
    "lazy",
    "load",
    "load_plugin",
    "profile",
    "register_operator",
    "report",
    "strip_mangling",
    "tap",
]


def load(
    path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes],
    threads: int | None = None,
    *,
    optimize: bool = True,
    fallback: Literal["torch"] | None = None,
) -> Module:
    """Reads what `torch.jit.save` or `torch.export.save` wrote, always onto the CPU.

    `threads` defaults to the cores that the process may use. Without `optimize`, the interpreter runs one
    operator at a time. With `fallback="torch"`, operators that Relight lacks run in the installed PyTorch.
    """
    if threads is not None and not isinstance(threads, SupportsIndex):
        raise Error(f"threads must be a whole number, got {threads!r}; a model always loads onto the CPU")
    if isinstance(path_or_bytes, io.TextIOBase):
        raise Error("a model's file must be opened in binary mode, with 'rb'")
    resolver = _fallback.resolver(fallback)
    if isinstance(path_or_bytes, (str, os.PathLike)):
        return _native.load_path(os.fsencode(path_or_bytes), threads, optimize, resolver)
    if isinstance(path_or_bytes, (bytes, bytearray, memoryview)):
        return _native.load_bytes(bytes(path_or_bytes), threads, optimize, resolver)
    if hasattr(path_or_bytes, "read"):
        return _native.load_bytes(path_or_bytes.read(), threads, optimize, resolver)
    raise Error(f"a model must be a path, bytes or a binary file, got {type(path_or_bytes).__name__}")
