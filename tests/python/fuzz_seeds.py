"""Writes the first inputs of each fuzz target into FOLDER/TARGET/.

python tests/python/fuzz_seeds.py FOLDER
"""

import inspect
import io
import random
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
import torch

import relight
from handmade import pickled_object, pickled_string, pickled_view
from programs import PYTHON_ONLY, SCRIPTED
from small_models import EXAMPLE, archives, layers


def joined(records):
    """As tests/fuzz/harness.h describes."""
    return b"".join(
        name.encode() + b"\n" + contents + b"\n--record--\n" for name, contents in records.items()
    )


def records_in(archive, without=()):
    with zipfile.ZipFile(io.BytesIO(archive)) as file:
        return {
            name.partition("/")[2]: file.read(name) for name in file.namelist() if not name.endswith(without)
        }


class Branching(torch.nn.Module):
    def forward(self, x):
        return {"y": torch.cond(x.sum() > 0, torch.sin, torch.cos, (x[1:],)), "n": x.shape[0] // 2}


def exported_programs():
    batch = ({0: torch.export.Dim("batch", min=2, max=64)},)
    for model, sizes in (layers(), batch), (torch.nn.Linear(4, 2), None), (Branching(), None):
        buffer = io.BytesIO()
        torch.export.save(torch.export.export(model, (EXAMPLE,), dynamic_shapes=sizes), buffer)
        yield joined(records_in(buffer.getvalue(), without=("sample_inputs/model.pt",)))


def pickles():
    tensor = b"ctorch._utils\n_rebuild_tensor_v2\n" + pickled_view([2, 2], [2, 1], 1)
    flags = b"\x88N}" + pickled_string("neg") + b"\x88s"
    quantized = b"ctorch._utils\n_rebuild_qtensor\n" + pickled_view([4], [1], 0, "QInt8")
    values = [
        tensor + b"tR",
        tensor + flags + b"tR",
        quantized + b"(ctorch\nper_tensor_affine\nK\x01K\x00ttR",
        b"c__torch__\nColor\nK\x01R",
        b"](G?\xf8\x00\x00\x00\x00\x00\x00q\x01h\x01\x88M\x01\x02e",
        b"ctorch.jit._pickle\nbuild_intlist\n](K\x01K\x02e\x85R",
    ]
    pairs = b"}" + pickled_string("a") + b"]K\x01N\x86as"
    return [b"\x80\x02" + pickled_object("M", x=value, pairs=pairs) + b"." for value in values]


def sources():
    for function in SCRIPTED + PYTHON_ONLY:
        source = inspect.getsource(function)
        yield source[source.index("\ndef ") :]


def graph_texts(saved):
    for source in sources():
        model = relight.Module("m")
        model.define(source)
        yield str(model.get_method(source[5 : source.index("(")]).graph)
    yield str(relight.graph(saved["traced"], EXAMPLE, stage="specialized"))


def layer_graphs(saved):
    with tempfile.TemporaryDirectory() as folder:
        graph, weights = Path(folder, "seed.json"), Path(folder, "seed.graph.safetensors")
        for name in "traced", "scripted":
            relight.export(relight.load(saved[name]).eval(), graph, examples=[(EXAMPLE,)])
            yield joined({"graph": graph.read_bytes(), "weights": weights.read_bytes()})


def arrays():
    for dtype in "<f4", ">i8", "?", "<u2", ">c16", "<f2":
        for order in "CF":
            buffer = io.BytesIO()
            np.save(buffer, np.ones((2, 3), dtype, order))
            yield buffer.getvalue()


def operator_calls():
    """The last two bytes choose the operator, and the bytes before them its arguments."""
    rng = random.Random(0)
    return [rng.randbytes(40) + bytes(2) + number.to_bytes(2, "little") for number in range(0, 4096)]


def main(folder):
    warnings.simplefilter("ignore")
    saved = archives()
    seeds = {
        "archive": [
            *saved.values(),
            *(joined(records_in(each)) for each in saved.values()),
            *(joined(records_in(each, without=(".debug_pkl",))) for each in saved.values()),
        ],
        "pickle": pickles(),
        "script": sources(),
        "ir_text": graph_texts(saved),
        "pt2": exported_programs(),
        "layer_graph": layer_graphs(saved),
        "npy": arrays(),
        "operators": operator_calls(),
    }
    for target, inputs in seeds.items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(inputs):
            (folder / target / f"seed-{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
