"""One runtime with one model, in a process of its own."""

from __future__ import annotations

import multiprocessing
import os
import re
import signal
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from case import Case, Disagreement, token_batch
from peers import PEERS

WARM_UP_CALLS = 4  # TorchScript profiles its first calls, and then optimises
STREAM_CALLS = 40


class Failure(Exception):
    """A runtime could not load or run a model, or gave a wrong answer."""


def timed(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


class Runner:
    """Lives in the worker's process."""

    def __init__(self, name: str, case: Case, threads: int) -> None:
        peer = PEERS[name]
        self.batch = case.info["recipe"]["batch"]
        self.bind = peer.load(peer.import_package(), case, threads)
        self.call = self.bind(peer.arguments(case))
        case.check(self.call())
        for _ in range(WARM_UP_CALLS):
            self.call()

    def median_seconds(self, duration: float) -> float:
        self.call()  # wakes the threads and refills the caches
        deadline = time.perf_counter() + duration
        samples: list[float] = []
        while len(samples) < 3 or time.perf_counter() < deadline:
            samples.append(timed(self.call))
        return statistics.median(samples)

    def stream_seconds(self, seed: int) -> float:
        """The mean over calls of random lengths, with whatever a new length costs."""
        generator = np.random.default_rng(seed)
        lengths = generator.integers(8, 257, STREAM_CALLS)
        calls = [self.bind(token_batch(generator, self.batch, int(length))) for length in lengths]
        self.call()
        return statistics.fmean(map(timed, calls))

    def peak_megabytes(self) -> float:
        return int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def serve(pipe: Connection, name: str, case: Case, threads: int) -> None:
    os.dup2(2, 1)  # a runtime's chatter must not reach the results
    try:
        runner = Runner(name, case, threads)
        pipe.send(0.0)
        while True:
            method, arguments = pipe.recv()
            pipe.send(getattr(runner, method)(*arguments))
    except Exception as error:
        cause = "WRONG" if isinstance(error, Disagreement) else type(error).__name__
        pipe.send(f"{cause}: {' '.join(str(error).split())[:200]}")


class Worker:
    """Its process is stopped between requests, so that no idle thread spins while another is timed."""

    def __init__(self, name: str, case: Case, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs, name, case, threads))
        self._process.start()
        theirs.close()

    def wait(self) -> float:
        try:
            answer = self._pipe.recv()
        except EOFError:
            self._process.join()
            raise Failure(f"crashed with exit code {self._process.exitcode}") from None
        if isinstance(answer, str):
            raise Failure(answer)
        self._signal(signal.SIGSTOP)
        return float(answer)

    def ask(self, method: str, *arguments: float) -> float:
        self._signal(signal.SIGCONT)
        self._pipe.send((method, arguments))
        return self.wait()

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _signal(self, number: int) -> None:
        assert self._process.pid is not None
        os.kill(self._process.pid, number)
