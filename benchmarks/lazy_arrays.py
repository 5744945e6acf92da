"""Times lazy arrays beside eager PyTorch: a chain of elementwise operators, and the training example."""

from __future__ import annotations

import argparse
import resource
import runpy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from relight import lazy

EXAMPLE = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "train_classifier.py"))


def seconds(work: Callable[[], object], clock: Callable[[], float]) -> float:
    start = clock()
    work()
    return clock() - start


def chain(x: Any) -> Any:
    return (((x * 1.5 + 0.25).tanh() * x - 0.5).relu() + x).sigmoid() * 2.0 - x


def time_chain(count: int, clock: Callable[[], float]) -> None:
    values = np.random.default_rng(0).standard_normal(count, np.float32)
    ours, theirs = lazy.array(values), torch.from_numpy(values)
    np.testing.assert_allclose(chain(ours).numpy(), chain(theirs).numpy(), atol=1e-5)
    lazily = min(seconds(lambda: chain(ours).numpy(), clock) for _ in range(5))
    eagerly = min(seconds(lambda: chain(theirs), clock) for _ in range(5))
    print(f"chain: lazy {lazily * 1e3:.1f} ms, eager {eagerly * 1e3:.1f} ms, {eagerly / lazily:.1f}x")


def eager_trainer() -> Callable[[int], float]:
    random = np.random.default_rng(0)
    points, labels = (torch.from_numpy(values.copy()) for values in EXAMPLE["spirals"](random))
    weights = [torch.from_numpy(values).requires_grad_() for values in EXAMPLE["first_weights"](random)]
    optimizer = torch.optim.Adam(weights)
    linear, size = torch.nn.functional.linear, EXAMPLE["BATCH"]

    def step(number: int) -> float:
        start = number * size % EXAMPLE["POINTS"]
        hidden = linear(linear(points[start : start + size], *weights[:2]).relu(), *weights[2:4]).relu()
        loss = torch.nn.functional.cross_entropy(linear(hidden, *weights[4:]), labels[start : start + size])
        optimizer.param_groups[0]["lr"] = EXAMPLE["learning_rate"](number)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def time_training(steps: int, clock: Callable[[], float]) -> None:
    for name, step in [("lazy", EXAMPLE["Trainer"]().step), ("eager", eager_trainer())]:
        warm_up = steps // 10
        start = clock()
        first = [step(number) for number in range(warm_up)][-1]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for number in range(warm_up, steps):
            last = step(number)
        each = (clock() - start) / steps
        growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
        print(
            f"training: {name} {each * 1e6:.0f} us a step, loss {first:.4f} to {last:.4f}, peak +{growth} KiB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--elements", type=int, default=1 << 24)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with one thread")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    lazy.set_threads(options.threads)
    clock = time.process_time if options.cpu_time else time.perf_counter
    time_training(options.steps, clock)
    time_chain(options.elements, clock)


if __name__ == "__main__":
    main()
