"""What the tracer asks about Python's objects, and the steps that make traced ones real."""

from __future__ import annotations

import collections
import contextvars
import enum
import functools
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

MISSING = object()

# Immutable, and all their methods are C code. PyTorch and NumPy add theirs.
ATOM_TYPES: set[type] = {
    *(type(None), bool, int, float, complex, str, bytes, range),
    *(types.CodeType, types.EllipsisType, types.NotImplementedType),
}

_BASES = (object, dict, collections.OrderedDict, list, set, tuple, types.SimpleNamespace)
_IMMUTABLE_TYPE = 1 << 8
_ABSTRACT_TYPE = 1 << 20
_PLAIN_FIELD_OWNERS = (
    *(type, property, types.FunctionType, types.BuiltinFunctionType, types.MethodType, types.ModuleType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.GetSetDescriptorType, types.UnionType),
)


def is_atom(value: object) -> bool:
    return type(value) in ATOM_TYPES


def shown(value: Any, article: str = "the same") -> str:
    """A short name, for which none of the value's own code runs."""
    if is_atom(value) and not isinstance(value, types.CodeType):
        text = repr(value)
        return text if len(text) <= 60 else text[:57] + "..."
    if type(value) is tuple:
        return "(" + ", ".join(map(shown, value[:8])) + (", ...)" if len(value) > 8 else ")")
    if isinstance(value, types.CodeType):
        return f"the code of {value.co_name}"
    if isinstance(value, types.ModuleType):
        return value.__name__
    if isinstance(value, (type, types.FunctionType, types.BuiltinFunctionType)) or hasattr(
        type(value), "__objclass__"
    ):
        name: str = value.__name__ if value.__qualname__.startswith("pybind11") else value.__qualname__
        return name.replace("TensorBase", "Tensor").replace("_VariableFunctionsClass", "torch")
    if type(value).__module__ == "nanobind" and callable(value):
        return str(value.__qualname__)
    return f"{article} {type(value).__name__}"


def keys_of(mapping: dict[Any, Any]) -> tuple[Any, ...]:
    base = collections.OrderedDict if isinstance(mapping, collections.OrderedDict) else dict
    return tuple(base.__iter__(mapping))


def items_of(value: Any) -> tuple[Any, ...]:
    """Of a slice or a set."""
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    return tuple((set if isinstance(value, set) else frozenset).__iter__(value))


def copy_with(value: Any, items: tuple[Any, ...]) -> Any:
    """None unless the copy holds only atoms, and holds them in the same order."""
    if type(value) not in (slice, set, frozenset) or not all(map(is_atom, items)):
        return None
    copy = (
        slice(*items) if isinstance(value, slice) else set(value) if isinstance(value, set) else value | value
    )
    return copy if items_of(copy) == items else None


def base_value(value: Any) -> object:
    """Of an instance of a subclass of int, float or str."""
    if isinstance(value, str):
        return str.__str__(value)
    return int.__int__(value) if isinstance(value, int) else float.__float__(value)


def gives_atom(function: Callable[..., Any], arguments: tuple[Any, ...]) -> bool:
    try:
        return is_atom(function(*arguments))
    except Exception:
        return False


def has_index(items: list[Any], index: int) -> bool:
    return -list.__len__(items) <= index < list.__len__(items)


def hashes_by_identity(kind: type) -> bool:
    method: object = kind.__hash__
    return method is object.__hash__ or getattr(method, "__qualname__", "") == "Tensor.__hash__"


def has_plain_hash(kind: type) -> bool:
    """Whether a dict can look an instance up with no code that we would have to trace."""
    return hashes_by_identity(kind) or issubclass(kind, (enum.Enum, types.BuiltinFunctionType))


def is_plain_field(descriptor: Any) -> bool:
    return descriptor.__objclass__ in _PLAIN_FIELD_OWNERS


def is_slot(descriptor: Any) -> bool:
    return isinstance(descriptor, types.MemberDescriptorType) and "__slots__" in vars(descriptor.__objclass__)


def tuple_field_index(descriptor: Any) -> int | None:
    """For a field of a named tuple, whether Python's or C's."""
    if type(descriptor).__name__ == "_tuplegetter":
        return int(descriptor.__reduce__()[1][0])
    owner: Any = getattr(descriptor, "__objclass__", object)
    names = getattr(owner, "__match_args__", ()) if issubclass(owner, tuple) else ()
    return names.index(descriptor.__name__) if names and descriptor.__name__ in names else None


def _c_base(kind: type) -> type:
    """The nearest base that is not written in Python."""
    while not kind.__flags__ & _IMMUTABLE_TYPE and not isinstance(
        vars(kind).get("__new__"), types.BuiltinFunctionType
    ):
        kind = kind.__base__ or object
    return kind


def is_plain_class(kind: object) -> bool:
    """Whether an instance is nothing but its attributes and items, and nobody notices when it goes."""
    if not isinstance(kind, type) or kind.__flags__ & _ABSTRACT_TYPE or hasattr(kind, "__del__"):
        return False
    return _c_base(kind) in _BASES


def new_instance(kind: Any, items: tuple[Any, ...] | None) -> Any:
    base: Any = _c_base(kind)
    return base.__new__(kind) if items is None else base.__new__(kind, items)


def blank_exception(kind: Any) -> BaseException | None:
    """None if making a real one would run Python, or look at its arguments."""
    if not isinstance(kind, type) or not issubclass(kind, BaseException):
        return None
    if any(
        {"__new__", "__init__", "__del__"} & vars(base).keys()
        for base in kind.__mro__
        if base.__module__ != "builtins"
    ):
        return None
    is_picky = (
        issubclass(kind, (OSError, SyntaxError, UnicodeError)) or "ExceptionGroup" in _c_base(kind).__name__
    )
    return None if is_picky else kind()


def descriptor_of(method: Any) -> object:
    """The method of a class behind `x.method`, where that is written in C."""
    descriptor = getattr(type(method.__self__), method.__name__, None)
    is_same = (
        isinstance(descriptor, types.MethodDescriptorType) and descriptor.__get__(method.__self__) == method
    )
    return descriptor if is_same else None


def context_value(variable: contextvars.ContextVar[Any]) -> object:
    try:
        return variable.get()
    except LookupError:
        return MISSING


def make_method(function: Any, owner: object) -> object:
    is_c_code = isinstance(function, (types.MethodDescriptorType, types.WrapperDescriptorType))
    return function.__get__(owner) if is_c_code else types.MethodType(function, owner)


def make_partial(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    return functools.partial(function, *args, **kwargs)


def store_field(owner: Any, descriptor: Any, value: object) -> None:
    """With no descriptor, the owner is a cell."""
    if descriptor is not None:
        descriptor.__set__(owner, value)
    elif value is MISSING:
        del owner.cell_contents
    else:
        owner.cell_contents = value


def replace_items(target: list[Any], items: tuple[Any, ...]) -> None:
    list.__setitem__(target, slice(None), items)


# The tracer executes the rest in place of C code.


def give_up(reason: str) -> Any:
    """Ends the trace, so that Python executes whatever led here."""
    raise AssertionError(reason)


def update_by_items(target: dict[Any, Any], source: Any) -> None:
    if type(target) is not dict:
        give_up("it updates a subclass of dict")
    for key, value in dict(source).items():
        target[key] = value


def reversed_by_index(sequence: Sequence[Any]) -> Iterator[Any]:
    return (sequence[index] for index in range(len(sequence) - 1, -1, -1))
