from typing import Any

from relight._native import Method

class Tap:
    def __call__(self, /, *args: Any, **kwargs: Any) -> tuple[Any, dict[str, list[Any]]]: ...

def tap(method: Method, patterns: tuple[str, ...], until: str | None) -> Tap: ...
def profile(
    method: Method, args: tuple[Any, ...], kwargs: dict[str, Any], seconds: float, /
) -> tuple[str, str, str]: ...
def save_trace(method: Method, trace: str, path: bytes, /) -> None: ...
def compare(
    first: Method,
    second: Method | None,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    rtol: float,
    atol: float,
) -> tuple[str, str]: ...
