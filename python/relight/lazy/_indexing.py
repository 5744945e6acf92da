"""NumPy's indexing, in terms of the table's operators."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from relight._native import Error
from relight._native import lazy as native
from relight.lazy._conversion import asarray
from relight.lazy._operators import TABLE, code_of

_ARRAYS = (native.Handle, np.ndarray)


class OutOfRange(Error, IndexError):
    """An index that does not fit its array."""


class _View(NamedTuple):
    name: str
    arguments: tuple[Any, ...]


def _is_mask(item: Any) -> bool:
    return str(getattr(item, "dtype", None)) == "bool"


def _normalised(item: Any) -> Any:
    """None, Ellipsis, a slice, an int, or an array of int64 or bool."""
    if item is None or item is Ellipsis or isinstance(item, slice) or type(item) is int:
        return item
    if isinstance(item, np.integer):
        return int(item)
    if not isinstance(item, native.Handle):
        values = np.asarray(item)
        if values.size == 0 and isinstance(item, (list, tuple)):
            values = values.astype(np.int64)
        item = values
    kind = str(item.dtype)
    if kind == "bool" and item.ndim == 0:
        raise OutOfRange("a mask must have at least one dimension")
    if kind != "bool" and "int" not in kind:
        raise OutOfRange(f"an index must hold integers or bools, got {kind}")
    return item if kind in ("bool", "int64") else item.astype(np.int64)


def _items_of(key: Any, shape: tuple[int, ...]) -> list[Any]:
    """The key's items, with the ellipsis spelled out."""
    items = [_normalised(item) for item in (key if isinstance(key, tuple) else (key,))]
    used = sum(item.ndim if _is_mask(item) else item is not None and item is not Ellipsis for item in items)
    if used > len(shape):
        raise OutOfRange(f"{used} indices are too many for shape {list(shape)}")
    ellipses = [place for place, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise OutOfRange("an index may have only one ellipsis")
    for place in ellipses:
        if used == len(shape) and _splits_arrays(items, place):
            raise OutOfRange("an ellipsis between index arrays must stand for at least one dimension")
        items[place : place + 1] = [slice(None)] * (len(shape) - used)
    return items


def _splits_arrays(items: list[Any], place: int) -> bool:
    """Whether NumPy would move the index arrays' dimensions to the front only because of items[place]."""
    picks = [at for at, item in enumerate(items) if isinstance(item, (int, *_ARRAYS))]
    return any(isinstance(item, _ARRAYS) for item in items) and 0 < picks[0] < place < picks[-1]


def _slice_views(axis: int, item: slice, size: int) -> Iterator[_View]:
    start, stop, step = item.indices(size)
    if step < 0:
        yield _View("flip", ([axis],))
        start, stop, step = size - 1 - start, size - 1 - stop, -step
    if (start, stop, step) != (0, size, 1):
        yield _View("slice", (axis, start, stop, step))


def _check_fits(item: Any, shape: tuple[int, ...], axis: int) -> None:
    """The elements of a lazy index are not known until it runs."""
    if _is_mask(item):
        if item.shape != shape[axis : axis + item.ndim]:
            raise OutOfRange(f"a mask of shape {list(item.shape)} does not fit axis {axis} of {list(shape)}")
    elif isinstance(item, int) or (isinstance(item, np.ndarray) and item.size):
        for index in (item,) if isinstance(item, int) else (item.min(), item.max()):
            if not -shape[axis] <= index < shape[axis]:
                raise OutOfRange(f"index {index} is out of range for dimension {axis} of shape {list(shape)}")


def _parse(key: Any, shape: tuple[int, ...]) -> tuple[list[_View], list[Any]]:
    """The views to take in turn, and then the indices for aten::index, of which there may be none."""
    items = _items_of(key, shape)
    has_arrays = any(isinstance(item, _ARRAYS) for item in items)
    views: list[_View] = []
    indices: list[Any] = []
    source = axis = 0
    for item in items:
        width = item.ndim if _is_mask(item) else 1
        if item is None:
            views.append(_View("unsqueeze", (axis,)))
        elif isinstance(item, slice):
            views.extend(_slice_views(axis, item, shape[source]))
        else:
            _check_fits(item, shape, source)
        if isinstance(item, int) and not has_arrays:
            views.append(_View("select", (axis, item)))
        else:
            is_view = item is None or isinstance(item, slice)
            indices.append(None if is_view else np.array(item) if isinstance(item, int) else item)
            axis += width
        source += 0 if item is None else width
    while indices and indices[-1] is None:
        indices.pop()
    return views, indices


def get(array: Any, key: Any) -> Any:
    views, indices = _parse(key, array.shape)
    for view in views:
        array = TABLE[view.name](array, *view.arguments)
    if indices:
        return TABLE["index"](array, indices)
    return array if views else TABLE["alias"](array)


def _as_array(value: Any, dtype: Any) -> Any:
    if isinstance(value, (int, float, complex, np.number, np.bool_)):
        return TABLE["full"]((), value, dtype=code_of(dtype))
    return asarray(value, dtype)


def put(array: Any, key: Any, value: Any) -> Any:
    """What `array` would be after `array[key] = value`."""
    views, indices = _parse(key, array.shape)
    value = _as_array(value, array.dtype)
    bases = [array]
    for view in views:
        bases.append(TABLE[view.name](bases[-1], *view.arguments))
    part = bases.pop()
    if indices:
        part = TABLE["index_put"](part, indices, value)
    else:
        while value.ndim > part.ndim and value.shape[0] == 1:
            value = TABLE["squeeze"](value, 0)
        part = TABLE["expand"](value, part.shape)
    for view, base in zip(reversed(views), reversed(bases), strict=True):
        if view.name in ("slice", "select"):
            part = TABLE[view.name + "_scatter"](base, part, *view.arguments)
        else:
            part = TABLE["flip" if view.name == "flip" else "squeeze"](part, *view.arguments)
    return part


def shape_of(shape: Any) -> list[int]:
    """A shape that may be given as one size."""
    return [operator.index(size) for size in (shape if isinstance(shape, (tuple, list)) else (shape,))]
