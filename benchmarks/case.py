"""A model's files in the cache. Reading them needs only NumPy."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# As a share of the largest expected magnitude. Deep random networks amplify rounding.
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Recipe:
    """What to build: one of our models by name, or an archive with arguments as `relight run` takes them."""

    name: str
    batch: int = 1
    any_length: bool = False
    archive: str | None = None
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Case:
    folder: Path

    @property
    def archive(self) -> Path:
        return self.folder / "model.pt"

    @property
    def onnx(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def info(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "info.json").read_text()))

    def command_line(self) -> list[str]:
        """The arguments, as .npy paths and JSON literals."""
        return [str(self.folder / word) if word.endswith(".npy") else word for word in self.info["arguments"]]

    def arguments(self) -> list[Any]:
        return [np.load(word) if word.endswith(".npy") else json.loads(word) for word in self.command_line()]

    def onnx_arguments(self) -> list[Array]:
        return self._arrays("onnx_arguments.npz")

    def check(self, results: Any) -> None:
        """Raises unless the results of a first call are PyTorch's. An ONNX file may add its state to them."""
        expected, found = self._arrays("expected.npz"), flattened(results)
        if len(found) < len(expected):
            raise Disagreement(f"{len(found)} results, but PyTorch has {len(expected)}")
        for index, (got, want) in enumerate(zip(found, expected, strict=False)):
            if got.shape != want.shape:
                raise Disagreement(f"result {index} has shape {got.shape}, but PyTorch's has {want.shape}")
            allowed = TOLERANCE * float(np.abs(want).max(initial=0))
            if not np.allclose(got, want, rtol=0, atol=allowed):
                raise Disagreement(f"result {index} differs from PyTorch's by more than {allowed:.2g}")

    def _arrays(self, name: str) -> list[Array]:
        with np.load(self.folder / name) as arrays:
            return [arrays[f"arr_{index}"] for index in range(len(arrays))]


class Disagreement(Exception):
    """A runtime answered, and its answer is not PyTorch's."""


def flattened(results: Any) -> list[Array]:
    if isinstance(results, dict):
        results = list(results.values())
    if isinstance(results, (list, tuple)):
        return [array for item in results for array in flattened(item)]
    return [] if results is None else [np.asarray(results)]


def token_batch(generator: np.random.Generator, rows: int, length: int) -> list[Array]:
    """Token numbers and an attention mask."""
    return [generator.integers(5, 1000, (rows, length)), np.ones((rows, length), np.int64)]
