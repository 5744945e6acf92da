"""Runs what an export wrote, in the runtime that it is for."""

from __future__ import annotations

import importlib
import sys
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from relight import _native
from relight._export.values import copied, is_comparable, leaves
from relight._native import Module, exporting

Example = tuple[Any, ...]
# Takes an example's index and its arguments. Calls come in order, and each leaves its state for the next.
Runner = Callable[[int, Example], Any]


class Unchecked(Exception):
    """Says why an export cannot be checked."""


def runtime(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Unchecked(f"{name} cannot be imported ({error})") from None


@dataclass
class Target:
    path: Path
    files: list[Path]
    notes: list[str]

    def runtime_name(self) -> str:
        raise NotImplementedError

    def start(self) -> AbstractContextManager[Runner]:
        raise NotImplementedError

    def results(self, result: Any) -> dict[str, Any]:
        """The parts of the module's result that the target gives, by their places."""
        return dict(leaves(result))


class LayerGraph(Target):
    def runtime_name(self) -> str:
        return "Relight"

    @contextmanager
    def start(self) -> Iterator[Runner]:
        module = _native.load_path(bytes(self.path), None, True, None)
        yield lambda _, arguments: module(*copied(arguments))


class Source(Target):
    def runtime_name(self) -> str:
        return f"PyTorch {runtime('torch').__version__}"

    @contextmanager
    def start(self) -> Iterator[Runner]:
        torch = runtime("torch")
        runtime("safetensors")
        text = self.path.read_text(encoding="utf-8")
        differentiates = "autograd" in text or ".backward(" in text
        with (
            warnings.catch_warnings(),
            torch.random.fork_rng(devices=[]),
            torch.set_grad_enabled(differentiates),
        ):
            warnings.simplefilter("ignore")
            with self._imported(text) as source:
                module = source.load()

                def run(_: int, arguments: Example) -> Any:
                    if not all(is_comparable(leaf) for _, leaf in leaves(arguments)):
                        raise Unchecked("an example holds an object that PyTorch cannot be given")
                    return module(*copied(arguments, torch.from_numpy))

                yield run

    @contextmanager
    def _imported(self, text: str) -> Iterator[ModuleType]:
        """Unlike an import, this writes no bytecode and leaves nothing in sys.modules."""
        source = ModuleType(f"_relight_export_{uuid.uuid4().hex}")
        source.__file__ = str(self.path)
        sys.modules[source.__name__] = source
        try:
            exec(compile(text, self.path.name, "exec", dont_inherit=True), vars(source))
            yield source
        finally:
            del sys.modules[source.__name__]


def write(module: Module, path: Path, options: exporting.Options) -> Target:
    files, notes = exporting.write(module, path, options)
    return (Source if path.suffix == ".py" else LayerGraph)(path, files, notes)
