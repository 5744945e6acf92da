// Views, joining and padding.
#include "autodiff/rule_table.h"

namespace rl::autodiff {
namespace {

void add_slices(RuleTable& table) {
  // `self` among zeros, from `start` on, along an axis of `size`.
  RuleTable::helper("placed(Tensor self, int dim, int start, int size) -> Tensor", R"(
      if self.size(dim) == size:
          return self
      later = self.dim() - 1 - ops.relight.wrap_axis(dim, self.dim())
      return torch.constant_pad_nd(self, [0, 0] * later + [start, size - start - self.size(dim)]))");
  table.rule("slice.Tensor", {{"self", R"(
      if step != 1 or grad.size(dim) == 0:
          return torch.slice_scatter(grad.new_zeros(self_sizes), grad, dim, start, end, step)
      first = 0 if start is None else start
      if first < 0:
          first = max(first + self_sizes[dim], 0)
      return ops.gradient.placed(grad, dim, first, self_sizes[dim]))"}});
  table.rule("select.int", {{"self", R"(
      size = self_sizes[dim]
      return ops.gradient.placed(grad.unsqueeze(dim), dim, index + size if index < 0 else index, size))"}});
  table.rule("diagonal",
             {{"self", "torch.diagonal_scatter(grad.new_zeros(self_sizes), grad, offset, dim1, dim2)"}});
  table.rule("unfold", {{"self", R"(
      if len(self_sizes) == 0:
          return grad.sum()
      axis = ops.relight.wrap_axis(dimension, len(self_sizes))
      places = torch.arange(self_sizes[axis]).unfold(0, size, step).flatten()
      return grad.new_zeros(self_sizes).index_add(axis, places, grad.movedim(-1, axis + 1).flatten(axis, axis + 1)))"}});
}

void add_joins(RuleTable& table) {
  table.rule("cat concat concatenate", {{"tensors", R"(
      parts: List[Tensor] = []
      start = 0
      for sizes in tensors_sizes:
          if len(sizes) == 1 and sizes[0] == 0:
              parts.append(grad.new_zeros([0]))
          else:
              parts.append(grad.narrow(dim, start, sizes[dim]))
              start += sizes[dim]
      return parts)"}});
  table.rule("constant_pad_nd", {{"self", "torch.constant_pad_nd(grad, [-amount for amount in pad])"}});
  table.rule("relight::pad_from_inside", {{"self", R"(
      total = grad
      for pair in range(len(pad) // 2):
          sizes = total.size()
          size = self_sizes[-1 - pair]
          sizes[-1 - pair] = size
          places = ops.relight.pad_from_inside(torch.arange(size).unsqueeze(0), pad[2 * pair:2 * pair + 2], mode)
          total = grad.new_zeros(sizes).index_add(-1 - pair, places.squeeze(0), total)
      return total)"}});
}

}  // namespace

void add_view_rules(RuleTable& table) {
  table.rule("alias expand", {{"self", "grad"}});
  table.rule("relight::as_rewritten", {{"earlier", "grad"}});
  table.rule("view squeeze", {{"self", "grad.reshape(self_sizes)"}});
  table.rule("unsqueeze", {{"self", "grad.squeeze(dim)"}});
  table.rule("transpose.int", {{"self", "grad.transpose(dim0, dim1)"}});
  table.rule("permute", {{"self", R"(
      order = [ops.relight.wrap_axis(axis, len(dims)) for axis in dims]
      return grad.permute([order.index(axis) for axis in range(len(order))]))"}});
  table.rule("relight::write_view",
             {{"base", "ops.relight.write_view(grad, grad.new_zeros([]), base_stride, size, stride, offset)"},
              {"source", R"(
      order: List[int] = []
      for axis in range(len(base_stride)):
          order.insert(sum([int(base_stride[other] > base_stride[axis]) for other in order]), axis)
      places = torch.full([], offset, dtype=4)
      for axis in range(len(size)):
          places = places.unsqueeze(-1) + torch.arange(size[axis]) * stride[axis]
      return grad.permute(order).take(places))"}});
  add_slices(table);
  add_joins(table);
}

}  // namespace rl::autodiff
