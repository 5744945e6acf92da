"""The array, whose operators and methods are NumPy's."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from relight._native import Error
from relight._native import lazy as native
from relight.lazy import _dispatch, _indexing
from relight.lazy._conversion import array, comparand, exact_operand, operand
from relight.lazy._operators import DTYPES, TABLE, code_of, describe_line, ops

Axis: TypeAlias = int | Sequence[int] | None
Binary: TypeAlias = "Callable[[Array, Any], Array]"

# These mean the same as the operators of their names. NumPy's other attributes never stand for operators.
_AS_IN_NUMPY = ("conj", "diagonal", "ravel", "searchsorted", "swapaxes", "trace")
# In a method, the references to an object that nobody else holds. Later Pythons do not count them all.
_TEMPORARY = 3 if sys.version_info < (3, 14) else 0


# Each binary method, which is C++ to save a frame, and the same in Python for relight.capture to follow.
BINARY_METHODS: list[tuple[Binary, Binary]] = []


def _binary(
    name: str, convert: Callable[[Any, Any], Any] = exact_operand, *, swapped: bool = False
) -> Binary:
    def in_python(self: Array, given: Any) -> Any:
        other = convert(given, self)
        if other is NotImplemented:
            return other
        if swapped and isinstance(other, (int, float)) and self.is_floating_point():
            other = _record("full", (), other, dtype=self._code)
        return _record(name, other, self) if swapped else _record(name, self, other)

    method = native.binary_method(name, swapped, convert)
    BINARY_METHODS.append((method, in_python))
    return method


def _product(left: Any, right: Any) -> Any:
    """PyTorch's matmul does not promote."""
    left, right = operand(left, right), operand(right, left)
    if not isinstance(left, Array) or not isinstance(right, Array):
        return NotImplemented
    if left._code != right._code:
        code = TABLE["promote_types"](left._code, right._code)
        left, right = left.astype(code), right.astype(code)
    return _record("matmul", left, right)


def _in_place(binary: Binary) -> Binary:
    def method(self: Array, other: Any) -> Array:
        result = binary(self, other)
        if not isinstance(result, Array):
            return result  # NotImplemented
        if result._code != self._code or result.shape != self.shape:
            result = TABLE["relight::assign"](self, result)  # which converts, or says why not
        self._rebind(result)
        return self

    return method


def _unary(name: str) -> Callable[[Array], Array]:
    return lambda self: _record(name, self)


def _record(name: str, *args: Any, **kwargs: Any) -> Array:
    result: Array = TABLE[name](*args, **kwargs)
    return result


def _listed(arguments: tuple[Any, ...]) -> list[int]:
    """Sizes or axes that may be given one by one."""
    return _indexing.shape_of(arguments[0] if len(arguments) == 1 else arguments)


class Array(native.Handle):
    """A value that is computed when it is needed. `a[i] = v` and `a += b` change no array but `a`.

    A name that NumPy's arrays lack, such as `relu` or `softmax`, is the operator of that name.
    """

    __slots__ = ()

    def __init__(self) -> None:
        raise Error("an Array is made by relight.lazy.array()")

    __add__ = __radd__ = _binary("add")
    __sub__ = _binary("sub")
    __rsub__ = _binary("rsub")
    __mul__ = __rmul__ = _binary("mul")
    __truediv__ = _binary("div", operand)
    __rtruediv__ = _binary("div", operand, swapped=True)
    __floordiv__ = _binary("floor_divide")
    __rfloordiv__ = _binary("floor_divide", swapped=True)
    __mod__ = _binary("remainder")
    __rmod__ = _binary("remainder", swapped=True)
    __pow__ = _binary("pow")
    __rpow__ = _binary("pow", swapped=True)
    __and__ = __rand__ = _binary("bitwise_and")
    __or__ = __ror__ = _binary("bitwise_or")
    __xor__ = __rxor__ = _binary("bitwise_xor")
    __lshift__ = _binary("bitwise_left_shift")
    __rlshift__ = _binary("bitwise_left_shift", swapped=True)
    __rshift__ = _binary("bitwise_right_shift")
    __rrshift__ = _binary("bitwise_right_shift", swapped=True)
    __lt__ = _binary("lt", comparand)
    __le__ = _binary("le", comparand)
    __gt__ = _binary("gt", comparand)
    __ge__ = _binary("ge", comparand)
    __eq__ = _binary("eq", comparand)  # type: ignore[assignment]
    __ne__ = _binary("ne", comparand)  # type: ignore[assignment]
    __iadd__ = _in_place(__add__)
    __isub__ = _in_place(__sub__)
    __imul__ = _in_place(__mul__)
    __itruediv__ = _in_place(__truediv__)
    __ifloordiv__ = _in_place(__floordiv__)
    __imod__ = _in_place(__mod__)
    __ipow__ = _in_place(__pow__)
    __imatmul__ = _in_place(_product)
    __iand__ = _in_place(__and__)
    __ior__ = _in_place(__or__)
    __ixor__ = _in_place(__xor__)
    __ilshift__ = _in_place(__lshift__)
    __irshift__ = _in_place(__rshift__)
    __neg__ = _unary("neg")
    __pos__ = _unary("alias")
    __abs__ = _unary("abs")
    __invert__ = _unary("bitwise_not")

    def __matmul__(self, other: Any) -> Array:
        result: Array = _product(self, other)
        return result

    def __rmatmul__(self, other: Any) -> Array:
        result: Array = _product(other, self)
        return result

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("grad", "backward", "requires_grad", "requires_grad_"):
            raise AttributeError(f"a lazy array has no {name}; use lazy.grad(y, xs)")
        if hasattr(np.ndarray, name) and name not in _AS_IN_NUMPY:
            raise AttributeError(f"a lazy array lacks NumPy's {name}; numpy() gives a NumPy array")
        return partial(getattr(ops, name), self)

    @property
    def dtype(self) -> Any:
        """A NumPy dtype, or the string "bfloat16"."""
        return DTYPES[self._code]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Array:
        return self.transpose()

    @property
    def mT(self) -> Array:
        return _record("mT", self)

    @property
    def real(self) -> Array:
        return _record("real", self)

    @property
    def imag(self) -> Array:
        return _record("imag", self)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        fixed = self.copy()
        return (_record("select", fixed, 0, index) for index in range(len(fixed)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __getitem__(self, key: Any) -> Array:
        result: Array = _indexing.get(self, key)
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        if sys.getrefcount(self) <= _TEMPORARY:
            raise Error(
                "the write would be lost, since a part of an array is a copy: write a[i, j], not a[i][j]"
            )
        self._rebind(_indexing.put(self, key, value))

    def numpy(self) -> NDArray[Any]:
        """The elements, computed now, read-only and not copied. bfloat16 comes as float32."""
        return self._elements()

    def item(self) -> Any:
        if self.size != 1:
            raise Error(f"expected an array with one element, found shape {list(self.shape)}")
        return self._elements().item()

    def tolist(self) -> Any:
        return self._elements().tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        elements = self._elements()
        return np.array(elements, dtype) if copy else np.asarray(elements, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return _dispatch.call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _dispatch.call_function(function, args, kwargs)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        """Copies unless `copy` is False, since not every library respects memory that is read-only."""
        elements = self._elements()
        return (elements if copy is False else elements.copy()).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # the CPU

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return self._elements().__index__()

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __repr__(self) -> str:
        prefix = "lazy.array("
        return (
            f"{prefix}{np.array2string(self._elements(), separator=', ', prefix=prefix)}, dtype={self.dtype})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return array, (self._elements(), str(self.dtype))

    def __copy__(self) -> Array:
        return self.copy()

    def copy(self) -> Array:
        """Another array with this value. It takes no memory, and gradients flow through it."""
        return _record("alias", self)

    def stop_grad(self) -> Array:
        """The same elements, with no gradient flowing back through them."""
        return _record("detach", self)

    def sync(self) -> Array:
        native.sync([self])
        return self

    def astype(self, dtype: Any) -> Array:
        return _record("relight::to", self, code_of(dtype), False, None)

    def reshape(self, *shape: Any) -> Array:
        return _record("view", self, _listed(shape))

    def flatten(self) -> Array:
        return self.reshape(self.size)

    def transpose(self, *axes: Any) -> Array:
        is_given = axes and axes[0] is not None
        return _record("permute", self, _listed(axes) if is_given else list(reversed(range(self.ndim))))

    def squeeze(self, axis: Axis = None) -> Array:
        if axis is None:
            return _record("squeeze", self)
        result = _record("squeeze", self, axis)
        if result.ndim != self.ndim - len(_indexing.shape_of(axis)):
            raise Error(f"cannot squeeze axis {axis} of shape {list(self.shape)}: its size is not 1")
        return result

    def dot(self, other: Any) -> Array:
        """For vectors and matrices."""
        other = operand(other, self)
        if np.ndim(other) not in (1, 2):
            raise Error(f"dot takes a vector or a matrix, got shape {list(np.shape(other))}; use @ or *")
        product: Array = self @ other
        return product

    def clip(self, min: Any = None, max: Any = None) -> Array:
        bounds = [None if bound is None else exact_operand(bound, self) for bound in (min, max)]
        return _record("clamp", self, *bounds)

    def round(self, decimals: int = 0) -> Array:
        if decimals >= 0 and not self.is_floating_point():
            return self.copy()
        return _record("round", self, decimals=decimals)

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: int = -1) -> None:
        self._rebind(TABLE["sort"](self, axis)[0])

    def repeat(self, repeats: Any, axis: int | None = None) -> Array:
        return _record("repeat_interleave", self, operand(repeats), axis)

    def take(self, indices: Any, axis: int | None = None) -> Array:
        if axis is None:
            return self.flatten()[indices]
        return self[(slice(None),) * range(self.ndim)[axis] + (indices,)]

    def nonzero(self) -> tuple[Array, ...]:
        return tuple(TABLE["nonzero_numpy"](self))

    def argsort(self, axis: int | None = -1) -> Array:
        return self.flatten().argsort() if axis is None else _record("argsort", self, dim=axis, stable=True)

    def cumsum(self, axis: int | None = None) -> Array:
        return _record("cumsum", self.flatten(), 0) if axis is None else _record("cumsum", self, axis)

    def cumprod(self, axis: int | None = None) -> Array:
        return _record("cumprod", self.flatten(), 0) if axis is None else _record("cumprod", self, axis)

    def sum(self, axis: Axis = None, *, keepdims: bool = False) -> Array:
        return self._reduced("sum", axis, keepdims)

    def mean(self, axis: Axis = None, *, keepdims: bool = False) -> Array:
        return self._floating()._reduced("mean", axis, keepdims)

    def max(self, axis: Axis = None, *, keepdims: bool = False) -> Array:
        return self._reduced("amax", axis, keepdims)

    def min(self, axis: Axis = None, *, keepdims: bool = False) -> Array:
        return self._reduced("amin", axis, keepdims)

    def any(self, axis: Axis = None, *, keepdims: bool = False) -> Array:
        return self.astype("bool")._reduced("any", axis, keepdims)

    def all(self, axis: Axis = None, *, keepdims: bool = False) -> Array:
        return self.astype("bool")._reduced("all", axis, keepdims)

    def var(self, axis: Axis = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
        return self._floating()._reduced("var", axis, keepdims, correction=ddof)

    def std(self, axis: Axis = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
        return self._floating()._reduced("std", axis, keepdims, correction=ddof)

    def prod(self, axis: Axis = None, *, keepdims: bool = False) -> Array:
        if axis is None:
            return _record("prod", self).reshape([1] * self.ndim if keepdims else [])
        if not isinstance(axis, (tuple, list)):
            return _record("prod", self, axis, keepdims)
        product = _record("prod", _record("unsqueeze", self, 0), 0, False)  # which widens integers
        for each in _indexing.shape_of(axis):
            product = _record("prod", product, each, True)
        return product if keepdims else product.squeeze(axis)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Array:
        return _record("argmax", self._ordered(), axis, keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Array:
        return _record("argmin", self._ordered(), axis, keepdims)

    def _ordered(self) -> Array:
        return self.astype("uint8") if self.dtype == "bool" else self

    def _floating(self) -> Array:
        return self if self._code == 15 or self.dtype.kind in "fc" else self.astype("float32")

    def _reduced(self, name: str, axis: Axis, keepdims: bool, **options: Any) -> Array:
        axes = list(range(self.ndim)) if axis is None else _indexing.shape_of(axis)
        if not axes:  # which PyTorch would read as all of them
            return _record(name, _record("unsqueeze", self, 0), [0], keepdim=False, **options)
        if options:
            return _record(name, self, axes, keepdim=keepdims, **options)
        return _record(name, self, axes, keepdims)


native.install(Array, describe_line)
