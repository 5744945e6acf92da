"""NumPy's functions, called on lazy arrays. Those named here are recorded, and the rest get the elements."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from relight._native import lazy as native
from relight.lazy._conversion import asarray, joined, operand
from relight.lazy._operators import TABLE, ops


def _functions(names: str, make: Callable[[str], Callable[..., Any]]) -> dict[Any, Callable[..., Any]]:
    """Each name is NumPy's, with ours after a colon where that differs."""
    return {getattr(np, pair.split(":")[0]): make(pair.split(":")[-1]) for pair in names.split()}


def _method(name: str) -> Callable[..., Any]:
    return lambda a, *args, **kwargs: getattr(asarray(a), name)(*args, **kwargs)


def _operands(values: tuple[Any, ...]) -> list[Any]:
    return [operand(value, *values) for value in values]


def _where(condition: Any, *choices: Any) -> Any:
    mask = asarray(condition).astype(bool)
    return TABLE["where"](mask, *_operands(choices)) if choices else mask.nonzero()


_UFUNCS = _functions(
    """add subtract:sub multiply:mul divide:truediv floor_divide:floordiv remainder:mod power:pow matmul
    negative:neg positive:pos absolute:abs invert bitwise_and:and_ bitwise_or:or_ bitwise_xor:xor
    left_shift:lshift right_shift:rshift less:lt less_equal:le greater:gt greater_equal:ge equal:eq
    not_equal:ne""",
    lambda name: getattr(operator, name),
) | _functions(
    """sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh arctan2 hypot exp exp2 expm1
    log log2 log10 log1p logaddexp sqrt square reciprocal floor ceil trunc maximum minimum fmax fmin fmod
    copysign deg2rad rad2deg isnan isinf isfinite logical_and logical_or logical_xor logical_not""",
    lambda name: lambda *args: ops[name](*args),
)

_FUNCTIONS = _functions(
    """sum mean var std max min amax:max amin:min prod any all argmax argmin cumsum cumprod reshape ravel
    transpose swapaxes squeeze clip dot take repeat round argsort nonzero""",
    _method,
) | {
    np.where: _where,
    np.concatenate: lambda arrays, axis=0: joined("cat", arrays, axis),
    np.stack: lambda arrays, axis=0: joined("stack", arrays, axis),
}


def _computed(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_computed, value))
    return value._elements() if isinstance(value, native.Handle) else value


def _call_on_elements(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    return function(*_computed(args), **{name: _computed(value) for name, value in kwargs.items()})


def call_ufunc(ufunc: np.ufunc, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if method != "__call__" or kwargs or ufunc not in _UFUNCS:
        return _call_on_elements(getattr(ufunc, method), args, kwargs)
    operands = _operands(args)
    return NotImplemented if any(each is NotImplemented for each in operands) else _UFUNCS[ufunc](*operands)


def call_function(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if function in _FUNCTIONS:
        return _FUNCTIONS[function](*args, **kwargs)
    if function in (np.shape, np.ndim):
        return getattr(args[0], function.__name__)
    return _call_on_elements(function, args, kwargs)
