// Mathematical functions of one tensor.
#include <cmath>
#include <numbers>

#include "ops/elementwise.h"

namespace rl::ops {
namespace {

using LanePicker = MaybeLanes (*)(Args);

template <class F>
constexpr Elementwise real_function(F function, LanePicker lanes = nullptr) {
  return {.real = function, .lanes = lanes, .floats_integers = true};
}

template <class F>
constexpr Elementwise analytic(F function, LanePicker lanes = nullptr) {
  return {.real = function, .complex = function, .lanes = lanes, .floats_integers = true};
}

template <class F>
constexpr Elementwise rounding(F function, LanePicker lanes = nullptr) {
  return {.real = function, .integer = [](int64_t x) { return x; }, .lanes = lanes, .check = refuse_bool};
}

// Newton's method on log(erfc(y)), which is concave and so converges from any start.
double inverse_erf(double x) {
  const double magnitude = std::abs(x);
  if (!(magnitude < 1)) return magnitude == 1 ? x * HUGE_VAL : std::nan("");
  const double target = std::log1p(-magnitude);
  double y = std::min(std::sqrt(-target), -target);
  for (int round = 0; round < 7; ++round) {
    const double tail = std::erfc(y);
    const double log_tail = y < 0.5 ? std::log1p(-std::erf(y)) : std::log(tail);
    y += (log_tail - target) * tail * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi);
  }
  return std::copysign(y, x);
}

// std::abs guards against overflow at ten times the cost, and spectrograms call this on every bin.
double modulus(Complex128 x) {
  const double square = x.real() * x.real() + x.imag() * x.imag();
  return std::isnormal(square) ? std::sqrt(square) : std::abs(x);
}

constexpr auto kNegated = [](auto x) { return -x; };
constexpr auto kMagnitude = [](auto x) { return std::abs(x); };
constexpr auto kSignum = [](auto x) { return static_cast<decltype(x)>((x > 0) - (x < 0)); };

constexpr Elementwise kNeg{
    .real = kNegated,
    .integer = [](int64_t x) { return wrapping_neg(x); },
    .complex = kNegated,
    .lanes = [](Args) -> MaybeLanes { return LaneForm{{LaneCode::Affine, -1, -0.0f}}; },
    .check = refuse_bool,
};
constexpr Elementwise kAbs{
    .real = kMagnitude,
    .integer = [](int64_t x) { return x < 0 ? wrapping_neg(x) : x; },
    .complex = [](Complex128 x) { return modulus(x); },
    .lanes = lanes_of<LaneCode::Abs>,
};
constexpr Elementwise kSign{
    .real = kSignum,
    .integer = kSignum,
    .complex = [](Complex128 x) { return x == 0.0 ? x : x / std::abs(x); },
};
constexpr Elementwise kAngle{
    .real = [](double x) { return std::isnan(x) ? x : (x < 0) * std::numbers::pi; },
    .complex = [](Complex128 x) { return std::arg(x); },
    .floats_integers = true,
};

constexpr auto kReciprocal = analytic([](auto x) { return 1.0 / x; },
                                      [](Args) -> MaybeLanes { return LaneForm{{LaneCode::Reciprocal, 1}}; });
constexpr auto kSqrt = analytic([](auto x) { return std::sqrt(x); }, lanes_of<LaneCode::Sqrt>);
constexpr auto kRsqrt = analytic([](auto x) { return 1.0 / std::sqrt(x); }, lanes_of<LaneCode::Rsqrt>);
constexpr auto kExp = analytic([](auto x) { return std::exp(x); }, lanes_of<LaneCode::Exp>);
constexpr auto kExp2 = real_function([](double x) { return std::exp2(x); });
constexpr auto kExpm1 = real_function([](double x) { return std::expm1(x); }, lanes_of<LaneCode::Expm1>);
constexpr auto kLog = analytic([](auto x) { return std::log(x); }, lanes_of<LaneCode::Log>);
constexpr auto kLog2 = real_function([](double x) { return std::log2(x); });
constexpr auto kLog10 = analytic([](auto x) { return std::log10(x); });
constexpr auto kLog1p = real_function([](double x) { return std::log1p(x); }, lanes_of<LaneCode::Log1p>);

constexpr auto kSin = analytic([](auto x) { return std::sin(x); }, lanes_of<LaneCode::Sin>);
constexpr auto kCos = analytic([](auto x) { return std::cos(x); }, lanes_of<LaneCode::Cos>);
constexpr auto kTan = analytic([](auto x) { return std::tan(x); });
constexpr auto kAsin = analytic([](auto x) { return std::asin(x); });
constexpr auto kAcos = analytic([](auto x) { return std::acos(x); });
constexpr auto kAtan = analytic([](auto x) { return std::atan(x); });
constexpr auto kSinh = analytic([](auto x) { return std::sinh(x); });
constexpr auto kCosh = analytic([](auto x) { return std::cosh(x); });
constexpr auto kTanh = analytic([](auto x) { return std::tanh(x); }, lanes_of<LaneCode::Tanh>);
constexpr auto kAsinh = analytic([](auto x) { return std::asinh(x); });
constexpr auto kAcosh = analytic([](auto x) { return std::acosh(x); });
constexpr auto kAtanh = analytic([](auto x) { return std::atanh(x); });

constexpr auto kSigmoid =
    analytic([](auto x) { return 1.0 / (1.0 + std::exp(-x)); }, lanes_of<LaneCode::Sigmoid>);
constexpr auto kErf = real_function([](double x) { return std::erf(x); }, lanes_of<LaneCode::Erf>);
constexpr auto kErfc = real_function([](double x) { return std::erfc(x); });
constexpr auto kErfInv = real_function([](double x) { return inverse_erf(x); });
constexpr auto kLogGamma = real_function([](double x) { return std::lgamma(x); });

constexpr auto kFloor = rounding([](double x) { return std::floor(x); }, lanes_of<LaneCode::Floor>);
constexpr auto kCeil = rounding([](double x) { return std::ceil(x); }, lanes_of<LaneCode::Ceil>);
constexpr auto kTrunc = rounding([](double x) { return std::trunc(x); }, lanes_of<LaneCode::Trunc>);
constexpr auto kRound = rounding([](double x) { return std::nearbyint(x); }, lanes_of<LaneCode::Round>);

void declare_exponentials(Table& table) {
  declare_unary(table, "reciprocal", kReciprocal).in_place();
  declare_unary(table, "sqrt", kSqrt).in_place();
  declare_unary(table, "rsqrt", kRsqrt).in_place();
  table.composite("aten::square(Tensor self) -> Tensor", "return torch.pow(self, 2)").in_place();
  declare_unary(table, "exp", kExp).in_place();
  declare_unary(table, "exp2", kExp2).in_place().alias("aten::special_exp2");
  declare_unary(table, "expm1", kExpm1).in_place().alias("aten::special_expm1");
  declare_unary(table, "log", kLog).in_place();
  declare_unary(table, "log2", kLog2).in_place();
  declare_unary(table, "log10", kLog10).in_place();
  declare_unary(table, "log1p", kLog1p).in_place().alias("aten::special_log1p");
}

void declare_trigonometry(Table& table) {
  declare_unary(table, "sin", kSin).in_place();
  declare_unary(table, "cos", kCos).in_place();
  declare_unary(table, "tan", kTan).in_place();
  declare_unary(table, "asin", kAsin).in_place().alias("aten::arcsin");
  declare_unary(table, "acos", kAcos).in_place().alias("aten::arccos");
  declare_unary(table, "atan", kAtan).in_place().alias("aten::arctan");
  declare_unary(table, "sinh", kSinh).in_place();
  declare_unary(table, "cosh", kCosh).in_place();
  declare_unary(table, "tanh", kTanh).in_place();
  declare_unary(table, "asinh", kAsinh).in_place().alias("aten::arcsinh");
  declare_unary(table, "acosh", kAcosh).in_place().alias("aten::arccosh");
  declare_unary(table, "atanh", kAtanh).in_place().alias("aten::arctanh");
  declare_unary(table, "angle", kAngle);
  table.composite("aten::deg2rad(Tensor self) -> Tensor", "return self * 0.017453292519943295").in_place();
  table.composite("aten::rad2deg(Tensor self) -> Tensor", "return self * 57.29577951308232").in_place();
  table
      .composite("aten::sinc(Tensor self) -> Tensor", R"(
      angle = self.masked_fill(self == 0, 1) * 3.141592653589793
      return torch.where(self == 0, 1.0, torch.sin(angle) / angle))")
      .alias("aten::special_sinc");
}

void declare_sigmoids_and_gamma(Table& table) {
  declare_unary(table, "sigmoid", kSigmoid).in_place().alias("aten::special_expit");
  declare_unary(table, "erf", kErf).in_place().alias("aten::special_erf");
  declare_unary(table, "erfc", kErfc).in_place().alias("aten::special_erfc");
  declare_unary(table, "erfinv", kErfInv).in_place().alias("aten::special_erfinv");
  declare_unary(table, "lgamma", kLogGamma).in_place().alias("aten::special_gammaln");
  table.composite("aten::special_ndtr(Tensor self) -> Tensor",
                  "return torch.erfc(self * -0.7071067811865476) * 0.5");
  table
      .composite("aten::logit(Tensor self, float? eps=None) -> Tensor", R"(
      p = self * 1.0
      if eps is not None:
          if eps >= 0.0:
              p = torch.where(p < eps, eps, p.clamp_max(1.0 - eps))
      return torch.log(p / torch.rsub(p, 1)))")
      .in_place()
      .alias("aten::special_logit");
}

void declare_rounding(Table& table) {
  declare_unary(table, "floor", kFloor).in_place();
  declare_unary(table, "ceil", kCeil).in_place();
  declare_unary(table, "trunc", kTrunc).in_place().alias("aten::fix");
  declare_unary(table, "round", kRound).in_place();
  table
      .composite("aten::round.decimals(Tensor self, *, int decimals) -> Tensor", R"(
      if decimals == 0:
          return torch.round(self)
      if not self.is_floating_point():
          raise RuntimeError("only floating-point tensors can be rounded to decimals")
      if decimals < 0:
          step = 10.0 ** float(-decimals)
          return torch.round(self / step) * step
      scale = 10.0 ** float(decimals)
      return torch.round(self * scale) / scale)")
      .in_place();
  table.composite("aten::frac(Tensor self) -> Tensor", "return self - torch.trunc(self)").in_place();
}

}  // namespace

void declare_unary_math(Table& table) {
  declare_unary(table, "neg", kNeg).in_place().alias("aten::negative");
  declare_unary(table, "abs", kAbs).in_place().alias("aten::absolute");
  declare_unary(table, "sign", kSign).in_place();
  declare_unary(table, "sgn", kSign).in_place();
  declare_exponentials(table);
  declare_trigonometry(table);
  declare_sigmoids_and_gamma(table);
  declare_rounding(table);
}

}  // namespace rl::ops
