// Factorisations, on which determinants, inverses and solutions rest.
#include "autodiff/rule_table.h"

namespace rl::autodiff {
namespace {

void add_triangular(RuleTable& table) {
  table.rule("relight::substitute",
             {{"B", "ops.relight.substitute(A.mT, grad, not upper, unitriangular)"}, {"A", R"(
      whole = -torch.matmul(ops.relight.substitute(A.mT, grad, not upper, unitriangular), result.mT)
      return whole.triu(int(unitriangular)) if upper else whole.tril(-int(unitriangular)))"}});
  table.rule("relight::lu", {{"A", R"(
      size = result.size(-1)
      if result.size(-2) != size:
          raise RuntimeError("a gradient cannot be taken through the LU factors of a matrix that is not square")
      lower = result.tril(-1) + torch.eye(size, dtype=result.dtype)
      inner = torch.matmul(lower.mT, grad.tril(-1)).tril(-1) + torch.matmul(grad.triu(), result.triu().mT).triu()
      inner = ops.relight.substitute(result.mT, inner, True, True)
      rows = ops.relight.substitute(result, inner.mT, True, False).mT
      order = ops.relight.row_order(result1, size).unsqueeze(-1).expand(rows.size())
      return torch.zeros_like(rows).scatter(-2, order, rows))"}});
  // Symmetric, though the kernel reads one triangle.
  table.rule("relight::cholesky", {{"A", R"(
      inner = torch.matmul(result.mT, grad).tril()
      inner = ops.relight.substitute(result.mT, (inner + inner.tril(-1).mT) * 0.5, True, False)
      return ops.relight.substitute(result.mT, inner.mT, True, False).mT)"}});
}

void add_spectra(RuleTable& table) {
  // Element (i, j) is (X - X^T)[i, j] / (values[j] - values[i]), for the overlaps X of vectors and gradients.
  RuleTable::helper("rotation(Tensor rows, Tensor grad, Tensor values) -> Tensor", R"(
      overlaps = torch.matmul(rows, grad.mT)
      gaps = values.unsqueeze(-2) - values.unsqueeze(-1) + torch.eye(values.size(-1), dtype=values.dtype)
      return (overlaps - overlaps.mT) / gaps)");
  table.rule("relight::eigh", {{"A", R"(
      rows = result1 if vectors else ops.relight.eigh(A, True)[1]
      inner = torch.zeros_like(rows) if grad0 is None else torch.diag_embed(grad0)
      if grad1 is not None:
          inner = inner + ops.gradient.rotation(rows, grad1, result) * 0.5
      return torch.matmul(rows.mT, torch.matmul(inner, rows)))"}});
  table.rule("relight::tall_svd", {{"A", R"(
      left, right = result1, result2
      if not vectors:
          _, left, right = ops.relight.tall_svd(A, True, False)
      left = left.narrow(-2, 0, result.size(-1))
      inner = torch.zeros_like(right) if grad0 is None else torch.diag_embed(grad0)
      if grad2 is not None:
          inner = inner + result.unsqueeze(-1) * ops.gradient.rotation(right, grad2, result * result)
      if grad1 is None:
          return torch.matmul(left.mT, torch.matmul(inner, right))
      of_left = grad1.narrow(-2, 0, result.size(-1))
      inner = inner + ops.gradient.rotation(left, of_left, result * result) * result.unsqueeze(-2)
      columns = torch.matmul(left.mT, inner)
      if A.size(-2) > A.size(-1):
          outside = of_left.mT / result.unsqueeze(-2)
          columns = columns + outside - torch.matmul(left.mT, torch.matmul(left, outside))
      return torch.matmul(columns, right))"}});
}

// For a large matrix, the inverse gives the cofactors with a derivative even where singular values repeat,
// and those give them where there is no inverse. Each way sees only matrices that suit it.
void add_determinant(RuleTable& table) {
  RuleTable::helper("cofactors(Tensor A, Tensor determinant) -> Tensor", R"(
      if A.size(-1) <= 1:
          return torch.ones_like(A)
      if A.size(-1) == 2:
          return A.flip([-2, -1]) * (torch.eye(2, dtype=A.dtype) * 2 - 1)
      if A.size(-1) == 3:
          return torch.linalg_cross(A.roll(-1, -2), A.roll(1, -2))
      scale = determinant.unsqueeze(-1).unsqueeze(-1)
      harmless = torch.diag_embed(torch.arange(1, A.size(-1) + 1, dtype=A.dtype))
      regular = torch.linalg_inv_ex(torch.where(scale == 0, harmless, A))[0].mT * scale
      U, S, Vh = torch.linalg_svd(torch.where(scale == 0, A, harmless), False)
      sign = torch.linalg_det(torch.matmul(U, Vh).detach()).sign().unsqueeze(-1)
      singular = torch.matmul(U * (ops.gradient.product_of_others(S) * sign).unsqueeze(-2), Vh)
      return torch.where(scale == 0, singular, regular))");
  table.rule("relight::as_determinant",
             {{"A", "ops.gradient.cofactors(A, result) * grad.unsqueeze(-1).unsqueeze(-1)"}});
}

void add_solutions(RuleTable& table) {
  // Among matrices of the same rank (Golub and Pereyra, 1973).
  table.rule("relight::as_pseudo_inverse", {{"A", R"(
      left = torch.matmul(torch.matmul(grad.mT, result), result.mT)
      right = torch.matmul(result.mT, torch.matmul(result, grad.mT))
      outside = left - torch.matmul(A, torch.matmul(result, left)) + right - torch.matmul(torch.matmul(right, result), A)
      return outside - torch.matmul(torch.matmul(result.mT, grad), result.mT))"}});
  // As in PyTorch, the factor's other triangle has a gradient too, though the solver does not read it.
  table.rule("relight::as_cholesky_solution", {{"B lower", R"(
      solved = torch.cholesky_solve(grad, lower)
      outer = torch.matmul(solved, result.mT)
      return solved, -torch.matmul(outer + outer.mT, lower))"}});
}

}  // namespace

void add_matrix_rules(RuleTable& table) {
  add_triangular(table);
  add_spectra(table);
  add_determinant(table);
  add_solutions(table);
  // The derivative is a corner of the exponential of a matrix of blocks.
  table.rule("linalg_matrix_exp matrix_exp", {{"self", R"(
      size = self.size(-1)
      blocks = torch.cat([torch.cat([self.mT, grad], -1), torch.cat([torch.zeros_like(self), self.mT], -1)], -2)
      return torch.linalg_matrix_exp(blocks).narrow(-2, 0, size).narrow(-1, size, size))"}});
}

}  // namespace rl::autodiff
