// Elementwise operators whose every result is one of their operands.
#include <cmath>
#include <limits>

#include "ops/elementwise.h"

namespace rl::ops {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// These keep a NaN in either operand.
constexpr auto kLarger = [](auto x, auto y) { return x < y || std::isnan(y) ? y : x; };
constexpr auto kSmaller = [](auto x, auto y) { return y < x || std::isnan(y) ? y : x; };
constexpr auto kClamped = [](auto x, auto low, auto high) { return kSmaller(kLarger(x, low), high); };

MaybeLanes between(std::optional<float> low, std::optional<float> high) {
  if (!low || !high || std::isnan(*low) || std::isnan(*high)) return {};
  return LaneForm{{LaneCode::Clamp, *low, *high}};
}

MaybeLanes clamp_lanes(Args operands) {
  return between(lane_constant(operands, 1), lane_constant(operands, 2));
}

MaybeLanes maximum_lanes(Args operands) {
  const MaybeLanes clamp = between(lane_constant(operands, 1), kInfinity);
  return clamp ? clamp : lanes_of<LaneCode::Maximum>(operands);
}

MaybeLanes minimum_lanes(Args operands) {
  const MaybeLanes clamp = between(-kInfinity, lane_constant(operands, 1));
  return clamp ? clamp : lanes_of<LaneCode::Minimum>(operands);
}

MaybeLanes fill_lanes(Args operands) {
  if (const auto value = lane_constant(operands, 2)) return LaneForm{{LaneCode::Fill, *value}, 0, 1};
  return LaneForm{{LaneCode::Select}, 2, 0, 1};
}

// Old models have uint8 masks.
void check_mask(const TensorSpec& mask) {
  if (mask.dtype != DType::Bool && mask.dtype != DType::UInt8)
    fail("the mask must be bool, not {}", mask.dtype);
}

void check_fill(Args operands, DType common) {
  check_mask(operands.spec(1));
  check_numbers_fit(operands, common);
  if (operands.is_tensor(2) && operands.spec(2).rank() > 0) {
    fail("the value must be a 0-d tensor, not one of shape {}", operands.spec(2).sizes);
  }
}

constexpr Elementwise kMaximum{
    .real = kLarger,
    .integer = kLarger,
    .lanes = maximum_lanes,
    .check = check_numbers_fit,
};
constexpr Elementwise kMinimum{
    .real = kSmaller,
    .integer = kSmaller,
    .lanes = minimum_lanes,
    .check = check_numbers_fit,
};
constexpr Elementwise kFmax{.real = [](double x, double y) { return std::fmax(x, y); }, .integer = kLarger};
constexpr Elementwise kFmin{.real = [](double x, double y) { return std::fmin(x, y); }, .integer = kSmaller};
constexpr Elementwise kClamp{
    .real = kClamped,
    .integer = kClamped,
    .lanes = clamp_lanes,
    .check = check_numbers_fit,
};
constexpr Elementwise kHardTanh{
    .real = kClamped,
    .integer = kClamped,
    .lanes = clamp_lanes,
    .promoted = 0b1,
    .check = check_numbers_fit,
};

constexpr auto kChosen = [](auto condition, auto x, auto y) { return condition != decltype(x)(0) ? x : y; };
constexpr auto kFilled = [](auto x, auto mask, auto value) { return kChosen(mask, value, x); };

constexpr Elementwise kWhere{
    .real = kChosen,
    .integer = kChosen,
    .complex = kChosen,
    .lanes = [](Args) -> MaybeLanes { return LaneForm{{LaneCode::Select}, 1, 2, 0}; },
    .promoted = 0b110,
    .check = [](Args operands, DType) { check_mask(operands.spec(0)); },
};
constexpr Elementwise kWhereNonzero{.real = kChosen, .lanes = kWhere.lanes};
constexpr Elementwise kMaskedFill{
    .real = kFilled,
    .integer = kFilled,
    .complex = kFilled,
    .lanes = fill_lanes,
    .promoted = 0b1,
    .is_contiguous = true,
    .check = check_fill,
};

const Elementwise& choose_clamp(Args args) {
  if (args.has(1)) return args.has(2) ? kClamp : kMaximum;
  if (!args.has(2)) fail("min and max cannot both be None");
  return kMinimum;
}

void declare_bounds(Table& table) {
  declare_binary(table, "maximum", kMaximum);
  declare_binary(table, "minimum", kMinimum);
  declare_binary(table, "max.other", kMaximum);
  declare_binary(table, "min.other", kMinimum);
  declare_binary(table, "fmax", kFmax);
  declare_binary(table, "fmin", kFmin);
  for (const char* schema :
       {"aten::clamp(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor",
        "aten::clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor",
        "aten::clip(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor",
        "aten::clip.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor"}) {
    declare_elementwise(table, schema, choose_clamp).in_place();
  }
  declare_elementwise(table, "aten::clamp_min(Tensor self, Scalar min) -> Tensor", kMaximum).in_place();
  declare_elementwise(table, "aten::clamp_min.Tensor(Tensor self, Tensor min) -> Tensor", kMaximum)
      .in_place();
  declare_elementwise(table, "aten::clamp_max(Tensor self, Scalar max) -> Tensor", kMinimum).in_place();
  declare_elementwise(table, "aten::clamp_max.Tensor(Tensor self, Tensor max) -> Tensor", kMinimum)
      .in_place();
  declare_elementwise(table, "aten::hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1) -> Tensor",
                      kHardTanh)
      .in_place();
}

Value largest_finite(Args args) {
  switch (args.spec(0).dtype) {
    case DType::Float16: return 65504.0;
    case DType::BFloat16: return 0x1.fep127;
    case DType::Float32: return double{std::numeric_limits<float>::max()};
    default: return std::numeric_limits<double>::max();
  }
}

}  // namespace

void declare_selection(Table& table) {
  declare_bounds(table);
  for (const char* schema : {"aten::where.self(Tensor condition, Tensor self, Tensor other) -> Tensor",
                             "aten::where.ScalarOther(Tensor condition, Tensor self, Scalar other) -> Tensor",
                             "aten::where.ScalarSelf(Tensor condition, Scalar self, Tensor other) -> Tensor",
                             "aten::where.Scalar(Tensor condition, Scalar self, Scalar other) -> Tensor"}) {
    declare_elementwise(table, schema, kWhere);
  }
  declare_elementwise(table, "relight::where_nonzero(Tensor test, Tensor self, Tensor other) -> Tensor",
                      kWhereNonzero);
  declare_elementwise(table, "aten::masked_fill.Scalar(Tensor self, Tensor mask, Scalar value) -> Tensor",
                      kMaskedFill)
      .in_place();
  declare_elementwise(table, "aten::masked_fill.Tensor(Tensor self, Tensor mask, Tensor value) -> Tensor",
                      kMaskedFill)
      .in_place();
  table.composite("aten::heaviside(Tensor self, Tensor values) -> Tensor",
                  "return torch.where(self == 0, values, (self > 0).to(self.dtype))");
  table.function("relight::largest_finite(Tensor like) -> float", largest_finite).symbolic();
  table
      .composite(
          "aten::nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor",
          R"(
      if not (self.is_floating_point() or self.is_complex()):
          return self.clone()
      largest = ops.relight.largest_finite(self)
      result = torch.where(self.isnan(), 0.0 if nan is None else nan, self)
      result = torch.where(self.isposinf(), largest if posinf is None else posinf, result)
      return torch.where(self.isneginf(), -largest if neginf is None else neginf, result))")
      .in_place();
}

}  // namespace rl::ops
