"""A captured nn.Module, which can take the original's place in a model."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable
from typing import Any

import torch

from relight._capture import Captured


class CapturedModule(Captured, torch.nn.Module):  # type: ignore[misc]
    """It has no state of its own: weights, submodules, hooks and methods are the original's."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in Captured.__slots__:
            raise AttributeError(name)
        return getattr(self._function, name)

    @property
    def forward(self) -> Any:
        return self.__getattr__("forward")

    def __delattr__(self, name: str) -> None:
        delattr(self._function, name)

    def __bool__(self) -> bool:
        return bool(self._function)


def _passed_on(name: str) -> Callable[..., Any]:
    def method(self: CapturedModule, /, *args: Any, **kwargs: Any) -> Any:
        result = getattr(self._function, name)(*args, **kwargs)
        return self if result is self._function else result  # so that capture(model).eval() stays captured

    return method


def _operation(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: function(self._function, *args)


for _name, _member in vars(torch.nn.Module).items():
    if isinstance(_member, types.FunctionType) and not _name.startswith("__") and _name != "forward":
        setattr(CapturedModule, _name, _passed_on(_name))
for _function in (len, iter, operator.getitem, operator.setitem):
    setattr(CapturedModule, f"__{_function.__name__}__", _operation(_function))
