"""Expressions to differentiate, each with the shapes of its arguments a, b and c."""

M, V, CUBE, SQUARE, IMAGE = (3, 4), (4,), (2, 3, 4), (2, 3, 3), (2, 4, 5, 6)

# Arguments are drawn from 0.1 to 0.9.
UNARY = """
neg abs reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh
asinh atanh sigmoid erf erfc erfinv lgamma digamma i0 floor sign clone sinc logit special_erfcx special_ndtri
special_log_ndtr special_entr special_i0e special_i1 special_i1e
""".split()
ACTIVATIONS = """
relu relu6 hardtanh leaky_relu elu selu softplus silu mish hardsigmoid hardswish gelu log_sigmoid softshrink
""".split()
BINARY = """
add sub rsub mul div pow atan2 hypot maximum minimum fmax fmin fmod remainder logaddexp xlogy special_xlog1py
copysign clamp_min clamp_max
""".split()
REDUCTIONS = "sum mean prod var std amax amin logsumexp cumsum cumprod softmax log_softmax".split()

INDEX = "torch.tensor([2, 0, 2])"
PLACES = "torch.tensor([[2, 0, 2, 1], [2, 1, 0, 0]])"
DEFINITE = "(a @ a.mT + torch.eye(3, dtype=7))"
STATE = "torch.zeros([2, 2, 2], dtype=7)"

CASES = {
    "unary": [(f"torch.{name}(a)", [V]) for name in UNARY] + [("torch.acosh(a + 1)", [V])],
    "activations": [(f"torch.{name}(a * 10 - 5)", [M]) for name in ACTIVATIONS]
    + [
        ("torch.gelu(a * 4 - 2, approximate='tanh')", [V]),
        ("torch.threshold(a, 0.5, 2.0)", [M]),
        ("torch.prelu(a - 0.5, b)", [M, V]),
    ],
    "binary": [(f"torch.{name}(a, b)", [(3, 1), V]) for name in BINARY]
    + [
        ("torch.lerp(a, b, c) + torch.add(a, b, alpha=3)", [M, V, ()]),
        ("a ** 2 + a ** 0 + a ** 1 + a ** 5 + a ** -1.5 + 2 ** a", [V]),
        ("a.clamp(0.3, 0.6) + a.clamp(b, b + 0.2)", [M, V]),
        ("torch.where(a > 0.5, a, b) + a.masked_fill(b > 0.5, c)", [M, V, ()]),
        ("torch.special_zeta(2.5, a)", [V]),
    ],
    "reductions": [(f"torch.{name}(a, 1)", [CUBE]) for name in REDUCTIONS]
    + [
        ("a.sum() + a.mean() + a.prod() + a.max() + a.min() + a.var() + a.std()", [(2, 2)]),
        ("a.max(1)[0] + a.min(1, True)[0].sum()", [M]),
        ("torch.var(a, [0, 2], correction=0, keepdim=True)", [CUBE]),
        *[(f"torch.linalg_vector_norm(a - 0.5, {p}, [-1])", [M]) for p in (1, 2, 3, "float('inf')")],
        ("a.sort(1)[0] + a.topk(1, 0)[0]", [M]),
    ],
    "views": [
        ("a.view([4, 3]).t() * a.unsqueeze(0).expand([2, 3, 4]).squeeze()", [M]),
        ("a.permute([2, 0, 1])[1:, -1, ::2]", [CUBE]),
        ("a[:, -3:-1] + a[:, 4:].sum()", [M]),
        ("a.diagonal(1) * a.unfold(1, 2, 1).sum([1, 2])", [M]),
        ("torch.cat([a, b.unsqueeze(0), a]) * torch.stack([b, b], 1).t()[0]", [M, V]),
        *[(f"torch.pad(a, [1, 2], '{mode}')", [CUBE]) for mode in ("constant", "reflect", "circular")],
        ("a.flip([1]).roll([1], [0]).repeat([2, 1]).tril()", [M]),
    ],
    "indexing": [
        (f"a[{INDEX}] * a[:, {INDEX}].sum() * a[a > 0.5].sum()", [M]),
        (f"a.gather(0, {PLACES}) + a.index_select(0, {INDEX})[:2]", [M]),
        (f"a.index_add(0, {INDEX}, b * b)", [M, M]),
        (f"a.index_fill(0, {INDEX}, b.sum())", [M, V]),
        (f"a.scatter(0, {PLACES}[:1], b)", [M, (1, 4)]),
        *[
            (f"a.scatter_reduce(0, {PLACES}, b, '{how}', include_self={own})", [M, (2, 4)])
            for how in ("mean", "prod", "amax")
            for own in (True, False)
        ],
        (f"a.index_put([{INDEX}], b, True) * a.index_put([{INDEX}[:2]], b)", [M, V]),
        (f"torch.embedding(a, {INDEX})", [M]),
    ],
    "products": [
        ("torch.linear(a, b, c)", [CUBE, M, (3,)]),
        ("a @ b + (b @ b)", [M, V]),
        ("(a * b).sum(-1) * (a * a).sum([0]) + (c * b).sum(1) * (c * c).sum([0], True).sum()", [V, V, M]),
        ("torch.einsum('bij,bi->bj', [a, b]) + torch.einsum('bi,bij->bj', [b, a])", [(2, 3, 19), (2, 3)]),
        ("a @ b", [(2, 1, 3, 2), (2, 2, 3)]),
        ("torch.einsum('bij,bkj,k->bi', [a, b, c])", [CUBE, CUBE, (3,)]),
        ("torch.linalg_cross(a, b)", [(2, 3), (2, 3)]),
    ],
    "convolutions": [
        ("torch.conv1d(a, b, c, 2, 1)", [CUBE, (2, 3, 2), (2,)]),
        ("torch.conv2d(a, b, None, 1, [1, 2], [1, 2], 2)", [IMAGE, (2, 2, 3, 2)]),
        ("torch.conv2d(a, b, None, 2, 1, 1, 4)", [IMAGE, (4, 1, 3, 2)]),
        ("torch.conv2d(a, b, None, 1, 2)", [IMAGE, (3, 4, 1, 1)]),
        ("torch.conv3d(a, b, None, [1, 2, 1], 1)", [(1, 2, 3, 4, 2), (2, 2, 2, 2, 1)]),
        ("torch.conv_transpose2d(a, b, None, 2, 1, 1, 2)", [IMAGE, (4, 3, 2, 3)]),
        ("torch.conv_transpose1d(a, b, None, 1, 0, 1, 1, 2)", [CUBE, (3, 2, 2)]),
    ],
    "windows": [
        ("torch.max_pool2d(a, 3, 2, 1)", [IMAGE]),
        ("torch.adaptive_max_pool1d(a, 3)[0]", [CUBE]),
        ("torch.avg_pool2d(a, 3, 2, 1, True, False)", [IMAGE]),
        ("torch.avg_pool1d(a, 1, 3)", [CUBE]),
        ("torch.adaptive_avg_pool2d(a, [3, 4]) + torch.adaptive_avg_pool2d(a, 1)", [IMAGE]),
        ("torch.upsample_nearest2d(a, None, [2.0, 1.5])", [IMAGE]),
        ("torch.upsample_bilinear2d(a, [7, 3], True)", [IMAGE]),
        ("torch.upsample_bicubic2d(a, [3, 8], False)", [IMAGE]),
    ],
    "norms": [
        ("torch.layer_norm(a, [4], b, c)", [CUBE, V, V]),
        ("torch.rms_norm(a, [3, 4], b)", [CUBE, M]),
        ("torch.batch_norm(a, b, c, None, None, True, 0.1, 1e-5, False)", [IMAGE, V, V]),
        ("torch.group_norm(a, 2, b, c)", [IMAGE, V, V]),
        ("torch.cross_entropy_loss(a, torch.tensor([1, 0, 3]))", [M]),
    ],
    "matrices": [
        ("torch.linalg_det(a) + torch.linalg_slogdet(a)[1]", [SQUARE]),
        (f"torch.linalg_inv({DEFINITE}.flip([1])) @ torch.linalg_solve({DEFINITE}, b)", [SQUARE, CUBE]),
        (f"torch.linalg_cholesky({DEFINITE})", [SQUARE]),
        (f"torch.linalg_eigh({DEFINITE})[1].square() + torch.linalg_eigvalsh({DEFINITE})[0]", [SQUARE]),
        ("torch.linalg_svd(a, False)[0].square() * torch.linalg_svdvals(a)", [M]),
        ("torch.linalg_svd(a, False)[2].square()", [M]),
        ("torch.linalg_matrix_exp(a)", [SQUARE]),
        ("torch.linalg_pinv(a) + torch.linalg_pinv(a.mT).mT", [M]),
        ("torch.linalg_pinv(a @ b)", [(3, 2), (2, 4)]),
        (f"torch.cholesky_solve(b, torch.linalg_cholesky({DEFINITE}))", [SQUARE, M]),
    ],
    "recurrent": [
        ("torch.lstm_cell(a, [a, a * a], b, b * b)[0]", [(3, 2), (8, 2)]),
        ("torch.gru_cell(a, a * a, b, b * b, c, c)", [(3, 2), (6, 2), (6,)]),
        (
            f"torch.lstm(a, [{STATE}, {STATE}], [b, b * b, b * 2, -b], False, 1, 0.0, False, True, True)[0]",
            [(2, 3, 2), (8, 2)],
        ),
    ],
}

# Where there is no derivative, or where a careless rule gives NaN. Only PyTorch can judge these.
KINKS = [-3.0, -1.0, 0.0, 0.0, 1.0, 1.0, 3.0, 6.0, 6.0]
AT_KINKS = [
    *[f"torch.{name}(a)" for name in [*ACTIVATIONS, "abs", "sqrt", "sinc", "max", "prod"]],
    "a.amax(0) + a.amin(0) + a.cumprod(0)",
    "a.clamp(0, 1)",
    "a.clamp_min(0) + a.clamp_max(1)",
    "a.clamp(a * 0, a * 0 + 1) + a.clamp(a.flip([0]), a * a) + a.clamp_min(a * a) + a.clamp_max(a * a * a)",
    "torch.maximum(a, a.flip([0])) + torch.minimum(a, a * a)",
    "torch.where(a > 0, a.sqrt(), 0)",
    "a ** 0 + a ** 2 + a.abs() ** 0.5",
    "a.abs() ** (a * a)",
    "torch.atan2(a, a * 2)",
    *[f"torch.linalg_vector_norm(a.view([9, 1]), {p}, [1])" for p in (1, 2, 3, 0.5)],
    "a[2:4].std()",
    "torch.smooth_l1_loss(a + 1, a * a, 1, 0.0) + torch.huber_loss(a, a * a)",
    "torch.binary_cross_entropy_with_logits(a, a.detach() / 12 + 0.25)",
    "torch.embedding(a.view([9, 1]), torch.tensor([1, 2, 2, 4]), 1, True)",
    "a.median() + (a - 0.5).log().nanmedian()",
    "torch.linalg_pinv(a[4:6].diag()) + torch.linalg_pinv(a[3:5].diag())",
    "torch.linalg_lstsq(a[4:6].diag(), a[:2])[0]",
    "torch.cholesky_solve(a[:3].unsqueeze(1), a.view([3, 3])) + torch.cholesky_inverse(a.view([3, 3]), True)",
]
