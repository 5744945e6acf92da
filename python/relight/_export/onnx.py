"""Writes ONNX, and runs it in ONNX Runtime."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from relight._export.targets import Example, Runner, Target, Unchecked, runtime
from relight._export.values import is_tensor, leaves, to_numpy
from relight._native import Module, exporting

# Weights that come to more go into a file of their own. Zero leaves the limit to the writer.
MOST_INNER_BYTES = 0


class Session:
    """Hands each call's next state to the call after it."""

    def __init__(self, path: Path) -> None:
        onnxruntime = runtime("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:
            if any(words in str(error) for words in ("Unsupported model IR version", "official support for")):
                raise Unchecked(f"ONNX Runtime {onnxruntime.__version__} is older than the opset") from None
            raise
        ports = [*self._session.get_inputs(), *self._session.get_outputs()]
        if any("bfloat16" in port.type for port in ports):
            raise Unchecked("ONNX Runtime exchanges no bfloat16 arrays with Python")
        self._state: dict[str, Any] = {}

    def run(self, feeds: list[Any]) -> dict[str, Any]:
        inputs = dict(zip((port.name for port in self._session.get_inputs()), feeds, strict=True))
        names = [port.name for port in self._session.get_outputs()]
        results = dict(zip(names, self._session.run(None, inputs | self._state), strict=True))
        states = [name for name in names if name.startswith("next_state.")]
        self._state = {name.removeprefix("next_"): results.pop(name) for name in states}
        return results


class Onnx(Target):
    def __init__(self, module: Module, path: Path, options: exporting.Options) -> None:
        files, notes, self._feeds = exporting.write_onnx(module, path, options, False, MOST_INNER_BYTES)
        super().__init__(path, files, notes)
        self._module = module
        self._options = options

    def runtime_name(self) -> str:
        return f"ONNX Runtime {runtime('onnxruntime').__version__}"

    @contextmanager
    def start(self) -> Iterator[Runner]:
        session = Session(self.path)
        yield lambda index, _: list(session.run(self._feeds[index]).values())

    def results(self, result: Any) -> dict[str, Any]:
        kept = [
            leaf for _, leaf in leaves(result) if is_tensor(leaf) or isinstance(leaf, (int, float, complex))
        ]
        arrays = [to_numpy(leaf) if is_tensor(leaf) else np.asarray(leaf) for leaf in kept]
        return dict(leaves([np.stack([a.real, a.imag], -1) if np.iscomplexobj(a) else a for a in arrays]))

    def module_values(self, examples: list[Example]) -> dict[str, list[Any]]:
        path = self.path.with_name(f"values-{self.path.name}")
        exporting.write_onnx(self._module, path, self._options, True, MOST_INNER_BYTES)
        session = Session(path)
        for feeds in self._feeds[: len(examples) - 1]:
            session.run(feeds)
        last = self._feeds[len(examples) - 1]
        values = {"": list(last)}
        for name, value in session.run(last).items():
            values.setdefault(name.rpartition("/")[0], []).append(value)
        return values
