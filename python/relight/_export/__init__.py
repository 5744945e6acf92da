"""relight.export, which lets no file take its place before it has been run."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from relight._capture import Captured, model_of_calls
from relight._export.check import replay
from relight._export.onnx import Onnx
from relight._export.targets import Example, LayerGraph, Source, Target, Unchecked
from relight._native import Error, Module, exporting


@dataclass(frozen=True, repr=False)
class ExportResult:
    """What an export wrote, what it fixed or assumed, and whether it was run on the examples."""

    files: tuple[Path, ...]
    notes: tuple[str, ...]
    checked: bool
    _verdict: str

    def __repr__(self) -> str:
        written = ", ".join(map(str, self.files))
        return "\n".join([f"wrote {written}", *(f"note: {note}" for note in self.notes), self._verdict])


def export(
    module: Module | Captured,
    path: str | os.PathLike[str],
    examples: Iterable[Sequence[Any] | Mapping[str, Any]] | None = None,
    *,
    dynamic_dims: Mapping[str, Mapping[int, str]] | None = None,
    layouts: Mapping[str, str] | None = None,
    opset: int | None = None,
    check: bool = True,
) -> ExportResult:
    """Writes PyTorch source (.py), ONNX (.onnx) or the layer graph (.json), as the extension says.

    Each example is a tuple of arguments for `forward`, or a dict of them by name. Sizes and numbers that
    differ among them may vary, and so may the sizes that `dynamic_dims` names, as in `{"x": {0: "batch"}}`.
    `layouts` is for the layer graph, and `opset` for ONNX.

    With `check`, what was written is run on all examples in order, if its runtime is installed. If it does
    not give the module's results, this raises `Error`. After an error, no file has changed.
    """
    if isinstance(module, Captured):
        module, examples = _from_captured(module, _calls(examples))
    if not isinstance(module, Module):
        raise Error(f"expected a module that relight.load gave, got {type(module).__name__}")
    if not isinstance(path, (str, os.PathLike)):
        raise Error(f"the path must be a string or a path, got {type(path).__name__}")
    place = Path(path)
    calls = _calls(examples)
    options = _options(calls, dynamic_dims or {}, layouts or {}, opset)
    if place.suffix not in (".py", ".onnx", ".json"):
        raise Error(f"cannot tell the format of {place}: expected a name that ends in .py, .onnx or .json")
    exporting.check_path(module, place)
    with _staging_folder(place) as folder:
        target = _write(module, Path(folder) / place.name, options)
        try:
            if not check:
                raise Unchecked("check=False was given")
            checked, verdict = True, replay(module, calls, target)
        except Unchecked as reason:
            checked, verdict = False, f"unchecked: {reason}"
        files = exporting.install(module, target.files, place.parent)
    return ExportResult(tuple(files), tuple(target.notes), checked, verdict)


def _write(module: Module, path: Path, options: exporting.Options) -> Target:
    if path.suffix == ".onnx":
        return Onnx(module, path, options)
    files, notes = exporting.write(module, path, options)
    return (Source if path.suffix == ".py" else LayerGraph)(path, files, notes)


def _from_captured(captured: Captured, calls: list[Example]) -> tuple[Module, list[tuple[Any, ...]]]:
    if not calls:
        raise Error("a captured model needs an example, as in examples=[(x,)]")
    return model_of_calls(captured, calls)


def _calls(examples: Iterable[Sequence[Any] | Mapping[str, Any]] | None) -> list[Example]:
    if examples is None:
        return []
    if not isinstance(examples, Iterable) or hasattr(examples, "shape"):
        raise Error(f"examples must be a list of tuples of arguments, got {type(examples).__name__}")
    calls = []
    for number, call in enumerate(examples, 1):
        if isinstance(call, Mapping) and _maps(call, str, object):
            calls.append(Example((), dict(call)))
        elif isinstance(call, (tuple, list)):
            calls.append(Example(tuple(call), {}))
        else:
            kind = type(call).__name__
            raise Error(f"example {number} must be a tuple of arguments, as in examples=[(x,)], got {kind}")
    return calls


def _options(
    calls: list[Example],
    dynamic_dims: Mapping[str, Mapping[int, str]],
    layouts: Mapping[str, str],
    opset: int | None,
) -> exporting.Options:
    if opset is not None and not (isinstance(opset, int) and 0 < opset < 2**31):
        raise Error(f"opset must be a positive whole number, got {opset!r}")
    if not _maps(dynamic_dims, str, Mapping) or not all(_maps(a, int, str) for a in dynamic_dims.values()):
        raise Error(f'dynamic_dims must be like {{"x": {{0: "batch"}}}}, got {dynamic_dims!r}')
    if not _maps(layouts, str, str):
        raise Error(f'layouts must be like {{"x": "NHWC"}}, got {layouts!r}')
    dims = {name: dict(axes) for name, axes in dynamic_dims.items()}
    return exporting.options(calls, dims, dict(layouts), opset or 0)


def _maps(mapping: object, keys: type, values: type) -> bool:
    return isinstance(mapping, Mapping) and all(
        isinstance(key, keys) and isinstance(value, values) for key, value in mapping.items()
    )


def _staging_folder(place: Path) -> tempfile.TemporaryDirectory[str]:
    # Beside the file, since the system's temporary folder may be too small for a model.
    try:
        return tempfile.TemporaryDirectory(prefix=".relight-", dir=place.parent)
    except OSError as error:
        raise Error(f"cannot write {place}: {error.strerror}") from None
