"""inspect, graph and report."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from relight._capture import Captured
from relight._native import explain
from relight._questions import Answer, Model, Source, inputs_of, method_name, source_of, uncaptured


class Inspection(Answer):
    """What `inspect` found. Print it, or take its data."""

    def __init__(self, text: str, data: str, model: Source) -> None:
        super().__init__(text, data)
        self._model = model

    def code(self, method: str = "forward") -> str:
        """The source of a method, such as "forward" or "encoder.layers.0.forward"."""
        return explain.code(self._model, method)


class GraphListing(Answer):
    """A method's graph at one stage. Print it, take its data, or draw it."""

    def __init__(self, text: str, data: str, dot: str) -> None:
        super().__init__(text, data)
        self._dot = dot

    def to_dot(self) -> str:
        """For Graphviz, with a nested cluster for each module."""
        return self._dot


def inspect(
    model: Model | Captured,
    args: object = None,
    kwargs: Mapping[str, object] | None = None,
    *,
    method: str | None = None,
) -> Inspection:
    """Lists a model's methods, modules, state, baked-in constants and unsupported operators.

    Without arguments it runs none of the model's code and reads no weights. With `args`, a tuple of them or
    the only one, it adds each module's output shapes, FLOPs and memory. The model's state stays as it is.
    """
    model, inputs = uncaptured(model, inputs_of(args, kwargs))
    source = source_of(model)
    text, data, _ = explain.inspect(source, method_name(method), inputs)
    return Inspection(text, data, source)


def graph(
    model: Model | Captured,
    args: object = None,
    kwargs: Mapping[str, object] | None = None,
    *,
    method: str | None = None,
    stage: str | None = None,
    scope: str | None = None,
    check: bool = False,
) -> GraphListing:
    """A method's graph at a stage: "written", "inlined", "specialized", a pass's name or "plan".

    The stage defaults to "plan" with arguments and "inlined" without. `scope` keeps one module's nodes.
    `check` verifies the graph after each pass, and raises an error that names the one at fault.
    """
    model, inputs = uncaptured(model, inputs_of(args, kwargs))
    forms = explain.graph(source_of(model), method_name(method), inputs, stage or "", scope or "", check)
    return GraphListing(*forms)


def report(
    model: Model | Captured,
    path: str | os.PathLike[str],
    args: object = None,
    kwargs: Mapping[str, object] | None = None,
    *,
    method: str | None = None,
) -> Path:
    """Writes one HTML page that explains the model offline. Arguments add shapes, times and memory."""
    model, inputs = uncaptured(model, inputs_of(args, kwargs))
    explain.report(source_of(model), method_name(method), inputs, os.fsencode(path))
    return Path(path)
