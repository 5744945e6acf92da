"""Fourier transforms, linear algebra and special functions, against PyTorch."""

import math
import re

import pytest
import torch

import relight
from one_liners import each_line, reference
from support import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DTYPES = [torch.float32, torch.float64, torch.complex64, torch.complex128]


def arguments(dtype, n):
    def normal(*sizes):
        return torch.randn(sizes, dtype=dtype)

    square = normal(2, n, n)
    return {
        "A": square + 6 * torch.eye(n).roll(1, 0),
        "H": square @ square.mH + torch.eye(n),
        "B": normal(3, 1, n, 2),
        "tall": normal(2, n + 3, n),
        "wide": normal(n + 2, n).mT,
        "low": normal(n + 1, 2) @ normal(2, n),
        "v": normal(n),
        "x": normal(3, n + 1, 2 * n).transpose(0, 1),
        "wave": normal(2, 20 * n + 1),
        "hollow": normal(2, 0, 0),
    }


def compile_both(define, line, known):
    words = re.findall(r"(?<![\w.])\w+", line)
    names = [name for name in known if name in words]
    *statements, result = line.split("; ")
    body = "".join(f"    {statement}\n" for statement in [*statements, f"return {result}"])
    source = f"def forward({', '.join(['self', *names])}):\n{body}"
    return define(source), reference(source), names


def check(define, line, dtypes):
    ours, theirs, names = compile_both(define, line, arguments(torch.float32, 2))
    for dtype, n in zip(dtypes, [5, 4, 3, 6] if len(dtypes) > 2 else [5, 4], strict=True):
        inputs = [arguments(dtype, n)[name] for name in names]
        with torch.jit.optimized_execution(False):
            want = theirs(*inputs)
        tolerance = 3e-4 if dtype.to_real() == torch.float32 else 1e-10
        assert_same(ours(*inputs), want, atol=tolerance, rtol=tolerance)


@each_line("""
torch.fft_fft(x), torch.fft_ifft(x, 7, 0), torch.fft_fft(x, 22, 1, 'ortho'), \
    torch.fft_ifft(x, 1, -1, 'forward')
torch.fft_irfft(x), torch.fft_irfft(x, 5, 0), torch.fft_hfft(x, 30, 1, 'ortho'), torch.fft_hfft(x)
torch.fft_fft2(x), torch.fft_ifftn(x), torch.fft_fftn(x, [4, -1]), torch.fft_ifft2(x, [3, 9], [2, 0], 'ortho')
torch.fft_irfft2(x), torch.fft_irfftn(x, [4, 5], [0, 1]), torch.fft_hfftn(x), torch.fft_hfft2(x, [2, 7])
torch.fft_fftshift(x), torch.fft_ifftshift(x, [1])
torch.stft(wave, 16, 3, 11, wave[0, :11], True, None, True)
torch.stft(wave[0], 15, None, None, None, True, 'reflect', False, False, True)
s = torch.stft(wave, 16, 3, None, None, False, False, True); \
torch.istft(s, 16, 3, None, None, True, False, False, 150, True)
x.conj() * x, x.mH + 1, torch.conj_physical(x), torch.polar(x.abs(), x.angle()), \
    torch.complex(v.abs(), x.abs()[0, 0, 0])
torch.linalg_solve(A, B), torch.linalg_solve(A, v), torch.linalg_solve(A, tall, left=False), \
    torch.linalg_inv(A)
torch.linalg_det(A / 6), torch.linalg_slogdet(A), torch.logdet(H).exp(), torch.linalg_det(A * 0)
torch.linalg_lu(tall), torch.linalg_lu(wide), torch.linalg_lu_factor_ex(A * 0), torch.linalg_inv_ex(A * 0)[1]
F, P = torch.linalg_lu_factor(A); torch.linalg_lu_solve(F, P, B, adjoint=True), \
    torch.linalg_lu_solve(F, P, tall, left=False, adjoint=True)
torch.linalg_cholesky(H), torch.linalg_cholesky(H, upper=True), torch.linalg_cholesky_ex(-H)[1]
L = torch.linalg_cholesky(H); torch.cholesky_solve(B, L), torch.cholesky_inverse(L.mH, True)
torch.linalg_solve_triangular(H, B, upper=True), \
    torch.linalg_solve_triangular(A / 6, tall, upper=False, left=False, unitriangular=True)
torch.triangular_solve(B, H, False, True)
torch.linalg_qr(tall), torch.linalg_qr(tall, 'complete'), torch.linalg_qr(wide), torch.linalg_qr(wide, 'r')
F, T = torch.geqrf(tall); F, T, torch.orgqr(F, T), torch.ormqr(F, T, tall, True, True), \
    torch.ormqr(F, T, tall.mT, False)
w, V = torch.linalg_eigh(H); \
w, V * w.unsqueeze(-2) @ V.mH, V.mH @ V, torch.linalg_eigvalsh(A, 'U'), torch.linalg_eigvalsh(A)
U, S, Vh = torch.linalg_svd(tall, False); S, U * S.unsqueeze(-2) @ Vh, U.mH @ U, Vh @ Vh.mH
U, S, V = torch.svd(wide, False); S, U * S @ V[:, :S.size(0)].mH, V.mH @ V, torch.svd(wide, True, False)
torch.linalg_pinv(tall), torch.linalg_pinv(low, rtol=1e-4), torch.linalg_pinv(H, hermitian=True), \
    torch.pinverse(wide)
torch.linalg_matrix_rank(low), torch.linalg_matrix_rank(tall, 2.0), \
    torch.linalg_matrix_rank(H, rtol=0.2, hermitian=True)
torch.linalg_lstsq(wide, v), torch.linalg_lstsq(tall, tall.cos(), driver='gelsd'), \
    torch.linalg_lstsq(tall, tall.cos(), driver='gels')
torch.linalg_matrix_exp(A / 3), \
    torch.linalg_matrix_exp(A / 100), [torch.matrix_power(A / 6, k) for k in [-3, 0, 1, 6]]
[torch.linalg_matrix_norm(x, p, [2, 0], True) for p in [1.0, -1.0, 2.0, -2.0, float('inf'), float('-inf')]]
torch.linalg_norm(wide, 'nuc'), torch.linalg_norm(wide, 'fro'), torch.linalg_norm(wide, 1), \
    torch.nuclear_norm(x, [0, 1], True)
torch.linalg_cond(tall), torch.linalg_cond(A, -1), torch.linalg_cond(A, 'nuc'), torch.linalg_cond(A * 0, 1)
torch.cross(x[:2], x[1:3]), torch.linalg_cross(x, x[:1], dim=1), torch.kron(A, B), \
    torch.inner(A, v), torch.vdot(v, v), torch.linalg_vecdot(A, v)
torch.tensordot(A, tall, [2, 0], [2, 0]), torch.tensordot(v, v, [0], [0]), \
    torch.linalg_multi_dot([v, wide, wide.mT, v]), torch.trace(wide)
torch.linalg_tensorinv(A[0].unsqueeze(0)), torch.linalg_tensorsolve(A[:1], v, [0]), \
    torch.linalg_vander(wide), torch.vander(v, 3)
torch.cov(wide), torch.cov(v, correction=0), torch.corrcoef(wide), \
    torch.cov(low, fweights=torch.arange(v.size(0)), aweights=v.abs())
torch.diff(x), torch.diff(x, 2, 0, x, x), torch.diff(v.abs() > 1), torch.diff(v, 9)
torch.linalg_inv(hollow), torch.linalg_det(hollow), torch.linalg_svd(hollow), \
    torch.linalg_eigh(hollow), torch.linalg_pinv(hollow)
torch.linalg_qr(tall[..., :0], 'complete'), torch.linalg_solve(A[:0], v), torch.linalg_matrix_rank(hollow)
""")
def test_real_and_complex(define, line):
    check(define, line, DTYPES)


@each_line("""
torch.fft_rfft(x), torch.fft_rfft(x, 13, 0, 'forward'), torch.fft_ihfft(x)
torch.fft_rfftn(x), torch.fft_rfft2(x, [5, 4]), torch.fft_ihfftn(x, None, [2, 0]), \
    torch._fft_r2c(x, [0, 1], 1, False)
s = torch.stft(wave, 16, 4, 12, wave[0, :12].abs() + 1, False, None, True); \
s, torch.istft(s, 16, 4, 12, wave[0, :12].abs() + 1)
torch.stft(wave, 16, 4, 12, wave[0, :12].abs() + 1, False, None, False, True)
[torch.cdist(A, wide.mT, p) for p in [0.0, 1.0, 2.0, 2.5, float('inf')]]
torch.cdist(wave.mT, B + 5), torch.pdist(wide, 3.0)
torch.logdet(A), torch.mvlgamma(x.abs() + 2, 3), torch.linalg_det(A * float('nan')), \
    torch.matrix_exp(A * float('nan'))
""")
def test_real(define, line):
    check(define, line, DTYPES[:2])


def test_transforms_that_give_float32(define):
    check(define, "torch.fft_rfft(x > 0), torch.fft_fft((x * 3).long())", [torch.float32] * 2)
    check(define, "torch.fft_fftfreq(v.size(0), 0.5), torch.fft_rfftfreq(7)", [torch.float32] * 2)


@pytest.mark.parametrize("dtype", DTYPES)
def test_transforms_of_any_length(define, dtype):
    module = define("def forward(self, x):\n    return torch.fft_fft(x, norm='ortho')")
    for rows, length in [
        *((n % 19 + 1, n) for n in range(1, 51)),
        (37, 400),
        (9, 1009),
        (2, 10007),
        (1, 44100),
    ]:
        x = torch.randn(rows, length, dtype=dtype)
        tolerance = 20 * torch.finfo(dtype).eps
        assert_same(module(x), torch.fft.fft(x, norm="ortho"), atol=tolerance * 3, rtol=tolerance)


def test_nan_stays_in_its_row(define):
    x = torch.randn(5, 22)
    x[2, 3] = math.nan
    spectra = define("def forward(self, x):\n    return torch.fft_rfft(x)")(x)
    assert (
        spectra.isnan().all(1).tolist()
        == spectra.isnan().any(1).tolist()
        == [False, False, True, False, False]
    )


def test_old_transforms_use_pairs(define):
    module = define("""
        def forward(self, x):
            half = torch.rfft(x, 2, True)
            whole = torch.rfft(x, 1, False, False)
            frames = torch.stft(x, 4, 1, None, None, False, True)
            signal = torch.irfft(half, 2, True, True, x.size())
            return half, signal, whole, torch.ifft(whole, 1)[..., 0], frames
    """)
    x = torch.randn(3, 9)
    frames = torch.stft(x, 4, 1, window=torch.ones(4), center=False, return_complex=True)
    half, whole, frames = map(
        torch.view_as_real, (torch.fft.rfft2(x, norm="ortho"), torch.fft.fft(x), frames)
    )
    assert_same(module(x), (half, x, whole, x, frames))


def test_spectra_of_awkward_matrices(define):
    module = define("def forward(self, a):\n    return torch.linalg_svd(a), torch.linalg_eigh(a)")
    normal = torch.randn(40, 40, dtype=torch.float64)
    identity = torch.eye(40, dtype=torch.float64)
    graded = normal * 0.3 ** torch.arange(40)
    chain = identity.roll(1, 0).tril()
    for a in [
        normal,
        identity,
        normal * 0,
        normal * 0 + 1,
        graded,
        chain,
        chain.mT,
        identity.flip(0),
        (normal > 2).double(),
    ]:
        for scale in (1, 1e-200, 1e200):
            (u, s, vh), (w, v) = module(a * scale)
            got = (u * s / scale @ vh, u @ u.mT, vh @ vh.mT, v * w / scale @ v.mT, v @ v.mT, s / scale)
            want = (a, identity, identity, a.tril() + a.tril(-1).mT, identity, torch.linalg.svdvals(a))
            assert_same(got, want, atol=1e-12, rtol=0)


EDGES = [0.0, 1.0, -1.0, 0.5, -2.0, 1e-20, 25.0, 80.0, -30.5, math.nan]
ONE_ARGUMENT = """
digamma erfcx log_ndtr ndtri entr i0 i0e i1 i1e modified_bessel_k0 modified_bessel_k1
scaled_modified_bessel_k0 scaled_modified_bessel_k1 spherical_bessel_j0
"""
POLYNOMIALS = """
chebyshev_polynomial_t chebyshev_polynomial_u shifted_chebyshev_polynomial_v shifted_chebyshev_polynomial_w
hermite_polynomial_h hermite_polynomial_he laguerre_polynomial_l legendre_polynomial_p
"""


@pytest.mark.parametrize(
    "line",
    [
        *(f"torch.special_{name}(x)" for name in ONE_ARGUMENT.split()),
        *(f"torch.special_{name}(x[:-1] / 9, torch.arange(-1, 9)[:, None])" for name in POLYNOMIALS.split()),
        *(f"torch.special_{name}(x, x[:, None])" for name in ["gammainc", "gammaincc", "zeta", "xlog1py"]),
        "torch.igamma(x.abs() * 1e5 + 1, x.abs() * 1e5 + x * 30), torch.special_zeta(3, x)",
        "[torch.polygamma(n, x + 0.01) for n in range(4)]",
    ],
)
def test_special_functions(define, line):
    ours, theirs, _ = compile_both(define, line, ["x"])
    x = torch.cat([torch.randn(40) * 5, torch.rand(20), torch.tensor(EDGES)]).double()
    assert_same(ours(x), theirs(x), atol=1e-8, rtol=1e-8)
    assert_same(ours(x.float()), theirs(x.float()), atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("name", ["j0", "j1", "y0", "y1"])
def test_bessel_functions_are_single_precision(define, name):
    ours, theirs, _ = compile_both(define, f"torch.special_bessel_{name}(x)", ["x"])
    x = torch.cat([torch.randn(40) * 5, torch.tensor(EDGES)])
    assert_same(ours(x), theirs(x))
    with pytest.raises(relight.Error, match="float64 tensors are not supported"):
        ours(x.double())


@each_line("""
torch.linalg_inv(A * 0)  # the matrix is singular (at position 0)
torch.linalg_solve(A, tall)  # does not fit shape [2, 7, 4]
torch.linalg_solve(A, v.double())  # the dtypes must match
torch.linalg_det(wide)  # expected square matrices
torch.linalg_det(A.long())  # found int64
torch.linalg_cholesky(-H)  # not positive-definite
torch.linalg_svd(A * float('nan'))  # must be finite
torch.linalg_eigh(A / 0)  # must be finite
torch.lu_unpack(A, torch.full([2, 4], 5, dtype=3))  # pivots must be from 1 to 4
torch.linalg_matrix_norm(A, 3)  # the order of a matrix norm
torch.fft_fft(v, 0)  # cannot transform 0 points
torch.fft_fft(v, None, -1, 'unit')  # norm must be
torch.fft_fftn(x, None, [0, -3])  # appears twice
torch.fft_rfft(torch.fft_fft(v))  # expected a real tensor
torch.stft(wave, 16, 4, 8, v, False, None, True)  # expected a window of shape [8]
torch.istft(torch.fft_fft(wave), 2, 1, 2, torch.zeros([2]))  # add up to zero
""")
def test_refusals(define, line):
    line, message = line.split("  # ")
    known = arguments(torch.float32, 4)
    ours, theirs, names = compile_both(define, line, known)
    with pytest.raises(RuntimeError), torch.jit.optimized_execution(False):
        theirs(*(known[name] for name in names))
    with pytest.raises(relight.Error, match=re.escape(message)):
        ours(*(known[name] for name in names))
