"""Holds the sum of a profile's rows against ordinary calls, and times a cut beside a whole call.

Usage: profile_overhead.py MODEL INPUT.npy... [--until PATH] [--threads N]
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import relight

ROUNDS = 7


def median_ms(call: Callable[..., Any], arguments: tuple[Any, ...], seconds: float) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("inputs", nargs="*")
    parser.add_argument("--until")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each round")
    options = parser.parse_args()
    model = relight.load(options.model, options.threads).eval()
    arguments = tuple(np.load(path) for path in options.inputs)
    model(*arguments)
    plain, rows = [], []
    for _ in range(ROUNDS):
        plain.append(median_ms(model, arguments, options.seconds))
        profile = relight.profile(model, arguments, seconds=options.seconds).to_dict()
        rows.append(sum(row["own"]["time_ms"] for row in profile["modules"] + profile["overhead"]))
    call_ms, rows_ms = statistics.median(plain), statistics.median(rows)
    print(f"a call: {call_ms:.2f} ms; the profile's rows: {rows_ms:.2f} ms ({rows_ms / call_ms - 1:+.1%})")
    if options.until:
        cut = relight.tap(model, until=options.until)
        print(f"until {options.until}: {median_ms(cut, arguments, options.seconds):.2f} ms")


if __name__ == "__main__":
    main()
