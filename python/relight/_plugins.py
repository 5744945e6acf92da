"""Operators that the user supplies."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relight import _native
from relight._native import Error


def register_operator(
    schema: str, kernel: Callable[..., Any], *, rule: Callable[..., Any] | None = None
) -> None:
    """Adds an operator for the rest of the process. Call it before loading a model that uses it.

    `schema` is in PyTorch's notation: "myops::scale(Tensor x, float by) -> Tensor". `kernel` gets the
    arguments by position, with NumPy arrays for tensors, and returns the result or a tuple of several.

    `rule` gets the same arguments without their elements, and returns `(shape, dtype)`, or a list of those
    for several results. With a rule, the operator is a step of compiled plans, and its kernel must depend on
    nothing but its arguments. Without one, it runs between plans.
    """
    for role, function in [("kernel", kernel), ("shape rule", kernel if rule is None else rule)]:
        if not callable(function):
            raise Error(f"the {role} must be callable, got {type(function).__name__}")
    if rule is None:
        _native.register_function(schema, kernel)
    else:
        _native.register_kernel(schema, lambda *arguments: _arrays_like(rule(*arguments)), kernel)


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Loads a shared library and registers its operators, unless that has been done."""
    _native.load_plugin(os.fsencode(path))


def _arrays_like(described: Any) -> list[NDArray[Any]]:
    pairs = described if isinstance(described, list) else [described]
    try:
        return [np.broadcast_to(np.zeros((), dtype), shape) for shape, dtype in pairs]
    except (TypeError, ValueError):
        raise Error(f"a shape rule must return (shape, dtype) or a list of them, got {described!r}") from None


def describe(error: BaseException) -> str:
    """What an exception in a callback says, and the line of the user's function that it came from."""
    cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if os.path.dirname(frame.filename) != os.path.dirname(__file__)]
    place = f"\n  raised at {outside[0].filename}:{outside[0].lineno}" if outside else ""
    return (cause + place).encode(errors="backslashreplace").decode()
