"""torch.compile(model, backend="relight")."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from torch.fx._lazy_graph_module import _LazyGraphModule

from relight._capture import capture


def compile_graph(graph_module: Any, example_inputs: Sequence[Any], **settings: object) -> Callable[..., Any]:
    """An FX graph is a Python function of torch's calls, so the executor reads it like any other.

    `settings` are torch.compile's `mode` and `options`, which tune other backends.
    """
    _LazyGraphModule.force_recompile(graph_module)  # Dynamo puts off making forward()
    captured = capture(graph_module.forward)
    return lambda *args: captured(*args)
