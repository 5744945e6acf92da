"""Profiles, taps and comparisons."""

from __future__ import annotations

import os
from collections.abc import Mapping

from relight._capture import Captured
from relight._native import Error, Method, Module, load_bytes, load_path, observing
from relight._native.observing import Tap as Tap
from relight._questions import Answer, Model, inputs_of, method_name, source_of, uncaptured


class Profile(Answer):
    """Where a call's time goes. Print it, take its data, or save it as a trace."""

    def __init__(self, text: str, data: str, trace: str, method: Method) -> None:
        super().__init__(text, data)
        self._trace = trace
        self._method = method

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a Chrome trace, which Perfetto opens."""
        observing.save_trace(self._method, self._trace, os.fsencode(path))


class Comparison(Answer):
    """Where two calls part ways. Print it, or take its data."""

    @property
    def diverges(self) -> bool:
        """Whether the results differ, or any module's output does."""
        return self.to_dict()["divergence"] is not None


def tap(model: Model, *patterns: str, until: str | None = None, method: str | None = None) -> Tap:
    """Makes a callable that runs the model and gives `(result, {path: [output of each call]})`.

    A pattern is a module's path, or has `*`, `?` and `[0-9]` as in `fnmatch`. With `until`, a call ends when
    that module first returns, and its output is the result.
    """
    for pattern in patterns if until is None else (*patterns, until):
        if not isinstance(pattern, str):
            raise Error(f"a module's path or pattern must be a str, got {type(pattern).__name__}")
    return observing.tap(_method_of(model, method), patterns, until)


def profile(
    model: Model | Captured,
    args: object = None,
    kwargs: Mapping[str, object] | None = None,
    *,
    method: str | None = None,
    seconds: float = 1.0,
) -> Profile:
    """Times a call for about `seconds`, leaving the state and the arguments as they are.

    `args` is a tuple of arguments, or the only one.
    """
    model, inputs = uncaptured(model, inputs_of(args, kwargs))
    positional, keywords = inputs or ((), {})
    timed = _method_of(model, method)
    return Profile(*observing.profile(timed, positional, keywords, seconds), timed)


def compare(
    model: Model,
    other: Model | None = None,
    args: object = None,
    kwargs: Mapping[str, object] | None = None,
    *,
    method: str | None = None,
    rtol: float = 1e-3,
    atol: float = 1e-3,
) -> Comparison:
    """Names the first module whose output differs between two models, or between one model's two tiers.

    `args` is a tuple of arguments, or the only one. The states and the arguments stay as they are.
    """
    positional, keywords = inputs_of(args, kwargs) or ((), {})
    second = None if other is None else _method_of(other, method)
    return Comparison(*observing.compare(_method_of(model, method), second, positional, keywords, rtol, atol))


def _loaded(model: Model) -> Module:
    source = source_of(model)
    if isinstance(source, Module):
        return source
    if isinstance(source, bytes):
        return load_bytes(source, None, True, None).eval()
    return load_path(source[0], None, True, None).eval()


def _method_of(model: Model, method: str | None) -> Method:
    name, module = method_name(method), _loaded(model)
    if name:
        return module.get_method(name)
    try:
        return module.get_method("__call__")  # forward between its hooks
    except Error:
        return module.get_method("forward")
