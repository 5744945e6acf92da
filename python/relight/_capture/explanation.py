"""The text of `Captured.explain()`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

Line = tuple[str, int, str]

_SHOWN = 12
# Guards on classes, functions and empty hook tables are most of all, and seldom the ones that fail.
_ROUTINE = re.compile(
    r" is (absent|empty|the code of|the same)|type\(|globals\(|<stack>|\._|^(\S+) is \2$|args\b"
)
_ON_TENSOR = re.compile(r" is \w+\[[\d, ]*\]$")


def _place(line: Line) -> str:
    file, number, text = line
    return f"{file}:{number}   {text.strip()}".rstrip() if file else "the start"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _listed(title: str, items: Sequence[str], shown: Sequence[str]) -> Iterator[str]:
    yield f"  {title}:" if items else f"  {title}: none"
    yield from (f"    {item}" for item in shown)
    if len(shown) < len(items):
        yield f"    and {len(items) - len(shown)} more"


def _graph_lines(graph: Any, guards: Sequence[str], effects: int, verbose: bool) -> Iterator[str]:
    inputs, outputs, operators = graph
    counts = Counter(name.removeprefix("aten::") for name in operators)
    yield "  operators: " + ", ".join(name if n == 1 else f"{name} ({n})" for name, n in counts.items())
    limit = None if verbose else _SHOWN
    yield from _listed("inputs", inputs, inputs[:limit])
    yield from _listed("outputs", outputs, outputs[:limit])
    notable = [guard for guard in guards if verbose or not _ROUTINE.search(guard)]
    if not verbose:
        notable.sort(key=lambda guard: guard.startswith("self") + 2 * (not _ON_TENSOR.search(guard)))
    yield from _listed("guards", guards, notable[:limit])
    if effects:
        yield f"  side effects: {effects}"


def explanation(segments: Any, breaks: Any, settled: Sequence[Line], *, verbose: bool) -> str:
    graphs = [segment for segment in segments if segment[1] is not None]
    lines = [f"{_count(len(graphs), 'graph')}, {_count(len(breaks), 'break')}"]
    for number, (start, graph, guards, effects, failure) in enumerate(graphs, 1):
        lines += ["", f"graph {number}, from {_place(start)}", *_graph_lines(graph, guards, effects, verbose)]
        if failure:
            lines.append(f"  Python ran it after a failure: {failure.splitlines()[0]}")
    for number, (line, reason) in enumerate(breaks, 1):
        lines += ["", f"break {number}: {reason}", f"  at {_place(line)}"]
    for line in settled:
        lines += ["", f"plain Python from {_place(line)}", "  its guards failed too often"]
    return "\n".join(lines)
