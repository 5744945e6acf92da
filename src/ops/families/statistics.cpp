// Statistics that follow from sorting or counting. Sorts are stable and put NaN last.
#include "ops/table.h"

namespace rl::ops {
namespace {

// `body` is given `rows`, sorted along the last axis, and leaves in `place` a column of one position in each.
void declare_pick(Table& table, std::string_view head, std::string_view body) {
  table.composite(text("aten::{} -> (Tensor values, Tensor indices)", head), text(R"(
    rows, order = torch.atleast_1d(self).transpose(dim, -1).sort()
    if rows.size(-1) == 0:
        raise RuntimeError("dimension {{}} has no elements".format(dim)){}
    values = rows.gather(-1, place).transpose(dim, -1).contiguous()
    indices = order.gather(-1, place).transpose(dim, -1).contiguous()
    return (values, indices) if keepdim and self.dim() > 0 else (values.squeeze(dim), indices.squeeze(dim)))",
                                                                                  body));
}

void declare_picks(Table& table) {
  declare_pick(table, "median.dim(Tensor self, int dim, bool keepdim=False)", R"(
    numbers = (rows == rows).sum(-1, True)
    place = torch.where(numbers < rows.size(-1), numbers, (rows.size(-1) - 1) // 2))");
  declare_pick(table, "nanmedian.dim(Tensor self, int dim, bool keepdim=False)", R"(
    place = ((rows == rows).sum(-1, True) - 1).clamp_min(0) // 2)");
  declare_pick(table, "mode(Tensor self, int dim=-1, bool keepdim=False)", R"(
    runs = (rows != rows.roll(1, -1)).cumsum(-1)
    runs = runs - runs.narrow(-1, 0, 1)
    lengths = torch.zeros_like(runs).scatter_add(-1, runs, torch.ones_like(runs))
    place = lengths.cumsum(-1).gather(-1, lengths.argmax(-1, True)) - 1)");
  // The maximum of the ties is the same number, and shares its gradient among them.
  for (const char* name : {"median", "nanmedian"}) {
    table.composite(text("aten::{}(Tensor self) -> Tensor", name), text(R"(
    if self.numel() == 0 and self.is_floating_point():
        return self.new_full([], float("nan"))
    middle = torch.{}(self.flatten(), 0)[0]
    if not self.is_floating_point():
        return middle
    return torch.where((self == middle) | (self.isnan() & middle.isnan()), self, float("-inf")).max())",
                                                                        name));
  }
}

void declare_quantiles(Table& table) {
  table.composite("relight::at_ranks(Tensor rows, Tensor ranks, str interpolation) -> Tensor", R"(
    below, above = rows.gather(-1, ranks.to(4)), rows.gather(-1, ranks.ceil().to(4))
    if interpolation == "linear":
        return torch.lerp(below, above, ranks.frac())
    if interpolation == "midpoint":
        return torch.lerp(below, above, 0.5)
    if interpolation == "nearest":
        return rows.gather(-1, ranks.round().to(4))
    if interpolation not in ["lower", "higher"]:
        raise RuntimeError("there is no interpolation '{}'".format(interpolation))
    return below if interpolation == "lower" else above)");
  table.composite(
      "relight::quantile(Tensor self, Tensor q, int? dim, bool keepdim, str interpolation, bool skips_nan) -> Tensor",
      R"(
    if self.numel() == 0 or not self.is_floating_point() or q.dtype != self.dtype or q.dim() > 1:
        raise RuntimeError("expected some floats, and a number or a vector q of their dtype")
    if not bool(((q >= 0) & (q <= 1)).all()):
        raise RuntimeError("q must be from 0 to 1")
    if dim is None or self.dim() == 0:
        rows = self.reshape([1] * (self.dim() if keepdim else 0) + [-1])
    else:
        rows = self.unsqueeze(-1).transpose(ops.relight.wrap_axis(dim, self.dim()), -1) if keepdim else self.movedim(dim, -1)
    numbers = (rows == rows).sum(-1, True)
    ranks = q.flatten() * (numbers - 1).clamp_min(0)
    if not skips_nan:
        ranks = torch.where(numbers < rows.size(-1), rows.size(-1) - 1, ranks)
    found = ops.relight.at_ranks(rows.sort()[0], ranks, interpolation)
    return found.movedim(-1, 0).contiguous() if q.dim() == 1 else found.squeeze(-1))");
  const char* options = R"(int? dim=None, bool keepdim=False, *, str interpolation="linear")";
  for (const auto& [name, skips_nan] : {std::pair{"quantile", "False"}, {"nanquantile", "True"}}) {
    const char* body = "return ops.relight.quantile(self, {}, dim, keepdim, interpolation, {})";
    table.composite(text("aten::{}(Tensor self, Tensor q, {}) -> Tensor", name, options),
                    text(body, "q", skips_nan));
    table.composite(text("aten::{}.scalar(Tensor self, float q, {}) -> Tensor", name, options),
                    text(body, "self.new_full([], q)", skips_nan));
  }
}

}  // namespace

void declare_statistics(Table& table) {
  declare_picks(table);
  declare_quantiles(table);
  table.composite("aten::histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0) -> Tensor", R"(
    low, high = float(min), float(max)
    if low == high and self.numel() > 0:
        low, high = float(self.min()), float(self.max())
    if low == high:
        low, high = low - 1.0, high + 1.0
    if not (self.is_floating_point() and bins > 0 and low < high and high - low < float("inf")):
        raise RuntimeError("expected floats, some bins and a finite range; found {} bins from {} to {}".format(bins, low, high))
    inside = self.masked_select((self >= low) & (self <= high))
    places = (inside - low) * bins / (self.new_full([], high) - low)
    return torch.bincount(places.to(4).clamp_max(bins - 1), None, bins).to(self.dtype))");
}

}  // namespace rl::ops
