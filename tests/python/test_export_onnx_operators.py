"""ONNX's forms of operators have PyTorch's meaning, also on sizes and values that no example had."""

import math

import pytest
import torch
from torch import nn

from onnx_support import assert_exports
from support import scripted

NAN, INF = math.nan, math.inf


@pytest.fixture
def check(tmp_path):
    """Exports expressions, separated by semicolons, with the first two calls as the examples."""

    def check_expressions(parameters, expressions, *calls, **options):
        items = [item.strip() for item in expressions.split(";")]
        module = scripted("")
        source = f"def forward(self, {parameters}):\n    return {', '.join(items)}\n"
        module._c._define(module._concrete_type, source, {"torch": torch.ops.aten}.get)
        assert_exports(module, tmp_path, calls[:2], calls[2:], items, **options)

    return check_expressions


def randoms(*shapes, dtype=torch.float32):
    return [(torch.randn(shape, dtype=dtype),) for shape in shapes]


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32, torch.int64])
def test_integer_arithmetic(check, dtype):
    top = torch.iinfo(dtype).max
    pairs = [
        ([9, 4], [2, 3]),
        ([1, 2, 3], [1, 1, 1]),
        ([-9, 9, -7, top, -top - 1, top - 2, -1], [2, -2, -3, 3, 7, 70, -5]),
    ]
    check(
        "a, b",
        """a // b; a % b; torch.div(a, b, rounding_mode='trunc'); torch.fmod(a, b); a >> 1; a >> b; a << b;
        a * b; a / b; a ** 3; a ** b; a.sum(); a.prod(); a.cumsum(0); a.cumprod(0); a.max(); a.argmin();
        a.abs(); -a; a.clamp(-3, 5); a & b; ~a; a.relu(); a.sort()[0]; torch.where(a > b, a, b); a.sign();
        a.float() // b; torch.ones([], dtype=a.dtype) // b; torch.fmod(torch.ones(1, dtype=a.dtype), b)""",
        *[tuple(torch.tensor(numbers, dtype=dtype) for numbers in pair) for pair in pairs],
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_special_values(check, dtype):
    values = torch.tensor([NAN, INF, -INF, 0, -0.0, 1, -1, 0.1, -2.5, 7, 1e-9, 30], dtype=dtype)
    check(
        "x, y",
        """x // y; x % y; torch.fmod(x, y); torch.div(x, y, rounding_mode='trunc'); torch.maximum(x, y);
        torch.fmin(x, y); x != y; x >= y; torch.atan2(x, y); torch.hypot(x, y); torch.copysign(x, y); x ** y;
        torch.logaddexp(x, y); torch.xlogy(x, y); x.clamp(min=0.5); x.clamp(-1, 2); x.sign(); x.round();
        x.trunc(); x.expm1(); x.log1p(); x.log2(); x.tan(); x.asin(); x.acos(); x.atan(); x.sinh(); x.cosh();
        x.asinh(); x.acosh(); x.atanh(); x.rsqrt(); x ** 0.5; x.isfinite(); x.signbit(); x.nan_to_num();
        x.relu(); torch.elu(x, 0.5); torch.leaky_relu(x, 0.2); torch.softplus(x); torch.softplus(x, 2, 1);
        torch.hardsigmoid(x); x.max(); x.amin(0); x.argmax(); x.flip(0).min(0)[1];
        x.sort(stable=True, dim=0)[1]; x.sort(stable=True, dim=0, descending=True)[1]; x.topk(2, 0)[0];
        x.topk(1, 0, False)[0]""",
        *[(torch.randn(size, 1, dtype=dtype), torch.randn(size, dtype=dtype)) for size in (3, 4)],
        (values[:, None], values),
    )


def test_promotion_and_small_types(check):
    def call(size):
        pixels = torch.randint(256, (size, 2), dtype=torch.uint8)
        return pixels, pixels > 99, torch.randn(size, 2).half(), torch.randn((), dtype=torch.float64)

    check(
        "u, b, h, d",
        """u + 200; u * u; -u; u / 2; u * d; u - b.int(); b + b; b * b; b.sum(); b.amax(0); b.cumsum(0);
        b.any(1); u.all(); b == b.flip(0); b < u; torch.where(b, b, ~b); torch.where(b, u, 0.5); h * 0.1;
        h * d; h.sum(); h.softmax(0); h @ h.t(); torch.cat([u, h]); b.tril(); u.triu(1); torch.pad(h, [1, 0]);
        b.repeat(2, 1); b.argsort(stable=True); h.to(15).exp().float().floor(); b.nonzero();
        u.masked_fill(b, 7)""",
        *map(call, (3, 5, 8)),
    )


def test_views_and_empty_tensors(check):
    check(
        "x",
        """x[-2:]; x[:-4]; x[3:1]; x[1::2, -1]; x[:, 9:]; x[4:].reshape(x[4:].size(0), 2, 2); x[4:].sum(0);
        x[4:].mean(0); x[4:].long().sum(0); x[4:].prod(); x[4:].flip(0); x.t().reshape(-1); x.diagonal(-1);
        x.unfold(1, 2, 2); x[:, :1].expand(2, -1, 3); x.roll(2, 0); torch.cat([x, torch.empty(0), x[4:]]);
        torch.pad(x, [-1, 2, 1, -1], 'constant', 2.0); torch.pad(x, [2, -1], 'reflect');
        torch.pad(x, [2, 1], 'reflect'); torch.pad(x, [1, 3], 'circular'); torch.pad(x, [3, 0], 'replicate');
        x.slice_scatter(x[1:] * 2, 0, 1); x.slice_scatter(-x[::2], 0, None, None, 2);
        x.select_scatter(x[0], 0, -1); x.var(0); x.norm(3, 1); torch.arange(0.5, x.size(0), 0.3);
        torch.linspace(0, 1, x.size(0)); torch.eye(x.size(0))""",
        *randoms((5, 4), (6, 4), (2, 4), (9, 4)),
    )


def test_indexing_with_repeats_and_negatives(check):
    def call(rows, count):
        return torch.randn(rows, 3, 4), torch.randint(3, (count,))

    check(
        "x, i",
        """x[i - 3]; x[i, :, i - 4]; x[:, i, i]; x[i[:, None], i]; x[x > 0]; x.gather(1, i.view(1, -1, 1));
        x.index_put([i, i - 3], x[0, 0], True); x.index_add(0, i, x[i]); x.index_fill(2, i, 1.5);
        x.scatter_reduce(0, i.view(-1, 1, 1), x[i], 'amax');
        x.scatter_reduce(0, i.view(-1, 1, 1), x[i], 'mean'); x.scatter_add(2, i.view(1, 1, -1), x[:, :, i]);
        torch.embedding(x[:, 0], i); i.repeat_interleave(i); torch.bucketize(x, x[:, 0, 0].sort()[0]);
        torch.one_hot(i, 3)""",
        call(3, 5),
        call(4, 2),
        call(6, 40),
    )


@pytest.mark.parametrize(("dtype", "opset"), [(torch.float32, 18), (torch.float32, 23), (torch.float64, 23)])
def test_pooling(check, dtype, opset):
    check(
        "x",
        """torch.max_pool2d(x, 2, 2, 1, 1, True); torch.max_pool2d(x, 2, 1, 1, 2);
        torch.max_pool1d(x[0], 3, 2, 0, 1, True); torch.max_pool2d_with_indices(x, 3, 2, 1, 1, True)[1];
        torch.avg_pool2d(x, 3, 2, 1); torch.avg_pool2d(x, 4, 2, 1, True, True);
        torch.avg_pool2d(x, 2, 2, 1, True, False); torch.avg_pool2d(x[0], 3, 2, 1, False, True, 5);
        torch.adaptive_avg_pool2d(x, [3, 7]); torch.adaptive_avg_pool2d(x, 1);
        torch.adaptive_max_pool2d(x, [4, 2])[1]""",
        *randoms((1, 2, 6, 7), (2, 2, 8, 5), (1, 2, 11, 9), dtype=dtype),
        opset=opset,
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_resizing(check, dtype):
    forms = ["upsample_nearest2d(x, {}, {})", "_upsample_nearest_exact2d(x, {}, {})"] + [
        f"{name}(x, {{}}, {corners}, {{}})"
        for name in (
            "upsample_bilinear2d",
            "upsample_bicubic2d",
            "_upsample_bilinear2d_aa",
            "_upsample_bicubic2d_aa",
        )
        for corners in (False, True)
    ]
    targets = [(None, [1.7, 0.7]), (None, [2.0, 3.0]), (None, [1.05, 1.0]), ([9, 2], None)]
    expressions = ";".join("torch." + form.format(*target) for form in forms for target in targets)
    check("x", expressions, *randoms((1, 2, 5, 6), (2, 2, 9, 4), (1, 2, 14, 7), dtype=dtype))


def test_attention_with_rows_that_see_nothing(check):
    def call(length, diagonal):
        mask = torch.ones(3, length, dtype=torch.bool).tril(diagonal)
        return torch.randn(1, 4, 3, 8), torch.randn(1, 2, length, 8), mask

    check(
        "q, k, mask",
        """torch.scaled_dot_product_attention(q[:, :2], k, k, mask);
        torch.scaled_dot_product_attention(q[:, :2], k, k, mask.float().log(), scale=0.3);
        torch.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True)""",
        call(5, 1),
        call(4, 2),
        call(6, -1),
    )


def test_complex_numbers_and_transforms(check):
    check(
        "z",
        """z * z.flip(0); z / (z + 2); z.abs(); z.angle(); z.exp(); z.conj().t() @ z; z.sum(0); z[1:].imag;
        torch.fft_rfft(z.real); torch.fft_ifft(z, None, 0, 'ortho'); torch.fft_fft(z, 8);
        torch.fft_irfft(z, 9); torch.fft_hfft(z); torch.fft_fft2(z)""",
        *randoms((3, 5), (4, 6), (2, 11), dtype=torch.complex64),
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_error_and_gamma_functions(check, dtype):
    values = [0.0, 1e-20, -1e-9, 0.3, -0.5, 0.999, 1, -1, 2, -3, -4.25, 6.2, 6.4, 9, 1e30, INF, -INF, NAN]
    check(
        "x",
        """x.erf(); x.erf() / x; x.erfc().log(); torch.special_erfcx(x.clamp(min=-5)); x.erfinv() / x;
        torch.special_ndtri(x); torch.special_log_ndtr(x); x.lgamma(); x.digamma(); torch.special_entr(x);
        torch.gelu(x.clamp(-9, 9))""",
        *randoms(3, 40, dtype=dtype),
        (torch.tensor(values, dtype=dtype),),
    )


def test_linear_systems(check):
    check(
        "a, b",
        """torch.linalg_inv(a); torch.linalg_det(a); torch.linalg_det(a * 0); torch.linalg_solve(a, b);
        torch.linalg_slogdet(a)[0]; torch.linalg_lu(b)[1]; torch.linalg_lu(b.mT)[2];
        torch.linalg_cholesky(a @ a.mT); torch.linalg_cholesky_ex(a + a.mT)[1];
        torch.linalg_solve_triangular(a, b, upper=True); torch.linalg_lu_factor_ex(a.triu(1))[2]""",
        *[
            (torch.randn(k, n, n).double(), torch.randn(k, n, 3).double())
            for k, n in [(2, 4), (3, 2), (1, 7)]
        ],
    )


def test_convolutions_in_float64(check):
    check(
        "x, w",
        """torch.conv2d(x, w, w[:, 0, 0, 0], [2, 1], [1, 2], 1, 2);
        torch.conv1d(x[:, :2, 0], w[:, :, 0], None, 2);
        torch.conv_transpose2d(x, w, w[:, 1, 0, 0], [2, 3], [1, 2], [1, 2], 2);
        torch.conv3d(x.unsqueeze(1), w.unsqueeze(1))""",
        *[
            tuple(torch.randn(shape).double() for shape in [sizes, (4, 2, 3, 2)])
            for sizes in [(1, 4, 5, 6), (2, 4, 6, 4), (3, 4, 3, 9)]
        ],
    )


def test_numbers(check):
    check(
        "x, n: int, f: float",
        """n // -3; n % 4; n / 2; f // 0.75; f % -2.0; int(f); float(n) ** 0.5; max(n, 3); abs(f); n > f;
        n << 2; x * n + f; x.size(0) * n; bool(x.sum() > 0) and n > 0; x[0].item(); torch.full([n], f);
        [k for k in range(1, n, 2)][-1]; (f / f) // 0.1; (f / f * -1e-20) % 1.0; max(torch.sqrt(f), 1.0)""",
        (torch.randn(2), 7, 2.5),
        (torch.randn(3), 2, 0.3),
        (torch.randn(4), 11, -3.7),
    )


class Packed(nn.Module):
    def __init__(self, rnn):
        super().__init__()
        self.rnn = rnn

    def forward(self, x, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        output, state = self.rnn(packed)
        return self.rnn(x), nn.utils.rnn.pad_packed_sequence(output, padding_value=2.0), state


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(3, 4, 2, bidirectional=True),
        lambda: nn.LSTM(3, 4, bidirectional=True, proj_size=2),
        lambda: nn.GRU(3, 4, bias=False),
        lambda: nn.GRU(3, 4, bidirectional=True).double(),
    ],
    ids=["lstm", "projected", "gru", "float64"],
)
def test_recurrent_layers(tmp_path, make):
    rnn = make().eval()
    dtype = rnn.weight_hh_l0.dtype
    calls = [
        (torch.randn(max(n), len(n), 3, dtype=dtype), torch.tensor(n))
        for n in ([2, 5, 3], [4, 1], [1, 6, 6, 2])
    ]
    assert_exports(Packed(rnn), tmp_path, calls[:2], calls[2:])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_dynamically_quantized_recurrent_layers(tmp_path, kind):
    module = torch.ao.quantization.quantize_dynamic(Packed(kind(3, 4, bidirectional=True)).eval())
    calls = [(torch.randn(max(n), len(n), 3), torch.tensor(n)) for n in ([2, 3], [4, 1, 2], [1, 5, 5, 2])]
    assert_exports(module, tmp_path, calls[:2], calls[2:])


def test_convolutions_and_norms(tmp_path):
    module = nn.Sequential(
        nn.Conv2d(4, 6, (2, 3), padding="same", groups=2),
        nn.GroupNorm(3, 6),
        nn.PReLU(6),
        nn.ConvTranspose2d(6, 4, 3, 2, 1, 1, dilation=2),
        nn.InstanceNorm2d(4, affine=True),
        nn.PixelShuffle(2),
    )
    calls = randoms((2, 4, 5, 6), (3, 4, 6, 4), (1, 4, 9, 3))
    assert_exports(module.eval(), tmp_path, calls[:2], calls[2:])
