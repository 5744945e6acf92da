"""The operator table by name, and the dtypes and source lines that go with a call."""

from __future__ import annotations

import itertools
import linecache
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from relight._native import Error
from relight._native import lazy as native

# PyTorch's numbers. NumPy has no bfloat16, so that one goes by its name.
DTYPES: dict[int, Any] = {
    **dict(
        enumerate(
            map(np.dtype, ["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"])
        )
    ),
    9: np.dtype("complex64"),
    10: np.dtype("complex128"),
    11: np.dtype("bool"),
    15: "bfloat16",
}
_CODES = {str(dtype): code for code, dtype in DTYPES.items()}
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def code_of(dtype: Any) -> int | None:
    """PyTorch's number for a NumPy or PyTorch dtype, or for its name. None stays None."""
    if dtype is None or isinstance(dtype, int):
        return dtype
    name = str(dtype).removeprefix("torch.")
    try:
        return _CODES[name if name in _CODES else np.dtype(dtype).name]
    except (KeyError, TypeError):
        raise Error(f"a lazy array cannot have dtype {dtype}; it may have {', '.join(_CODES)}") from None


class _Table(dict[str, native.Operator]):
    def __missing__(self, name: str) -> native.Operator:
        return self.setdefault(name, native.Operator(name))


TABLE = _Table()


def function_for(name: str) -> Callable[..., Any]:
    """The operator as a function, which takes any dtype and rebinds the array that it would write to."""
    operator = TABLE[name]
    is_in_place = name.endswith("_") and not name.endswith("__")

    def function(*args: Any, **kwargs: Any) -> Any:
        if "dtype" in kwargs:
            kwargs["dtype"] = code_of(kwargs["dtype"])
        if not is_in_place:
            return operator(*args, **kwargs)
        target = args[0] if args else None
        if not isinstance(target, native.Handle):
            raise Error(f"{name} must write to a lazy array, got {type(target).__name__}")
        target._rebind(operator(*args, **kwargs))
        return target

    function.__name__ = function.__qualname__ = name
    return function


class Operators:
    """Every operator, with PyTorch's name and arguments: `ops.relu`, `ops["torchvision::nms"]`."""

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in vars(self):
            vars(self)[name] = function_for(name)
        function: Callable[..., Any] = vars(self)[name]
        return function

    def __getattr__(self, name: str) -> Callable[..., Any]:
        try:
            return self[name]
        except Error as error:
            raise AttributeError(str(error)) from None


ops = Operators()


def describe_line(frame: FrameType) -> tuple[str, int, int, str] | None:
    """The file, line number, column and text at which a frame stands, unless it is one of Relight's own."""
    code = frame.f_code
    if code.co_filename.startswith(_PACKAGE):
        return None
    column = 0
    if sys.version_info >= (3, 11):
        column = next(itertools.islice(code.co_positions(), max(frame.f_lasti, 0) // 2, None))[2] or 0
    number = frame.f_lineno or 0
    return code.co_filename, number, column, linecache.getline(code.co_filename, number).rstrip()
