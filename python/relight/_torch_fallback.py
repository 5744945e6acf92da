"""Runs the operators that Relight lacks in PyTorch. This is the only module that imports torch."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from typing import Any

import torch

from relight._native import Error

# Tensors are on the CPU, whichever device a model names.
_CPU = torch.device("cpu")


class Resolver:
    """Finds the overloads of an operator for one model, and warns when each operator first runs."""

    def __init__(self) -> None:
        self._announced: set[str] = set()

    def __call__(self, name: str) -> list[tuple[str, Callable[..., Any]]]:
        schemas = torch._C._jit_get_schemas_for_operator(name)
        return [(_declared(schema), self._function(schema)) for schema in schemas]

    def _function(self, schema: Any) -> Callable[..., Any]:
        name = schema.name
        namespace, _, unqualified = name.partition("::")
        overload = getattr(
            getattr(getattr(torch.ops, namespace), unqualified), schema.overload_name or "default"
        )
        keywords = [parameter.name for parameter in schema.arguments if parameter.kwarg_only]
        positional = len(schema.arguments) - len(keywords)
        written = [index for index, parameter in enumerate(schema.arguments) if _is_written(parameter)]

        def run(*given: Any) -> Any:
            self._announce(name)
            arguments = [_CPU if isinstance(value, torch.device) else value for value in given]
            before = [_geometry(arguments[index]) for index in written]
            try:
                with torch.no_grad():
                    named = dict(zip(keywords, arguments[positional:], strict=True))
                    result = overload(*arguments[:positional], **named)
            except Exception as error:
                raise Error(f"in PyTorch, {type(error).__name__}: {error}") from None
            if before != [_geometry(arguments[index]) for index in written]:
                raise Error("it reshapes or replaces a tensor in place, which PyTorch cannot do to Relight's")
            return result

        return run

    def _announce(self, name: str) -> None:
        if name not in self._announced:
            warnings.warn(f"Relight lacks {name}, so it runs in PyTorch", RuntimeWarning, stacklevel=3)
            self._announced.add(name)


def _is_written(parameter: Any) -> bool:
    return parameter.alias_info is not None and bool(parameter.alias_info.is_write)


def _declared(schema: Any) -> str:
    """PyTorch's norms update their running statistics, though their schemas do not say so."""
    return re.sub(r"Tensor(\?? running_(?:mean|var)\b)", r"Tensor(s!)\1", str(schema))


def _geometry(value: Any) -> Any:
    if isinstance(value, list):
        return [_geometry(item) for item in value]
    return (value.data_ptr(), value.shape, value.stride()) if isinstance(value, torch.Tensor) else None
