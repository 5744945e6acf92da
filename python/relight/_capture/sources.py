"""Code objects: whose they are, and where their lines lie."""

from __future__ import annotations

import builtins
import enum
import linecache
import os
import sysconfig
from types import CodeType
from typing import Any

# Code that uses one of these sees its own frame, or its caller's.
FRAME_BUILTINS = {"locals", "vars", "dir", "eval", "exec", "breakpoint"}
FRAME_ATTRIBUTES = {"_getframe", "currentframe", "f_locals", "stack_info"}
# None of these catches GeneratorExit.
ERROR_NAMES = {
    name for name, each in vars(builtins).items() if isinstance(each, type) and issubclass(each, Exception)
}

_RELIGHT = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD = sysconfig.get_path("stdlib") + os.sep
_PLUMBING = ("torch/nn/modules/module.py", "torch/utils/_contextlib.py", "torch/_dynamo/eval_frame.py")


class Author(enum.IntEnum):
    """As in python/capture/code.h."""

    USER = 0
    LAYER = 1
    PLUMBING = 2
    LIBRARY = 3
    RELIGHT = 4


def author_of(code: CodeType) -> Author:
    name = code.co_filename
    if name.startswith(_RELIGHT):
        return Author.PLUMBING if code.co_name == "call_captured" else Author.RELIGHT
    _, installed, inside = name.replace(os.sep, "/").rpartition("-packages/")
    if inside in _PLUMBING or name == _STANDARD + "contextlib.py":
        return Author.PLUMBING
    if not installed:
        return Author.LIBRARY if name.startswith((_STANDARD, "<frozen")) else Author.USER
    if inside.startswith("torch/nn/modules/"):
        return Author.LAYER
    return Author.LIBRARY if inside.startswith(("torch/", "numpy/")) else Author.USER


def local_names(code: CodeType) -> tuple[str, ...]:
    cells = [name for name in code.co_cellvars if name not in code.co_varnames]
    return (*code.co_varnames, *cells, *code.co_freevars)


def positions_of(code: Any) -> list[tuple[int | None, ...]]:
    return list(code.co_positions()) if hasattr(code, "co_positions") else [(None,) * 4]


def source_line(file: str, number: int) -> str:
    return linecache.getline(file, number).rstrip()


def _trampoline(f: Any, a: Any, k: Any) -> Any:
    return f(*a, **k)


def trampoline_code(code: CodeType, line: int) -> CodeType:
    template = _trampoline.__code__
    # Each entry says that one code unit is on the same line, and has no column.
    lines = b"\xe8\x00" * (len(template.co_code) // 2)
    return template.replace(
        co_filename=code.co_filename,
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_firstlineno=line,
        co_linetable=lines,
    )
