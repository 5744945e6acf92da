"""Python's statements and displays as functions, so that the executor's errors are the interpreter's own."""

from __future__ import annotations

import builtins
import functools
import opcode
import operator
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

OPCODE_NAMES = [*opcode.opname, *[""] * 256]
INTRINSICS: list[str] = getattr(opcode, "_intrinsic_1_descs", [])
COMMON_CONSTANTS: list[object] = getattr(opcode, "_common_constants", [])
COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]

ARITHMETIC = {
    **{"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow"},
    **{"@": "matmul", "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift"},
}
_BY_SYMBOL = {
    "[]": operator.getitem,
    **{symbol: getattr(operator, f"__{name}__") for symbol, name in ARITHMETIC.items()},
    **{f"{symbol}=": getattr(operator, f"__i{name}__") for symbol, name in ARITHMETIC.items()},
}
BINARY_OPERATORS = [_BY_SYMBOL[symbol] for _, symbol in getattr(opcode, "_nb_ops", [])]


def enter(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The outermost frame of every captured call."""
    return function(*args, **kwargs)


def make_list(*items: object) -> list[object]:
    return [*items]


def make_set(*items: object) -> set[object]:
    return {*items}


def make_dict(*items: object) -> dict[object, object]:
    return dict(zip(items[::2], items[1::2], strict=True))


def make_dict_with_keys(*items: Any) -> dict[object, object]:
    return dict(zip(items[-1], items[:-1], strict=True))


def starred(items: Iterable[object]) -> list[object]:
    return [*items]


def double_starred(mapping: Mapping[object, object]) -> dict[object, object]:
    return {**mapping}


def concatenate(*parts: str) -> str:
    return "".join(parts)


def merge_keywords(callee: Callable[..., Any], keywords: dict[str, Any], more: Mapping[str, Any]) -> None:
    if not hasattr(more, "keys") or any(name in keywords for name in more.keys()):  # noqa: SIM118
        callee(**keywords, **more)  # raises before it calls
    keywords.update(more)


@functools.cache
def unpacker(before: int, after: int) -> Callable[[Any], tuple[Any, ...]]:
    """`a, b, *c, d = x`, with no star if `after` is negative."""
    names = [f"item{index}" for index in range(before + after + 1)]
    targets = [f"*{name}" if index == before else name for index, name in enumerate(names)]
    scope: dict[str, Any] = {"__name__": __name__}
    exec(f"def unpack(x):\n [{','.join(targets)}] = x\n return ({''.join(f'{n},' for n in names)})", scope)
    function: Callable[[Any], tuple[Any, ...]] = scope["unpack"]
    return function


def make_function(*parts: Any) -> types.FunctionType:
    """The last part has a bit for each of the optional ones, which come first."""
    *optional, code, scope, flags = parts
    given = dict(zip([flag for flag in (1, 2, 4, 16, 8) if flags & flag], optional, strict=True))
    function = types.FunctionType(code, scope, None, given.get(1), given.get(8))
    function.__kwdefaults__ = given.get(2)
    if 4 in given:
        function.__annotations__ = dict(zip(given[4][::2], given[4][1::2], strict=True))
    if 16 in given:
        setattr(function, "__annotate__", given[16])  # noqa: B010
    return function


def import_name(level: int, names: tuple[str, ...] | None, name: str, scope: dict[str, Any]) -> Any:
    return builtins.__import__(name, scope, None, names or (), level)


def imported_module(level: int, names: tuple[str, ...] | None, name: str, scope: dict[str, Any]) -> Any:
    """What `import_name` would give if that runs no code, and otherwise None."""
    if level:
        package = (scope.get("__package__") or "").rsplit(".", level - 1)[0]
        name = f"{package}.{name}" if name else package
    module = sys.modules.get(name)
    if module is None or not names:
        return module and sys.modules.get(name.partition(".")[0])
    return module if all(each in vars(module) for each in names) else None


def import_from(module: types.ModuleType, name: str) -> Any:
    try:
        return getattr(module, name)
    except AttributeError:
        pass
    scope: dict[str, Any] = {}
    exec(f"from {module.__name__} import {name}", scope)
    return scope[name]


def fail_to_enter(manager: Any) -> None:
    with manager:
        pass


def exception_classes(classes: Any) -> Any:
    """None unless an `except` clause may name them."""
    each = classes if isinstance(classes, tuple) else (classes,)
    return classes if all(isinstance(c, type) and issubclass(c, BaseException) for c in each) else None


def matches(exception: BaseException, classes: Any) -> bool:
    if exception_classes(classes) is None:
        raise TypeError("catching classes that do not inherit from BaseException is not allowed")
    return any(
        each in type(exception).__mro__ for each in (classes if isinstance(classes, tuple) else [classes])
    )


# What the decoder calls them.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        f.__name__: f
        for f in (make_list, make_set, make_dict, make_dict_with_keys, make_function, concatenate)
    },
    **{f.__name__: f for f in (starred, double_starred, import_name, import_from)},
    **{f.__name__: f for f in (getattr, setattr, delattr, iter, len, tuple, slice, str, repr, ascii, format)},
    **{name: getattr(operator, name) for name in ("pos", "neg", "invert", "truth", "is_", "contains")},
    **{name: getattr(operator, name) for name in ("getitem", "setitem", "delitem")},
    **{"list_append": list.append, "list_extend": list.extend, "set_add": set.add, "set_update": set.update},
    **{"dict_update": dict.update, "dict_setitem": dict.__setitem__},
}
