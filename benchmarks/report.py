"""Results as Markdown tables."""

from __future__ import annotations

import statistics

from measure import Row

HEADINGS = {
    "ms": "ms a call",
    "start_to_result_ms": "Start to first result, ms",
    "load_to_result_ms": "Load and first result, ms",
    "peak_mb": "Peak memory, MB",
}


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def table(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def lead(row: Row, over: list[str]) -> float | None:
    """How many times as fast as the fastest of these Relight is."""
    times = [row.figures[name]["ms"] for name in over if name in row.figures]
    return min(times) / row.figures["relight"]["ms"] if times and "relight" in row.figures else None


def speed_cell(row: Row, peer: str) -> str:
    if peer not in row.figures:
        return "failed" if peer in row.failures else ""
    ms = row.figures[peer]["ms"]
    share = row.flops / (ms * 1e6) / row.peak_gflops
    return f"{number(ms)} ({share:.0%})" if row.flops else number(ms)


def speed_table(rows: list[Row], peers: list[str]) -> str:
    others = [name for name in peers if name != "relight"]
    lines = [["Model", *peers, "Lead over the fastest", "FMA peak, GFLOP/s"]]
    for row in rows:
        cells = [speed_cell(row, peer) for peer in peers]
        lines.append([row.model, *cells, number(lead(row, others)), number(row.peak_gflops)])
    text = "Median ms a call, and the share of the FMA peak\n\n" + table(lines) + "\n"
    for name, over in [*((other, [other]) for other in others), ("the fastest", others)]:
        if leads := [value for row in rows if (value := lead(row, over))]:
            mean = statistics.geometric_mean(leads)
            text += f"\n- Lead over {name}: {mean:.2f} in the geometric mean, {min(leads):.2f} at least"
    return text


def figures_table(rows: list[Row]) -> str:
    keys = [key for key in HEADINGS if any(key in item for row in rows for item in row.figures.values())]
    lines = [["Model", "Runtime", *(HEADINGS[key] for key in keys)]]
    for row in rows:
        for name, figures in row.figures.items():
            lines.append([row.model, name, *(number(figures.get(key)) for key in keys)])
    return table(lines)
