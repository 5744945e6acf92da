from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from relight._export.targets import Example
from relight._native import Module

class Options: ...

def options(
    examples: list[Example],
    dynamic_dims: dict[str, dict[int, str]],
    layouts: dict[str, str],
    opset: int,
    /,
) -> Options: ...
def write(module: Module, path: Path, options: Options, /) -> tuple[list[Path], list[str]]: ...
def write_onnx(
    module: Module, path: Path, options: Options, shows_values: bool, most_inner_bytes: int, /
) -> tuple[list[Path], list[str], list[list[NDArray[Any]]]]: ...
def check_path(module: Module, path: Path, /) -> None: ...
def install(module: Module, files: list[Path], folder: Path, /) -> list[Path]: ...
