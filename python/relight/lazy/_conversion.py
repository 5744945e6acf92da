"""Makes lazy arrays of what users pass."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from relight._native import Error
from relight._native import lazy as native
from relight.lazy._operators import DTYPES, TABLE, code_of

if TYPE_CHECKING:
    from relight.lazy._array import Array

_DOUBLES = code_of("float64"), code_of("complex128")
_LIMITS = {
    code: (np.iinfo(dtype).min, np.iinfo(dtype).max) for code, dtype in DTYPES.items() if "int" in str(dtype)
}


def array(source: Any, dtype: Any = None) -> Array:
    """A copy of a NumPy array, a PyTorch tensor, anything with DLPack, a number or nested lists.

    Python's floats become float32, as in PyTorch. Anything that has a dtype keeps it.
    """
    result = cast("Array", _recorded(source, is_double=dtype is not None))
    return result if dtype is None or result._code == code_of(dtype) else result.astype(dtype)


def asarray(source: Any, dtype: Any = None) -> Array:
    """As `array`, but a lazy array is returned as it is if no dtype is given."""
    same: Array = source
    return same if isinstance(source, native.Handle) and dtype is None else array(source, dtype)


def operand(other: Any, *partners: Any) -> Any:
    """A number or an array to compute with, or NotImplemented. Beside float64, a list keeps its precision."""
    if isinstance(other, (np.number, np.bool_)):
        return other.item()
    if isinstance(other, (native.Handle, float, int, complex)):
        return other
    if isinstance(other, (list, tuple, range)) or hasattr(other, "__dlpack__"):
        return cast("Array", _recorded(other, _holds_double(partners)))
    return NotImplemented


def exact_operand(other: Any, partner: Array) -> Any:
    """For arithmetic in the partner's dtype."""
    value = operand(other, partner)
    if not _fits(value, partner):
        raise Error(f"{value} is out of range for {partner.dtype}; convert the array with astype()")
    return value


def comparand(other: Any, partner: Array) -> Any:
    value = operand(other, partner)
    return value if _fits(value, partner) else math.copysign(math.inf, value)


def _fits(number: Any, partner: Array) -> bool:
    """False for an int that PyTorch's operators would wrap around."""
    limits = _LIMITS.get(partner._code) if type(number) is int else None
    return limits is None or limits[0] <= number <= limits[1]


def _recorded(source: Any, is_double: bool) -> object:
    if isinstance(source, native.Handle):
        return TABLE["alias"](source)
    if hasattr(source, "__dlpack__") and not isinstance(source, np.generic):  # newer scalars have it too
        return native.array(source)
    if _holds_array(source):  # through NumPy, they would be computed and lose their gradients
        is_double = is_double or _holds_double(source)
        return TABLE["stack"]([_recorded(item, is_double) for item in source])
    values = np.asarray(source)
    if not is_double and values.dtype.kind in "fc" and _is_plain_python(source):
        values = values.astype(np.float32 if values.dtype.kind == "f" else np.complex64)
    return native.array(values)


def _holds_array(source: Any) -> bool:
    if isinstance(source, (list, tuple)):
        return any(map(_holds_array, source))
    return isinstance(source, native.Handle)


def _holds_double(source: Any) -> bool:
    if isinstance(source, (list, tuple)):
        return any(map(_holds_double, source))
    if isinstance(source, native.Handle):
        return source._code in _DOUBLES
    return getattr(source, "dtype", None) in (np.float64, np.complex128)


def _is_plain_python(source: Any) -> bool:
    if isinstance(source, (list, tuple)):
        return all(map(_is_plain_python, source))
    return type(source) in (bool, int, float, complex)


def joined(name: str, arrays: Any, axis: int) -> Array:
    """Calls `cat` or `stack`."""
    items = list(arrays)
    is_double = _holds_double([item for item in items if not isinstance(item, (list, tuple))])
    result: Array = TABLE[name]([_recorded(item, is_double) for item in items], axis)
    return result
