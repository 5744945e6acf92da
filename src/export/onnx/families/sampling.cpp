// Resizing, and the other operators that sample images.
#include <algorithm>
#include <array>
#include <cmath>

#include "export/onnx/families/families.h"

namespace rl::onnx {
namespace {

Term cubic_weight(const Term& distance, double a) {
  const Term near = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  const Term far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
  return where(distance <= 1, near, where(distance < 2, far, 0));
}

// Resize serves where its samples lie where PyTorch's do. A fractional scale, and the rounding that picks a
// nearest element, need PyTorch's own arithmetic.
class Resizing {
 public:
  explicit Resizing(const Call& call) : call_(call), x_(call.operand(0)) {
    const auto is_named = [&](const char* part) { return call.op->name.find(part) != std::string::npos; };
    is_nearest_ = is_named("nearest");
    is_exact_ = is_named("exact");
    is_cubic_ = is_named("cubic");
    antialiases_ = is_named("_aa");
    aligns_corners_ = !is_nearest_ && call.flag(2);
    const size_t scales = is_nearest_ ? 2 : 3;
    for (int64_t i = 0; i < x_.rank() - 2; ++i) {
      const bool is_listed = call.op->overload == "vec";
      const Term scale = !is_listed         ? call.term(scales + i)
                         : call.has(scales) ? call.terms(scales)[i]
                                            : Term();
      scales_.push_back(scale && scale.real().value_or(1) > 0 ? cast(scale, DType::Float64) : Term());
      outputs_.push_back(output_size(i));
    }
  }

  Term result() const {
    if (const Term native = native_form()) return native;
    Term x = x_;
    for (int64_t i = x_.rank() - 3; i >= 0; --i)
      x = is_nearest_ ? nearest(x, i) : antialiases_ ? filtered(x, i) : interpolated(x, i);
    return x;
  }

 private:
  Term input_size(int64_t i) const { return size(x_, i + 2); }

  Term output_size(int64_t i) const {
    if (const int64_t known = call_.result.sizes[i + 2]; known != kUnknown) return cast(known, DType::Int64);
    if (call_.has(1)) return call_.terms(1)[i];
    return cast(cast(input_size(i), DType::Float64) * scales_[i], DType::Int64);
  }

  // How many outputs each input has, if that is a whole number that the scale agrees with. Otherwise zero.
  int64_t whole_factor(int64_t i) const {
    const double scale = scales_[i] ? scales_[i].real().value_or(0) : 0;
    if (!call_.has(1)) return scale == std::floor(scale) ? static_cast<int64_t>(scale) : 0;
    const int64_t factor = (outputs_[i] / input_size(i)).integer().value_or(0);
    const bool divides = (input_size(i) * factor == outputs_[i]).integer() == 1;
    return divides && (!scales_[i] || scale == static_cast<double>(factor)) ? factor : 0;
  }

  Term native_form() const {
    // Up to this factor, float32's reciprocal is never too small.
    constexpr int64_t kMostExactFactor = 8;
    if (x_.dtype() != DType::Float32 || antialiases_ || x_.rank() == 3) return {};
    for (int64_t i = 0; i < x_.rank() - 2; ++i) {
      const int64_t factor = whole_factor(i);
      if (is_nearest_ ? factor < 1 || factor > kMostExactFactor : scales_[i] && !aligns_corners_ && !factor)
        return {};
    }
    Terms wanted = sizes(x_, 0, 2);
    wanted.insert(wanted.end(), outputs_.begin(), outputs_.end());
    const char* placement = aligns_corners_ ? "align_corners" : is_nearest_ ? "asymmetric" : "half_pixel";
    return node("Resize", {x_, {}, {}, vector_of(wanted)}, x_.rank(),
                {{"mode", is_nearest_ ? "nearest"
                          : is_cubic_ ? "cubic"
                                      : "linear"},
                 {"coordinate_transformation_mode", placement},
                 {"nearest_mode", "floor"}});
  }

  DType real_dtype() const { return x_.dtype() == DType::Float64 ? DType::Float64 : DType::Float32; }
  Term real(const Term& number) const { return cast(number, real_dtype()); }

  // Inputs for each output. PyTorch ignores the scale of some axes that keep or double their size.
  Term step(int64_t i) const {
    const Term input = input_size(i);
    const Term& output = outputs_[i];
    if (aligns_corners_) return where(output > 1, real(input - 1) / real(maximum(output - 1, 1)), 0);
    const Term ratio = real(input) / real(output);
    if (!scales_[i]) return ratio;
    const Term given = real(1 / scales_[i]);
    if (!is_nearest_) return is_cubic_ && !antialiases_ ? given : where(input == output, ratio, given);
    if (is_exact_ || x_.rank() != 4) return given;
    constexpr int64_t kMostSmallSides = 128;
    const Term is_small = outputs_[0] + outputs_[1] <= kMostSmallSides;
    return where(is_small & ((output == input) | (output == input * 2)), ratio, given);
  }

  Term inside(const Term& places, int64_t i) const {
    return clamp(cast(places, DType::Int64), 0, input_size(i) - 1);
  }

  Term nearest(const Term& x, int64_t i) const {
    const Term centres = real(iota(outputs_[i])) + (is_exact_ ? 0.5 : 0.0);
    return gather(x, i + 2, inside(cast(centres * step(i), DType::Float32), i));
  }

  Term interpolated(const Term& x, int64_t i) const {
    const Term numbers = real(iota(outputs_[i]));
    const Term exact = aligns_corners_ ? numbers * step(i) : (numbers + 0.5) * step(i) - 0.5;
    const Term positions = is_cubic_ ? exact : maximum(exact, 0);
    Term total;
    for (int tap = is_cubic_ ? -1 : 0; tap < (is_cubic_ ? 3 : 2); ++tap) {
      const Term places = floor(positions) + tap;
      const Term distances = abs(places - positions);
      const Term weights = is_cubic_ ? cubic_weight(distances, -0.75) : 1 - distances;
      const Term part = gather(x, i + 2, inside(places, i)) * with_trailing_axes(weights, x.rank() - 3 - i);
      total = total ? total + part : part;
    }
    return total;
  }

  // The filter is widened when the image shrinks, so that every input counts.
  Term filtered(const Term& x, int64_t i) const {
    const Term centres = (real(iota(outputs_[i])) + 0.5) * step(i);
    const Term distances = abs(real(iota(input_size(i), 1)) + 0.5 - centres) / maximum(step(i), 1);
    const Term weights = is_cubic_ ? cubic_weight(distances, -0.5) : maximum(1 - distances, 0);
    const Term totals = sum(weights, {0}, true);
    const int64_t last = x.rank() - 1;
    return move_axis(matmul(move_axis(x, i + 2, last), weights / where(totals == 0, 1, totals)), last, i + 2);
  }

  const Call& call_;
  Term x_;
  Terms scales_;  // absent where none is given
  Terms outputs_;
  bool is_nearest_;
  bool is_exact_;
  bool is_cubic_;
  bool antialiases_;
  bool aligns_corners_;
};

Results sample_grid(const Call& call) {
  const Term x = call.operand(0);
  const bool is_old = call.opset < 20;
  if (is_old && (x.rank() != 4 || x.dtype() != DType::Float32))
    fail("sampling volumes or float64 needs opset 20 or later, not {}", call.opset);
  const std::array modes = {is_old ? "bilinear" : "linear", "nearest", is_old ? "bicubic" : "cubic"};
  constexpr std::array kPaddings = {"zeros", "border", "reflection"};
  return node("GridSample", {x, call.operand(1)}, x.rank(),
              {{"mode", modes.at(call.integer(2))},
               {"padding_mode", kPaddings.at(call.integer(3))},
               {"align_corners", call.integer(4)}});
}

Results align_regions(const Call& call) {
  const Term regions = call.operand(1);
  return node("RoiAlign",
              {call.operand(0), slice(regions, 1, 1, 5), cast(gather(regions, 1, 0), DType::Int64)}, 4,
              {{"spatial_scale", call.real(2)},
               {"output_height", call.integer(3)},
               {"output_width", call.integer(4)},
               {"sampling_ratio", std::max<int64_t>(call.integer(5), 0)},
               {"coordinate_transformation_mode", call.flag(6) ? "half_pixel" : "output_half_pixel"}});
}

// The boxes come best first.
Results suppress(const Call& call) {
  const Term boxes = cast(call.term(0), DType::Float32);
  const Term count = size(boxes, 0);
  const Term scores = unsqueeze(cast(count - iota(count), DType::Float32), {0, 1});
  const Term threshold = cast(call.term(1), DType::Float32);
  const Term kept =
      node("NonMaxSuppression",
           {unsqueeze(boxes, {0}), scores, vector_of(Sizes{INT32_MAX}), unsqueeze(threshold, {0})},
           {DType::Int64, {kUnknown, 3}});
  return gather(kept, 1, 2);
}

}  // namespace

void add_sampling(Lowerings& table) {
  table.add(
      "upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d "
      "_upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d "
      "upsample_trilinear3d upsample_bicubic2d _upsample_bilinear2d_aa _upsample_bicubic2d_aa",
      [](const Call& c) -> Results { return Resizing(c).result(); });
  table.add("grid_sampler grid_sampler_2d grid_sampler_3d", sample_grid);
  table.add("torchvision::roi_align", align_regions);
  table.add("relight::suppress", suppress);
}

}  // namespace rl::onnx
