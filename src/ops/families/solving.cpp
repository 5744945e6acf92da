// Linear systems, inverses and determinants, through triangular factors.
#include "ops/table.h"

namespace rl::ops {
namespace {

void declare_triangular(Table& table) {
  table.composite("relight::with_batch_of(Tensor(a) A, Tensor B) -> Tensor(a)", R"(
      ops.relight.check_matrices(A, False)
      ops.relight.check_matrices(B, False)
      return A.expand(torch._infer_size(A.size()[:-2], B.size()[:-2]) + A.size()[-2:]))");
  table.composite(
      "aten::linalg_solve_triangular(Tensor self, Tensor B, *, bool upper, bool left=True, bool unitriangular=False) -> Tensor",
      R"(
      a, b = ops.relight.with_batch_of(self, B), ops.relight.with_batch_of(B, self)
      if left:
          return ops.relight.substitute(a, b, upper, unitriangular)
      return ops.relight.substitute(a.mT, b.mT, not upper, unitriangular).mT)");
  table.composite(
      "aten::triangular_solve(Tensor self, Tensor A, bool upper=True, bool transpose=False, bool unitriangular=False) -> (Tensor solution, Tensor cloned_coefficient)",
      R"(
      solution = torch.linalg_solve_triangular(A.mT if transpose else A, self, upper=upper != transpose,
                                               unitriangular=unitriangular)
      return solution, ops.relight.with_batch_of(A, self).clone())");
}

void declare_lu(Table& table) {
  table.composite(
      "aten::linalg_lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False) -> (Tensor LU, Tensor pivots, Tensor info)",
      R"(
      if not pivot:
          raise RuntimeError("LU without pivoting is not supported on the CPU")
      factors, pivots, info = ops.relight.lu(A)
      if check_errors:
          factors = ops.relight.checked(factors, info, "the matrix is singular")
      return factors, pivots, info)");
  table.composite("aten::linalg_lu_factor(Tensor A, *, bool pivot=True) -> (Tensor LU, Tensor pivots)", R"(
      factors, pivots, _ = torch.linalg_lu_factor_ex(A, pivot=pivot, check_errors=True)
      return factors, pivots)");
  table.composite(
      "aten::_lu_with_info(Tensor self, bool pivot=True, bool check_errors=True) -> (Tensor LU, Tensor pivots, Tensor info)",
      "return torch.linalg_lu_factor_ex(self, pivot=pivot)");
  table.composite(
      "aten::lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, bool unpack_pivots=True) -> (Tensor P, Tensor L, Tensor U)",
      R"(
      rows = LU_data.size(-2)
      rank = min(rows, LU_data.size(-1))
      P, L, U = LU_data.new_empty([0]), LU_data.new_empty([0]), LU_data.new_empty([0])
      if unpack_pivots:
          order = ops.relight.row_order(LU_pivots, rows)
          P = (order.unsqueeze(-2) == torch.arange(rows).unsqueeze(-1)).to(LU_data.dtype)
      if unpack_data:
          L = LU_data.narrow(-1, 0, rank).tril(-1) + torch.eye(rows, rank, dtype=LU_data.dtype)
          U = LU_data.narrow(-2, 0, rank).triu()
      return P, L, U)");
  table.composite("aten::linalg_lu(Tensor A, *, bool pivot=True) -> (Tensor P, Tensor L, Tensor U)", R"(
      factors, pivots, _ = torch.linalg_lu_factor_ex(A, pivot=pivot)
      return torch.lu_unpack(factors, pivots))");
}

void declare_lu_solvers(Table& table) {
  table.composite(
      "aten::linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, bool adjoint=False) -> Tensor",
      R"(
      a, b = ops.relight.with_batch_of(LU, B), ops.relight.with_batch_of(B if left else B.mH, LU)
      if b.size(-2) != a.size(-2) or pivots.size() != LU.size()[:-1]:
          raise RuntimeError("a matrix of shape {} with pivots of shape {} does not fit shape {}".format(
              LU.size(), pivots.size(), B.size()))
      order = ops.relight.row_order(pivots, a.size(-2)).unsqueeze(-1).expand(b.size())
      if adjoint == left:
          x = ops.relight.substitute(a.mH, ops.relight.substitute(a.mH, b, False, False), True, True)
          x = x.scatter(-2, order, x)
      else:
          x = ops.relight.substitute(a, ops.relight.substitute(a, b.gather(-2, order), False, True), True, False)
      return x if left else x.mH)");
  table.composite("aten::lu_solve(Tensor self, Tensor LU_data, Tensor LU_pivots) -> Tensor",
                  "return torch.linalg_lu_solve(LU_data, LU_pivots, self)");
  table.composite("relight::holds_vectors(Tensor B, Tensor A) -> bool",
                  "return B.dim() == 1 or B.size() == A.size()[:-1]");
  table.composite(
      "aten::_linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (Tensor result, Tensor LU, Tensor pivots, Tensor info)",
      R"(
      ops.relight.check_matrices(A, True)
      factors, pivots, info = torch.linalg_lu_factor_ex(A, check_errors=check_errors)
      if ops.relight.holds_vectors(B, A):
          return torch.linalg_lu_solve(factors, pivots, B.unsqueeze(-1), left=left).squeeze(-1), factors, pivots, info
      return torch.linalg_lu_solve(factors, pivots, B, left=left), factors, pivots, info)");
}

void declare_inverses(Table& table) {
  table.composite(
      "aten::linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (Tensor result, Tensor info)",
      R"(
      result, _, _, info = torch._linalg_solve_ex(A, B, left=left, check_errors=check_errors)
      return result, info)");
  table.composite("aten::linalg_solve(Tensor A, Tensor B, *, bool left=True) -> Tensor",
                  "return torch._linalg_solve_ex(A, B, left=left, check_errors=True)[0]");
  table.composite("aten::solve(Tensor self, Tensor A) -> (Tensor solution, Tensor LU)", R"(
      factors, pivots = torch.linalg_lu_factor(ops.relight.with_batch_of(A, self))
      return torch.linalg_lu_solve(factors, pivots, self), factors)");
  table.composite("relight::identity_like(Tensor A) -> Tensor", R"(
      ops.relight.check_matrices(A, True)
      return torch.eye(A.size(-1), dtype=A.dtype).expand(A.size()))");
  table.composite(
      "aten::linalg_inv_ex(Tensor A, *, bool check_errors=False) -> (Tensor inverse, Tensor info)",
      "return torch.linalg_solve_ex(A, ops.relight.identity_like(A), check_errors=check_errors)");
  table.composite("aten::linalg_inv(Tensor A) -> Tensor",
                  "return torch.linalg_inv_ex(A, check_errors=True)[0]");
  table.composite("aten::inverse(Tensor self) -> Tensor", "return torch.linalg_inv(self)");
  table.composite("aten::_linalg_check_errors(Tensor info, str api_name, *, bool is_matrix) -> ()", R"(
      if bool(info.any()):
          raise RuntimeError("{} cannot factorise the matrix".format(api_name)))");
}

void declare_tensor_systems(Table& table) {
  table.composite("aten::linalg_tensorinv(Tensor self, int ind=2) -> Tensor", R"(
      if ind < 1 or ind > self.dim():
          raise RuntimeError("ind must be from 1 to {}, found {}".format(self.dim(), ind))
      rows, columns = self.size()[:ind], self.size()[ind:]
      matrix = self.reshape([ops.relight.product(rows), ops.relight.product(columns)])
      return torch.linalg_inv(matrix).reshape(columns + rows))");
  table.composite("aten::linalg_tensorsolve(Tensor self, Tensor other, int[]? dims=None) -> Tensor", R"(
      a = self if dims is None else self.movedim(dims, list(range(-len(dims), 0)))
      sizes = a.size()[other.dim():]
      matrix = a.reshape([other.numel(), ops.relight.product(sizes)])
      return torch.linalg_solve(matrix, other.flatten()).reshape(sizes))");
}

void declare_determinants(Table& table) {
  table.composite("relight::pivot_sign(Tensor pivots) -> Tensor",
                  "return torch.where(pivots == torch.arange(1, pivots.size(-1) + 1), 1, -1).prod(-1)");
  table.composite("aten::_linalg_det(Tensor A) -> (Tensor result, Tensor LU, Tensor pivots)", R"(
      ops.relight.check_matrices(A, True)
      factors, pivots, _ = ops.relight.lu(A)
      value = factors.diagonal(0, -2, -1).prod(-1) * ops.relight.pivot_sign(pivots)
      return ops.relight.as_determinant(value.detach(), A), factors, pivots)");
  table.composite(
      "aten::_linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet, Tensor LU, Tensor pivots)", R"(
      _, factors, pivots = torch._linalg_det(A)
      diagonal = factors.diagonal(0, -2, -1)
      return diagonal.sgn().prod(-1) * ops.relight.pivot_sign(pivots), diagonal.abs().log().sum([-1]), factors, pivots)");
  table.composite("aten::linalg_det(Tensor A) -> Tensor", "return torch._linalg_det(A)[0]");
  table.composite("aten::det(Tensor self) -> Tensor", "return torch.linalg_det(self)");
  table.composite("aten::linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet)", R"(
      sign, logarithm, _, _ = torch._linalg_slogdet(A)
      return sign, logarithm)");
  table.composite("aten::slogdet(Tensor self) -> (Tensor sign, Tensor logabsdet)",
                  "return torch.linalg_slogdet(self)");
  table.composite("aten::logdet(Tensor self) -> Tensor", R"(
      sign, logarithm = torch.linalg_slogdet(self)
      return sign.log() + logarithm)");
}

void declare_cholesky(Table& table) {
  table.composite(
      "aten::linalg_cholesky_ex(Tensor self, *, bool upper=False, bool check_errors=False) -> (Tensor L, Tensor info)",
      R"(
      factor, info = ops.relight.cholesky(self.mT if upper else self)
      if check_errors:
          factor = ops.relight.checked(factor, info, "the matrix is not positive-definite")
      return factor.mT if upper else factor, info)");
  table.composite("aten::linalg_cholesky(Tensor self, *, bool upper=False) -> Tensor",
                  "return torch.linalg_cholesky_ex(self, upper=upper, check_errors=True)[0]");
  table.composite("aten::cholesky(Tensor self, bool upper=False) -> Tensor",
                  "return torch.linalg_cholesky(self, upper=upper)");
  table.composite("aten::cholesky_solve(Tensor self, Tensor input2, bool upper=False) -> Tensor", R"(
      lower = input2.mH if upper else input2
      halfway = torch.linalg_solve_triangular(lower, self, upper=False)
      value = torch.linalg_solve_triangular(lower.mH, halfway, upper=True)
      return ops.relight.as_cholesky_solution(value.detach(), self, lower))");
  table.composite("aten::cholesky_inverse(Tensor self, bool upper=False) -> Tensor", R"(
      inverse = torch.cholesky_solve(ops.relight.identity_like(self), self, upper)
      return ops.relight.checked(inverse, (self.diagonal(0, -2, -1) == 0).any(-1), "the matrix is singular"))");
}

}  // namespace

void declare_solving(Table& table) {
  declare_triangular(table);
  declare_lu(table);
  declare_lu_solvers(table);
  declare_inverses(table);
  declare_tensor_systems(table);
  declare_determinants(table);
  declare_cholesky(table);
}

}  // namespace rl::ops
