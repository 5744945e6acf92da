// Products of vectors, matrices and tensors beyond matmul, and covariances.
#include "ops/table.h"

namespace rl::ops {
namespace {

void declare_vector_products(Table& table) {
  table.composite("aten::vdot(Tensor self, Tensor other) -> Tensor", "return torch.dot(self.conj(), other)");
  table.composite("aten::linalg_vecdot(Tensor x, Tensor y, *, int dim=-1) -> Tensor", R"(
      ops.relight.check_same_dtype(x, y)
      return (x.conj() * y).sum([dim]))");
  table.composite("aten::linalg_cross(Tensor self, Tensor other, *, int dim=-1) -> Tensor", R"(
      ops.relight.check_same_dtype(self, other)
      if self.dim() != other.dim() or self.size(dim) != 3 or other.size(dim) != 3:
          raise RuntimeError("expected equal ranks and size 3 in dimension {}, found shapes {} and {}".format(
              dim, self.size(), other.size()))
      a, b = self.unbind(dim), other.unbind(dim)
      return torch.stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)], dim))");
  table.composite("aten::cross(Tensor self, Tensor other, int? dim=None) -> Tensor", R"(
      if dim is not None:
          return torch.linalg_cross(self, other, dim=dim)
      for axis in range(self.dim()):
          if self.size(axis) == 3:
              return torch.linalg_cross(self, other, dim=axis)
      raise RuntimeError("expected a dimension of size 3, found shape {}".format(self.size())))");
}

void declare_tensor_products(Table& table) {
  table
      .function("relight::product(int[] sizes) -> int",
                [](Args args) { return ir::to_value(ir::product_of(args.shape(0))); })
      .symbolic();
  table.composite("aten::tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other) -> Tensor",
                  R"(
      ops.relight.check_same_dtype(self, other)
      count = len(dims_self)
      a, b = self.movedim(dims_self, list(range(-count, 0))), other.movedim(dims_other, list(range(count)))
      for i in range(count):
          if a.size(i - count) == 1:
              b = b.sum([i], True, dtype=b.dtype)
          elif b.size(i) == 1:
              a = a.sum([i - count], True, dtype=a.dtype)
          elif a.size(i - count) != b.size(i):
              raise RuntimeError("dimensions {} of shape {} do not match dimensions {} of shape {}".format(
                  dims_self, self.size(), dims_other, other.size()))
      rows, columns, depth = a.size()[:a.dim() - count], b.size()[count:], ops.relight.product(b.size()[:count])
      product = torch.mm(a.reshape([ops.relight.product(rows), depth]), b.reshape([depth, ops.relight.product(columns)]))
      return product.reshape(rows + columns))");
  table.composite("aten::inner(Tensor self, Tensor other) -> Tensor", R"(
      if self.dim() == 0 or other.dim() == 0:
          return self * other
      if self.size(-1) != other.size(-1):
          raise RuntimeError("the last dimensions of shapes {} and {} differ".format(self.size(), other.size()))
      return torch.tensordot(self, other, [-1], [-1]))");
  table.composite("aten::kron(Tensor self, Tensor other) -> Tensor", R"(
      outer, inner = [1] * (other.dim() - self.dim()) + self.size(), [1] * (self.dim() - other.dim()) + other.size()
      left: List[int] = []
      right: List[int] = []
      for i in range(len(outer)):
          left += [outer[i], 1]
          right += [1, inner[i]]
      product = self.reshape(left) * other.reshape(right)
      return product.reshape([outer[i] * inner[i] for i in range(len(outer))]))");
}

void declare_matrix_products(Table& table) {
  table.composite("aten::linalg_multi_dot(Tensor[] tensors) -> Tensor", R"(
      if len(tensors) < 2:
          raise RuntimeError("expected at least 2 tensors, found {}".format(len(tensors)))
      product = tensors[0].unsqueeze(0) if tensors[0].dim() == 1 else tensors[0]
      for factor in tensors[1:-1]:
          product = torch.mm(product, factor)
      last = tensors[-1]
      product = torch.mv(product, last) if last.dim() == 1 else torch.mm(product, last)
      return product.squeeze(0) if tensors[0].dim() == 1 else product)");
  table.composite("aten::chain_matmul(Tensor[] matrices) -> Tensor",
                  "return matrices[0].clone() if len(matrices) == 1 else torch.linalg_multi_dot(matrices)");
  table
      .composite("aten::linalg_matrix_power(Tensor self, int n) -> Tensor", R"(
      if self.dim() < 2 or self.size(-1) != self.size(-2):
          raise RuntimeError("expected square matrices, found shape {}".format(self.size()))
      if n == 0:
          return torch.eye(self.size(-1), dtype=self.dtype).expand(self.size()).clone()
      base = torch.linalg_inv(self) if n < 0 else self
      result = base.clone()
      for digit in list(bin(n).lstrip("-"))[3:]:
          result = torch.matmul(result, result)
          if digit == "1":
              result = torch.matmul(result, base)
      return result)")
      .alias("aten::matrix_power");
}

void declare_diagonals_and_powers(Table& table) {
  table.composite("aten::trace(Tensor self) -> Tensor", R"(
      if self.dim() != 2:
          raise RuntimeError("expected a matrix, found shape {}".format(self.size()))
      return self.diagonal().sum())");
  table.composite(
      "aten::linalg_diagonal(Tensor(a) A, *, int offset=0, int dim1=-2, int dim2=-1) -> Tensor(a)",
      "return A.diagonal(offset, dim1, dim2)");
  table.composite("aten::linalg_vander(Tensor x, *, SymInt? N=None) -> Tensor", R"(
      points = torch.atleast_1d(x).unsqueeze(-1)
      count = points.size(-2) if N is None else N
      return points.masked_fill(torch.arange(count) == 0, 1).cumprod(-1))");
  table.composite("aten::vander(Tensor x, int? N=None, bool increasing=False) -> Tensor", R"(
      if x.dim() != 1:
          raise RuntimeError("expected a vector, found shape {}".format(x.size()))
      powers = torch.linalg_vander(x, N=N)
      return powers if increasing else powers.flip([1]))");
}

void declare_covariances(Table& table) {
  table.composite("relight::observation_weights(Tensor? weights, Tensor data) -> Tensor", R"(
      if weights is None:
          return torch.ones([data.size(1)], dtype=torch.int64)
      if weights.size() != [data.size(1)]:
          raise RuntimeError("expected {} weights, found shape {}".format(data.size(1), weights.size()))
      return ops.relight.checked(weights, weights < 0, "a weight is negative"))");
  table.composite(
      "aten::cov(Tensor self, *, int correction=1, Tensor? fweights=None, Tensor? aweights=None) -> Tensor",
      R"(
      if self.dim() > 2:
          raise RuntimeError("expected at most 2 dimensions, found shape {}".format(self.size()))
      data = torch.atleast_2d(self)
      reliability = ops.relight.observation_weights(aweights, data)
      weights = ops.relight.observation_weights(fweights, data) * reliability
      total = weights.sum()
      if data.size(1) > 0:
          total = ops.relight.checked(total, total == 0, "the weights add up to zero")
      centred = data - (data * weights).sum([1], True) / total
      freedom = total - correction
      if aweights is not None:
          freedom = total - correction * (weights * reliability).sum() / total
      return (torch.mm(centred, (centred * weights).mH) / freedom.clamp_min(0)).squeeze())");
  table.composite("aten::corrcoef(Tensor self) -> Tensor", R"(
      covariance = torch.cov(self)
      if covariance.dim() == 0:
          return covariance / covariance
      deviations = torch.real(covariance.diagonal()).sqrt()
      ratios = covariance / deviations.unsqueeze(1) / deviations
      if ratios.is_complex():
          return ops.relight.from_pairs(ops.relight.to_pairs(ratios).clamp(-1, 1))
      return ratios.clamp(-1, 1))");
}

}  // namespace

void declare_tensor_algebra(Table& table) {
  declare_vector_products(table);
  declare_tensor_products(table);
  declare_matrix_products(table);
  declare_diagonals_and_powers(table);
  declare_covariances(table);
}

}  // namespace rl::ops
