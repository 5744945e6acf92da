"""inspect_time.py MODEL: times `relight inspect` against importing torch and loading the model."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

PROGRAM = shutil.which("relight", path=Path(__file__).parents[1] / "build/bin") or "relight"


def best_seconds(*command: str) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    model = sys.argv[1]
    loader = "export" if model.endswith(".pt2") else "jit"
    ours = best_seconds(PROGRAM, "inspect", model)
    theirs = best_seconds(sys.executable, "-c", f"import sys, torch; torch.{loader}.load(sys.argv[1])", model)
    print(f"relight inspect {1e3 * ours:.0f} ms, torch {1e3 * theirs:.0f} ms: {theirs / ours:.0f} times")


if __name__ == "__main__":
    main()
