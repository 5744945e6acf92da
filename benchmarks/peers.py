"""The runtimes, each set up as its documentation advises for low latency in float32."""

from __future__ import annotations

import importlib
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from case import Case, Recipe

# Takes a call's arguments, with tensors as NumPy arrays, and gives the call, so that converting is not timed.
Binder = Callable[[list[Any]], Callable[[], Any]]


def load_relight(relight: ModuleType, case: Case, threads: int) -> Binder:
    module = relight.load(case.archive, threads).eval()
    return lambda arguments: partial(module, *arguments)


def torch_binder(torch: ModuleType, module: Any) -> Binder:
    torch.set_grad_enabled(False)
    return lambda arguments: partial(
        module, *(torch.from_numpy(item) if isinstance(item, np.ndarray) else item for item in arguments)
    )


def load_torchscript(torch: ModuleType, case: Case, threads: int, optimized: bool = False) -> Binder:
    torch.set_num_threads(threads)
    module = torch.jit.load(case.archive, map_location="cpu").eval()
    return torch_binder(torch, torch.jit.optimize_for_inference(module) if optimized else module)


def load_compiled(torch: ModuleType, case: Case, threads: int) -> Binder:
    from models import eager_model

    torch.set_num_threads(threads)
    module = eager_model(Recipe(**case.info["recipe"])).module
    return torch_binder(torch, torch.compile(module, options={"freezing": True}))


def load_onnxruntime(onnxruntime: ModuleType, case: Case, threads: int) -> Binder:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(case.onnx), options, providers=["CPUExecutionProvider"])
    names = [item.name for item in session.get_inputs()]
    return lambda arguments: partial(session.run, None, dict(zip(names, arguments, strict=True)))


def load_openvino(openvino: ModuleType, case: Case, threads: int) -> Binder:
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        # Otherwise it would stop at one thread for each physical core, and the others do not.
        "ENABLE_HYPER_THREADING": True,
    }
    request = openvino.Core().compile_model(str(case.onnx), "CPU", config).create_infer_request()
    return lambda arguments: (
        lambda: request.infer(arguments, share_inputs=True, share_outputs=True).to_tuple()
    )


@dataclass(frozen=True)
class Peer:
    package: str
    load: Callable[[ModuleType, Case, int], Binder]
    reads_onnx: bool = False
    needs_eager_model: bool = False

    def applies_to(self, case: Case) -> bool:
        recipe = Recipe(**case.info["recipe"])
        if self.needs_eager_model:
            return recipe.archive is None and recipe.name != "silero_v6"
        return case.onnx.exists() or not self.reads_onnx

    def import_package(self) -> ModuleType:
        warnings.simplefilter("ignore")
        # OpenVINO reports its import to Intel, unless it cannot import this package.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        return importlib.import_module(self.package)

    def arguments(self, case: Case) -> list[Any]:
        return case.onnx_arguments() if self.reads_onnx else case.arguments()


PEERS = {
    "relight": Peer("relight", load_relight),
    "torchscript": Peer("torch", load_torchscript),
    "torchscript-optimized": Peer("torch", partial(load_torchscript, optimized=True)),
    "onnxruntime": Peer("onnxruntime", load_onnxruntime, reads_onnx=True),
    "openvino": Peer("openvino", load_openvino, reads_onnx=True),
    "torch-compile": Peer("torch", load_compiled, needs_eager_model=True),
}
