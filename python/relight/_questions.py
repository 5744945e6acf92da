"""How inspect, graph, report, profile, tap and compare take a model and a call, and how they answer."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from relight._capture import Captured, model_of_calls
from relight._native import Error, Module

Model = str | os.PathLike[str] | bytes | bytearray | memoryview | Module
# A module, a file's contents, or a tuple of a file's encoded path.
Source = Module | bytes | tuple[bytes]
Inputs = tuple[tuple[object, ...], dict[str, object]]


class Answer:
    def __init__(self, text: str, data: str) -> None:
        self._text = text
        self._data = data

    def __repr__(self) -> str:
        return self._text.removesuffix("\n")

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as the command prints with --json."""
        data: dict[str, Any] = json.loads(self._data)
        return data


def uncaptured(model: Model | Captured, inputs: Inputs | None) -> tuple[Model, Inputs | None]:
    """A captured model stands for the module that it becomes on this call, which takes only the tensors."""
    if not isinstance(model, Captured):
        return model, inputs
    if inputs is None:
        raise Error("a captured model needs example arguments")
    module, [tensors] = model_of_calls(model, [inputs])
    return module, (tensors, {})


def source_of(model: Model) -> Source:
    if isinstance(model, Module):
        return model
    if isinstance(model, (str, os.PathLike)):
        return (os.fsencode(model),)
    if isinstance(model, (bytes, bytearray, memoryview)):
        return bytes(model)
    if isinstance(model, Captured):
        raise Error("this takes no captured model, but it takes what to_module() makes of one")
    raise Error(
        f"a model must be a path, bytes or a relight.Module, got {type(model).__name__}; "
        "a call goes in args=, kwargs= and method="
    )


def method_name(method: str | None) -> str:
    """Empty for what calling the module runs."""
    if method is not None and not isinstance(method, str):
        raise Error(f"method must be a method's name, got {type(method).__name__}")
    return method or ""


def inputs_of(args: object, kwargs: Mapping[str, object] | None) -> Inputs | None:
    """None if there is no call to make."""
    if kwargs is not None and not isinstance(kwargs, Mapping):
        raise Error(f"kwargs must be a dict, got {type(kwargs).__name__}; several arguments go in one tuple")
    if args is None:
        return None if kwargs is None else ((), dict(kwargs))
    return args if isinstance(args, tuple) else (args,), dict(kwargs or {})
