"""Holds ONNX files against PyTorch, in ONNX Runtime."""

import copy

import onnx
import onnxruntime
import torch
from torch.utils._pytree import tree_leaves

import relight
from support import archive_of


class Exported:
    """A module's file, which is called with its inputs in order and keeps its state."""

    def __init__(self, module, folder, examples, **options):
        path = folder / "model.onnx"
        self.result = relight.export(
            relight.load(archive_of(module), 1), path, examples, check=False, **options
        )
        onnx.checker.check_model(path, full_check=True)
        self.model = onnx.load(path)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        settings.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
        self.state = {}

    def __call__(self, *arguments):
        names = [port.name for port in self.session.get_inputs()]
        inputs = {name: as_in_onnx(value).numpy() for name, value in zip(names, arguments, strict=True)}
        outputs = [port.name for port in self.session.get_outputs()]
        results = dict(zip(outputs, self.session.run(None, inputs | self.state), strict=True))
        self.state = {name[5:]: results.pop(name) for name in outputs if name.startswith("next_state.")}
        return [torch.from_numpy(result) for result in results.values()]


def as_in_onnx(value):
    tensor = torch.as_tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).contiguous()


def assert_exports(module, folder, examples, unseen=(), labels=None, **options):
    """Exports with the examples, and compares on those and then on calls that the export did not see."""
    exported = Exported(module, folder, examples, **options)
    for arguments in [*examples, *unseen]:
        with torch.no_grad(), torch.jit.optimized_execution(False):
            wanted = tree_leaves(module(*copy.deepcopy(arguments)))
        for index, (got, want) in enumerate(zip(exported(*tree_leaves(arguments)), wanted, strict=True)):
            label = labels[index] if labels else index
            loose = {"rtol": 1e-4, "atol": 2e-5} if got.dtype == torch.float32 else {}
            torch.testing.assert_close(
                got,
                as_in_onnx(want),
                equal_nan=True,
                msg=lambda text, label=label: f"{label}: {text}",
                **loose,
            )
    return exported
