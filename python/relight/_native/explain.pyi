from typing import TypeAlias

from relight._native import Module

# A module, a file's contents, or a tuple of a file's encoded path.
_Model: TypeAlias = Module | bytes | tuple[bytes]
# Arguments by position and by name.
_Inputs: TypeAlias = tuple[tuple[object, ...], dict[str, object]] | None
# Text, JSON and Graphviz.
_Forms: TypeAlias = tuple[str, str, str]

def inspect(model: _Model, method: str, inputs: _Inputs) -> _Forms: ...
def code(model: _Model, name: str) -> str: ...
def graph(model: _Model, method: str, inputs: _Inputs, stage: str, scope: str, check: bool) -> _Forms: ...
def report(model: _Model, method: str, inputs: _Inputs, output: bytes) -> None: ...
