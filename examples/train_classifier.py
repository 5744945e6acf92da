"""Trains a small network to tell three spirals apart, with lazy arrays and Adam."""

from __future__ import annotations

import argparse
import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relight import lazy

WIDTHS = [2, 64, 64, 3]
BATCH = 64
POINTS = 48 * BATCH


def spirals(random: np.random.Generator) -> tuple[NDArray[Any], NDArray[Any]]:
    labels = random.integers(0, WIDTHS[-1], POINTS)
    radius = random.uniform(0.1, 1, POINTS)
    angle = 4 * radius + 2 * np.pi * labels / WIDTHS[-1] + random.normal(0, 0.2, POINTS)
    return (radius * np.stack([np.cos(angle), np.sin(angle)])).T.astype(np.float32), labels


def first_weights(random: np.random.Generator) -> Iterator[NDArray[Any]]:
    for inputs, outputs in itertools.pairwise(WIDTHS):
        yield random.normal(0, (2 / inputs) ** 0.5, (outputs, inputs)).astype(np.float32)
        yield np.zeros(outputs, np.float32)


def learning_rate(step: int) -> float:
    return 0.01 / (1 + step / 1000)


class Trainer:
    def __init__(self, seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        self.points, self.labels = (lazy.array(values) for values in spirals(random))
        self.weights = [lazy.array(values) for values in first_weights(random)]
        self.means = [lazy.zeros_like(weight) for weight in self.weights]
        self.squares = [lazy.zeros_like(weight) for weight in self.weights]

    def logits(self, x: lazy.Array) -> lazy.Array:
        w1, b1, w2, b2, w3, b3 = self.weights
        result: lazy.Array = x.linear(w1, b1).relu().linear(w2, b2).relu().linear(w3, b3)
        return result

    def record_step(self, step: int) -> lazy.Array:
        batch = slice(step * BATCH % POINTS, step * BATCH % POINTS + BATCH)
        loss = lazy.ops.cross_entropy_loss(self.logits(self.points[batch]), self.labels[batch])
        # Without no_grad, each new weight would keep the history of all the steps before it.
        with lazy.no_grad():
            # The moments are plain decaying sums, and Adam's factors all go into these two numbers.
            scale = ((1 - 0.999 ** (step + 1)) / 0.001) ** 0.5
            rate, epsilon = learning_rate(step) * 0.1 / (1 - 0.9 ** (step + 1)) * scale, 1e-8 * scale
            for i, gradient in enumerate(lazy.grad(loss, self.weights)):
                self.means[i] = 0.9 * self.means[i] + gradient
                self.squares[i] = 0.999 * self.squares[i] + gradient * gradient
                self.weights[i] -= rate * self.means[i] / (self.squares[i].sqrt() + epsilon)
        return lazy.stop_grad(loss)

    def step(self, step: int) -> float:
        loss = self.record_step(step)
        lazy.sync()
        return float(loss)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    steps = parser.parse_args().steps
    trainer = Trainer()
    start = time.perf_counter()
    for step in range(steps):
        loss = trainer.step(step)
        if (step + 1) % max(steps // 10, 1) == 0:
            print(f"step {step + 1}: loss {loss:.4f}, {lazy.stats()}")
    accuracy = (trainer.logits(trainer.points).argmax(1) == trainer.labels).mean()
    print(f"accuracy {accuracy:.3f} after {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
