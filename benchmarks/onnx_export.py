"""onnx_export.py THREADS FOLDER...: times Relight's ONNX file and PyTorch's in ONNX Runtime.

Each folder is a model in the cache that run.py fills. The two files take turns, so noise hits both.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime

import relight
from case import Case
from peers import load_onnxruntime

ROUNDS = 15
CALLS_PER_ROUND = 3


def fastest(call: Callable[[], Any]) -> float:
    seconds = []
    for _ in range(CALLS_PER_ROUND):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def compare(theirs: Case, threads: int) -> str:
    arguments = theirs.arguments()
    with tempfile.TemporaryDirectory() as folder:
        ours = Case(Path(folder))
        relight.export(relight.load(theirs.archive).eval(), ours.onnx, [tuple(arguments)], check=False)
        calls = [load_onnxruntime(onnxruntime, case, threads)(arguments) for case in (ours, theirs)]
    for call in calls:
        theirs.check(call())
    rounds = [[fastest(call) for call in calls] for _ in range(ROUNDS)]
    our_time, their_time = (1000 * statistics.median(column) for column in zip(*rounds, strict=True))
    times = f"Relight's file {our_time:.2f} ms, PyTorch's {their_time:.2f} ms"
    return f"{theirs.folder.name}: {times}, ratio {our_time / their_time:.3f}"


if __name__ == "__main__":
    for name in sys.argv[2:]:
        print(compare(Case(Path(name)), int(sys.argv[1])), flush=True)
