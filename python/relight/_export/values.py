"""Copies and comparisons of nested arguments and results, which hold NumPy's arrays or PyTorch's."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relight._native import Object, Opaque

# The error allowed, as a share of a tensor's largest finite magnitude. Rounding grows to about a thousand
# times float32's precision in a deep network, and both sides of a comparison have it.
TOLERANCES = {"float64": 1e-6, "complex128": 1e-6, "float16": 2e-2, "bfloat16": 1e-1}
FLOAT32_TOLERANCE = 2e-3
# A result that should be zero is all rounding.
SMALLEST_MAGNITUDE = 1e-3


def is_tensor(value: Any) -> bool:
    return isinstance(value, np.ndarray) or hasattr(value, "__torch_function__")


def dtype_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def to_numpy(tensor: Any) -> NDArray[Any]:
    if isinstance(tensor, np.ndarray):
        return tensor
    return np.asarray((tensor.float() if dtype_name(tensor) == "bfloat16" else tensor).numpy(force=True))


def copied(value: Any, convert: Callable[[NDArray[Any]], Any] = lambda array: array) -> Any:
    """A copy that a call may write to, with `convert` applied to NumPy's arrays."""
    copies: dict[int, Any] = {}

    def copy(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return copies.setdefault(id(item), convert(item.copy(order="K")))
        if is_tensor(item):
            return copies.setdefault(id(item), item.detach().clone().requires_grad_(item.requires_grad))
        if isinstance(item, dict):
            return {key: copy(entry) for key, entry in item.items()}
        if isinstance(item, list):
            return [copy(entry) for entry in item]
        if isinstance(item, tuple):
            return getattr(item, "_make", tuple)(copy(entry) for entry in item)
        return item

    return copy(value)


def leaves(value: Any, path: str = "result") -> Iterator[tuple[str, Any]]:
    """Everything but containers, in order, each with its place."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path}[{key!r}]")
    elif isinstance(value, (list, tuple)):
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]")
    else:
        yield path, value


def is_comparable(leaf: Any) -> bool:
    return not isinstance(leaf, (Object, Opaque, enum.Enum))


def tolerance_for(*values: Any) -> float:
    """That of the least precise float among them, since its rounding may reach any result."""
    names = {dtype_name(leaf) for _, leaf in leaves(values) if is_tensor(leaf)}
    floats = [TOLERANCES.get(n, FLOAT32_TOLERANCE) for n in names if "float" in n or "complex" in n]
    return max(floats, default=FLOAT32_TOLERANCE)


def difference(got: Any, want: Any, tolerance: float) -> str | None:
    """How two leaves differ, if they do."""
    if isinstance(want, (float, complex)) and isinstance(got, (int, float, complex)):
        return _element_difference(np.asarray(got), np.asarray(want), tolerance)
    if not is_tensor(want):
        return None if not is_tensor(got) and got == want else f"is {got!r}, expected {want!r}"
    if not is_tensor(got):
        return f"is {got!r}, expected a tensor"
    ours, theirs = to_numpy(got), to_numpy(want)
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"is {dtype_name(got)}{list(ours.shape)}, expected {dtype_name(want)}{list(theirs.shape)}"
    return _element_difference(ours, theirs, tolerance)


def _element_difference(got: NDArray[Any], want: NDArray[Any], tolerance: float) -> str | None:
    with np.errstate(all="ignore"):
        wrong = got != want
        if np.issubdtype(want.dtype, np.inexact):
            magnitude = float(np.abs(want[np.isfinite(want)]).max(initial=SMALLEST_MAGNITUDE))
            is_close = np.abs(got - want) <= tolerance * magnitude
            wrong = wrong & ~is_close & ~(np.isnan(got) & np.isnan(want))
    if not wrong.any():
        return None
    first = tuple(int(index) for index in np.argwhere(wrong)[0])
    if want.ndim == 0:
        return f"is {got}, expected {want}"
    count = f"{wrong.sum()} of {wrong.size} elements"
    return f"differs in {count}: {list(first)} is {got[first]!s}, expected {want[first]!s}"
