"""Replays the examples on a module and on its export."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from relight._export.targets import Example, Target, Unchecked
from relight._export.values import difference, is_comparable, is_tensor, leaves, tolerance_for
from relight._native import Error, Module
from relight._observing import tap


def replay(module: Module, examples: list[Example], target: Target) -> str:
    """Says what was checked. Raises Error if the export is wrong, and Unchecked if nothing can be said."""
    if not examples:
        raise Unchecked("there are no examples")
    runtime = target.runtime_name()
    wanted = _answers(module, examples)
    tolerance = tolerance_for(examples, wanted, module.state_dict())
    with _blamed(f"{runtime} cannot load the export"), target.start() as run:
        for index, (example, want) in enumerate(zip(examples, wanted, strict=True)):
            with _blamed(f"the export fails in {runtime} on example {index + 1}"):
                got = dict(leaves(run(index, example)))
            if fault := _first_difference(got, target.results(want), tolerance):
                _check_repeatable(module, examples[: index + 1], want)
                place = _first_divergence(module, examples[: index + 1], target, tolerance)
                raise Error(f"the export is wrong in {runtime}: on example {index + 1}, {fault}\n  {place}")
    return f"checked in {runtime} on {len(examples)} example{'s' if len(examples) > 1 else ''}"


def _answers(module: Module, examples: list[Example]) -> list[Any]:
    reference = module.clone()
    answers = []
    for number, example in enumerate(examples, 1):
        try:
            answers.append(example.run(reference))
        except Error as error:
            raise Error(f"example {number}: {error}") from None
    return answers


@contextmanager
def _blamed(what: str) -> Iterator[None]:
    try:
        yield
    except (Unchecked, Error):
        raise
    except Exception as error:
        raise Error(f"{what}: {type(error).__name__}: {error}") from error


def _first_difference(got: dict[str, Any], want: dict[str, Any], tolerance: float) -> str | None:
    if list(got) != list(want):
        return f"the results are {', '.join(got)}, expected {', '.join(want)}"
    for place, leaf in want.items():
        if not is_comparable(leaf):
            raise Unchecked(f"{place} is an object, which cannot be compared")
        if fault := difference(got[place], leaf, tolerance):
            return f"{place} {fault}"
    return None


def _check_repeatable(module: Module, examples: list[Example], answer: Any) -> None:
    again = _answers(module, examples)[-1]
    if _first_difference(dict(leaves(again)), dict(leaves(answer)), 0.0):
        raise Unchecked("the module's results are random")


def _first_divergence(module: Module, examples: list[Example], target: Target, tolerance: float) -> str:
    """The first module to return a tensor that the export does not make, on the last example."""
    made = target.module_values(examples)
    reference = module.clone()
    for example in examples[:-1]:
        example.run(reference)
    has_parts = len(module.named_modules()) > 1
    returned = examples[-1].run(tap(reference, "*"))[1] if made and has_parts else {}
    everything = [value for values in made.values() for value in values]
    for path, outputs in returned.items():
        own = [value for scope in made if f"{scope}.".startswith(f"{path}.") for value in made[scope]]
        for _, output in leaves(outputs):
            if not own or not is_tensor(output):
                continue
            want = next(iter(target.results(output).values()))
            # A module may hand on what another has made.
            if all(difference(value, want, tolerance) for value in (*own, *everything)):
                return f"the first module that diverges is {path or 'the top one'}"
    return "no submodule is seen to diverge before the top module does"
