"""Times relight.capture beside eager PyTorch, torch.compile and the same model's archive."""

from __future__ import annotations

import argparse
import io
import operator
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch

import relight
from case import Recipe
from models import Model, eager_model

# How each wraps a model. The eager backend only captures, and then runs PyTorch's kernels.
FIRST_CALLS: dict[str, Callable[[Any], Any]] = {
    "relight.capture": relight.capture,
    "relight.capture, freeze": lambda module: relight.capture(module, freeze=True),
    "torch.compile, eager": lambda module: torch.compile(module, backend="eager"),
    "torch.compile": torch.compile,
}


def seconds_of(run: Callable[..., Any], model: Model) -> float:
    start = time.perf_counter()
    run(*model.arguments)
    return time.perf_counter() - start


def first_call(name: str, way: str, threads: int) -> tuple[float, float]:
    """The seconds of the first call and of the next, in a new process with an empty compiler cache."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, name, "--threads", str(threads), "--first", way]
        environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache}
        first, second = subprocess.check_output(command, env=environment, text=True).split()[-2:]
    return float(first), float(second)


def first_calls(name: str, threads: int, rounds: int, quick: bool) -> dict[str, tuple[float, float]]:
    """Median seconds to the first result, and the same less a call. The slowest way runs once."""
    *ways, slowest = FIRST_CALLS
    samples: dict[str, list[tuple[float, float]]] = {}
    for way in ways * rounds + ([] if quick else [slowest]):
        samples.setdefault(way, []).append(first_call(name, way, threads))
    return {
        way: (statistics.median(a for a, _ in taken), statistics.median(a - b for a, b in taken))
        for way, taken in samples.items()
    }


def later_calls(model: Model, threads: int, rounds: int) -> dict[str, tuple[float, float]]:
    """Median seconds, and the median of each round's ratio to the archive, which cancels the host's drift.

    Each runs a few times in a row, so that the others' threads have gone to sleep.
    """
    archive = io.BytesIO()
    torch.jit.save(torch.jit.trace(model.module, tuple(model.arguments), check_trace=False), archive)
    runners = {
        "eager PyTorch": model.module,
        "archive": relight.load(archive.getvalue(), threads),
        "capture, freeze": relight.capture(model.module, fullgraph=True, freeze=True),
        "capture": relight.capture(model.module, fullgraph=True),
    }
    samples: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            samples[name].append(statistics.median([seconds_of(run, model) for _ in range(5)][2:]))
    return {
        name: (statistics.median(taken), statistics.median(map(operator.truediv, taken, samples["archive"])))
        for name, taken in samples.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet50", "minilm"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="leave out torch.compile's default backend")
    parser.add_argument("--first", choices=FIRST_CALLS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    for name in options.models:
        model = eager_model(Recipe(name))
        if options.first:
            start = time.perf_counter()
            run = FIRST_CALLS[options.first](model.module)
            run(*model.arguments)
            print(time.perf_counter() - start, seconds_of(run, model))
            continue
        print(f"{name:28}{'first result':>14}{'less a call':>14}")
        for way, (first, net) in first_calls(name, options.threads, options.rounds, options.quick).items():
            print(f"  {way:26}{first:12.3f} s{net:12.3f} s", flush=True)
        for way, (seconds, ratio) in later_calls(model, options.threads, 5 * options.rounds).items():
            print(f"  {way:26}{seconds * 1e3:11.1f} ms a call, {ratio:.3f} of the archive's", flush=True)


if __name__ == "__main__":
    main()
