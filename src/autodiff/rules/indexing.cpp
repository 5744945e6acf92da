// Reading and writing by index.
#include "autodiff/rule_table.h"

namespace rl::autodiff {
namespace {

void add_reads(RuleTable& table) {
  table.rule("gather", {{"self", "grad.new_zeros(self_sizes).scatter_add(dim, index, grad)"}});
  table.rule("index_select", {{"self", "grad.new_zeros(self_sizes).index_add(dim, index, grad)"}});
  table.rule("relight::index",
             {{"self", "ops.relight.index_put(grad.new_zeros(self_sizes), indices, grad, True)"}});
  table.rule("relight::embedding_table", {{"weight", R"(
      rows = grad
      if scale_grad_by_freq:
          uses = grad.new_zeros([grad.size(0)]).index_add(0, indices.flatten(), grad.new_ones([indices.numel()]))
          rows = rows / uses.clamp_min(1).unsqueeze(1)
      return rows.masked_fill((torch.arange(grad.size(0)) == padding_idx).unsqueeze(1), 0))"}});
}

// A product's factor gets the product of the others, and the ties for an extreme get equal shares.
void add_scatter(RuleTable& table) {
  RuleTable::helper("corner(Tensor self, int[] sizes) -> Tensor", R"(
      if self.dim() != len(sizes):
          return self.reshape(sizes) if self.numel() == ops.relight.product(sizes) else self.new_zeros(sizes)
      if self.size() == sizes:
          return self
      margins: List[int] = []
      for axis in range(len(sizes)):
          margins = [0, sizes[axis] - self.size(axis)] + margins
      return torch.constant_pad_nd(self, margins))");
  RuleTable::helper(
      "of_scatter(Tensor grad, Tensor self, int dim, Tensor index, Tensor src, str reduce, Tensor result) -> (Tensor, Tensor)",
      R"(
      values = ops.gradient.corner(src, index.size())
      if reduce == "prod" or reduce == "multiply":
          own_zeros, zeros = (self == 0).to(4), (values == 0).to(4)
          counts = own_zeros.scatter_add(dim, index, zeros)
          own, others = self.masked_fill(self == 0, 1), values.masked_fill(values == 0, 1)
          nonzero = grad * ops.relight.scatter(own, dim, index, others, reduce)
          only_zero = torch.where(counts == 1, nonzero, 0)
          of_self = torch.where(self == 0, only_zero, grad * result / own)
          return of_self, torch.where(values == 0, only_zero.gather(dim, index), (grad * result).gather(dim, index) / others)
      own_ties, ties = (self == result).to(grad.dtype), (values == result.gather(dim, index)).to(grad.dtype)
      shares = grad / own_ties.scatter_add(dim, index, ties)
      return own_ties * shares, ties * shares.gather(dim, index))");
  table.rule("relight::scatter", {{"self", R"(
      if reduce == "sum" or reduce == "add":
          return grad
      if reduce == "replace":
          return grad.scatter(dim, index, 0)
      return ops.gradient.of_scatter(grad, self, dim, index, src, reduce, result)[0])"},
                                  {"src", R"(
      if reduce == "sum" or reduce == "add" or reduce == "replace":
          return ops.gradient.corner(grad.gather(dim, index), src_sizes)
      return ops.gradient.corner(ops.gradient.of_scatter(grad, self, dim, index, src, reduce, result)[1], src_sizes))"}});
}

}  // namespace

void add_indexing_rules(RuleTable& table) {
  add_reads(table);
  add_scatter(table);
  table.rule(
      "relight::index_put",
      {{"self", "grad if accumulate else ops.relight.index_put(grad, indices, grad.new_zeros([]), False)"},
       {"values", "ops.relight.index(grad, indices)"}});
}

}  // namespace rl::autodiff
