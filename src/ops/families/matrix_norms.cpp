// Norms of matrices, and distances between their rows.
#include "ops/table.h"

namespace rl::ops {
namespace {

void declare_norms_by_order(Table& table) {
  table.composite("relight::matrices_along(Tensor(a) self, int[] dim, int? dtype) -> Tensor(a)", R"(
      if len(dim) != 2 or self.dim() < 2:
          raise RuntimeError("a matrix norm needs two dimensions, found {} of shape {}".format(dim, self.size()))
      if not (self.is_floating_point() or self.is_complex()):
          raise RuntimeError("{} tensors are not supported".format(ops.relight.dtype_name(self.dtype)))
      return (self if dtype is None else self.to(dtype)).movedim(dim, [-2, -1]))");
  table.composite("relight::with_kept_axes(Tensor(a) norms, int[] dim, bool keepdim) -> Tensor(a)",
                  "return norms[..., None, None].movedim([-2, -1], dim) if keepdim else norms");
  table.composite(
      "aten::linalg_matrix_norm(Tensor self, Scalar ord, int[] dim=[-2, -1], bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      R"(
      matrices = ops.relight.matrices_along(self, dim, dtype)
      order = abs(float(ord))
      if order not in [1.0, 2.0, float("inf")]:
          raise RuntimeError("the order of a matrix norm must be 1, 2, inf or minus these, found {}".format(ord))
      values = torch.linalg_svdvals(matrices) if order == 2.0 else matrices.abs().sum([-2 if order == 1.0 else -1])
      if float(ord) < 0:
          norms = values.amin([-1])
      else:
          norms = values.amax([-1]) if values.size(-1) > 0 else values.sum([-1])
      return ops.relight.with_kept_axes(norms, dim, keepdim))");
  table.composite(
      R"(aten::linalg_matrix_norm.str_ord(Tensor self, str ord="fro", int[] dim=[-2, -1], bool keepdim=False, *, ScalarType? dtype=None) -> Tensor)",
      R"(
      matrices = ops.relight.matrices_along(self, dim, dtype)
      if ord == "fro":
          return torch.linalg_vector_norm(self, 2, dim, keepdim, dtype=dtype)
      if ord != "nuc":
          raise RuntimeError("the name of a matrix norm must be fro or nuc, found {}".format(ord))
      return ops.relight.with_kept_axes(torch.linalg_svdvals(matrices).sum([-1]), dim, keepdim))");
}

void declare_general_norms(Table& table) {
  table.composite(
      "aten::linalg_norm(Tensor self, Scalar? ord=None, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      R"(
      if ord is None:
          return torch.linalg_vector_norm(self, 2, dim, keepdim, dtype=dtype)
      axes = list(range(self.dim())) if dim is None else dim
      if len(axes) == 1:
          return torch.linalg_vector_norm(self, ord, axes, keepdim, dtype=dtype)
      return torch.linalg_matrix_norm(self, ord, axes, keepdim, dtype=dtype))");
  table.composite(
      "aten::linalg_norm.ord_str(Tensor self, str ord, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      "return torch.linalg_matrix_norm(self, ord, list(range(self.dim())) if dim is None else dim, keepdim, dtype=dtype)");
  table.composite("aten::frobenius_norm(Tensor self) -> Tensor", "return torch.linalg_vector_norm(self)");
  table.composite("aten::nuclear_norm(Tensor self, bool keepdim=False) -> Tensor",
                  R"(return torch.linalg_norm(self, "nuc", None, keepdim))");
  table.composite("aten::nuclear_norm.dim(Tensor self, int[2] dim, bool keepdim=False) -> Tensor",
                  R"(return torch.linalg_matrix_norm(self, "nuc", dim, keepdim))");
}

void declare_condition_numbers(Table& table) {
  constexpr const char* kByInverse = R"(
      inverse, info = torch.linalg_inv_ex(self)
      inverse = inverse.masked_fill((info != 0)[..., None, None], 0)
      product = torch.linalg_matrix_norm(self, p) * torch.linalg_matrix_norm(inverse, p)
      return product.masked_fill((info != 0) | product.isnan(), float("inf")))";
  table.composite("relight::cond_by_inverse(Tensor self, float p) -> Tensor", kByInverse);
  table.composite("aten::linalg_cond(Tensor self, Scalar? p=None) -> Tensor", R"(
      order = 2.0 if p is None else float(p)
      if self.numel() == 0:
          return torch.linalg_matrix_norm(self)
      if abs(order) != 2.0:
          return ops.relight.cond_by_inverse(self, order)
      values = torch.linalg_svdvals(self)
      return values[..., 0] / values[..., -1] if order > 0 else values[..., -1] / values[..., 0])");
  table.composite("aten::linalg_cond.p_str(Tensor self, str p) -> Tensor", kByInverse);
}

void declare_row_distances(Table& table) {
  // Beyond 25 rows PyTorch, too, trades accuracy for a matrix product, unless compute_mode is 2.
  table.composite("aten::cdist(Tensor x1, Tensor x2, float p=2., int? compute_mode=None) -> Tensor", R"(
      ops.relight.check_matrices(x1, False)
      ops.relight.check_same_dtype(x1, x2)
      if x2.dim() < 2 or x1.size(-1) != x2.size(-1) or p < 0:
          raise RuntimeError("expected rows of one length and p >= 0, found shapes {} and {}, and p={}".format(
              x1.size(), x2.size(), p))
      mode = 0 if compute_mode is None else compute_mode
      if p == 2.0 and (mode == 1 or (mode == 0 and (x1.size(-2) > 25 or x2.size(-2) > 25))):
          squares = (x1 * x1).sum([-1], True) + (x2 * x2).sum([-1]).unsqueeze(-2)
          return (squares - 2 * torch.matmul(x1, x2.mT)).clamp_min(0).sqrt()
      return torch.linalg_vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, [-1]))");
  table.composite("aten::_cdist_forward(Tensor x1, Tensor x2, float p, int? compute_mode) -> Tensor",
                  "return torch.cdist(x1, x2, p, compute_mode)");
  table
      .composite("aten::pdist(Tensor self, float p=2.) -> Tensor", R"(
      if self.dim() != 2:
          raise RuntimeError("expected a matrix, found shape {}".format(self.size()))
      places = torch.arange(self.size(0))
      return torch.cdist(self, self, p, 2).masked_select(places.unsqueeze(1) < places))")
      .alias("aten::_pdist_forward");
}

}  // namespace

void declare_matrix_norms(Table& table) {
  declare_norms_by_order(table);
  declare_general_norms(table);
  declare_condition_numbers(table);
  declare_row_distances(table);
}

}  // namespace rl::ops
