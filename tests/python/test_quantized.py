"""Quantized models against PyTorch's x86 engine."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.ao import quantization
from torch.ao.quantization.quantize_fx import convert_fx, prepare_fx

import relight
from support import assert_agrees, assert_same, scripted

pytestmark = [
    pytest.mark.skipif("x86" not in torch.backends.quantized.supported_engines, reason="no x86 engine"),
    pytest.mark.filterwarnings("ignore:.*([qQ]uant|observer|reduce_range)"),
]

DYNAMIC = {
    "per_tensor": quantization.default_dynamic_qconfig,
    "per_channel": quantization.per_channel_dynamic_qconfig,
    "float16": quantization.float16_dynamic_qconfig,
}


def dynamic(layer, qconfig):
    return quantization.quantize_dynamic(nn.Sequential(layer).eval(), {type(layer): qconfig})[0]


def static(layers, example, qconfig=None, fuse=None):
    model = quantization.QuantWrapper(nn.Sequential(*layers)).eval()
    model.qconfig = qconfig or quantization.get_default_qconfig("x86")
    if fuse:
        quantization.fuse_modules(model.module, fuse, inplace=True)
    quantization.prepare(model, inplace=True)(example)
    return quantization.convert(model)


def assert_same_levels(got, want, share=0.01):
    """Rounding may move a few elements by one step."""
    step = want.unique().diff().min().item()
    assert_same(got, want, atol=step * 1.001, rtol=0)
    assert ((got - want).abs() > step / 2).float().mean() <= share


@pytest.mark.parametrize("scheme", DYNAMIC)
@pytest.mark.parametrize("bias", [True, False])
def test_dynamic_linear(load, scheme, bias):
    layer = nn.Sequential(dynamic(nn.Linear(19, 7, bias), DYNAMIC[scheme]))
    model = load(layer)
    x = torch.randn(2, 3, 19)
    for each in (x, x[0], x.abs(), -x.abs(), x * 1e-4, x * 0, x[:, ::2], x[:0]):
        assert_agrees(model, layer, each)


class Recurrent(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)


class Packed(Recurrent):
    def forward(self, x, lengths):
        output, state = self.layer(nn.utils.rnn.pack_padded_sequence(x, lengths))
        return output.data, state


@pytest.mark.parametrize("scheme", ["per_tensor", "float16"])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_dynamic_recurrent_layers(load, kind, scheme):
    layers = Recurrent(dynamic(kind(5, 6, 2, batch_first=True, bidirectional=True), DYNAMIC[scheme]))
    model = load(layers)
    for steps in (4, 1, 7):
        assert_agrees(model, layers, torch.randn(3, steps, 5))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_dynamic_packed_sequences(load, kind):
    layers = Packed(dynamic(kind(5, 6, bidirectional=True), DYNAMIC["per_channel"]))
    assert_agrees(load(layers), layers, torch.randn(4, 3, 5), torch.tensor([4, 2, 1]))


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_dynamic_cells(load, kind):
    cell = Recurrent(dynamic(kind(5, 6), DYNAMIC["per_tensor"]))
    state = torch.randn(3, 6)
    arguments = torch.randn(3, 5), ((state, -state) if kind is nn.LSTMCell else state)
    assert_agrees(load(cell).layer, cell.layer, *arguments)


def test_embeddings(load):
    qconfig = quantization.float_qparams_weight_only_qconfig
    indices = torch.randint(20, (3, 4))
    table = dynamic(nn.Embedding(20, 8), qconfig)
    assert_agrees(load(table), table, indices)
    bags = dynamic(nn.EmbeddingBag(20, 8, mode="sum", include_last_offset=True), qconfig)
    assert_agrees(load(bags), bags, indices.flatten(), torch.tensor([0, 5, 5, 12]), torch.rand(12))


STATIC = {
    "linear": (lambda: [nn.Linear(9, 17)], (5, 3, 9), None),
    "linear_relu": (lambda: [nn.Linear(9, 17, bias=False), nn.ReLU()], (15, 9), ["0", "1"]),
    "conv1d": (lambda: [nn.Conv1d(4, 6, 3, 2, 1, groups=2)], (2, 4, 31), None),
    "conv2d": (lambda: [nn.Conv2d(3, 8, 3, padding=2, dilation=2), nn.ReLU()], (2, 3, 9, 8), ["0", "1"]),
    "conv3d": (lambda: [nn.Conv3d(2, 4, (1, 2, 3), padding=1)], (1, 2, 4, 5, 6), None),
    "batch_norm": (lambda: [nn.BatchNorm2d(3), nn.ReLU()], (2, 3, 9, 8), ["0", "1"]),
    "layer_norm": (lambda: [nn.LayerNorm(8)], (27, 8), None),
    "group_norm": (lambda: [nn.GroupNorm(2, 4)], (2, 4, 9, 8), None),
    "hardswish": (lambda: [nn.Hardswish(), nn.Dropout()], (27, 8), None),
    "leaky_relu": (lambda: [nn.LeakyReLU(0.3)], (27, 8), None),
    "elu": (lambda: [nn.ELU()], (27, 8), None),
}


@pytest.mark.parametrize("name", STATIC)
def test_static_layers(load, name):
    make, shape, fuse = STATIC[name]
    x = torch.randn(shape)
    layers = static(make(), x, fuse=fuse)
    # PyTorch cannot run its own scripted form of a quantized batch norm.
    model = load(torch.jit.trace(layers, x) if name == "batch_norm" else layers)
    assert_same_levels(model(x * 1.5), layers(x * 1.5))


def test_static_transposed_convolution(load):
    x = torch.randn(2, 4, 5, 6)
    layers = static([nn.ConvTranspose2d(4, 6, 3, 2, 1, 1)], x, quantization.default_qconfig)
    assert_same_levels(load(layers)(x), layers(x))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU6(inplace=True))
        self.depthwise = nn.Conv2d(8, 8, 3, padding=1, groups=8)
        self.head = nn.Linear(16, 50)

    def forward(self, x):
        x = F.max_pool2d(self.stem(x), 2)
        y = F.relu(self.depthwise(x) + x)
        y = y * torch.sigmoid(F.adaptive_avg_pool2d(y, 1))
        return self.head(torch.cat([x, y], 1).permute(0, 2, 3, 1).contiguous().view(x.size(0), -1, 16))


@pytest.fixture(scope="module")
def residual():
    torch.manual_seed(0)
    x = torch.randn(2, 3, 10, 10)
    prepared = prepare_fx(Residual().eval(), quantization.get_default_qconfig_mapping("x86"), (x,))
    prepared(x)
    return convert_fx(prepared), x


@pytest.mark.parametrize("form", ["scripted", "traced", "frozen"])
def test_fx_model(load, residual, form):
    model, x = residual
    saved = torch.jit.trace(model, x) if form == "traced" else torch.jit.script(copy.deepcopy(model))
    ours = load(torch.jit.freeze(saved.eval()) if form == "frozen" else saved)
    assert_same_levels(ours(x), model(x), share=0.03)
    assert_same_levels(ours(x[:1, :, 2:]), model(x[:1, :, 2:]), share=0.03)


EXPRESSIONS = [
    "q.relu()",
    "torch.relu_(q.transpose(1, 2))",
    "torch.ops.aten.hardtanh_(q, -0.33, 0.71)",
    "torch.ops.quantized.relu6(q)",
    "q.clamp(min=0.22)",
    "q.sigmoid()",
    "q.tanh()",
    "torch.ops.aten.hardsigmoid(q)",
    "torch.ops.aten.gelu(q)",
    "q[:, 1:, 0].flatten(1).unsqueeze(0)",
    "q.chunk(2, 3)[1]",
    "torch.cat([q, r], 1)",
    "torch.stack([q, q])",
    "torch.channel_shuffle(q, 2)",
    "torch.constant_pad_nd(q, [1, 2], 0.5)",
    "torch.dropout(q, 0.5, False)",
    "torch.max_pool2d(q, [3, 3], [2, 2], [1, 1])",
    "torch.max_pool2d(q, [2, 2], [2, 2], ceil_mode=True)",
    "torch.ops.aten.avg_pool2d(q.contiguous(memory_format=torch.channels_last), [2, 2])",
    "torch.ops.aten.avg_pool2d(q, [3, 3], [1, 1], [1, 1])",
    "torch.ops.aten.adaptive_avg_pool2d(q, [1, 2])",
    "torch.ops.aten.upsample_nearest2d(q, [7, 9])",
    "torch.ops.quantized.add(q, r, 0.0531, 100)",
    "torch.ops.quantized.add_relu(q, r, 0.0531, 100)",
    "torch.ops.quantized.mul(q, r, 0.0531, 100)",
    "torch.ops.quantized.add_scalar(q, 0.5)",
    "torch.ops.quantized.add_scalar(q, 5.0)",
    "torch.ops.quantized.add_scalar_relu(q, -7.0)",
    "torch.ops.quantized.mul_scalar(q, 3)",
    "torch.ops.quantized.mul_scalar(q, -0.5)",
    "torch.ops.quantized.mul_scalar(q, 0)",
    "torch.ops.quantized.cat_relu([q, r], 1, 0.0531, 3)",
    "torch.ops.quantized.softmax(q, 1, 1 / 256, 0)",
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_operators_on_quantized_tensors(define, expression):
    source = f"""
    def forward(self, x):
        q = torch.quantize_per_tensor(x, 0.0213, 121, torch.quint8)
        r = torch.quantize_per_tensor(x.flip([3]), 0.0377, 60, torch.quint8)
        y = {expression}
        return y.int_repr(), y.dequantize(), q.int_repr(), y.q_scale(), y.q_zero_point(), y.size(), y.dtype
    """
    assert_agrees(define(source), scripted(source), torch.randn(2, 4, 5, 6))


def test_conversions(define):
    source = """
    def forward(self, x, scales, zeros):
        q = torch.quantize_per_channel(x, scales, zeros, 1, torch.qint8)
        fake = torch.fake_quantize_per_channel_affine(x, scales, zeros, 1, -8, 7)
        return q.int_repr(), q.dequantize(), fake, torch.fake_quantize_per_tensor_affine(x, 0.1, 3, 0, 15)
    """
    scales, zeros = torch.tensor([0.01, 0.2, 0.03]), torch.tensor([0, -5, 7], dtype=torch.int32)
    assert_agrees(define(source), scripted(source), torch.randn(2, 3, 5), scales, zeros)


class Stored(nn.Module):
    def __init__(self):
        super().__init__()
        scales, zeros = torch.tensor([0.01, 0.2, 0.03]), torch.tensor([0, -5, 7])
        self.per_channel = torch.quantize_per_channel(torch.randn(2, 3, 4), scales, zeros, 1, torch.qint8)
        self.per_tensor = torch.quantize_per_tensor(torch.randn(4, 3), 0.02, 99, torch.quint8).t()

    def forward(self):
        return self.per_channel.dequantize(), self.per_channel.int_repr(), self.per_tensor[1].dequantize()


def test_saved_quantized_tensors(load):
    stored = Stored()
    assert_agrees(load(stored).clone(), stored)


def test_quantized_tensor_crosses_a_branch_on_data(define):
    source = """
    def forward(self, x):
        q = torch.quantize_per_tensor(x, 0.02, 100, torch.quint8)
        row = q[0]
        if bool(x.sum() > 0):
            row.relu_()
        return q.dequantize(), q.is_quantized
    """
    ours, theirs = define(source), scripted(source)
    for shift in (1, -1, 1):
        assert_agrees(ours, theirs, torch.randn(3, 9) + shift)


@pytest.mark.parametrize("layer", ["linear", "conv1d", "conv2d"])
def test_weights_packed_by_the_program(define, layer):
    shape = {"linear": (4, 6), "conv1d": (4, 3, 2), "conv2d": (4, 3, 2, 2)}[layer]
    ones = [1] * (len(shape) - 2)
    settings = f", {ones}, {ones}, {ones}, 1" if ones else ""
    source = f"""
    def forward(self, x, w, b):
        weight = torch.quantize_per_tensor(w, 0.03, 0, torch.qint8)
        packed = torch.ops.quantized.{layer}_prepack(weight, b{settings})
        q = torch.quantize_per_tensor(x.clamp(-2, 2), 0.0317, 63, torch.quint8)
        return torch.ops.quantized.{layer}(q, packed, 0.0713, 120).dequantize()
    """
    arguments = torch.randn(2, 3, *[6] * max(len(ones), 1)), torch.randn(shape), torch.randn(4)
    assert_same_levels(define(source)(*arguments), scripted(source)(*arguments))


@pytest.mark.parametrize(
    "expression", ["q + x", "x * q", "q.sum()", "q.exp()", "x.copy_(q)", "torch.cat([x, q])", "x @ q"]
)
def test_other_operators_refuse_a_quantized_tensor(define, expression):
    model = define(f"""
    def forward(self, x):
        q = torch.quantize_per_tensor(x, 0.02, 100, torch.quint8)
        return ({expression}).dequantize()
    """)
    with pytest.raises(relight.Error, match="quantized tensor"):
        model(torch.ones(2, 2))


def test_bad_quantization_is_refused(define):
    model = define("""
    def forward(self, x, zero: int, dtype: int):
        return torch.quantize_per_tensor(x, 0.02, zero, dtype).dequantize()
    """)
    with pytest.raises(relight.Error, match="zero point must be from 0 to 255, but is 300"):
        model(torch.ones(2), 300, 13)
    with pytest.raises(relight.Error, match="must be qint8 or quint8"):
        model(torch.ones(2), 0, 14)
