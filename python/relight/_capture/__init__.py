"""relight.capture, which runs ordinary Python with its tensor work in Relight. See docs/capture.md."""

from __future__ import annotations

import dataclasses
import enum
import functools
import sys
import types
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np

from relight._capture.explanation import explanation
from relight._native import Error, Module
from relight._native import capture as native

_Call = tuple[tuple[Any, ...], dict[str, Any]]

_KNOWS_BYTECODE = sys.implementation.name == "cpython" and (3, 11) <= sys.version_info[:2] <= (3, 14)


class Captured:
    """A function or module whose calls are captured. Other attributes are the original's."""

    __slots__ = ("__dict__", "__weakref__", "_executor", "_function", "_options")

    def __init__(self, function: Callable[..., Any], fullgraph: bool, freeze: bool) -> None:
        self._function, self._options = function, (fullgraph, freeze)
        self._executor = native.Executor(function, fullgraph, freeze) if _KNOWS_BYTECODE else None
        if isinstance(function, (types.FunctionType, types.MethodType)):
            functools.update_wrapper(self, function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._executor is None:
            return self._function(*args, **kwargs)
        return self._executor.call(args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        is_method = instance is not None and isinstance(self._function, types.FunctionType)
        return types.MethodType(self, instance) if is_method else self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._function, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_"):
            object.__setattr__(self, name, value)
        else:
            setattr(self._function, name, value)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A copy captures anew. A decorated function goes by its name, as the original would have."""
        name: str = vars(self).get("__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return capture, (self._function, *self._options)

    def __repr__(self) -> str:
        return f"<captured {getattr(self._function, '__qualname__', type(self._function).__name__)}>"

    def explain(self, *, verbose: bool = False) -> str:
        """The graphs of the calls so far, with their inputs, outputs and guards, and each break's reason.

        Without `verbose`, long lists are cut short.
        """
        if self._executor is None:
            return _unknown_version()
        return explanation(*self._executor.describe(), verbose=verbose)

    def to_module(self, /, *args: Any, **kwargs: Any) -> Module:
        """This call as a model of its own, with copies of the weights. It must be one graph.

        The model takes the tensors among the arguments, in order and with these shapes.
        """
        if self._executor is None:
            raise Error(_unknown_version())
        tensors = _tensors_in((args, kwargs))
        if len({*map(id, tensors)}) < len(tensors):
            raise Error(
                "one tensor is given twice, so the model could not tell its inputs apart: pass a clone"
            )
        torch = sys.modules.get("torch")
        convert = self._executor.model if torch is None else torch.no_grad()(self._executor.model)
        module: Module = convert(args, kwargs, tensors)
        return module


def original_of(function: Any) -> Any:
    return original_of(function._function) if isinstance(function, Captured) else function


def call_captured(self: Captured, /, *args: Any, **kwargs: Any) -> Any:
    """What a captured function does when another one calls it."""
    return self._function(*args, **kwargs)


def _unknown_version() -> str:
    version = sys.version.split()[0]
    return f"Relight reads the bytecode of CPython 3.11 to 3.14, so on {version} it runs plain Python"


def _members(value: Any) -> Iterable[Any] | None:
    if isinstance(value, (list, tuple, Mapping)):
        return value.values() if isinstance(value, Mapping) else value
    if _is_tensor(value) or callable(value) or isinstance(value, (types.ModuleType, enum.Enum)):
        return None
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return vars(value).values() if hasattr(value, "__dict__") else None


def _leaves(root: Any) -> Iterator[Any]:
    """Depth first, and through each container once, since objects may link to one another."""
    pending, entered = [root], {}
    while pending:
        value = pending.pop()
        members = _members(value)
        if members is None:
            yield value
        elif id(value) not in entered:
            entered[id(value)] = value
            pending += reversed([*members])


def _is_tensor(value: object) -> bool:
    return hasattr(type(value), "__dlpack__") and not isinstance(value, np.generic)


def _tensors_in(call: _Call) -> tuple[Any, ...]:
    return tuple(filter(_is_tensor, _leaves(call)))


def model_of_calls(captured: Captured, calls: Sequence[_Call]) -> tuple[Module, list[tuple[Any, ...]]]:
    """The module that the first call becomes, and its arguments for each call."""
    first, *others = ([... if _is_tensor(leaf) else leaf for leaf in _leaves(call)] for call in calls)
    if any(other != first for other in others):
        raise Error("the examples for a captured model may differ only in their tensors")
    return captured.to_module(*calls[0][0], **calls[0][1]), [_tensors_in(call) for call in calls]


@overload
def capture(
    function_or_module: Callable[..., Any], fullgraph: bool = False, freeze: bool = False
) -> Captured: ...
@overload
def capture(*, fullgraph: bool = False, freeze: bool = False) -> Callable[[Callable[..., Any]], Captured]: ...
def capture(function_or_module: Any = None, fullgraph: bool = False, freeze: bool = False) -> Any:
    """Gives a callable that does what the function or module does, with its tensor work run by Relight.

    With `fullgraph`, a graph break is an error. `freeze` promises that the parameters stay as they are,
    so that they can be folded and packed once. It is also a decorator.
    """
    if function_or_module is None:
        return functools.partial(capture, fullgraph=fullgraph, freeze=freeze)
    if not callable(function_or_module):
        raise Error(f"capture takes a function or a module, got {type(function_or_module).__name__}")
    if not _KNOWS_BYTECODE and fullgraph:
        raise Error(_unknown_version())
    if not _KNOWS_BYTECODE:
        warnings.warn(_unknown_version(), stacklevel=2)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(function_or_module, torch.nn.Module):
        from relight._capture.module import CapturedModule

        return CapturedModule(function_or_module, bool(fullgraph), bool(freeze))
    return Captured(function_or_module, bool(fullgraph), bool(freeze))
