// The error and gamma functions and their relatives. ONNX has only Erf, and ONNX Runtime that only for
// float32, so these are spelled out in float64.
#include <cmath>
#include <numbers>

#include "export/onnx/families/families.h"

namespace rl::onnx {
namespace {

constexpr double kPi = std::numbers::pi;
constexpr double kRootTwo = std::numbers::sqrt2;
constexpr double kHalfRootPi = 0.5 / std::numbers::inv_sqrtpi;

// Hunter and Regan (1972) apply the midpoint rule to erfc's integral, and add a term for its pole. With this
// step the error is below float64's precision, and so are the weights after this many points.
constexpr double kErfcStep = 0.5;
constexpr int64_t kErfcPoints = 13;
// Stirling's series is as precise from this argument on.
constexpr int64_t kStirlingFrom = 12;

// The sum of `term` over 0, 1, ..., count - 1.
Term summed(const Term& x, int64_t count, FunctionRef<Term(const Term& x, const Term& k)> term) {
  return sum(term(with_trailing_axes(x, 1), cast(iota(count), DType::Float64)), {x.rank()}, false);
}

// The highest coefficient comes first.
Term polynomial(const Term& x, std::initializer_list<double> coefficients) {
  Term total;
  for (const double coefficient : coefficients) total = total ? total * x + coefficient : coefficient;
  return total;
}

Term erfc_midpoints(const Term& x) {
  return summed(x, kErfcPoints, [](const Term& each, const Term& k) {
    const Term square = (k + 0.5) * (k + 0.5) * (kErfcStep * kErfcStep);
    return exp(-square) * (2 * kErfcStep / kPi) / (each + square / each);
  });
}

Term erfc_pole(const Term& x, const Term& factor) {
  return where(x < kPi / kErfcStep, 2 * factor / (1 + exp(x * (2 * kPi / kErfcStep))), 0);
}

Term erfc(const Term& x) { return exp(-x * x) * erfc_midpoints(x) + erfc_pole(x, cast(1, x.dtype())); }
Term scaled_erfc(const Term& x) { return erfc_midpoints(x) + erfc_pole(x, exp(x * x)); }

// For `q` up to 1. The logarithm of erfc is concave, so Newton's method approaches the root from above.
Term inverse_erfc(const Term& q) {
  constexpr int64_t kSteps = 6;
  const Term logarithm = log(q);
  const Term root = repeat(kSteps, {sqrt(-logarithm)}, [&](const Term&, const Terms& now) {
    const Term scaled = scaled_erfc(now[0]);
    return Terms{now[0] + (log(scaled) - now[0] * now[0] - logarithm) * scaled * kHalfRootPi};
  })[0];
  return where(q == 0, HUGE_VAL, root);
}

Term inverse_erf(const Term& y) {
  const Term x = inverse_erfc(1 - abs(y));
  // One more step restores the digits that the subtraction took from a small argument.
  const Term magnitude = where(x < 1, x - (erf(x) - abs(y)) * exp(x * x) * kHalfRootPi, x);
  return where(y == 0, y, where(y < 0, -magnitude, magnitude));
}

Term normal_quantile(const Term& p) {
  return inverse_erfc(2 * minimum(p, 1 - p)) * where(p < 0.5, -kRootTwo, kRootTwo);
}

Term log_normal_distribution(const Term& x) {
  const Term t = x / kRootTwo;
  return where(x < -1, log(scaled_erfc(-t) / 2) - t * t, log1p(-erfc(t) / 2));
}

// Both gamma functions reflect an argument that is negative, and then shift it to where the series holds.
Term reflected(const Term& x) { return where(x < 0, 1 - x, x); }
Term reflection_angle(const Term& x) { return (x - apply("Round", {x})) * kPi; }

Term log_gamma(const Term& x) {
  const Term z = reflected(x) + kStirlingFrom;
  const Term series =
      polynomial(1 / (z * z), {-691.0 / 360360, 1.0 / 1188, -1.0 / 1680, 1.0 / 1260, -1.0 / 360, 1.0 / 12}) /
      z;
  const Term shift =
      summed(reflected(x), kStirlingFrom, [](const Term& each, const Term& k) { return log(each + k); });
  const Term positive = (z - 0.5) * log(z) - z + std::log(2 * kPi) / 2 + series - shift;
  const Term negative = log(kPi / abs(apply("Sin", {reflection_angle(x)}))) - positive;
  return where(is_infinite(x), HUGE_VAL, where((x == 1) | (x == 2), 0, where(x < 0, negative, positive)));
}

Term digamma(const Term& x) {
  const Term z = reflected(x) + kStirlingFrom;
  const Term series =
      polynomial(1 / (z * z), {-691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12, 0});
  const Term shift =
      summed(reflected(x), kStirlingFrom, [](const Term& each, const Term& k) { return 1 / (each + k); });
  const Term positive = log(z) - 0.5 / z - series - shift;
  const Term angle = reflection_angle(x);
  const Term negative = positive - kPi * apply("Cos", {angle}) / apply("Sin", {angle});
  return where(x < 0, where(angle == 0, std::nan(""), negative), where(x == 0, -1 / x, positive));
}

Term entropy(const Term& x) { return where(x < 0, -HUGE_VAL, where(x == 0, 0, -x * log(x))); }

template <Term (*kFunction)(const Term&)>
Results in_float64(const Call& call) {
  return kFunction(cast(call.term(0), DType::Float64));
}

}  // namespace

Term erf(const Term& x) {
  if (x.dtype() == DType::Float32) return apply("Erf", {x});
  return apply("Tanh", {x * (kPi / kErfcStep)}) - exp(-x * x) * erfc_midpoints(x);
}

void add_special_functions(Lowerings& table) {
  table.add("erf special_erf", [](const Call& c) -> Results { return erf(c.operand(0)); });
  table.add("erfc special_erfc", in_float64<erfc>);
  table.add("special_erfcx", in_float64<scaled_erfc>);
  table.add("erfinv special_erfinv", in_float64<inverse_erf>);
  table.add("special_ndtri", in_float64<normal_quantile>);
  table.add("special_log_ndtr", in_float64<log_normal_distribution>);
  table.add("lgamma special_gammaln", in_float64<log_gamma>);
  table.add("digamma special_digamma special_psi", in_float64<digamma>);
  table.add("special_entr", in_float64<entropy>);
}

}  // namespace rl::onnx
