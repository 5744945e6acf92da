"""Says how the tracer treats a function that it cannot, or should not, execute instruction by instruction."""

from __future__ import annotations

import abc
import collections
import contextvars
import enum
import functools
import gc
import inspect
import itertools
import math
import operator
import types
import weakref
from collections.abc import Callable
from typing import Any

from relight._capture import Captured, call_captured, objects, statements


class Kind(enum.IntEnum):
    """As in python/capture/tracer.h."""

    NONE = 0
    INTRINSIC = 1  # the tracer's own function, by name
    NATIVE = 2  # runs on traced values, and looks into so many of its arguments
    PURE = 3  # of numbers, strings and tuples
    QUERY = 4  # changes nothing, and is asked again on each call
    REMEMBERED = 5  # depends only on which objects it is given
    REPLACE = 6  # by this Python function
    BINARY = 7
    SPECIAL = 8  # calls this method of its first argument
    TENSOR = 9


Rule = tuple[Kind, Any]
NO_RULE: Rule = (Kind.NONE, None)
ALL = 1 << 30

# Each is kept beside its rule, so that its id stays its own.
_RULES: dict[int, tuple[object, Rule]] = {}
# Asked in turn about what has no entry.
FINDERS: list[Callable[[Any], Rule | None]] = []


def add(kind: Kind, detail: object, *subjects: object) -> None:
    for subject in subjects:
        _RULES[id(subject)] = subject, (kind, detail)


def rule_of(subject: object) -> Rule:
    if id(subject) in _RULES:
        return _RULES[id(subject)][1]
    return next(filter(None, (find(subject) for find in FINDERS)), NO_RULE)


def _find_in_python(subject: Any) -> Rule | None:
    if isinstance(subject, types.FunctionType):
        is_unpacker = subject.__module__ == statements.__name__ and subject.__name__ == "unpack"
        return (Kind.NATIVE, ALL) if is_unpacker else None
    if isinstance(subject, types.BuiltinFunctionType) and subject.__self__ is math:
        return (Kind.NATIVE, ALL) if subject is math.prod else (Kind.PURE, None)
    return (Kind.QUERY, None) if type(subject) is weakref.ref else None


def _function_signature(function: Any) -> inspect.Signature:
    return inspect.signature(function)


def _method_signature(function: Any) -> inspect.Signature:
    return inspect.signature(types.MethodType(function, object()))


def _signature(function: Any) -> inspect.Signature:
    if type(function) is types.MethodType:
        return _method_signature(function.__func__)
    if type(function) is not types.FunctionType:
        objects.give_up("it asks for the signature of what is no function")
    return _function_signature(function)


def _mapping_behind(proxy: Any) -> Any:
    return gc.get_referents(proxy)[0]


def _through_proxy(name: str) -> Callable[..., Any]:
    return lambda proxy, *args: getattr(_mapping_behind(proxy), name)(*args)


def _remembers(function: Any, *args: Any) -> bool:
    """Whether an lru_cache has the answer, so that calling it runs nothing."""
    key = args[0] if len(args) == 1 and type(args[0]) in (int, str) else args
    caches = [
        each for each in gc.get_referents(function) if type(each) is dict and each is not vars(function)
    ]
    return all(map(objects.is_atom, args)) and len(caches) == 1 and key in caches[0]


def _remembered(function: Any, *args: Any) -> Any:
    return function(*args)


def _find_cached(subject: Any) -> Rule | None:
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs or not _remembers(subject, *args):
            objects.give_up(f"it calls {subject.__name__}, whose answer is not in its cache")
        return _remembered(subject, *args)

    return (Kind.REPLACE, call) if type(subject) is type(statements.unpacker) else None


def _is_abstract_instance(kind: Any, instance: object) -> bool:
    return _is_abstract_subclass(kind, type(instance))


def _is_abstract_subclass(kind: Any, other: type) -> bool:
    return abc.ABCMeta.__subclasscheck__(kind, other)


def _fixed(value: Any) -> Any:
    return value


def _sum_of_fixed(items: Any, start: Any) -> Any:
    return sum(items, start)


def _sum(items: Any, /, start: Any = 0) -> Any:
    """From Python 3.12 on, sum() makes up for rounding, but only where it sees the floats themselves."""
    return _sum_of_fixed(map(_fixed, items), _fixed(start))


def _fill_namespace(namespace: Any, /, *args: Any, **names: Any) -> None:
    if args:
        objects.give_up("it makes a SimpleNamespace from a mapping")
    for name, value in names.items():
        namespace.__dict__[name] = value


def _add_operators() -> None:
    for name in statements.ARITHMETIC.values():
        names = f"__{name}__", f"__r{name}__"
        add(Kind.BINARY, (*names, None, False), getattr(operator, names[0]))
        add(Kind.BINARY, (*names, f"__i{name}__", False), getattr(operator, f"__i{name}__"))
    for function, swapped in zip(statements.COMPARISONS, ["gt", "ge", "eq", "ne", "lt", "le"], strict=True):
        add(Kind.BINARY, (f"__{function.__name__}__", f"__{swapped}__", None, True), function)
    for name in ("pos", "neg", "invert", "abs", "index", "getitem", "setitem", "delitem"):
        add(Kind.SPECIAL, f"__{name}__", getattr(operator, name))
    add(Kind.SPECIAL, "__abs__", abs)


def _add_intrinsics() -> None:
    named: list[Any] = [
        *(getattr, hasattr, setattr, delattr, vars, type, isinstance, issubclass, callable, id, len, iter),
        *(next, reversed, super, functools.partial, types.GeneratorType.send, objects.give_up),
        *(operator.is_, operator.is_not, operator.truth, operator.not_, operator.contains),
        *(statements.make_function, statements.merge_keywords, statements.import_name),
    ]
    for function in named:
        add(Kind.INTRINSIC, function.__name__, function)
    add(Kind.INTRINSIC, "truth", bool)
    add(Kind.INTRINSIC, "new", object.__new__, dict.__new__, list.__new__, set.__new__, tuple.__new__)
    add(Kind.INTRINSIC, "new", types.SimpleNamespace.__new__)
    for name in ("get", "set", "reset"):
        add(Kind.INTRINSIC, f"context_{name}", getattr(contextvars.ContextVar, name))


def _add_library() -> None:
    add(Kind.NATIVE, 0, statements.make_list, statements.make_set, statements.make_dict)
    add(Kind.NATIVE, 0, statements.make_dict_with_keys)
    add(Kind.NATIVE, 1, itertools.repeat, enumerate, _fixed, _sum_of_fixed)
    add(Kind.REPLACE, _sum, sum)
    add(Kind.NATIVE, ALL, statements.starred, statements.double_starred, tuple, list, dict, set, frozenset)
    add(Kind.NATIVE, ALL, slice, zip, map, filter, sorted, min, max, any, all, functools.reduce)
    add(Kind.NATIVE, ALL, collections.OrderedDict, itertools.chain, itertools.islice, itertools.product)
    add(Kind.NATIVE, ALL, itertools.zip_longest, itertools.accumulate, itertools.pairwise, itertools.starmap)
    add(Kind.NATIVE, ALL, itertools.count, itertools.cycle, itertools.combinations, itertools.permutations)
    add(Kind.PURE, None, statements.concatenate, int, float, complex, str, repr, ascii, format, range, round)
    add(Kind.PURE, None, divmod, pow, ord, chr, hex, bin, hash)
    add(Kind.QUERY, None, _mapping_behind, _remembers, _remembered, _is_abstract_subclass)
    add(Kind.REMEMBERED, None, _function_signature, _method_signature)
    add(Kind.REMEMBERED, None, vars(type)["__or__"], vars(type)["__ror__"], vars(types.UnionType)["__or__"])
    add(Kind.REPLACE, _fill_namespace, types.SimpleNamespace.__init__)
    add(Kind.REPLACE, _signature, inspect.signature)
    add(Kind.REPLACE, call_captured, Captured.__call__)
    add(Kind.REPLACE, _is_abstract_instance, abc.ABCMeta.__instancecheck__)
    add(Kind.REPLACE, _is_abstract_subclass, abc.ABCMeta.__subclasscheck__)
    for name in ("__len__", "__iter__", "__contains__", "__getitem__", "get", "keys", "values", "items"):
        add(Kind.REPLACE, _through_proxy(name), getattr(types.MappingProxyType, name))
    FINDERS.extend([_find_in_python, _find_cached])


_add_operators()
_add_intrinsics()
_add_library()
