// Reductions and scans.
#include "autodiff/rule_table.h"

namespace rl::autodiff {
namespace {

void add_helpers() {
  RuleTable::helper("axes(int[]? dim, int rank) -> int[]", R"(
      if dim is None:
          return list(range(rank))
      if len(dim) == 0 or rank == 0:
          return list(range(rank))
      return [ops.relight.wrap_axis(axis, rank) for axis in dim])");
  // A reduction's result, with or without its axes, as it broadcasts against the input.
  RuleTable::helper(
      "kept(Tensor self, int[] sizes, int[] axes) -> Tensor",
      "return self.reshape([1 if axis in axes else sizes[axis] for axis in range(len(sizes))])");
  RuleTable::helper("count(int[] sizes, int[] axes) -> int", R"(
      total = 1
      for axis in axes:
          total *= sizes[axis]
      return total)");
  RuleTable::helper("sum_from_the_end(Tensor self, int dim) -> Tensor",
                    "return self.flip([dim]).cumsum(dim).flip([dim])");
  // The product of all the others along the last axis, with no division, so that zeros do no harm.
  RuleTable::helper("product_of_others(Tensor self) -> Tensor", R"(
      if self.size(-1) == 0:
          return self
      before = torch.constant_pad_nd(self, [1, -1], 1).cumprod(-1)
      return before * torch.constant_pad_nd(self, [-1, 1], 1).flip([-1]).cumprod(-1).flip([-1]))");
}

// `body` sees the reduced `axes`, and the gradient as `spread`, which broadcasts against the input.
void add_reduction(RuleTable& table, std::string_view names, std::string_view dim, std::string_view body) {
  table.rule(names, {{"self", text(R"(
      axes = ops.gradient.axes({}, len(self_sizes))
      spread = ops.gradient.kept(grad, self_sizes, axes){})",
                                   dim, body)}});
}

void add_totals(RuleTable& table) {
  const char* sum = R"(
      return spread.expand(self_sizes))";
  const char* mean = R"(
      return (spread / ops.gradient.count(self_sizes, axes)).expand(self_sizes))";
  add_reduction(table, "sum", "None", sum);
  add_reduction(table, "sum.dim_IntList", "dim", sum);
  add_reduction(table, "mean", "None", mean);
  add_reduction(table, "mean.dim", "dim", mean);
  table.rule("prod", {{"self", "grad * ops.gradient.product_of_others(self.flatten()).view(self.size())"}});
  add_reduction(table, "prod.dim_int", "[dim]", R"(
      others = ops.gradient.product_of_others(torch.atleast_1d(self).transpose(dim, -1))
      return spread * others.transpose(dim, -1).reshape(self_sizes))");
}

void add_extremes(RuleTable& table) {
  const char* shared_among_ties = R"(
      extreme = ops.gradient.kept(result, self_sizes, axes)
      ties = (self == extreme) | (self.isnan() & extreme.isnan())
      return torch.where(ties, spread / ties.sum(axes, True), 0))";
  add_reduction(table, "max min", "None", shared_among_ties);
  add_reduction(table, "amax amin", "dim", shared_among_ties);
  add_reduction(table, "max.dim min.dim", "[dim]", R"(
      return grad.new_zeros(self_sizes).scatter(dim, ops.gradient.kept(result1, self_sizes, axes), spread))");
}

void add_spreads(RuleTable& table) {
  const char* of_variance = R"(
      freedom = float(ops.gradient.count(self_sizes, axes)) - {}
      return (self - self.mean(axes, True)) * (spread * 2 / (freedom if freedom > 0.0 else 0.0)))";
  const std::string of_deviation = R"(
      deviation = ops.gradient.kept(result, self_sizes, axes)
      spread = spread / (deviation.masked_fill(deviation == 0, float("inf")) * 2))";
  const char* unbiased = "(1.0 if unbiased else 0.0)";
  for (const auto& [overload, dim, correction] :
       {std::tuple{"", "None", unbiased},
        {".dim", "dim", unbiased},
        {".correction", "dim", "(1.0 if correction is None else float(correction))"}}) {
    add_reduction(table, text("var{}", overload), dim, text(of_variance, correction));
    add_reduction(table, text("std{}", overload), dim, of_deviation + text(of_variance, correction));
  }
}

// A norm's slope at the origin is taken to be zero.
void add_vector_norms(RuleTable& table) {
  RuleTable::helper("of_norm(Tensor spread, Tensor self, Tensor norm, float order, int[] axes) -> Tensor", R"(
      if order == 0.0:
          return torch.zeros_like(self)
      if order == 1.0:
          return spread * self.sign()
      if abs(order) == float("inf"):
          ties = (self.abs() == norm) | self.isnan()
          return torch.where(ties, self.sign() * (spread / ties.sum(axes, True)), 0)
      if order == 2.0:
          return self * (spread / norm.masked_fill(norm == 0, float("inf")))
      shares = (self.abs() / norm.masked_fill(norm == 0, 1)).masked_fill(self == 0, 1)
      return (spread * self.sign() * shares.pow(order - 1.0)).masked_fill(norm == 0, 0))");
  const char* optional_order = "2.0 if p is None else float(p)";
  for (const auto& [names, dim, order] :
       {std::tuple{"norm.Scalar", "None", "float(p)"},
        {"norm.ScalarOpt_dtype", "None", optional_order},
        {"norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype", "dim", optional_order},
        {"linalg_vector_norm", "dim", "float(ord)"},
        {"frobenius_norm", "dim", "2.0"}}) {
    add_reduction(table, names, dim,
                  text(R"(
      return ops.gradient.of_norm(spread, self, ops.gradient.kept(result, self_sizes, axes), {}, axes))",
                       order));
  }
}

}  // namespace

void add_reduction_rules(RuleTable& table) {
  add_helpers();
  add_totals(table);
  add_extremes(table);
  add_spreads(table);
  add_vector_norms(table);
  table.rule("cumsum", {{"self", "ops.gradient.sum_from_the_end(grad, dim)"}});
  // Dividing by an element serves for all but zeros, of which only the first has a gradient.
  table.rule("cumprod", {{"self", R"(
      is_zero = self == 0
      is_first = is_zero & (is_zero.cumsum(dim) == 1)
      of_first = ops.gradient.sum_from_the_end(grad * self.masked_fill(is_first, 1).cumprod(dim), dim)
      of_others = ops.gradient.sum_from_the_end(grad * result, dim) / self.masked_fill(is_zero, 1)
      return torch.where(is_first, of_first, of_others))"}});
}

}  // namespace rl::autodiff
