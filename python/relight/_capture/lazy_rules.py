"""Lazy arrays are Python over one C call, which records an operator."""

from __future__ import annotations

from typing import Any

import numpy as np

from relight._capture import objects, tensors
from relight._capture.rules import FINDERS, Kind, Rule, add
from relight._native import lazy as native
from relight.lazy import Array, _array, _indexing, _operators

# A lazy array is always contiguous, but a graph keeps track of views, and would answer these differently.
_ABOUT_LAYOUT = ("stride", "contiguous", "storage", "is_set_to")


def _form(array: Array) -> Any:
    """The tracer answers with the dtype's code and the shape."""


def _operator(name: str) -> Any:
    return _operators.TABLE[name]


def _function(operators: Any, name: str) -> Any:
    return operators[name]


def _function_or_none(operators: Any, name: str) -> Any:
    return getattr(operators, name, None)


def _function_by_attribute(operators: Any, name: str) -> Any:
    return _function_or_none(operators, name) or objects.give_up(f"there is no operator {name}")


def _astype(array: Array, dtype: Any) -> Any:
    return _operator("to")(array, dtype=_operators.code_of(dtype))


def _reshape(array: Array, *shape: Any) -> Any:
    return _operator("reshape")(array, _array._listed(shape))


def _set_item(array: Array, key: Any, value: Any) -> None:
    array._rebind(_indexing.put(array, key, value))


def _find(subject: Any) -> Rule | None:
    if type(subject) is not native.Operator:
        return None
    name = next((name for name, known in _operators.TABLE.items() if known is subject), "_")
    # On a lazy array, an operator that writes only returns what it would have stored.
    if name.endswith("_") or name.startswith("relight::") or any(word in name for word in _ABOUT_LAYOUT):
        return None
    return Kind.TENSOR, (name if "::" in name else f"aten::{name}", False, None, False, Array)


def _learn() -> None:
    handle = vars(native.Handle)
    tensors.TENSOR_TYPES.add(Array)
    tensors.LAZY_TYPES.add(Array)
    objects.ATOM_TYPES.update(
        type(dtype) for dtype in _operators.DTYPES.values() if isinstance(dtype, np.dtype)
    )
    add(Kind.INTRINSIC, "form", _form)
    add(Kind.INTRINSIC, "rebind", handle["_rebind"])
    add(Kind.REPLACE, lambda array: _form(array)[0], handle["_code"].fget)
    add(Kind.REPLACE, lambda array: _form(array)[1], handle["shape"].fget)
    add(Kind.REPLACE, lambda array: len(_form(array)[1]), handle["ndim"].fget)
    # These fill caches, which nobody can see.
    add(Kind.REMEMBERED, None, _operator, _function, _function_or_none, _operators.code_of)
    add(Kind.REPLACE, lambda table, name: _operator(name), type(_operators.TABLE).__missing__)
    add(Kind.REPLACE, _function, _operators.Operators.__getitem__)
    add(Kind.REPLACE, _function_by_attribute, _operators.Operators.__getattr__)
    add(Kind.REPLACE, _astype, Array.astype)
    add(Kind.REPLACE, _reshape, Array.reshape)
    add(Kind.REPLACE, _set_item, Array.__setitem__)
    for method, in_python in _array.BINARY_METHODS:
        add(Kind.REPLACE, in_python, method)
    FINDERS.append(_find)


_learn()
