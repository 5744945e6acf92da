"""Joins a graph's results to PyTorch's autograd."""

from __future__ import annotations

import functools
import sys
import warnings
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from relight._capture.recording import Recording
from relight._native import Error

_Differentiate = Callable[[tuple[int, ...], tuple[Any, ...]], tuple[Any, ...]]


@dataclass
class _Call:
    results: tuple[Any, ...]
    positions: list[int]  # of those among the graph's outputs
    written: tuple[bool, ...]
    differentiate: _Differentiate
    recording: Recording


# By the parameter's id. Calls share a snapshot, or a loop would copy its weights on every trip.
_SNAPSHOTS: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def _snapshot(parameter: Any) -> Any:
    known, now = _SNAPSHOTS.get(id(parameter)), parameter.detach()
    if known is None or known.dtype != now.dtype or not known.equal(now):
        known = _SNAPSHOTS[id(parameter)] = now.clone()
    return known


def _writes_to_shared_memory(inputs: tuple[Any, ...], written: tuple[bool, ...]) -> bool:
    memory = [None if isinstance(each, float) else each.untyped_storage().data_ptr() for each in inputs]
    return any(
        is_written and memory.count(each) > 1 for each, is_written in zip(memory, written, strict=True)
    )


def keep_for_backward(inputs: tuple[Any, ...], written: tuple[bool, ...]) -> list[Any]:
    """The backward graph computes all again, so it needs inputs that no later write can reach."""
    torch = sys.modules["torch"]
    if any(written) and _writes_to_shared_memory(inputs, written):
        raise RuntimeError("it needs a gradient, and writes to an input that shares its memory with another")
    with torch.enable_grad():
        return [
            each if isinstance(each, (float, torch.nn.Parameter)) and not is_written else each.clone()
            for each, is_written in zip(inputs, written, strict=True)
        ]


def _saved_inputs(context: Any) -> list[Any]:
    """Computing all again repeats the writes, which a second backward() must not see."""
    saved = enumerate(zip(context.saved_tensors, context.call.written, strict=True))
    with sys.modules["torch"].enable_grad():
        return [context.kept.get(i, each.clone() if is_written else each) for i, (each, is_written) in saved]


def _gradients_by_pytorch(context: Any, inputs: list[Any], seeds: dict[int, Any]) -> tuple[Any, ...]:
    torch = sys.modules["torch"]
    with torch.enable_grad():
        # A view of each, since one input may have been computed from another.
        inputs = [each.view_as(each) if getattr(each, "requires_grad", False) else each for each in inputs]
        for index, parameter in context.parameters.items():
            inputs[index] = parameter.clone()
            inputs[index].data.copy_(context.kept[index])
    wanted = [each for each in inputs if getattr(each, "requires_grad", False)]
    outputs = context.call.recording.repeat(inputs)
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
    parameter = sys.modules["torch"].nn.Parameter
    context.parameters = {i: each for i, each in enumerate(inputs) if isinstance(each, parameter)}
    context.kept = {i: each for i, each in enumerate(inputs) if isinstance(each, float)}
    context.kept.update({i: _snapshot(each) for i, each in context.parameters.items()})
    context.save_for_backward(*[None if i in context.kept else each for i, each in enumerate(inputs)])
    context.set_materialize_grads(False)
    return results


def _is_dense(gradient: Any) -> bool:
    """A vectorised Jacobian sends batched ones, which have no memory, and an embedding sparse ones."""
    torch = sys.modules["torch"]
    is_plain = type(gradient) is torch.Tensor and not gradient.is_neg() and not gradient.is_conj()
    return is_plain and gradient.layout is torch.strided and bool(torch._C._has_storage(gradient))


def _backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
    call: _Call = context.call
    inputs = _saved_inputs(context)
    seeds = {i: each for i, each in zip(call.positions, gradients, strict=True) if each is not None}
    if not seeds:
        return (None,) * (len(inputs) + 1)
    # With create_graph=True, PyTorch must see how the gradients come about.
    if not sys.modules["torch"].is_grad_enabled() and all(map(_is_dense, seeds.values())):
        try:
            return None, *call.differentiate(tuple(seeds), (*inputs, *seeds.values()))
        except Error as error:
            warnings.warn(f"PyTorch computes a gradient that Relight cannot: {error}", stacklevel=1)
    return None, *_gradients_by_pytorch(context, inputs, seeds)


@functools.cache
def _function() -> Any:
    members = {"forward": staticmethod(_forward), "backward": staticmethod(_backward)}
    return type("Relight", (sys.modules["torch"].autograd.Function,), members)


def attach_gradients(
    inputs: list[Any],
    results: tuple[Any, ...],
    tracked: tuple[bool, ...],
    written: tuple[bool, ...],
    differentiate: _Differentiate,
    recording: Recording,
) -> list[Any]:
    """Results that share no work get a node each, so that each can have a backward() of its own."""
    attached = list(results)
    for part in [recording.whole] if any(written) or sum(tracked) == 1 else recording.parts:
        positions = sorted(i for i in part.outputs if tracked[i])
        if not positions:
            continue
        call = _Call(tuple(results[i] for i in positions), positions, written, differentiate, recording)
        own = [
            each if i in part.inputs or isinstance(each, float) else each.detach()
            for i, each in enumerate(inputs)
        ]
        with sys.modules["torch"].enable_grad():
            for position, result in zip(positions, _function().apply(call, *own), strict=True):
                attached[position] = result
    return attached
