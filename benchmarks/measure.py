"""The three measurements. Each takes the runtimes in turn, round after round, and keeps medians."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from case import Case
from worker import Failure, Worker


@dataclass(frozen=True)
class Settings:
    threads: int
    rounds: int
    seconds: float  # for one runtime in one round
    programs: Path  # the folder with relight and fma_peak


@dataclass
class Row:
    """One model's figures, by runtime."""

    model: str
    figures: dict[str, dict[str, float]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    flops: int = 0
    peak_gflops: float = 0.0


def in_rounds(
    row: Row, names: list[str], rounds: int, sample: Callable[[str, int], dict[str, float]]
) -> None:
    samples: dict[str, list[dict[str, float]]] = {name: [] for name in names}
    for number in range(rounds):
        first = number % max(len(names), 1)
        for name in names[first:] + names[:first]:
            try:
                if name not in row.failures:
                    samples[name].append(sample(name, number))
            except Failure as failure:
                row.failures[name] = str(failure)
    for name, taken in samples.items():
        if name not in row.failures:
            row.figures[name] = {key: statistics.median(item[key] for item in taken) for key in taken[0]}


def start_workers(
    stack: ExitStack, row: Row, case: Case, peers: list[str], threads: int
) -> dict[str, Worker]:
    workers = {}
    for name in peers:
        worker = Worker(name, case, threads)
        stack.callback(worker.close)
        try:
            worker.wait()
            workers[name] = worker
        except Failure as failure:
            row.failures[name] = str(failure)
    return workers


def fma_peak(settings: Settings) -> float:
    command = [str(settings.programs / "fma_peak"), str(settings.threads)]
    return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def speed(model: str, case: Case, peers: list[str], settings: Settings) -> Row:
    row = Row(model, flops=case.info["flops"])
    with ExitStack() as stack:
        workers = start_workers(stack, row, case, peers, settings.threads)

        def sample(name: str, _: int) -> dict[str, float]:
            if name == next(iter(workers)):
                row.peak_gflops = max(row.peak_gflops, fma_peak(settings))
            return {"ms": 1e3 * workers[name].ask("median_seconds", settings.seconds)}

        in_rounds(row, list(workers), settings.rounds, sample)
    return row


def stream(model: str, case: Case, peers: list[str], settings: Settings) -> Row:
    row = Row(model)
    with ExitStack() as stack:
        workers = start_workers(stack, row, case, peers, settings.threads)
        in_rounds(
            row,
            list(workers),
            settings.rounds,
            lambda name, number: {"ms": 1e3 * workers[name].ask("stream_seconds", number)},
        )
        for name, figures in row.figures.items():
            figures["peak_mb"] = workers[name].ask("peak_megabytes")
    return row


def run_to_first_line(command: list[str]) -> tuple[str, dict[str, float]]:
    # A child's own peak would start at this process's size. GNU time is a small parent.
    with tempfile.NamedTemporaryFile("r") as memory, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        watched = ["time", "--format=%M", f"--output={memory.name}", *command]
        with subprocess.Popen(watched, stdout=subprocess.PIPE, stderr=errors, text=True) as process:
            assert process.stdout is not None
            line = process.stdout.readline()
            elapsed = time.perf_counter() - start
            process.stdout.read()
        if process.returncode:
            errors.seek(0)
            raise Failure(" ".join(errors.read().split())[-200:])
        return line, {"start_to_result_ms": 1e3 * elapsed, "peak_mb": int(memory.read()) * 1024 / 1e6}


def startup(model: str, case: Case, peers: list[str], settings: Settings) -> Row:
    def sample(name: str, _: int) -> dict[str, float]:
        threads = str(settings.threads)
        if name == "relight run":
            command = [str(settings.programs / "relight"), "run", "--threads", threads, str(case.archive)]
            return run_to_first_line(command + case.command_line())[1]
        script = Path(__file__).with_name("first_result.py")
        line, figures = run_to_first_line([sys.executable, str(script), name, str(case.folder), threads])
        return figures | {"load_to_result_ms": 1e3 * float(line)}

    row = Row(model)
    in_rounds(row, ["relight run", *peers] if "relight" in peers else peers, settings.rounds, sample)
    return row
