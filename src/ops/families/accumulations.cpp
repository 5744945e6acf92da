// Running extremes, integrals, and sums of products, all over other operators.
#include "ops/table.h"

namespace rl::ops {
namespace {

// Each round doubles how far back an element has looked.
void declare_running(Table& table) {
  for (const auto& [name, beats] : {std::pair{"cummax", ">"}, {"cummin", "<"}}) {
    table.composite(text("aten::{}(Tensor self, int dim) -> (Tensor values, Tensor indices)", name),
                    text(R"(
    rows = torch.atleast_1d(self).transpose(dim, -1)
    places = torch.arange(rows.size(-1))
    best, reach = places.expand_as(rows), 1
    while reach < rows.size(-1):
        earlier = best.index_select(-1, (places - reach).clamp_min(0))
        old, new = rows.gather(-1, earlier), rows.gather(-1, best)
        best = torch.where((old {} new) | (old.isnan() & ~new.isnan()), earlier, best)
        reach *= 2
    indices = best.transpose(dim, -1).contiguous().view_as(self)
    return self.gather(dim, indices), indices)",
                         beats));
  }
  table.composite("aten::logcumsumexp(Tensor self, int dim) -> Tensor", R"(
    if not self.is_floating_point():
        raise RuntimeError("{} tensors are not supported".format(ops.relight.dtype_name(self.dtype)))
    totals, reach = torch.atleast_1d(self).transpose(dim, -1).to(7), 1
    while reach < totals.size(-1):
        totals = torch.logaddexp(totals, torch.pad(totals, [reach, -reach], "constant", -float("inf")))
        reach *= 2
    return self.new_empty(self.size()).copy_(totals.transpose(dim, -1).reshape_as(self)))");
}

void declare_integrals(Table& table) {
  table.composite("relight::trapezoids(Tensor y, Tensor? x, int dim) -> Tensor", R"(
    heights = y.slice(dim, 0, -1) + y.slice(dim, 1)
    if x is None:
        return heights / 2
    axis = ops.relight.wrap_axis(dim, y.dim())
    if x.dim() == 1 and x.size(0) != y.size(axis):
        raise RuntimeError("{} positions do not fit {} samples".format(x.size(0), y.size(axis)))
    sizes = x.size() + [1] * (y.dim() - 1 - axis) if x.dim() == 1 else x.size()
    places = x.reshape([1] * (y.dim() - len(sizes)) + sizes)
    return heights * (places.slice(dim, 1) - places.slice(dim, 0, -1)) / 2)");
  for (const auto& [name, total] :
       {std::pair{"trapezoid", "sum"}, {"trapz", "sum"}, {"cumulative_trapezoid", "cumsum"}}) {
    const char* step = name == std::string_view("trapz") ? "float dx=1." : "Scalar dx=1";
    table.composite(text("aten::{}.x(Tensor y, Tensor x, *, int dim=-1) -> Tensor", name),
                    text("return ops.relight.trapezoids(y, x, dim).{}(dim)", total));
    table.composite(text("aten::{}.dx(Tensor y, *, {}, int dim=-1) -> Tensor", name, step),
                    text("return ops.relight.trapezoids(y, None, dim).{}(dim) * dx", total));
  }
}

void declare_product_sums(Table& table) {
  const char* scales = "*, Scalar beta=1, Scalar alpha=1";
  table
      .composite(text("aten::addbmm(Tensor self, Tensor batch1, Tensor batch2, {}) -> Tensor", scales), R"(
    if batch1.dim() != 3 or batch2.dim() != 3 or batch1.size(0) != batch2.size(0):
        raise RuntimeError("batches of shapes {} and {} do not fit".format(batch1.size(), batch2.size()))
    return torch.addmm(self, batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), beta=beta, alpha=alpha))")
      .in_place();
  table
      .composite(text("aten::addr(Tensor self, Tensor vec1, Tensor vec2, {}) -> Tensor", scales), R"(
    outer = torch.outer(vec1, vec2)
    kept = torch.zeros_like(self) if beta == 0 else self * beta
    return (kept.expand_as(outer) + outer * alpha).to(torch.promote_types(self.dtype, outer.dtype)))")
      .in_place();
}

}  // namespace

void declare_accumulations(Table& table) {
  declare_running(table);
  declare_integrals(table);
  declare_product_sums(table);
  table.composite("aten::sum_to_size(Tensor self, SymInt[] size) -> Tensor", R"(
    if torch.broadcast_shapes(size, self.size()) != self.size():
        raise RuntimeError("{} does not broadcast to {}".format(size, self.size()))
    sizes = [1] * (self.dim() - len(size)) + size
    if len(size) == 0:
        return self.sum()
    total = self
    for axis in range(self.dim()):
        if sizes[axis] != self.size(axis) or axis < self.dim() - len(size):
            total = total.sum(axis, True)
    return total.reshape(size))");
  table
      .composite("aten::renorm(Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor", R"(
    norms = torch.linalg_vector_norm(self.transpose(0, dim).flatten(1), p, [1])
    factors = torch.where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)
    return self * factors.view([norms.size(0)] + [1] * (self.dim() - 1)).transpose(0, dim))")
      .in_place();
}

}  // namespace rl::ops
