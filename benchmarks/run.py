"""Times Relight beside other runtimes, after checking that each gives PyTorch's results."""

from __future__ import annotations

import argparse
import dataclasses
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import measure
import report
from case import Case, Recipe
from peers import PEERS

ROOT = Path(__file__).resolve().parent.parent
MODELS = [
    *("resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0", "convnext_tiny"),
    *("minilm", "bert_base", "vit_b_16", "lstm", "silero_v6"),
]
MODES = {"speed": measure.speed, "startup": measure.startup, "stream": measure.stream}
DEFAULT_MODELS = {"speed": MODELS, "startup": ["silero_v6", "resnet50", "bert_base"], "stream": ["minilm"]}


def positive(word: str) -> int:
    if int(word) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {word}")
    return int(word)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--mode", choices=MODES, default="speed", help="one repeated call, the first call, or random lengths")
    add("--models", nargs="+", choices=MODELS, metavar="NAME", help=", ".join(MODELS))
    add("--archive", nargs="+", action="append", default=[], metavar=("PATH", "ARG"), help="your own model")
    add("--peers", nargs="+", choices=PEERS, default=list(PEERS)[:-1], metavar="NAME", help=", ".join(PEERS))
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    add("--batch", type=positive, default=1)
    add("--rounds", type=positive, default=5)
    add("--seconds", type=float, default=0.5, help="for one runtime in one round")
    add("--cache", type=Path, default=os.environ.get("RELIGHT_BENCH_CACHE", ROOT / ".cache/benchmarks"))
    add("--build", type=Path, default=ROOT / "build", help="the build folder to time")
    add("--cache-only", action="store_true", help="write the models' files and time nothing")
    add("--json", action="store_true")
    options = parser.parse_args()
    if options.mode == "stream" and (options.archive or set(options.models or []) - {"minilm", "bert_base"}):
        parser.error("a stream needs minilm or bert_base")
    for path, *_ in options.archive:
        if not Path(path).is_file():
            parser.error(f"no such file: {path}")
    return options


def recipes_of(options: argparse.Namespace) -> list[Recipe]:
    names = options.models or ([] if options.archive else DEFAULT_MODELS[options.mode])
    ours = [Recipe(name, options.batch, any_length=options.mode == "stream") for name in names]
    theirs = [Recipe(Path(path).stem, archive=path, arguments=tuple(rest)) for path, *rest in options.archive]
    return ours + theirs


def cached_case(recipe: Recipe, cache: Path) -> Case:
    name = recipe.name + (f"-batch{recipe.batch}" if recipe.batch > 1 else "")
    if recipe.any_length:
        name += "-stream"
    if recipe.archive:
        files = [recipe.archive, *(word for word in recipe.arguments if word.endswith(".npy"))]
        contents = b"".join(Path(file).read_bytes() for file in files) + repr(recipe.arguments).encode()
        name += "-" + hashlib.sha256(contents).hexdigest()[:8]
    if not (cache / name / "info.json").exists():
        print(f"writing {cache / name}", file=sys.stderr)
        script = Path(__file__).with_name("models.py")
        command = [sys.executable, str(script), json.dumps(dataclasses.asdict(recipe)), str(cache / name)]
        if subprocess.run(command, stdout=sys.stderr).returncode:
            sys.exit(f"error: could not write {name}")
    return Case(cache / name)


def check_tools(options: argparse.Namespace) -> None:
    if options.mode == "speed" and not (options.build / "bin/fma_peak").exists():
        sys.exit(f"error: {options.build} has no bin/fma_peak; scripts/test builds it")
    if options.mode == "startup" and not shutil.which("time"):
        sys.exit("error: this mode needs GNU time. On Debian or Ubuntu:\n  sudo apt-get install time")


def main() -> int:
    options = parse_options()
    cases = [(recipe.name, cached_case(recipe, options.cache)) for recipe in recipes_of(options)]
    if options.cache_only:
        return 0
    check_tools(options)
    package = str(options.build.resolve() / "python")
    sys.path.insert(0, package)  # workers inherit this, and other children the variable
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [package, os.environ.get("PYTHONPATH")]))
    settings = measure.Settings(options.threads, options.rounds, options.seconds, options.build / "bin")
    rows = []
    for name, case in cases:
        print(f"timing {name}", file=sys.stderr)
        peers = [peer for peer in options.peers if PEERS[peer].applies_to(case)]
        rows.append(MODES[options.mode](name, case, peers, settings))
        for peer, failure in rows[-1].failures.items():
            print(f"{name}: {peer}: {failure}", file=sys.stderr)
    if options.json:
        results = [dataclasses.asdict(row) for row in rows]
        print(json.dumps({"threads": options.threads, "batch": options.batch, "models": results}, indent=2))
    else:
        print(
            report.speed_table(rows, options.peers) if options.mode == "speed" else report.figures_table(rows)
        )
    return int(any(peer.startswith("relight") for row in rows for peer in row.failures))


if __name__ == "__main__":
    sys.exit(main())
