#include "kernels/special_math.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

namespace rl::kernels {
namespace {

using std::numbers::pi;
using std::numbers::sqrt2;

// The Bernoulli numbers B(2), B(4), ...
constexpr double kBernoulli[] = {1. / 6,  -1. / 30,     1. / 42, -1. / 30,
                                 5. / 66, -691. / 2730, 7. / 6,  -3617. / 510};
// From here on, that many terms of an asymptotic series give every digit.
constexpr double kAsymptotic = 12;

bool is_whole(double x) { return x == std::floor(x); }

// Euler and Maclaurin's formula, for s > 1 and q > 0.
double zeta_by_summation(double s, double q) {
  double sum = 0;
  for (int k = 0; k < kAsymptotic; ++k) sum += std::pow(q + k, -s);
  const double end = q + kAsymptotic;
  const double last = std::pow(end, -s);
  sum += std::pow(end, 1 - s) / (s - 1) + last / 2;
  if (last == 0) return sum;
  double factor = last * s / end / 2;
  double order = 2;
  for (const double bernoulli : kBernoulli) {
    sum += bernoulli * factor;
    factor *= (s + order - 1) * (s + order) / (end * end * (order + 1) * (order + 2));
    order += 2;
  }
  return sum;
}

// These two need a few times sqrt(a) rounds, and leave out the factor x^a exp(-x) / gamma(a).
constexpr double kLargestShape = 1e6;
constexpr int kMostRounds = 20000;

double lower_gamma_series(double a, double x) {
  double term = 1 / a;
  double sum = term;
  for (int k = 1; k < kMostRounds && term > sum * DBL_EPSILON; ++k) {
    term *= x / (a + k);
    sum += term;
  }
  return sum;
}

// Legendre's continued fraction, by Lentz's method.
double upper_gamma_fraction(double a, double x) {
  double numerators = HUGE_VAL;
  double denominators = 1 / (x + 1 - a);
  double value = denominators;
  for (int k = 1; k < kMostRounds; ++k) {
    const double base = x + 1 - a + 2 * k;
    numerators = base + k * (a - k) / numerators;
    denominators = 1 / (base + k * (a - k) * denominators);
    value *= numerators * denominators;
    if (std::abs(numerators * denominators - 1) <= DBL_EPSILON) break;
  }
  return value;
}

// The first two terms of Temme's uniform expansion.
double incomplete_gamma_of_large(double a, double x, bool is_upper) {
  const double excess = (x - a) / a;
  const double eta = std::copysign(std::sqrt(2 * (excess - std::log1p(excess))), excess);
  const double slope = std::abs(eta) < 1e-3 ? eta / 12 - 1. / 3 : 1 / excess - 1 / eta;
  const double sign = is_upper ? 1 : -1;
  return std::erfc(sign * eta * std::sqrt(a / 2)) / 2 +
         sign * slope * std::exp(-a * eta * eta / 2) / std::sqrt(2 * pi * a);
}

}  // namespace

double digamma(double x) {
  if (x == 0) return std::copysign(HUGE_VAL, -x);
  if (x < 0 && is_whole(x)) return NAN;
  double sum = 0;
  if (x < 0) {
    sum = -pi / std::tan(pi * (x - std::round(x)));
    x = 1 - x;
  }
  while (x < kAsymptotic) sum -= 1 / x++;
  double power = 1;
  double order = 0;
  for (const double bernoulli : kBernoulli) {
    power /= x * x;
    order += 2;
    sum -= bernoulli * power / order;
  }
  return sum + std::log(x) - 0.5 / x;
}

double hurwitz_zeta(double s, double q) {
  if (s == 1) return HUGE_VAL;
  if (s < 1) return NAN;
  if (!(q <= 0)) return zeta_by_summation(s, q);
  if (is_whole(q)) return HUGE_VAL;
  if (!is_whole(s)) return NAN;
  // The terms with a negative base are the difference of two more such sums.
  const double fraction = q - std::floor(q);
  return zeta_by_summation(s, fraction) +
         std::pow(-1, s) * (zeta_by_summation(s, 1 - fraction) - zeta_by_summation(s, 1 - q));
}

double incomplete_gamma(double a, double x, bool is_upper) {
  if (a < 0 || x < 0 || (a == 0 && !(x > 0)) || (std::isinf(a) && std::isinf(x))) return NAN;
  if (a == 0 || std::isinf(x)) return is_upper ? 0 : 1;
  if (x == 0 || std::isinf(a)) return is_upper ? 1 : 0;
  if (std::isnan(a + x)) return NAN;
  if (a > kLargestShape) return incomplete_gamma_of_large(a, x, is_upper);
  const bool computes_upper = x > a + 1;
  const double factor = std::exp(a * std::log(x) - x - std::lgamma(a));
  const double value = factor * (computes_upper ? upper_gamma_fraction(a, x) : lower_gamma_series(a, x));
  return computes_upper == is_upper ? value : 1 - value;
}

double scaled_erfc(double x) {
  if (!(x > kAsymptotic)) return std::exp(x * x) * std::erfc(x);
  double sum = 1;
  for (int k = 12; k > 0; --k) sum = 1 - sum * (k - 0.5) / (x * x);
  return sum * std::numbers::inv_sqrtpi / x;
}

double log_normal_cdf(double x) {
  return x < -1 ? std::log(scaled_erfc(-x / sqrt2) / 2) - x * x / 2 : std::log1p(-std::erfc(x / sqrt2) / 2);
}

// Newton's method on the logarithm, which is concave, from a start below the root.
double normal_quantile(double p) {
  if (p == 0.5) return 0;
  const double target = std::log(std::min(p, 1 - p));
  double x = -std::sqrt(-2 * target);
  for (int round = 0; round < 7 && std::isfinite(x); ++round) {
    x -= (log_normal_cdf(x) - target) * std::sqrt(pi / 2) * scaled_erfc(-x / sqrt2);
  }
  return p < 0.5 ? x : -x;
}

double scaled_bessel_i(int order, double x) {
  const double size = std::abs(x);
  const bool is_small = size < 20;
  double term = is_small ? std::exp(-size) * (order ? size / 2 : 1) : 1 / std::sqrt(2 * pi * size);
  double sum = term;
  for (int k = 1; k < 40 && std::abs(term) > sum * DBL_EPSILON; ++k) {
    term *=
        is_small ? x * x / (4 * k * (k + order)) : ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * size);
    sum += term;
  }
  return order ? std::copysign(sum, x) : sum;
}

// The trapezoid rule on exp(-x (cosh t - 1)) cosh(order t), whose error falls exponentially with the step.
double scaled_bessel_k(int order, double x) {
  if (!(x > 0)) return x == 0 ? HUGE_VAL : NAN;
  if (std::isinf(x)) return 0;
  const double step = std::min(0.2, 0.4 / std::sqrt(x));
  double sum = 0.5;
  for (int k = 1;; ++k) {
    const double half = std::sinh(k * step / 2);
    const double exponent = x * half * half * 2;
    if (exponent > 45) return sum * step;
    sum += std::exp(-exponent) * (1 + order * half * half * 2);
  }
}

}  // namespace rl::kernels
