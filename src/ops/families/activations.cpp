// The activations of torch.nn.functional that are not plain mathematics or clamps.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/elementwise.h"

namespace rl::ops {
namespace {

double ramp(double x) { return std::clamp(x + 3, 0.0, 6.0) / 6; }

MaybeLanes relu_lanes(Args /*operands*/) {
  return LaneForm{{LaneCode::Clamp, 0, std::numeric_limits<float>::infinity()}};
}

MaybeLanes leaky_lanes(Args operands) {
  if (const auto slope = lane_constant(operands, 1)) return LaneForm{{LaneCode::LeakyRelu, *slope}};
  return lanes_of<LaneCode::Prelu>(operands);
}

MaybeLanes elu_lanes(Args operands) {
  const auto alpha = lane_constant(operands, 1);
  if (!alpha || lane_constant(operands, 2) != 1 || lane_constant(operands, 3) != 1) return {};
  return LaneForm{{LaneCode::Elu, *alpha}};
}

MaybeLanes softplus_lanes(Args operands) {
  const auto beta = lane_constant(operands, 1);
  const auto threshold = lane_constant(operands, 2);
  if (!beta || !threshold) return {};
  return LaneForm{{LaneCode::Softplus, *beta, *threshold}};
}

constexpr auto kPositivePart = [](auto x) { return x < 0 ? 0 : x; };
constexpr auto kUpToSix = [](auto x) { return std::clamp<decltype(x)>(x, 0, 6); };
constexpr auto kAboveThreshold = [](auto x, auto threshold, auto value) {
  return x <= threshold ? value : x;
};

constexpr Elementwise kRelu{.real = kPositivePart, .integer = kPositivePart, .lanes = relu_lanes};
constexpr Elementwise kRelu6{
    .real = kUpToSix,
    .integer = kUpToSix,
    .lanes = [](Args) -> MaybeLanes { return LaneForm{{LaneCode::Clamp, 0, 6}}; },
};
constexpr Elementwise kThreshold{.real = kAboveThreshold, .integer = kAboveThreshold, .promoted = 0b1};
constexpr Elementwise kLeakyRelu{
    .real = [](double x, double slope) { return x > 0 ? x : x * slope; },
    .lanes = leaky_lanes,
    .promoted = 0b1,
};
constexpr Elementwise kElu{
    .real = [](double x, double alpha, double scale,
               double input_scale) { return scale * (x > 0 ? x : alpha * std::expm1(x * input_scale)); },
    .lanes = elu_lanes,
    .promoted = 0b1,
};
constexpr Elementwise kSoftplus{
    .real = [](double x, double beta,
               double threshold) { return x * beta > threshold ? x : std::log1p(std::exp(x * beta)) / beta; },
    .lanes = softplus_lanes,
    .promoted = 0b1,
};
constexpr Elementwise kGelu{
    .real = [](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); },
    .lanes = lanes_of<LaneCode::Gelu>,
};
constexpr Elementwise kGeluTanh{
    .real =
        [](double x) {
          return x / 2 *
                 (1 + std::tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x)));
        },
    .lanes = lanes_of<LaneCode::GeluTanh>,
};
constexpr Elementwise kSilu{
    .real = [](double x) { return x / (1 + std::exp(-x)); },
    .lanes = lanes_of<LaneCode::Silu>,
};
constexpr Elementwise kMish{
    .real = [](double x) { return x * std::tanh(std::log1p(std::exp(x))); },
    .lanes = lanes_of<LaneCode::Mish>,
};
constexpr Elementwise kHardSigmoid{
    .real = [](double x) { return ramp(x); },
    .lanes = lanes_of<LaneCode::HardSigmoid>,
};
constexpr Elementwise kHardSwish{
    .real = [](double x) { return x * ramp(x); },
    .lanes = lanes_of<LaneCode::HardSwish>,
};

const Elementwise& choose_gelu(Args args) {
  const std::string& approximate = args.string(1);
  if (approximate == "tanh") return kGeluTanh;
  if (approximate != "none") fail("approximate must be 'none' or 'tanh', not '{}'", approximate);
  return kGelu;
}

void declare_rectifiers(Table& table) {
  declare_unary(table, "relu", kRelu).in_place();
  declare_unary(table, "relu6", kRelu6).in_place();
  declare_elementwise(table, "aten::threshold(Tensor self, Scalar threshold, Scalar value) -> Tensor",
                      kThreshold)
      .in_place();
  declare_elementwise(table, "aten::leaky_relu(Tensor self, Scalar negative_slope=0.01) -> Tensor",
                      kLeakyRelu)
      .in_place();
  declare_elementwise(table, "aten::_prelu_kernel(Tensor self, Tensor weight) -> Tensor", kLeakyRelu);
  table.composite("aten::prelu(Tensor self, Tensor weight) -> Tensor", R"(
      channels = self.size(1) if self.dim() > 1 else 1
      if weight.numel() != 1 and weight.numel() != channels:
          raise RuntimeError("the weight needs one element, or one for each channel of the input")
      shape = [1] * self.dim()
      if self.dim() > 1:
          shape[1] = weight.numel()
      return torch._prelu_kernel(self, weight.reshape(shape)))");
  table
      .composite(
          "aten::rrelu(Tensor self, Scalar lower=0.125, Scalar upper=0.3333333333333333, bool training=False, Generator? generator=None) -> Tensor",
          R"(
      if training:
          raise RuntimeError("random slopes are not supported; call eval() first")
      return torch.leaky_relu(self, (float(lower) + float(upper)) / 2.0))")
      .in_place();
  table.composite("aten::hardshrink(Tensor self, Scalar lambd=0.5) -> Tensor",
                  "return torch.where(torch.le(self.abs(), lambd), 0, self)");
  table.composite("aten::softshrink(Tensor self, Scalar lambd=0.5) -> Tensor",
                  "return self - torch.where(torch.le(self.abs(), lambd), self, self.sign() * lambd)");
}

void declare_exponential_units(Table& table) {
  declare_elementwise(
      table, "aten::elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1) -> Tensor", kElu)
      .in_place();
  table
      .composite("aten::selu(Tensor self) -> Tensor",
                 "return torch.elu(self, 1.6732632423543772) * 1.0507009873554805")
      .in_place();
  table
      .composite("aten::celu(Tensor self, Scalar alpha=1.) -> Tensor",
                 "return torch.elu(self, alpha, 1, 1.0 / float(alpha))")
      .in_place();
  declare_elementwise(table, "aten::softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor",
                      kSoftplus);
  table.composite("aten::log_sigmoid(Tensor self) -> Tensor", "return torch.softplus(self, -1, 40)");
}

}  // namespace

void declare_activations(Table& table) {
  declare_rectifiers(table);
  declare_exponential_units(table);
  declare_elementwise(table, "aten::gelu(Tensor self, *, str approximate=\"none\") -> Tensor", choose_gelu)
      .in_place();
  declare_unary(table, "silu", kSilu).in_place();
  declare_unary(table, "mish", kMish).in_place();
  declare_unary(table, "hardsigmoid", kHardSigmoid).in_place();
  declare_unary(table, "hardswish", kHardSwish).in_place();
  table.composite("aten::glu(Tensor self, int dim=-1) -> Tensor", R"(
      if self.size(dim) % 2 != 0:
          raise RuntimeError("the dimension to halve must have an even size")
      half = self.size(dim) // 2
      return self.narrow(dim, 0, half) * torch.sigmoid(self.narrow(dim, half, half)))");
}

}  // namespace rl::ops
