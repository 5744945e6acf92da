"""Times relight.capture beside eager PyTorch, torch.compile and the same model's archive."""

from __future__ import annotations

import argparse
import io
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


def later_calls(model: Model, threads: int, rounds: int) -> dict[str, float]:
    """Median seconds. Each runs a few times in a row, so that the others' threads have gone to sleep."""
    archive = io.BytesIO()
    torch.jit.save(torch.jit.trace(model.module, tuple(model.arguments), check_trace=False), archive)
    runners = {
        "eager PyTorch": model.module,
        "archive": relight.load(archive.getvalue(), threads),
        "capture": relight.capture(model.module, fullgraph=True),
        "capture, freeze": relight.capture(model.module, fullgraph=True, freeze=True),
    }
    samples: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            samples[name] += [seconds_of(run, model) for _ in range(5)][2:]
    return {name: statistics.median(taken) for name, taken in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet50", "minilm"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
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
        for way in [*FIRST_CALLS][: -1 if options.quick else None]:
            first, second = first_call(name, way, options.threads)
            print(f"  {way:26}{first:12.3f} s{first - second:12.3f} s", flush=True)
        for way, seconds in later_calls(model, options.threads, options.rounds).items():
            print(f"  {way:26}{seconds * 1e3:11.1f} ms a call", flush=True)


if __name__ == "__main__":
    main()
