"""Joins a graph's results to PyTorch's autograd."""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from relight._capture.tensors import make_view
from relight._native import Error


@dataclass(frozen=True)
class Slot:
    """A tensor, or a varying number, of a recorded call."""

    number: int


@dataclass
class _Call:
    results: tuple[Any, ...]
    tracked: tuple[bool, ...]
    written: tuple[bool, ...]
    differentiate: Callable[[tuple[int, ...], tuple[Any, ...]], tuple[Any, ...]]
    # The numbers of the inputs, the recorded calls, and the numbers of the outputs.
    recording: tuple[tuple[int, ...], tuple[Any, ...], tuple[int, ...]]


def keep_for_backward(inputs: tuple[Any, ...], written: tuple[bool, ...]) -> list[Any]:
    """The backward graph computes all again, so it needs inputs that no later write can reach."""
    torch = sys.modules["torch"]
    with torch.enable_grad():
        return [
            each if isinstance(each, (float, torch.nn.Parameter)) and not is_written else each.clone()
            for each, is_written in zip(inputs, written, strict=True)
        ]


def _saved_inputs(context: Any) -> list[Any]:
    """Computing all again repeats the writes, which a second backward() must not see."""
    saved = enumerate(zip(context.saved_tensors, context.call.written, strict=True))
    with sys.modules["torch"].enable_grad():
        return [
            context.numbers.get(i, each.clone() if is_written else each) for i, (each, is_written) in saved
        ]


def _repeated(call: _Call, inputs: list[Any]) -> list[Any]:
    """The outputs, as PyTorch computes them."""
    input_numbers, calls, output_numbers = call.recording
    values = dict(zip(input_numbers, inputs, strict=True))

    def filled(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(filled, value))
        return values[value.number] if type(value) is Slot else value

    def define(slots: Any, value: Any) -> None:
        if type(slots) is Slot:
            values[slots.number] = value
        elif type(slots) is tuple:
            for pair in zip(slots, value, strict=True):
                define(*pair)

    for function, args, kwargs, grad_enabled, slots in calls:
        try:
            arguments = filled(args), {name: filled(value) for name, value in kwargs.items()}
        except KeyError:
            continue  # no output needs it
        define(slots, make_view(function, *arguments, grad_enabled))
    return [values[number] for number in output_numbers]


def _gradients_by_pytorch(call: _Call, inputs: list[Any], seeds: dict[int, Any]) -> tuple[Any, ...]:
    torch = sys.modules["torch"]
    with torch.enable_grad():
        # A view of each, since one input may have been computed from another.
        inputs = [each.view_as(each) if getattr(each, "requires_grad", False) else each for each in inputs]
    wanted = [each for each in inputs if getattr(each, "requires_grad", False)]
    outputs = _repeated(call, inputs)
    found = torch.autograd.grad(
        [outputs[i] for i in seeds],
        wanted,
        [*seeds.values()],
        create_graph=torch.is_grad_enabled(),
        allow_unused=True,
    )
    by_input = dict(zip(map(id, wanted), found, strict=True))
    return tuple(by_input.get(id(each)) for each in inputs)


def _forward(context: Any, call: _Call, *inputs: Any) -> tuple[Any, ...]:
    results, call.results = call.results, ()
    context.call = call
    context.numbers = {index: each for index, each in enumerate(inputs) if isinstance(each, float)}
    context.save_for_backward(*[None if isinstance(each, float) else each for each in inputs])
    context.mark_non_differentiable(
        *[each for each, kept in zip(results, call.tracked, strict=True) if not kept]
    )
    context.set_materialize_grads(False)
    return results


def _backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
    call: _Call = context.call
    inputs = _saved_inputs(context)
    seeds = {index: each for index, each in enumerate(gradients) if each is not None and call.tracked[index]}
    if not seeds:
        return (None,) * (len(inputs) + 1)
    # With create_graph=True, PyTorch must see how the gradients come about.
    if not sys.modules["torch"].is_grad_enabled():
        try:
            return None, *call.differentiate(tuple(seeds), (*inputs, *seeds.values()))
        except Error as error:
            warnings.warn(f"PyTorch computes a gradient that Relight cannot: {error}", stacklevel=1)
    return None, *_gradients_by_pytorch(call, inputs, seeds)


@functools.cache
def _function() -> Any:
    members = {"forward": staticmethod(_forward), "backward": staticmethod(_backward)}
    return type("Relight", (sys.modules["torch"].autograd.Function,), members)


def attach_gradients(inputs: list[Any], *parts: Any) -> Any:
    with sys.modules["torch"].enable_grad():
        return _function().apply(_Call(*parts), *inputs)
