"""Builds the benchmark's models, with seeded random weights, and writes them to the cache."""

from __future__ import annotations

import dataclasses
import json
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from case import Array, Case, Recipe, flattened, token_batch

SILERO_WHEEL = "silero-vad>=6,<7"
ONNX_OPSET = 20


@dataclasses.dataclass
class Model:
    module: Any
    arguments: list[Any]
    traced: bool = False


@dataclasses.dataclass
class Written:
    reference: Any  # the PyTorch module that gives the expected results
    arguments: list[Any]
    onnx_arguments: list[Array]


class Encoder(torch.nn.Module):  # type: ignore[misc]
    """A transformers model with positional arguments and one result, which is what tracing needs."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Any, mask: Any) -> Any:
        return self.model(input_ids=tokens, attention_mask=mask).last_hidden_state


def vision(name: str, batch: int) -> Model:
    from torchvision.models import get_model

    module = get_model(name).eval()
    for parameter in module.parameters():
        if not parameter.any():  # a layer that starts at zero would hide errors before it
            parameter.normal_(std=0.02)
    norms = [layer for layer in module.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = None
    if norms:  # without fitted statistics, activations vanish or explode
        module(torch.randn(4, 3, 224, 224))
    return Model(module.eval(), [torch.randn(batch, 3, 224, 224)])


def bert(batch: int, **sizes: int) -> Model:
    from transformers import BertConfig, BertModel

    module = Encoder(BertModel(BertConfig(use_cache=False, **sizes), add_pooling_layer=False)).eval()
    tokens, mask = map(torch.from_numpy, token_batch(np.random.default_rng(0), batch, 128))
    mask[-1, -3:] = 0  # a trace of a full mask would ignore the mask
    return Model(module, [tokens, mask], traced=True)


def lstm(batch: int) -> Model:
    module = torch.nn.LSTM(128, 256, num_layers=2, batch_first=True, bidirectional=True).eval()
    return Model(module, [torch.randn(batch, 100, 128)], traced=True)


def eager_model(recipe: Recipe) -> Model:
    special: dict[str, Callable[[int], Model]] = {
        "minilm": lambda batch: bert(batch, hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
        "bert_base": bert,
        "lstm": lstm,
    }
    torch.manual_seed(0)
    with torch.no_grad():
        if recipe.name in special:
            return special[recipe.name](recipe.batch)
        return vision(recipe.name, recipe.batch)


def export_onnx(model: Model, path: Path, any_length: bool) -> None:
    names = [f"input{index}" for index in range(len(model.arguments))]
    torch.onnx.export(
        model.module,
        tuple(model.arguments),
        str(path),
        input_names=names,
        dynamic_axes={name: {1: "length"} for name in names} if any_length else None,
        opset_version=ONNX_OPSET,
        dynamo=False,
    )


def write_built(recipe: Recipe, case: Case) -> Written:
    model = eager_model(recipe)
    if model.traced:
        torch.jit.trace(model.module, tuple(model.arguments), check_trace=False).save(str(case.archive))
    else:
        torch.jit.script(model.module).save(str(case.archive))
    export_onnx(model, case.onnx, recipe.any_length)
    arguments = [tensor.numpy() for tensor in model.arguments]
    if recipe.any_length:  # check at another length than the traced one
        arguments = token_batch(np.random.default_rng(1), recipe.batch, 37)
    return Written(model.module, arguments, arguments)


def write_silero(recipe: Recipe, case: Case) -> Written:
    with tempfile.TemporaryDirectory() as folder:
        download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, SILERO_WHEEL]
        subprocess.run(download, check=True, stdout=sys.stderr)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            case.archive.write_bytes(wheel.read("silero_vad/data/silero_vad.jit"))
            case.onnx.write_bytes(wheel.read("silero_vad/data/silero_vad.onnx"))
    chunk = np.random.default_rng(0).uniform(-1, 1, (recipe.batch, 512)).astype(np.float32)
    # The archive keeps 64 samples of context and the recurrent state; the ONNX file takes both.
    state = np.zeros((2, recipe.batch, 128), np.float32)
    onnx_arguments = [np.pad(chunk, ((0, 0), (64, 0))), state, np.array(16000)]
    return Written(torch.jit.load(case.archive).eval(), [chunk, 16000], onnx_arguments)


def argument_from(word: str, generator: np.random.Generator) -> Any:
    if word.endswith(".npy"):
        return np.load(word)
    random = re.fullmatch(r"([fi])(32|64)(\[[\d, ]*\])(?::(.+)\.\.(.+))?", word)
    if not random:
        return json.loads(word)
    shape = json.loads(random[3])
    if random[1] == "i":
        return generator.integers(int(random[4] or 0), int(random[5] or 2), shape).astype(f"int{random[2]}")
    return generator.uniform(float(random[4] or -1), float(random[5] or 1), shape).astype(f"float{random[2]}")


def write_copy(recipe: Recipe, case: Case) -> Written:
    shutil.copyfile(str(recipe.archive), case.archive)
    generator = np.random.default_rng(0)
    arguments = [argument_from(word, generator) for word in recipe.arguments]
    return Written(torch.jit.load(case.archive, map_location="cpu").eval(), arguments, [])


def first_call(module: Any, arguments: list[Any]) -> tuple[list[Array], int]:
    """PyTorch's results and its count of operations. It counts only with its fused kernels turned off."""
    tensors = [torch.tensor(item) if isinstance(item, np.ndarray) else item for item in arguments]
    torch.backends.mkldnn.enabled = False
    counter = FlopCounterMode(display=False)
    with torch.jit.optimized_execution(False), sdpa_kernel(SDPBackend.MATH), counter:
        results = module(*tensors)
    return flattened(results), counter.get_total_flops()


def write_case(recipe: Recipe, folder: Path) -> None:
    """Changes PyTorch's settings, so it wants a process of its own. info.json marks a complete folder."""
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    torch.backends.mha.set_fastpath_enabled(False)
    folder.mkdir(parents=True, exist_ok=True)
    case = Case(folder)
    write = write_copy if recipe.archive else write_silero if recipe.name == "silero_v6" else write_built
    written = write(recipe, case)
    expected, flops = first_call(written.reference, written.arguments)
    np.savez(folder / "expected.npz", *expected)
    np.savez(folder / "onnx_arguments.npz", *written.onnx_arguments)
    words = []
    for index, argument in enumerate(written.arguments):
        words.append(f"argument{index}.npy" if isinstance(argument, np.ndarray) else json.dumps(argument))
        if isinstance(argument, np.ndarray):
            np.save(folder / words[-1], argument)
    info = {"recipe": dataclasses.asdict(recipe), "arguments": words, "flops": flops}
    (folder / "info.json").write_text(json.dumps(info))


if __name__ == "__main__":
    write_case(Recipe(**json.loads(sys.argv[1])), Path(sys.argv[2]))
