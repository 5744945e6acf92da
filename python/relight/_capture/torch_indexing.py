"""`x[key]` and `x[key] = value` in terms of operators. Only the tracer executes these."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from relight._capture.objects import give_up


def apply_operator(name: str, *args: Any) -> Any:
    namespace, _, short_name = name.partition("::")
    return getattr(getattr(torch.ops, namespace), short_name)(*args)


def _axes_taken(part: Any) -> int:
    if part is None or part is Ellipsis:
        return 0
    return int(part.dim()) if isinstance(part, Tensor) and part.dtype is torch.bool else 1


def _index_tensor(part: Any) -> Tensor:
    if type(part) is list and part and all(type(each) is int for each in part):
        return torch.tensor(part)
    if not isinstance(part, Tensor) or part.dtype not in (torch.int64, torch.int32, torch.bool):
        give_up(f"it indexes a tensor with a {type(part).__name__} of that kind")
    if part.dim() == 0:
        give_up("an index depends on a tensor's elements")
    return part


def _sliced(tensor: Tensor, axis: int, part: slice) -> Any:
    step = 1 if part.step is None else part.step
    if step <= 0:
        give_up("a slice's step is not positive")
    return apply_operator("aten::slice", tensor, axis, part.start, part.stop, step)


def _viewed(tensor: Tensor, key: Any) -> tuple[Tensor, list[Tensor | None]]:
    """The view that the numbers and slices select, and the tensors that then index it."""
    parts = key if type(key) is tuple else (key,)
    spare = tensor.dim() - sum([_axes_taken(part) for part in parts])
    if spare < 0 or sum([part is Ellipsis for part in parts]) > 1:
        give_up("it indexes more axes than the tensor has")
    indices: list[Tensor | None] = []
    axis = covered = 0
    for part in parts:
        if type(part) is int:
            tensor = tensor.select(axis, part)
        elif part is Ellipsis:
            axis += spare
        elif part is None or type(part) is slice:
            tensor = tensor.unsqueeze(axis) if part is None else _sliced(tensor, axis, part)
            axis += 1
        else:
            indices += [*[None] * (axis - covered), _index_tensor(part)]
            axis = covered = axis + _axes_taken(part)
    return tensor, indices


def get(tensor: Tensor, key: Any) -> Any:
    view, indices = _viewed(tensor, key)
    if indices:
        return apply_operator("aten::index", view, indices)
    return apply_operator("aten::alias", view) if view is tensor else view


def put(tensor: Tensor, key: Any, value: Any) -> None:
    view, indices = _viewed(tensor, key)
    if type(value) in (bool, int, float):
        if len(indices) == 1 and _is_mask_of(indices[0], view):
            view.masked_fill_(indices[0], value)
            return
        value = torch.full((), value, dtype=tensor.dtype)
    if not isinstance(value, Tensor):
        give_up(f"it stores a {type(value).__name__} in a tensor")
    if indices:
        apply_operator("aten::index_put_", view, indices, value)
        return
    while value.dim() > view.dim() and value.size(0) == 1:
        value = value.select(0, 0)
    view.copy_(value)


def _is_mask_of(index: Any, tensor: Tensor) -> bool:
    return bool(index.dtype is torch.bool and index.shape == tensor.shape)
