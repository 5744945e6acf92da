"""Runs what an export wrote, in the runtime that it is for."""

from __future__ import annotations

import importlib
import inspect
import sys
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from relight import _native
from relight._export.values import copied, is_comparable, is_tensor, leaves


class Example(NamedTuple):
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    def run(self, function: Callable[..., Any]) -> Any:
        """Calls it with copies, which it may write to."""
        arguments, keywords = copied(self)
        return function(*arguments, **keywords)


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

    def module_values(self, examples: list[Example]) -> dict[str, list[Any]]:
        """Tensors that the last example makes, by their modules' paths. What they return is among them."""
        return {}


class LayerGraph(Target):
    def runtime_name(self) -> str:
        return "Relight"

    @contextmanager
    def start(self) -> Iterator[Runner]:
        module = _native.load_path(bytes(self.path), None, True, None)
        yield lambda _, example: example.run(module)


@contextmanager
def _without_fast_attention(backend: Any) -> Iterator[None]:
    """Under no_grad, nn.TransformerEncoder would take a shortcut that leaves zeros at padded positions."""
    was_enabled = backend.get_fastpath_enabled()
    backend.set_fastpath_enabled(False)
    try:
        yield
    finally:
        backend.set_fastpath_enabled(was_enabled)


class Source(Target):
    def runtime_name(self) -> str:
        return f"PyTorch {runtime('torch').__version__}"

    @contextmanager
    def start(self) -> Iterator[Runner]:
        with self._loaded() as module:
            yield lambda _, example: self._call(module, example)

    def module_values(self, examples: list[Example]) -> dict[str, list[Any]]:
        values: dict[str, list[Any]] = {}

        def record(path: str, _module: Any, _arguments: Any, output: Any) -> None:
            values.setdefault(path, []).extend(leaf for _, leaf in leaves(copied(output)) if is_tensor(leaf))

        with self._loaded() as module:
            for example in examples[:-1]:
                self._call(module, example)
            for path, part in module.named_modules():
                part.register_forward_hook(partial(record, path))
            self._call(module, examples[-1])
        return values

    def _call(self, module: Any, example: Example) -> Any:
        if not all(is_comparable(leaf) for _, leaf in leaves(example)):
            raise Unchecked("an example holds an object that PyTorch cannot be given")
        if renamed := example.keywords.keys() - inspect.signature(module.forward).parameters.keys():
            raise Unchecked(f"the source has another name for the argument {min(renamed)}")
        arguments, keywords = copied(example, runtime("torch").from_numpy)
        return module(*arguments, **keywords)

    @contextmanager
    def _loaded(self) -> Iterator[Any]:
        torch = runtime("torch")
        runtime("safetensors")
        text = self.path.read_text(encoding="utf-8")
        differentiates = "autograd" in text or ".backward(" in text
        with (
            warnings.catch_warnings(),
            torch.random.fork_rng(devices=[]),
            torch.set_grad_enabled(differentiates),
            _without_fast_attention(torch.backends.mha),
        ):
            warnings.simplefilter("ignore")
            with self._imported(text) as source:
                yield source.load()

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
