// Mathematical functions and activations. ONNX Runtime has many of them for float32 only, so for float64
// they are spelled out.
#include <cmath>
#include <numbers>

#include "export/onnx/families/families.h"

namespace rl::onnx {
namespace {

using std::numbers::pi;

bool is_single(const Term& x) { return x.dtype() == DType::Float32; }

Term sin(const Term& x) { return apply("Sin", {x}); }
Term cos(const Term& x) { return apply("Cos", {x}); }
Term tanh(const Term& x) { return apply("Tanh", {x}); }
Term sigmoid(const Term& x) { return apply("Sigmoid", {x}); }
Term sign(const Term& x) { return cast(x > 0, x.dtype()) - cast(x < 0, x.dtype()); }
Term copysign(const Term& x, const Term& y) { return abs(x) * (1 - 2 * cast(has_sign_bit(y), x.dtype())); }
Term same(const Term& x) { return x; }

Term expm1(const Term& x) {
  const Term half = tanh(x * 0.5);
  return where(abs(x) < 1, 2 * half / (1 - half), exp(x) - 1);
}

// One step of Newton's method doubles the digits of the float32 result.
Term atan(const Term& x) {
  constexpr double kAsGoodAsInfinite = 1e100;
  if (is_single(x)) return apply("Atan", {x});
  const Term rough = cast(apply("Atan", {cast(x, DType::Float32)}), x.dtype());
  const Term finite = clamp(x, -kAsGoodAsInfinite, kAsGoodAsInfinite);
  return rough + (finite * cos(rough) - sin(rough)) / (cos(rough) + finite * sin(rough));
}

Term cosine_of_arcsine(const Term& x) { return sqrt((1 - x) * (1 + x)); }
Term asin(const Term& x) { return is_single(x) ? apply("Asin", {x}) : atan2(x, cosine_of_arcsine(x)); }
Term acos(const Term& x) { return is_single(x) ? apply("Acos", {x}) : atan2(cosine_of_arcsine(x), x); }
Term tan(const Term& x) { return is_single(x) ? apply("Tan", {x}) : sin(x) / cos(x); }
Term sinh(const Term& x) { return is_single(x) ? apply("Sinh", {x}) : (expm1(x) - expm1(-x)) * 0.5; }
Term cosh(const Term& x) { return is_single(x) ? apply("Cosh", {x}) : (exp(x) + exp(-x)) * 0.5; }
Term atanh(const Term& x) { return is_single(x) ? apply("Atanh", {x}) : (log1p(x) - log1p(-x)) * 0.5; }
Term acosh(const Term& x) { return is_single(x) ? apply("Acosh", {x}) : log(x + sqrt(x - 1) * sqrt(x + 1)); }

Term asinh(const Term& x) {
  if (is_single(x)) return apply("Asinh", {x});
  const Term root = hypot(x, cast(1, x.dtype()));
  return where(abs(x) < 1, atanh(x / root), copysign(log(abs(x) + root), x));
}

Term softplus(const Term& x) { return is_single(x) ? apply("Softplus", {x}) : log1p(exp(x)); }

Term hard_sigmoid(const Term& x) {
  return is_single(x) ? apply("HardSigmoid", {x}, {{"alpha", 1.0 / 6}, {"beta", 0.5}})
                      : clamp(x + 3, 0, 6) / 6;
}

Term relu(const Term& x) { return is_floating(x.dtype()) ? apply("Relu", {x}) : maximum(x, 0); }

Results leaky_relu(const Call& call) {
  const Term x = call.operand(0);
  const Term slope = call.operand(1);
  if (is_single(x) && slope.real()) return apply("LeakyRelu", {x}, {{"alpha", *slope.real()}});
  if (is_single(x) && slope.rank() > 0) return apply("PRelu", {x, slope});
  return where(x > 0, x, x * slope);
}

Results elu(const Call& call) {
  const Term x = call.operand(0);
  const Term alpha = call.operand(1);
  const bool is_plain = is_single(x) && alpha.real() && call.operand(3).real() == 1;
  const Term unit = is_plain ? apply("Elu", {x}, {{"alpha", *alpha.real()}})
                             : where(x > 0, x, alpha * expm1(x * call.operand(3)));
  return unit * call.operand(2);
}

Results thresholded_softplus(const Call& call) {
  const Term x = call.operand(0);
  const Term beta = call.operand(1);
  // Above this, softplus is its argument to float32's precision.
  constexpr double kLinearFrom = 17;
  const Term smooth = softplus(x * beta) / beta;
  if (is_single(x) && call.operand(2).real() >= kLinearFrom) return smooth;
  return where(x * beta > call.operand(2), x, smooth);
}

Results gelu(const Call& call) {
  using std::numbers::sqrt2;
  const Term x = call.operand(0);
  if (is_single(x) && call.opset >= 20) return apply("Gelu", {x}, {{"approximate", call.string(1)}});
  if (call.string(1) == "none") return x * (erf(x / sqrt2) + 1) * 0.5;
  return x * 0.5 * (1 + tanh((x + 0.044715 * x * x * x) * (sqrt2 * std::numbers::inv_sqrtpi)));
}

Results logarithm(const Call& call) {
  return call.has(1) ? log(call.operand(0)) / log(call.operand(1)) : log(call.operand(0));
}

Results round(const Call& call) {
  if (call.size() > 1) fail("ONNX rounds only to whole numbers");
  const Term x = widened(call.term(0));
  return is_integral(x.dtype()) ? x : apply("Round", {x});
}

Results add_exponentials(const Call& call) {
  const Term x = call.operand(0);
  const Term y = call.operand(1);
  return where(is_infinite(x) & (x == y), x, maximum(x, y) + log1p(exp(-abs(x - y))));
}

Term times_logarithm(const Call& call, const Term& logarithm) {
  const Term x = call.operand(0);
  return where((x == 0) & ~is_nan(call.operand(1)), 0, x * logarithm);
}

template <Term (*kFunction)(const Term&)>
Results of_operand(const Call& call) {
  return kFunction(call.operand(0));
}

// For an operator whose result may be of a lower kind than its argument.
template <Term (*kFunction)(const Term&)>
Results of_argument(const Call& call) {
  return kFunction(widened(call.term(0)));
}

void add_powers(Lowerings& table) {
  table.add("sqrt", of_operand<sqrt>);
  table.add("rsqrt", [](const Call& c) -> Results { return 1 / sqrt(c.operand(0)); });
  table.add("reciprocal", [](const Call& c) -> Results { return 1 / c.operand(0); });
  table.add("exp", of_operand<exp>);
  table.add("exp2 special_exp2", [](const Call& c) -> Results { return binary("Pow", 2, c.operand(0)); });
  table.add("expm1 special_expm1", of_operand<expm1>);
  table.add("log", logarithm);
  table.add("log2", [](const Call& c) -> Results {
    // In float64, so that a power of two gives a whole number.
    return log(cast(c.term(0), DType::Float64)) / std::numbers::ln2;
  });
  table.add("log10", [](const Call& c) -> Results {
    return log(cast(c.term(0), DType::Float64)) / std::numbers::ln10;
  });
  table.add("log1p special_log1p", of_operand<log1p>);
  table.add("logaddexp", add_exponentials);
  table.add("xlogy special_xlogy",
            [](const Call& c) -> Results { return times_logarithm(c, log(c.operand(1))); });
  table.add("special_xlog1py",
            [](const Call& c) -> Results { return times_logarithm(c, log1p(c.operand(1))); });
  table.add("hypot", [](const Call& c) -> Results { return hypot(c.operand(0), c.operand(1)); });
}

void add_trigonometry(Lowerings& table) {
  table.add("sin", of_operand<sin>);
  table.add("cos", of_operand<cos>);
  table.add("tan", of_operand<tan>);
  table.add("asin arcsin", of_operand<asin>);
  table.add("acos arccos", of_operand<acos>);
  table.add("atan arctan", of_operand<atan>);
  table.add("atan2 arctan2", [](const Call& c) -> Results { return atan2(c.operand(0), c.operand(1)); });
  table.add("sinh", of_operand<sinh>);
  table.add("cosh", of_operand<cosh>);
  table.add("tanh", of_operand<tanh>);
  table.add("asinh arcsinh", of_operand<asinh>);
  table.add("acosh arccosh", of_operand<acosh>);
  table.add("atanh arctanh", of_operand<atanh>);
  table.add("radians", [](const Call& c) -> Results { return c.operand(0) * (pi / 180); });
  table.add("degrees", [](const Call& c) -> Results { return c.operand(0) * (180 / pi); });
  table.add("angle", [](const Call& c) -> Results {
    const Term x = c.operand(0);
    return where(is_nan(x), x, cast(x < 0, x.dtype()) * pi);
  });
}

void add_rounding(Lowerings& table) {
  table.add("abs absolute fabs", of_operand<abs>);
  table.add("sign sgn", of_operand<sign>);
  table.add("copysign", [](const Call& c) -> Results { return copysign(c.operand(0), c.operand(1)); });
  table.add("conj_physical", of_operand<same>);
  table.add("floor", of_argument<floor>);
  table.add("ceil", of_argument<ceil>);
  table.add("trunc fix", of_argument<trunc>);
  table.add("round", round);
  table.add("relight::single", [](const Call& c) -> Results { return cast(c.term(0), DType::Float32); });
}

void add_activations(Lowerings& table) {
  table.add("relu", of_operand<relu>);
  table.add("leaky_relu _prelu_kernel", leaky_relu);
  table.add("elu", elu);
  table.add("gelu", gelu);
  table.add("softplus", thresholded_softplus);
  table.add("sigmoid special_expit", of_operand<sigmoid>);
  table.add("silu", [](const Call& c) -> Results { return c.operand(0) * sigmoid(c.operand(0)); });
  table.add("mish", [](const Call& c) -> Results { return c.operand(0) * tanh(softplus(c.operand(0))); });
  table.add("hardsigmoid", of_operand<hard_sigmoid>);
  table.add("hardswish", [](const Call& c) -> Results { return c.operand(0) * hard_sigmoid(c.operand(0)); });
}

}  // namespace

Term has_sign_bit(const Term& x) { return is_integral(x.dtype()) ? x < 0 : (x < 0) | (1 / x < 0); }

// The quotient makes up for what the sum rounded away.
Term log1p(const Term& x) {
  const Term sum = x + 1;
  return where((sum == 1) | (sum == HUGE_VAL), x, log(sum) * (x / (sum - 1)));
}

Term hypot(const Term& x, const Term& y) {
  const Term longer = maximum(abs(x), abs(y));
  const Term ratio = minimum(abs(x), abs(y)) / longer;
  return where(is_infinite(x) | is_infinite(y), HUGE_VAL,
               where(longer == 0, 0, longer * sqrt(1 + ratio * ratio)));
}

Term atan2(const Term& y, const Term& x) {
  // Two zeros or two infinities have no quotient.
  const Term slope = where(abs(y) == abs(x), sign(abs(y)), abs(y / x));
  return copysign(where(has_sign_bit(x), pi - atan(slope), atan(slope)), y);
}

void add_functions(Lowerings& table) {
  add_powers(table);
  add_trigonometry(table);
  add_rounding(table);
  add_activations(table);
}

}  // namespace rl::onnx
