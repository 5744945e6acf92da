"""memory.py VOICE_DETECTOR IMAGE_MODEL: resident memory over many calls and loads, and of clones."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import relight

THREADS = 8


def resident_megabytes() -> float:
    fields = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields["VmRSS"].split()[0]) / 1024


def watch(name: str, count: int, step: Callable[[], object]) -> None:
    readings = []
    for _ in range(10):
        for _ in range(count // 10):
            step()
        readings.append(resident_megabytes())
    print(f"{count:,} {name}: {readings[0]:.1f} MB after a tenth, {readings[-1]:.1f} MB at the end")


def compare_clones(path: str) -> None:
    images = np.random.default_rng(0).standard_normal((THREADS, 1, 3, 224, 224), np.float32)
    before = resident_megabytes()
    model = relight.load(path, threads=1).eval()
    expected = [model(image) for image in images]
    one = resident_megabytes() - before
    clones = [model.clone() for _ in images]
    with ThreadPoolExecutor(THREADS) as pool:
        results = list(pool.map(lambda clone, image: [clone(image) for _ in range(3)][-1], clones, images))
        many = resident_megabytes() - before
    verdict = "the same" if np.array_equal(results, expected) else "DIFFERENT"
    print(f"one session: {one:.0f} MB; with {THREADS} clones: {many:.0f} MB, and {verdict} results")


def main() -> None:
    detector_path, image_model_path = sys.argv[1:]
    compare_clones(image_model_path)
    chunk = np.zeros((1, 512), np.float32)
    detector = relight.load(detector_path).eval()
    watch("calls", 1_000_000, lambda: detector(chunk, 16000))
    watch("loads", 1_000, lambda: relight.load(detector_path).eval()(chunk, 16000))


if __name__ == "__main__":
    main()
