"""The calls that a graph was recorded from."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from relight._capture.tensors import make_view


@dataclass(frozen=True)
class Slot:
    """A tensor, or a varying number, of a recorded call."""

    number: int


@dataclass(frozen=True)
class Part:
    """Outputs that share some work, and the inputs of that work, by position."""

    outputs: frozenset[int]
    inputs: frozenset[int]


def _numbers_in(value: Any) -> Iterator[int]:
    if type(value) is Slot:
        yield value.number
    elif type(value) is tuple:
        for each in value:
            yield from _numbers_in(each)


class Recording:
    def __init__(self, inputs: tuple[int, ...], calls: tuple[Any, ...], outputs: tuple[int, ...]) -> None:
        self.inputs, self.calls, self.outputs = inputs, calls, outputs

    def repeat(self, inputs: list[Any]) -> list[Any]:
        """The outputs, as PyTorch computes them."""
        values = dict(zip(self.inputs, inputs, strict=True))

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

        for function, args, kwargs, grad_enabled, slots in self.calls:
            try:
                arguments = filled(args), {name: filled(value) for name, value in kwargs.items()}
            except KeyError:
                continue  # no output needs it
            define(slots, make_view(function, *arguments, grad_enabled))
        return [values[number] for number in self.outputs]

    @functools.cached_property
    def whole(self) -> Part:
        return Part(frozenset(range(len(self.outputs))), frozenset(range(len(self.inputs))))

    @functools.cached_property
    def parts(self) -> list[Part]:
        """The pieces that share nothing but inputs, provided that no input is written."""
        positions = {number: position for position, number in enumerate(self.inputs)}
        parents: dict[int, int] = {}

        def root(number: int) -> int:
            while (parent := parents.get(number, number)) != number:
                parents[number] = parents.get(parent, parent)
                number = parent
            return number

        reads: list[tuple[int, int]] = []
        for _, args, kwargs, _, slots in self.calls:
            numbers = [*_numbers_in((args, (*kwargs.values(),), slots))]
            inner = [number for number in numbers if number not in positions]
            for number in inner:
                parents[root(number)] = root(inner[0])
            reads += [(inner[0], positions[number]) for number in numbers if inner and number in positions]
        groups: dict[int, tuple[set[int], set[int]]] = {}
        for position, number in enumerate(self.outputs):
            groups.setdefault(root(number), (set(), set()))[0].add(position)
        for reader, position in reads:
            if root(reader) in groups:
                groups[root(reader)][1].add(position)
        return [Part(frozenset(outputs), frozenset(inputs)) for outputs, inputs in groups.values()]
