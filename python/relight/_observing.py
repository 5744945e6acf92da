"""Profiles, taps and comparisons."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from typing import Any

from relight._native import Error, Method, Module, observing
from relight._native.observing import Tap as Tap


class Profile:
    """Where a call's time goes. `print` shows its tables, and its attributes are the command's JSON."""

    def __init__(self, method: Method, text: str, data: str, trace: str) -> None:
        self._method, self._text, self._trace = method, text, trace
        fields = json.loads(data)
        self.total: dict[str, float] = fields["total"]
        self.unprofiled_ms: float = fields["unprofiled_ms"]
        self.calls: int = fields["calls"]
        self.arena_bytes: int = fields["arena_bytes"]
        self.modules: list[dict[str, Any]] = fields["modules"]
        self.operators: list[dict[str, Any]] = fields["operators"]
        self.lines: list[dict[str, Any]] = fields["lines"]
        self.overhead: list[dict[str, Any]] = fields["overhead"]

    def __repr__(self) -> str:
        return self._text.rstrip("\n")

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a Chrome trace, which Perfetto opens."""
        observing.save_trace(self._method, self._trace, os.fsencode(path))


class Comparison:
    """Where two calls part ways. If they do not, `path`, `call`, `error` and `reason` are None."""

    def __init__(self, text: str, data: str) -> None:
        self._text = text
        fields = json.loads(data)
        first = fields["divergence"] or {}
        self.diverges: bool = bool(first)
        self.path: str | None = first.get("path")
        self.call: int | None = first.get("call")
        self.error: float | None = _error(first["error"]) if first else None
        self.reason: str | None = first.get("reason")
        self.only_when_fused: bool = first.get("only_when_fused", False)
        self.results_agree: bool = fields["results_agree"]
        self.results_error: float = _error(fields["results_error"])
        self.outputs_compared: int = fields["outputs_compared"]

    def __repr__(self) -> str:
        return self._text.rstrip("\n")


def tap(model: Module | Method, *patterns: str, until: str | None = None) -> Tap:
    """Makes a callable that runs the model and gives `(result, {path: [output of each call]})`.

    A pattern is a module's path, or has `*`, `?` and `[0-9]` as in `fnmatch`. With `until`, a call ends when
    that module first returns, and its output is the result.
    """
    for pattern in patterns if until is None else (*patterns, until):
        if not isinstance(pattern, str):
            raise Error(f"a module's path or pattern must be a str, got {type(pattern).__name__}")
    return observing.tap(_method_of(model), patterns, until)


def profile(
    model: Module | Method, args: Any = (), kwargs: Mapping[str, Any] | None = None, *, seconds: float = 1.0
) -> Profile:
    """Times a call for about `seconds`, leaving the state and the arguments as they are.

    `args` is a tuple of arguments, or the only one.
    """
    method = _method_of(model)
    return Profile(method, *observing.profile(method, _as_tuple(args), dict(kwargs or {}), seconds))


def compare(
    first: Module | Method,
    second: Module | Method | None = None,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    rtol: float = 1e-3,
    atol: float = 1e-3,
) -> Comparison:
    """Names the first module whose output differs between two models, or between one model's two tiers.

    `args` is a tuple of arguments, or the only one. The states and the arguments stay as they are.
    """
    other = None if second is None else _method_of(second)
    return Comparison(
        *observing.compare(_method_of(first), other, _as_tuple(args), dict(kwargs or {}), rtol, atol)
    )


def _method_of(model: Module | Method) -> Method:
    if isinstance(model, Method):
        return model
    if not isinstance(model, Module):
        raise Error(f"expected a relight.Module or a relight.Method, got {type(model).__name__}")
    try:
        return model.get_method("__call__")  # forward between its hooks
    except Error:
        return model.get_method("forward")


def _as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def _error(value: float | None) -> float:
    return math.inf if value is None else value
