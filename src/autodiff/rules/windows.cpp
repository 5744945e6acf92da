// Pooling, resizing and sampling.
#include "autodiff/rule_table.h"

namespace rl::autodiff {
namespace {

// An operator that is linear in its input and its adjoint are each other's rules.
void add_linear(RuleTable& table, const std::string& name, std::string_view overload,
                std::string_view settings) {
  table.rule(text("{}{}", name, overload),
             {{"self", text("ops.relight.{}_adjoint(grad, {}, self_sizes)", name, settings)}});
  table.rule(text("relight::{}_adjoint{}", name, overload),
             {{"self", text("torch.{}(grad, {})", name, settings)}});
}

void add_pools(RuleTable& table, int rank) {
  const std::string placed =
      text("ops.gradient.of_maxima(grad.flatten(-{0}), {{}}.flatten(-{0}), self_sizes, {0})", rank);
  table.rule(text("max_pool{0}d_with_indices adaptive_max_pool{0}d", rank),
             {{"self", text(placed, "result1")}});
  const std::string places = text(
      "torch.max_pool{}d_with_indices(self, kernel_size, stride, padding, dilation, ceil_mode)[1]", rank);
  table.rule(text("max_pool{}d", rank), {{"self", text(placed, places)}});
  add_linear(table, text("avg_pool{}d", rank), "",
             text("kernel_size, stride, padding, ceil_mode, count_include_pad{}",
                  rank > 1 ? ", divisor_override" : ""));
  table.rule(text("adaptive_avg_pool{0}d _adaptive_avg_pool{0}d", rank), {{"self", text(R"(
      if output_size == [1] * {0}:
          return (grad / ops.relight.product(self_sizes[-{0}:])).expand(self_sizes)
      return ops.relight.adaptive_avg_pool{0}d_adjoint(grad, output_size, self_sizes))",
                                                                                        rank)}});
  table.rule(text("relight::adaptive_avg_pool{}d_adjoint", rank),
             {{"self", text("torch.adaptive_avg_pool{}d(grad, output_size)", rank)}});
}

void add_resize(RuleTable& table, const std::string& name, int rank, bool interpolates) {
  constexpr const char* kScales[] = {"scales", "scales_h, scales_w", "scales_d, scales_h, scales_w"};
  const char* corners = interpolates ? "align_corners, " : "";
  add_linear(table, name, "", text("output_size, {}{}", corners, kScales[rank - 1]));
  add_linear(table, name, ".vec", text("output_size, {}scale_factors", corners));
}

void add_sampling(RuleTable& table) {
  RuleTable::helper(
      "sampled_at(Tensor coordinates, int size, int padding_mode, bool align_corners) -> Tensor", R"(
      at = (coordinates + 1) * ((size - 1) / 2) if align_corners else (coordinates + 1) * (size / 2) - 0.5
      edge, period = (0.0, 2 * size - 2) if align_corners else (-0.5, 2 * size)
      if padding_mode == 2 and period > 0:
          phase = torch.fmod((at - edge).abs(), period)
          at = torch.minimum(phase, period - phase) + edge
      return at if padding_mode == 0 else torch.hardtanh(at, 0, size - 1))");
  table.decomposition("grid_sampler grid_sampler_2d grid_sampler_3d", R"(
      if interpolation_mode > 1:
          raise RuntimeError("a gradient cannot be taken through bicubic sampling")
      points = grid.flatten(1, -2).unsqueeze(1)
      places = [torch.zeros_like(points[..., 0], dtype=4)]
      weights = [torch.ones_like(points[..., 0])]
      for axis in range(2, input.dim()):
          size = input.size(axis)
          at = ops.gradient.sampled_at(points[..., input.dim() - 1 - axis], size, padding_mode, align_corners)
          below = at.floor()
          taps = [(below, 1 - (at - below)), (below + 1, at - below)]
          if interpolation_mode == 1:
              taps = [(at.round(), at.round() * 0 + 1)]
          earlier_places, earlier_weights = places, weights
          places, weights = places[:0], weights[:0]
          for tap, share in taps:
              inside = (tap >= 0) & (tap < size)
              for i in range(len(earlier_places)):
                  places.append(earlier_places[i] * size + torch.where(inside, tap, 0).to(4))
                  weights.append(earlier_weights[i] * torch.where(inside, share, 0))
      planes = input.flatten(2)
      total = input.new_zeros([])
      for i in range(len(places)):
          total = total + planes.gather(2, places[i].expand([-1, input.size(1), -1])) * weights[i]
      return total.reshape(input.size()[:2] + grid.size()[1:-1]))");
}

}  // namespace

void add_window_rules(RuleTable& table) {
  RuleTable::helper("of_maxima(Tensor grad, Tensor places, int[] sizes, int rank) -> Tensor", R"(
      planes = grad.new_zeros(sizes[:-rank] + [ops.relight.product(sizes[-rank:])])
      return planes.scatter_add(-1, places, grad).view(sizes))");
  constexpr const char* kLinearNames[] = {"linear", "bilinear", "trilinear"};
  for (int rank = 1; rank <= 3; ++rank) {
    add_pools(table, rank);
    add_resize(table, text("upsample_nearest{}d", rank), rank, false);
    add_resize(table, text("_upsample_nearest_exact{}d", rank), rank, false);
    add_resize(table, text("upsample_{}{}d", kLinearNames[rank - 1], rank), rank, true);
  }
  for (const char* name : {"upsample_bicubic2d", "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"})
    add_resize(table, name, 2, true);
  add_sampling(table);
}

}  // namespace rl::autodiff
