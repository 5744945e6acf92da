"""Every name that the executor in python/capture looks up."""

# ruff: noqa: F401, F403, UP029
from __future__ import annotations

import builtins
import warnings
from builtins import getattr, id, next
from functools import partial
from operator import add, contains, eq, getitem, is_, lt, mul, ne, truth
from sys import exc_info
from types import MethodWrapperType, UnionType

from relight._capture.gradients import attach_gradients, keep_for_backward
from relight._capture.objects import *
from relight._capture.recording import Recording, Slot
from relight._capture.rules import rule_of
from relight._capture.sources import *
from relight._capture.statements import *
from relight._capture.tensors import *

BUILTINS = vars(builtins)
dict_contains, dict_setitem, dict_delitem = dict.__contains__, dict.__setitem__, dict.__delitem__
list_len, list_getitem, list_extend = list.__len__, list.__getitem__, list.extend


def break_message(reason: str, consequence: str, file: str, number: int, text: str) -> str:
    place = f"\n  at {file}:{number}   {text.strip()}".rstrip() if file else ""
    return f"graph break: {reason}, and {consequence}{place}"


def warn_at(message: str, line: tuple[str, int, str]) -> None:
    warnings.warn_explicit(message, UserWarning, line[0], line[1])
