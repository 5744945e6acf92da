"""Attention and recurrent layers, against PyTorch."""

from typing import Optional

import pytest
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import relight
from support import assert_agrees, assert_same, scripted

ATTENTION = """
def forward(self, q: Tensor, k: Tensor, v: Tensor, mask: Optional[Tensor] = None, causal: bool = False,
            scale: Optional[float] = None, gqa: bool = False, dropout: float = 0.0):
    return torch.ops.aten.scaled_dot_product_attention(
        q, k, v, mask, dropout, causal, scale=scale, enable_gqa=gqa)
"""
TOLERANCES = {
    torch.float32: {},
    torch.float64: {},
    torch.float16: {"atol": 3e-3, "rtol": 3e-3},
}


def random(*shapes, dtype=torch.float32):
    return [torch.randn(shape).to(dtype) for shape in shapes]


@pytest.fixture(params=TOLERANCES, ids=str)
def dtype(request):
    return request.param


@pytest.fixture
def check_attention(define, dtype):
    ours, theirs = define(ATTENTION), scripted(ATTENTION)

    def check(shapes, *options):
        assert_agrees(ours, theirs, *random(*shapes, dtype=dtype), *options, **TOLERANCES[dtype])

    return check


def test_attention_broadcasts_over_any_rank(check_attention):
    check_attention([(5, 8), (7, 8), (7, 3)])
    check_attention([(3, 1, 32), (3, 70, 32), (3, 70, 32)])
    check_attention([(1, 3, 67, 5), (2, 1, 131, 5), (131, 9)])
    check_attention([(5, 8), (7, 8), (2, 1, 2, 7, 8)])
    check_attention([(2, 2, 3, 4), (2, 2, 0, 4), (2, 2, 0, 4)])
    check_attention([(0, 2, 3, 4), (0, 2, 5, 4), (0, 2, 5, 4)])


@pytest.mark.parametrize("shape", [(19, 21), (2, 1, 1, 21), (1, 3, 19, 1), (2, 3, 19, 21)], ids=str)
def test_attention_masks_broadcast(check_attention, dtype, shape):
    shapes = [(2, 3, 19, 16), (2, 3, 21, 16), (2, 3, 21, 16)]
    seen = torch.rand(shape) > 0.4
    check_attention(shapes, seen)
    check_attention(shapes, seen.mT.contiguous().mT)
    check_attention(shapes, torch.randn(shape).masked_fill(~seen, -torch.inf).to(dtype))


def test_attention_options(check_attention):
    check_attention([(2, 70, 8), (2, 90, 8), (2, 90, 8)], None, True)
    check_attention([(2, 90, 8), (2, 70, 8), (2, 70, 8)], None, True, 0.3)
    check_attention([(2, 6, 5, 8), (2, 3, 7, 8), (2, 2, 7, 8)], None, False, None, True)
    check_attention([(4, 8), (6, 8), (6, 8)], None, False, None, False, 1.0)


def test_attention_result_is_laid_out_like_the_query(define):
    source = """
    def forward(self, x):
        q, k, v = x.view(x.size(0), x.size(1), 3, 4, 8).permute(2, 0, 3, 1, 4).unbind(0)
        merged = torch.ops.aten.scaled_dot_product_attention(q, k, v).transpose(1, 2).view(-1, 32)
        return merged, torch.ops.aten.scaled_dot_product_attention(q.contiguous(), k, v).view(-1, 8)
    """
    ours, theirs = define(source), scripted(source)
    for length in (9, 33, 1, 80):
        assert_agrees(ours, theirs, torch.randn(2, length, 96))


def test_flash_attention_gives_its_normaliser(define):
    source = """
    def forward(self, q, k, v):
        return ops.aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, 0.0, True)
    """
    arguments = random(*[(2, 3, 9, 8)] * 3)
    want = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(*arguments, 0.0, True)
    assert_same(define(source)(*arguments), want)


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ([(8,), (7, 8), (7, 8)], [], "two dimensions"),
        ([(5, 8), (7, 4), (7, 8)], [], "last dimensions differ"),
        ([(5, 8), (7, 8), (6, 8)], [], "lengths differ"),
        ([(2, 5, 8), (3, 7, 8), (3, 7, 8)], [], "broadcast"),
        ([(5, 8), (7, 8), (7, 8), (2, 5, 7)], [], "broadcast"),
        ([(5, 8), (7, 8), (7, 8), (5, 7)], [True], "cannot both"),
        ([(5, 8), (7, 8), (7, 8)], [torch.ones(5, 7).long()], "must be bool"),
        ([(3, 5, 8), (2, 7, 8), (2, 7, 8)], [None, False, None, True], "do not divide"),
    ],
)
def test_attention_refuses(define, shapes, options, message):
    with pytest.raises(relight.Error, match=message):
        define(ATTENTION)(*random(*shapes), *options)


class FusedAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(24, 72)
        self.outer = nn.Linear(24, 24)

    def forward(self, x, y, mask: Optional[Tensor], mask_type: Optional[int], weigh: bool, average: bool):
        inner, outer = self.inner, self.outer
        return torch._native_multi_head_attention(
            x,
            y,
            y,
            24,
            3,
            inner.weight,
            inner.bias,
            outer.weight,
            outer.bias,
            mask,
            weigh,
            average,
            mask_type,
        )


@pytest.mark.parametrize(("shape", "mask_type"), [(None, None), ((5, 5), 0), ((2, 5), 1), ((2, 3, 5, 5), 2)])
def test_native_multi_head_attention(load, shape, mask_type):
    module = FusedAttention()
    ours = load(module)
    x, y = random((2, 5, 24), (2, 5, 24))
    mask = None if shape is None else (torch.rand(shape) > 0.6) & (torch.arange(5) > 0)
    assert_agrees(ours, module, x, x, mask, mask_type, False, True)
    assert_agrees(ours, module, x, y, mask, mask_type, True, True)
    assert_agrees(ours, module, x, x, mask, mask_type, True, False)


@pytest.mark.parametrize(("activation", "norm_first"), [("relu", False), ("gelu", True)])
def test_transformer_encoder_layer(load, activation, norm_first):
    layer = nn.TransformerEncoderLayer(
        16, 2, 40, activation=activation, batch_first=True, norm_first=norm_first
    )
    for parameter in layer.eval().requires_grad_(False).parameters():
        parameter.normal_(0, 0.3)
    ours = load(layer)
    assert_agrees(ours, layer, torch.randn(3, 7, 16))
    assert_agrees(ours, layer, torch.randn(2, 6, 16), None, torch.arange(6) >= torch.tensor([[6], [4]]))


LAYERS = {
    "lstm": lambda **options: nn.LSTM(7, 19, **options),
    "projected": lambda **options: nn.LSTM(7, 19, proj_size=5, **options),
    "gru": lambda **options: nn.GRU(7, 19, **options),
    "tanh": lambda **options: nn.RNN(7, 19, **options),
    "relu": lambda **options: nn.RNN(7, 19, nonlinearity="relu", **options),
}


@pytest.fixture(params=LAYERS)
def make_layer(request):
    return LAYERS[request.param]


class Resumed(nn.Module):
    """Runs a layer from its zero state, and again from the state that it reached."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        first, state = self.layer(x)
        return first, self.layer(x, state)


@pytest.mark.filterwarnings("ignore:LSTM with projections", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    "options",
    [{}, {"num_layers": 3, "bidirectional": True, "batch_first": True}, {"num_layers": 2, "bias": False}],
    ids=["plain", "deep", "unbiased"],
)
def test_layers_follow_changing_sizes(load, make_layer, options):
    module = torch.jit.trace(Resumed(make_layer(**options)), torch.randn(2, 3, 7), check_trace=False)
    ours = load(module)
    for shape in [(4, 3, 7), (1, 1, 7), (9, 17, 7)]:
        assert_agrees(ours, module, torch.randn(shape))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_layers_in_each_dtype(load, kind, dtype):
    module = Resumed(kind(7, 19, 2, bidirectional=True, batch_first=True)).to(dtype)
    assert_agrees(load(module), module, *random((3, 5, 7), dtype=dtype), **TOLERANCES[dtype])


@pytest.mark.parametrize(("batch", "bidirectional"), [(1, False), (1, True), (9, False)])
def test_large_layers_on_threads(load, batch, bidirectional):
    module = Resumed(nn.LSTM(40, 200, bidirectional=bidirectional))
    assert_agrees(load(module), module, torch.randn(11, batch, 40))


@pytest.mark.parametrize("training", [False, True])
def test_dropout_between_layers_follows_training(load, training):
    module = Resumed(nn.GRU(7, 19, 3, dropout=1.0, bidirectional=True)).train(training)
    assert_agrees(load(module), module, torch.randn(4, 3, 7))


class Packed(Resumed):
    def forward(self, x, lengths):
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        output, state = self.layer(packed)
        return pad_packed_sequence(output, True, -2.0, x.size(1)), state


def test_packed_sequences(load):
    for layer in (nn.LSTM(7, 19, 2, bidirectional=True), nn.GRU(7, 19)):
        module = Packed(layer)
        ours = load(module)
        for lengths in ([2, 5, 1, 3], [6, 1, 2, 2], [4]):
            assert_agrees(ours, module, torch.randn(len(lengths), 6, 7), torch.tensor(lengths))


@pytest.mark.parametrize(
    "make_cell",
    [nn.LSTMCell, nn.GRUCell, nn.RNNCell, lambda *sizes: nn.RNNCell(*sizes, bias=False, nonlinearity="relu")],
    ids=["lstm", "gru", "tanh", "relu"],
)
def test_cells(load, make_cell, dtype):
    cell = make_cell(7, 19).to(dtype)
    ours = load(cell)
    for batch in (1, 5):
        x, hidden, memory = (
            columns.T for columns in random((7, batch), (19, batch), (19, batch), dtype=dtype)
        )
        state = (hidden, memory) if make_cell is nn.LSTMCell else hidden
        assert_agrees(ours, cell, x, state, **TOLERANCES[dtype])


LSTM = """
def forward(self, x, h, c, w_ih, w_hh):
    return torch.lstm(x, [h, c], [w_ih, w_hh], False, 1, 0.0, False, False, False)

def packed(self, x, h, c, w_ih, w_hh, batch_sizes):
    return torch.lstm(x, batch_sizes, [h, c], [w_ih, w_hh], False, 1, 0.0, False, False)
"""


def test_weights_may_be_arguments(define):
    ours, theirs = define(LSTM), scripted(LSTM)
    for _ in range(2):
        assert_agrees(ours, theirs, *random((5, 2, 4), (1, 2, 3), (1, 2, 3), (12, 4), (12, 3)))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(5, 2, 9), (1, 2, 3), (1, 2, 3), (12, 4), (12, 3)], "9 features"),
        ([(0, 2, 4), (1, 2, 3), (1, 2, 3), (12, 4), (12, 3)], "no steps"),
        ([(5, 2, 4), (1, 2, 3), (1, 1, 3), (12, 4), (12, 3)], r"state must be \[1, 2, 3\]"),
        ([(5, 2, 4), (1, 2, 3), (1, 2, 3), (12, 4), (9, 3)], r"weight_hh must be \[12, 3\]"),
        ([(5, 2, 4), (1, 2, 2), (1, 2, 3), (12, 4), (12, 2)], "3 parameters"),
    ],
)
def test_lstm_refuses_shapes(define, shapes, message):
    with pytest.raises(relight.Error, match=message):
        define(LSTM)(*random(*shapes))


@pytest.mark.parametrize(
    ("batch_sizes", "message"),
    [
        ([2, 2, 2], "more than"),
        ([2, 1, 1], "add up to 4"),
        ([2, 1, 2], "decreasing"),
        ([3, 1, 1], "3 sequences"),
    ],
)
def test_lstm_refuses_batch_sizes(define, batch_sizes, message):
    tensors = random((5, 4), (1, 2, 3), (1, 2, 3), (12, 4), (12, 3))
    with pytest.raises(relight.Error, match=message):
        define(LSTM).packed(*tensors, torch.tensor(batch_sizes))


@pytest.mark.parametrize(
    ("lengths", "message"),
    [([5, 1], "exceeds"), ([1, 3], "decreasing"), ([2, 0], "positive"), ([2], "batch of 2")],
)
def test_packing_refuses_lengths(define, lengths, message):
    module = define(
        "def forward(self, x, lengths):\n    return torch._pack_padded_sequence(x, lengths, False)"
    )
    with pytest.raises(relight.Error, match=message):
        module(torch.randn(4, 2, 3), torch.tensor(lengths))


@pytest.mark.parametrize("options", ["", "True, -1.5", "False, 2.0, 'left'"])
def test_pads_a_list_of_sequences(load, options):
    theirs = scripted(
        f"def forward(self, xs: List[Tensor]):\n  return torch.ops.aten.pad_sequence(xs, {options})\n"
    )
    ours = load(theirs)
    for lengths in [(3, 5, 0), (4, 2, 1), (2,)]:
        assert_agrees(ours, theirs, [torch.randn(length, 2) for length in lengths])
        assert_agrees(ours, theirs, [torch.arange(length) for length in lengths])


def test_an_encoder_with_a_padding_mask(load):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2).eval()
    x, padding = torch.randn(2, 5, 8), torch.arange(5) >= torch.tensor([[3], [5]])
    torch.testing.assert_close(load(encoder)(x, None, padding), encoder(x, None, padding).detach())
