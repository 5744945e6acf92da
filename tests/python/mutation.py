"""Loads and calls archives after random damage. Each must give a result or an error, never a crash or a hang.

python tests/python/mutation.py MODEL... [--cases 10000] [--seed 0]
"""

import argparse
import collections
import faulthandler
import io
import random
import re
import sys
import zipfile
from pathlib import Path

import numpy as np

import relight
from handmade import zip_of

NUMBERS = [b"0", b"1", b"-1", b"3", b"64", b"65536", b"4294967296", b"9223372036854775807"]
SCALARS = {"int": 1, "float": 0.5, "bool": False, "str": "text"}


def change_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(len(data))
        data[at] = rng.choice([0, 1, 0x7F, 0xFF, rng.randrange(256), data[at] ^ 1 << rng.randrange(8)])
    return bytes(data)


def change_end(data, rng):
    """A zip's directory is at its end."""
    return data[:-1500] + change_bytes(data[-1500:], rng)


def truncate(data, rng):
    return data[: rng.randrange(len(data))]


def splice(data, rng):
    source, target = rng.randrange(len(data)), rng.randrange(len(data))
    return data[:target] + data[source : source + rng.randrange(16)] + data[target + rng.randrange(16) :]


def replace_match(pattern, data, rng, replacements=None):
    matches = list(re.finditer(pattern, data))
    if not matches:
        return change_bytes(data, rng)
    old = rng.choice(matches)
    return data[: old.start()] + rng.choice(replacements or [each[0] for each in matches]) + data[old.end() :]


# These two often leave code that compiles, and so reach the operators.
def change_number(data, rng):
    return replace_match(rb"(?<![\w.])-?\d+\b", data, rng, NUMBERS)


def change_word(data, rng):
    return replace_match(rb"\w+", data, rng)


class Subject:
    """An archive, and arguments that its first method takes, if a guess finds some."""

    def __init__(self, archive):
        self.archive = archive
        with zipfile.ZipFile(io.BytesIO(archive)) as file:
            self.records = {name: file.read(name) for name in file.namelist()}
        self.weights = [
            (
                1
                if re.search(r"/\d+$|debug_pkl$", name)
                else 20
                if name.endswith((".py", ".pkl", ".json"))
                else 3
            )
            * bool(contents)
            for name, contents in self.records.items()
        ]
        self.method, self.arguments = working_call(archive)

    def mutant(self, rng):
        if rng.random() < 0.2:
            return rng.choice([change_bytes, change_end, truncate])(self.archive, rng)
        # The records are zipped anew, or their checksums would catch every change.
        (name,) = rng.choices(list(self.records), self.weights)
        change = rng.choice([change_bytes, change_bytes, truncate, splice, change_number, change_word])
        return zip_of(self.records | {name: change(self.records[name], rng)})

    def outcome(self, mutant):
        stage = "load"
        try:
            with relight.Limits(timeout=5, memory=1 << 28):
                model = relight.load(mutant, threads=1).eval()
                stage = "inspect"
                relight.inspect(mutant)
                stage = "call"
                model.get_method(self.method)(*self.arguments)
        except relight.Stopped as stopped:
            return f"stopped: {stopped.reason}"
        except relight.Error as error:
            if "internal error" in str(error):
                raise
            return f"refused by {stage}"
        return "result"


def working_call(archive):
    model = relight.load(archive, threads=1).eval()
    inner = [name for name in dir(model) if isinstance(getattr(model, name, None), relight.Method)]
    name = "forward" if "forward" in inner or not inner else inner[0]
    types = [each.type.name for each in model.get_method(name).graph.inputs()[1:]] if inner else []
    widths = sorted({4, *(size for each in model.state_dict().values() for size in each.shape)})
    for shape in [(*leading, width) for leading in [(2,), (1,), (1, 1), (), (2, 2)] for width in widths]:
        arguments = [SCALARS.get(each, np.ones(shape, np.float32)) for each in types]
        try:
            model.clone().get_method(name)(*arguments)
            break
        except relight.Error:
            continue
    return name, arguments


def outcomes(archives, cases, seed=0, before=lambda number, mutant: None):
    subjects, counts = [Subject(archive) for archive in archives], collections.Counter()
    for number in range(cases):
        subject = subjects[number % len(subjects)]
        mutant = subject.mutant(random.Random(f"{seed} {number}"))
        before(number, mutant)
        counts[subject.outcome(mutant)] += 1
    return counts


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, default="mutant.pt", help="holds the case that failed, if any")
    options = parser.parse_args()
    faulthandler.enable()

    def before(number, mutant):
        options.keep.write_bytes(mutant)
        faulthandler.dump_traceback_later(60, exit=True)
        if sys.stderr.isatty():
            print(f"case {number}", end="\r", file=sys.stderr)

    counts = outcomes([path.read_bytes() for path in options.models], options.cases, options.seed, before)
    options.keep.unlink()
    for outcome, count in counts.most_common():
        print(f"{count:7} {outcome}")


if __name__ == "__main__":
    main()
