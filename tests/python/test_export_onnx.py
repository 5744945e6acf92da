"""The form of ONNX files: inputs, outputs, names, state, control flow and refusals."""

from typing import List, Optional, Tuple

import numpy as np
import onnx
import pytest
import torch
from torch import Tensor, nn

import relight
from onnx_support import Exported, assert_exports
from relight._export import onnx as onnx_target
from support import archive_of, assert_same, scripted


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
        self.heads = nn.ModuleDict({"größe": nn.Linear(8, 64), "a/b": nn.Linear(64, 2)})

    def forward(self, x):
        x = self.stem(x).flatten(1)
        for head in self.heads.values():
            x = head(x)
        return x


def shape_of(port):
    return [size.dim_param or size.dim_value for size in port.type.tensor_type.shape.dim]


def images(*sizes):
    return [(torch.randn(batch, 3, height, 7),) for batch, height in sizes]


def test_nodes_and_weights_are_named_by_module(tmp_path):
    module = Network().eval()
    graph = assert_exports(module, tmp_path, images((1, 6))).model.graph
    names = [node.name for node in graph.node]
    assert names[:4] == [
        "stem.0/Conv",
        "stem.1/BatchNormalization",
        "stem.2/Relu",
        "stem.3/GlobalAveragePool",
    ]
    assert {"heads.größe/Gemm", "heads.a/b/Gemm"} < set(names) and len(set(names)) == len(names)
    assert {"stem.0.weight", "heads.größe.bias"} < {weight.name for weight in graph.initializer}
    assert shape_of(graph.input[0]) == [1, 3, 6, 7]


def test_sizes_that_differ_or_are_named_stay_symbolic(tmp_path):
    exported = assert_exports(
        Network().eval(), tmp_path, images((2, 6), (2, 9)), images((5, 4)), dynamic_dims={"x": {0: "batch"}}
    )
    batch, channels, height, width = shape_of(exported.model.graph.input[0])
    assert (batch, channels, width) == ("batch", 3, 7) and isinstance(height, str)
    assert shape_of(exported.model.graph.output[0]) == ["batch", 2]


class Frames(nn.Module):
    def __init__(self, stride):
        super().__init__()
        self.cut = nn.Conv1d(1, 6, stride, stride)

    def forward(self, x):
        frames = self.cut(x).transpose(1, 2).contiguous()
        return frames.view(frames.size(0), frames.size(1), -1, 2).sum(1) / frames.size(1)


@pytest.mark.parametrize("stride", [100, 200, 320, 1000])
def test_a_varying_length_that_a_large_stride_shrinks(tmp_path, stride):
    first, second, *unseen = [(torch.randn(1, 1, frames * stride + 7),) for frames in (5, 3, 1, 2, 9)]
    assert_exports(Frames(stride), tmp_path, [first, second], unseen)


@pytest.mark.parametrize("opset", [18, 20, 23, 28])
def test_the_user_chooses_the_opset(tmp_path, opset):
    module = nn.Sequential(nn.GELU(), nn.RMSNorm(7), nn.MaxPool2d(2, 2, 1, ceil_mode=True), nn.LayerNorm(4))
    traced = torch.jit.trace(module.eval(), images((1, 5))[0])
    assert (
        assert_exports(traced, tmp_path, images((1, 5)), opset=opset).model.opset_import[0].version == opset
    )


@pytest.mark.parametrize("opset", [17, 29])
def test_other_opsets_are_refused(tmp_path, opset):
    with pytest.raises(relight.Error, match=f"from 18 to 28, got {opset}"):
        Exported(Network().eval(), tmp_path, images((1, 6)), opset=opset)


class Arguments(nn.Module):
    def forward(
        self, state: Tuple[Tensor, Tensor], count: int, gain: float, mode: str, bias: Optional[Tensor]
    ):
        total = state[0][:count] * gain + state[1]
        return {"sum": total if mode == "plain" else -total}, count + 1, bias


def test_varying_numbers_are_inputs_and_the_rest_is_fixed(tmp_path):
    pair = (torch.randn(5), torch.randn(1))
    exported = Exported(Arguments(), tmp_path, [(pair, 2, 0.5, "plain", None), (pair, 3, 0.5, "plain", None)])
    ports = {port.name: shape_of(port) for port in exported.model.graph.input}
    assert ports == {"state_0": [5], "state_1": [1], "count": []}
    assert "gain" in str(exported.result) and "mode" in str(exported.result)
    assert_same(exported(*pair, 4), [pair[0][:4] * 0.5 + pair[1], torch.tensor(5)])


class Stream(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("tail", torch.ones(2))
        self.calls = 3

    def forward(self, x):
        joined = torch.cat([self.tail, x])
        self.tail.copy_(joined[-2:])
        self.calls += 1
        return joined / self.calls


def test_state_is_an_input_with_a_default_and_an_output(tmp_path):
    calls = [(torch.randn(size),) for size in (3, 4, 1, 6)]
    graph = assert_exports(Stream(), tmp_path, calls[:2], calls[2:]).model.graph
    assert {port.name for port in graph.input} == {"x", "state.tail", "state.calls"}
    assert {port.name for port in graph.output} == {"output", "next_state.tail", "next_state.calls"}
    defaults = {item.name: onnx.numpy_helper.to_array(item) for item in graph.initializer}
    assert defaults["state.calls"] == 3 and np.array_equal(defaults["state.tail"], [1, 1])


class Flow(nn.Module):
    def forward(self, x):
        rows: List[Tensor] = []
        sizes: List[int] = []
        while bool(x.abs().sum() < 20):
            x = x * 2 if bool(x.sum() > 0) else x - 1
            rows.append(x)
            sizes.append(len(rows))
        return torch.stack(rows), torch.tensor(sizes)


def test_branches_and_loops_on_values_are_not_fixed(tmp_path):
    graph = assert_exports(
        Flow(), tmp_path, [(torch.ones(3),)], [(-torch.ones(3),), (torch.rand(3),)]
    ).model.graph
    [loop] = [node for node in graph.node if node.op_type == "Loop"]
    assert "If" in [node.op_type for node in loop.attribute[0].g.node]


def test_large_weights_go_into_a_file_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_target, "MOST_INNER_BYTES", 1000)
    module = nn.Sequential(nn.Linear(50, 33), nn.Linear(33, 70)).eval()
    result = assert_exports(module, tmp_path, [(torch.randn(2, 3, 50),)]).result
    assert [file.name for file in result.files] == ["model.onnx", "model.onnx.data"]
    assert result.files[0].stat().st_size < 2000 < result.files[1].stat().st_size


class Factor(nn.Module):
    def forward(self, x):
        return torch.linalg.eigvalsh(x)


def test_a_refusal_gives_the_module_and_the_line(tmp_path):
    with pytest.raises(
        relight.Error, match=r"(?s)ONNX has no form.*in 1 \(Factor.forward\).*linalg.eigvalsh"
    ):
        Exported(nn.Sequential(nn.ReLU(), Factor()), tmp_path, [(torch.eye(2),)])
    assert not list(tmp_path.iterdir())


def test_a_model_with_no_tensor_result_is_refused(tmp_path):
    module = relight.load(archive_of(scripted("def forward(self, x):\n    return 'text'\n")))
    with pytest.raises(relight.Error, match="returns no tensor"):
        relight.export(module, tmp_path / "model.onnx", [(torch.ones(1),)])


def test_the_default_opset_runs_random_numbers(tmp_path):
    class Noisy(nn.Module):
        def forward(self, x):
            return x + torch.rand_like(x), torch.randn_like(x)

    uniform, normal = Exported(Noisy(), tmp_path, [(torch.ones(500),)])(torch.ones(500))
    assert uniform.min() >= 1 and uniform.max() <= 2
    assert 0.5 < normal.std() < 2


def test_a_decoder_that_looks_whether_its_mask_is_causal(tmp_path):
    layer = nn.TransformerDecoderLayer(8, 2, 16, batch_first=True)
    causal = nn.Transformer.generate_square_subsequent_mask(3)
    x, memory = torch.randn(1, 3, 8), torch.randn(1, 4, 8)
    decoder = nn.TransformerDecoder(layer, 1).eval()
    assert_exports(decoder, tmp_path, [(x, memory, causal)], [(x, memory, torch.randn(3, 3))])
