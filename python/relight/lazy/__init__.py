"""Arrays whose work is recorded until a value is needed, and then fused and run. See docs/lazy.md."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, overload

from relight._native import Error, Module
from relight._native import lazy as _native
from relight.lazy._array import Array
from relight.lazy._conversion import array, asarray
from relight.lazy._conversion import joined as _joined
from relight.lazy._indexing import shape_of as _shape_of
from relight.lazy._operators import ops

__all__ = [
    "Array",
    "Node",
    "Stats",
    "arange",
    "array",
    "asarray",
    "check_graph",
    "concatenate",
    "dump_graphs",
    "dump_graphviz",
    "from_dlpack",
    "full",
    "grad",
    "no_grad",
    "ones",
    "ones_like",
    "ops",
    "parameters",
    "set_check_at_sync",
    "set_threads",
    "stack",
    "stats",
    "stop_grad",
    "sync",
    "zeros",
    "zeros_like",
]

_Key = TypeVar("_Key")


class Stats(NamedTuple):
    held: int
    variables: int
    operations: int
    bytes: int
    compilations: int


class Node(NamedTuple):
    """A variable or an operation. `inputs` and `outputs` hold ids, which are never used again."""

    id: int
    is_variable: bool
    name: str
    source: str
    inputs: list[int]
    outputs: list[int]
    holders: int
    forward: int
    backward: int
    pending: int
    is_finished: bool
    is_stop_grad: bool
    has_buffer: bool


def _made(name: str, *args: Any, **kwargs: Any) -> Array:
    result: Array = ops[name](*args, **kwargs)
    return result


def _arrays(values: Any, what: str) -> list[Array]:
    """The arrays in an array, or in lists, tuples and dicts of them."""
    if isinstance(values, Array):
        return [values]
    if not isinstance(values, (list, tuple, Mapping)):
        raise Error(f"{what} takes lazy arrays, got {type(values).__name__}")
    items = values.values() if isinstance(values, Mapping) else values
    return [each for item in items for each in _arrays(item, what)]


def from_dlpack(source: Any) -> Array:
    """A copy of the elements of anything that has `__dlpack__`."""
    if not hasattr(source, "__dlpack__"):
        raise Error(f"expected an object with __dlpack__, got {type(source).__name__}")
    return array(source)


def full(shape: int | Sequence[int], value: complex, dtype: Any = None) -> Array:
    return _made("full", _shape_of(shape), value, dtype=dtype)


def zeros(shape: int | Sequence[int], dtype: Any = None) -> Array:
    return full(shape, 0.0, dtype)


def ones(shape: int | Sequence[int], dtype: Any = None) -> Array:
    return full(shape, 1.0, dtype)


def zeros_like(model: Any, dtype: Any = None) -> Array:
    return _made("zeros_like", asarray(model), dtype=dtype)


def ones_like(model: Any, dtype: Any = None) -> Array:
    return _made("ones_like", asarray(model), dtype=dtype)


def arange(start: float, stop: float | None = None, step: float = 1, dtype: Any = None) -> Array:
    return _made("arange", *((0, start) if stop is None else (start, stop)), step, dtype=dtype)


def concatenate(arrays: Sequence[Any], axis: int = 0) -> Array:
    return _joined("cat", arrays, axis)


def stack(arrays: Sequence[Any], axis: int = 0) -> Array:
    return _joined("stack", arrays, axis)


@overload
def grad(y: Array, xs: Array) -> Array: ...
@overload
def grad(y: Array, xs: Mapping[_Key, Array]) -> dict[_Key, Array]: ...
@overload
def grad(y: Array, xs: Sequence[Array]) -> list[Array]: ...
def grad(y: Array, xs: Any) -> Any:
    """The gradient of the sum of y's elements with respect to each of xs, and zeros where none flows."""
    inputs = [xs] if isinstance(xs, Array) else list(xs.values() if isinstance(xs, Mapping) else xs)
    for each in (y, *inputs):
        if not isinstance(each, Array):
            raise Error(f"grad takes lazy arrays, got {type(each).__name__}")
    gradients = _native.grad(y, inputs)
    if isinstance(xs, Mapping):
        return dict(zip(xs, gradients, strict=True))
    return gradients[0] if isinstance(xs, Array) else gradients


def stop_grad(x: Array) -> Array:
    """The same elements, with no gradient flowing back through them."""
    return asarray(x).stop_grad()


@contextlib.contextmanager
def no_grad() -> Iterator[None]:
    """No gradient flows through what this thread records inside. It is also a decorator."""
    _native.add_no_grad_depth(1)
    try:
        yield
    finally:
        _native.add_no_grad_depth(-1)


def sync(*arrays: Array | Sequence[Array] | Mapping[Any, Array]) -> None:
    """Computes these arrays together, or with no argument every array that is held."""
    if arrays:
        _native.sync(_arrays(arrays, "sync"))
    else:
        _native.sync_all()


def parameters(module: Module) -> dict[str, Array]:
    """A module's parameters. While they are held, its calls on lazy arrays read them through these arrays."""
    return _native.parameters(module)


def check_graph() -> list[str]:
    """A line for each count that differs from what the held arrays imply, and for each leaked node."""
    return _native.check_graph()


def dump_graphs() -> list[Node]:
    """Every living node, oldest first."""
    return [Node(*fields) for fields in _native.dump_graphs()]


def dump_graphviz() -> str:
    """Every living node, in the language of Graphviz."""
    return _native.dump_graphviz()


def stats() -> Stats:
    return Stats(*_native.stats())


def set_threads(threads: int | None) -> None:
    """None, as at first, means the cores that the process may use."""
    _native.set_threads(threads or 0)


def set_check_at_sync(enabled: bool) -> None:
    """Whether each sync ends with `check_graph()`, and raises what that finds."""
    _native.set_check_at_sync(enabled)
