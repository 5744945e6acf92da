// Elementwise arithmetic on two or more operands.
#include <cmath>
#include <numeric>

#include "ops/elementwise.h"
#include "ops/rules.h"

namespace rl::ops {
namespace {

// Adding a negative zero changes nothing, not even the sign of a zero.
LaneForm times(float factor, size_t operand) { return {{LaneCode::Affine, factor, -0.0f}, operand}; }

// operands[x] + sign * alpha * operands[y]
template <size_t kX, size_t kY, int kSign>
MaybeLanes sum_lanes(Args operands) {
  const auto given_alpha = lane_constant(operands, 2);
  if (!given_alpha) return {};
  const float alpha = kSign * *given_alpha;
  if (const auto y = lane_constant(operands, kY)) return LaneForm{{LaneCode::Affine, 1, alpha * *y}, kX};
  if (const auto x = lane_constant(operands, kX)) return LaneForm{{LaneCode::Affine, alpha, *x}, kY};
  if (std::abs(alpha) == 1) return LaneForm{{alpha > 0 ? LaneCode::Add : LaneCode::Sub}, kX, kY};
  return LaneForm{{LaneCode::AddScaled, alpha}, kX, kY};
}

MaybeLanes product_lanes(Args operands) {
  if (const auto y = lane_constant(operands, 1)) return times(*y, 0);
  if (const auto x = lane_constant(operands, 0)) return times(*x, 1);
  return lanes_of<LaneCode::Mul>(operands);
}

MaybeLanes quotient_lanes(Args operands) {
  if (const auto y = lane_constant(operands, 1)) {
    int exponent = 0;
    const bool inverts_exactly = std::abs(std::frexp(*y, &exponent)) == 0.5f && std::isnormal(1 / *y);
    return inverts_exactly ? times(1 / *y, 0) : LaneForm{{LaneCode::DivideBy, *y}};
  }
  if (const auto x = lane_constant(operands, 0)) return LaneForm{{LaneCode::Reciprocal, *x}, 1};
  return lanes_of<LaneCode::Div>(operands);
}

MaybeLanes power_lanes(Args operands) {
  const auto exponent = lane_constant(operands, 1);
  if (exponent == 1) return LaneForm{{LaneCode::Identity}};
  if (exponent == 2) return LaneForm{{LaneCode::Square}};
  if (exponent == 3) return LaneForm{{LaneCode::Cube}};
  if (exponent == -1) return LaneForm{{LaneCode::Reciprocal, 1}};
  // A root differs from a power at minus infinity, and PyTorch takes the root only for a number.
  if (operands.is_tensor(1)) return {};
  if (exponent == 0.5f) return LaneForm{{LaneCode::Sqrt}};
  if (exponent == -0.5f) return LaneForm{{LaneCode::Rsqrt}};
  return {};
}

void check_alpha(Args operands, DType common) {
  const Value::Kind alpha = operands.kind(2);
  if ((alpha == Value::Kind::Float && is_integral(common)) ||
      (alpha == Value::Kind::Complex && !is_complex(common))) {
    fail("alpha cannot be a {} for {} tensors", alpha, common);
  }
}

void check_difference(Args operands, DType common) {
  refuse_bool(operands, common);
  check_alpha(operands, common);
}

void check_exponent(Args operands, DType common) {
  if (is_integral(common) && operands.kind(1) == Value::Kind::Int && operands.dim(1) < 0) {
    fail("integers cannot be raised to a negative power, here {}", operands.dim(1));
  }
}

int64_t divisor(int64_t y) {
  if (y == 0) fail("ZeroDivisionError: integer division by zero");
  return y;
}

// Dividing the lowest integer by -1 traps.
int64_t truncated_quotient(int64_t x, int64_t y) { return y == -1 ? wrapping_neg(x) : x / divisor(y); }
int64_t truncated_remainder(int64_t x, int64_t y) { return y == -1 ? 0 : x % divisor(y); }

template <class T>
bool needs_flooring(T remainder, T y) {
  return remainder != 0 && (remainder < 0) != (y < 0);
}

// As Python's //, which agrees with the remainder where floor(x / y) would round the wrong way.
double floored_quotient(double x, double y) {
  if (y == 0) return x / y;
  const double remainder = std::fmod(x, y);
  const double quotient = (x - remainder) / y - (needs_flooring(remainder, y) ? 1 : 0);
  return quotient == 0 ? std::copysign(0.0, x / y) : std::nearbyint(quotient);
}

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  int64_t power = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits; bits >>= 1, base = wrapping_mul(base, base)) {
    if (bits & 1) power = wrapping_mul(power, base);
  }
  return power;
}

// A polynomial's terms take a few multiplications, which are ten times as quick.
double real_power(double base, double exponent) {
  constexpr double kHighest = 12;
  if (!(exponent >= 1 && exponent <= kHighest) || exponent != static_cast<int>(exponent))
    return std::pow(base, exponent);
  double power = base;
  for (int left = static_cast<int>(exponent) - 1; left > 0; --left) power *= base;
  return power;
}

int64_t common_divisor(int64_t x, int64_t y) {
  const auto magnitude = [](int64_t n) { return static_cast<uint64_t>(n < 0 ? wrapping_neg(n) : n); };
  return static_cast<int64_t>(std::gcd(magnitude(x), magnitude(y)));
}

constexpr auto kScaledSum = [](auto x, auto y, auto alpha) { return x + alpha * y; };
constexpr auto kScaledDifference = [](auto x, auto y, auto alpha) { return x - alpha * y; };
constexpr auto kReversedDifference = [](auto x, auto y, auto alpha) { return y - alpha * x; };
constexpr auto kProduct = [](auto x, auto y) { return x * y; };
constexpr auto kQuotient = [](auto x, auto y) { return x / y; };

constexpr Elementwise kAdd{
    .real = kScaledSum,
    .integer = [](int64_t x, int64_t y, int64_t alpha) { return wrapping_add(x, wrapping_mul(alpha, y)); },
    .complex = kScaledSum,
    .lanes = sum_lanes<0, 1, 1>,
    .promoted = 0b11,
    .check = check_alpha,
};
constexpr Elementwise kSub{
    .real = kScaledDifference,
    .integer = [](auto x, auto y,
                  auto alpha) { return wrapping_add(x, wrapping_neg(wrapping_mul(alpha, y))); },
    .complex = kScaledDifference,
    .lanes = sum_lanes<0, 1, -1>,
    .promoted = 0b11,
    .check = check_difference,
};
constexpr Elementwise kReversedSub{
    .real = kReversedDifference,
    .integer = [](auto x, auto y,
                  auto alpha) { return wrapping_add(y, wrapping_neg(wrapping_mul(alpha, x))); },
    .complex = kReversedDifference,
    .lanes = sum_lanes<1, 0, -1>,
    .promoted = 0b11,
    .check = check_difference,
};
constexpr Elementwise kMul{
    .real = kProduct,
    .integer = [](int64_t x, int64_t y) { return wrapping_mul(x, y); },
    .complex = kProduct,
    .lanes = product_lanes,
};
constexpr Elementwise kDiv{
    .real = kQuotient,
    .complex = kQuotient,
    .lanes = quotient_lanes,
    .floats_integers = true,
};
constexpr Elementwise kTruncDivide{
    .real = [](double x, double y) { return std::trunc(x / y); },
    .integer = [](int64_t x, int64_t y) { return truncated_quotient(x, y); },
};
// A quotient just short of a whole number rounds up to it before it is truncated.
constexpr Elementwise kTruncDivideFloat32{
    .real = [](double x, double y) -> double { return std::trunc(static_cast<float>(x / y)); },
};
constexpr Elementwise kFloorDivide{
    .real = [](double x, double y) { return floored_quotient(x, y); },
    .integer = [](auto x,
                  auto y) { return truncated_quotient(x, y) - needs_flooring(truncated_remainder(x, y), y); },
};
constexpr Elementwise kFmod{
    .real = [](double x, double y) { return std::fmod(x, y); },
    .integer = [](int64_t x, int64_t y) { return truncated_remainder(x, y); },
};

template <class T>
T floored_remainder(T remainder, T y) {
  return needs_flooring(remainder, y) ? remainder + y : remainder;
}

constexpr Elementwise kRemainder{
    .real = [](double x, double y) { return floored_remainder(std::fmod(x, y), y); },
    .integer = [](int64_t x, int64_t y) { return floored_remainder(truncated_remainder(x, y), y); },
};
constexpr Elementwise kPow{
    .real = [](double x, double y) { return real_power(x, y); },
    .integer = [](int64_t x, int64_t y) { return integer_power(x, y); },
    .complex = [](Complex128 x, Complex128 y) { return y == 0.0 ? Complex128(1) : std::pow(x, y); },
    .lanes = power_lanes,
    .check = check_exponent,
};
constexpr Elementwise kAtan2{.real = [](double y, double x) { return std::atan2(y, x); },
                             .floats_integers = true};
constexpr Elementwise kHypot{.real = [](double x, double y) { return std::hypot(x, y); }};
constexpr Elementwise kCopySign{
    .real = [](double x, double y) { return std::copysign(x, y); },
    .floats_integers = true,
};
constexpr Elementwise kXLogY{
    .real = [](double x, double y) { return x == 0 && !std::isnan(y) ? 0 : x * std::log(y); },
    .floats_integers = true,
};
constexpr Elementwise kLogAddExp{
    .real =
        [](double x, double y) {
          return std::isinf(x) && x == y ? x : std::max(x, y) + std::log1p(std::exp(-std::abs(x - y)));
        },
};
// Exact at both ends.
constexpr Elementwise kLerp{
    .real =
        [](double start, double end, double weight) {
          return std::abs(weight) < 0.5 ? start + weight * (end - start) : end - (end - start) * (1 - weight);
        },
};
constexpr Elementwise kGcd{.integer = [](int64_t x, int64_t y) { return common_divisor(x, y); }};

const Elementwise& choose_division(Args args) {
  if (!args.has(2)) return kDiv;
  const std::string& mode = args.string(2);
  if (mode == "floor") return kFloorDivide;
  if (mode != "trunc") fail("rounding_mode must be None, 'trunc' or 'floor', not '{}'", mode);
  const Value operands[] = {args[0], args[1]};
  return arithmetic_dtype(result_type(operands)) == DType::Float32 ? kTruncDivideFloat32 : kTruncDivide;
}

void declare_sums(Table& table) {
  declare_elementwise(table, "aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", kAdd)
      .in_place();
  declare_elementwise(table, "aten::add.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", kAdd)
      .in_place();
  for (const char* schema : {"aten::sub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor",
                             "aten::sub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor"}) {
    declare_elementwise(table, schema, kSub).in_place().alias("aten::subtract");
  }
  declare_elementwise(table, "aten::rsub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor",
                      kReversedSub);
  declare_elementwise(table, "aten::rsub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor",
                      kReversedSub);
  declare_elementwise(table, "aten::lerp.Tensor(Tensor self, Tensor end, Tensor weight) -> Tensor", kLerp)
      .in_place();
  declare_elementwise(table, "aten::lerp.Scalar(Tensor self, Tensor end, Scalar weight) -> Tensor", kLerp)
      .in_place();
  table
      .composite("aten::addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor",
                 "return torch.add(self, tensor1 * tensor2, alpha=value)")
      .in_place();
  table
      .composite("aten::addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor",
                 "return torch.add(self, tensor1 / tensor2, alpha=value)")
      .in_place();
}

void declare_quotients(Table& table) {
  declare_tensor_and_scalar(table, "div", kDiv, {"aten::divide", "aten::true_divide"});
  for (const char* schema :
       {"aten::div.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor",
        "aten::div.Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode) -> Tensor"}) {
    declare_elementwise(table, schema, choose_division).in_place().alias("aten::divide");
  }
  declare_binary(table, "floor_divide", kFloorDivide).in_place();
  declare_elementwise(table, "aten::floor_divide.Scalar(Tensor self, Scalar other) -> Tensor", kFloorDivide)
      .in_place();
  declare_tensor_and_scalar(table, "fmod", kFmod);
  declare_tensor_and_scalar(table, "remainder", kRemainder);
  declare_elementwise(table, "aten::remainder.Scalar_Tensor(Scalar self, Tensor other) -> Tensor",
                      kRemainder);
  declare_binary(table, "gcd", kGcd).in_place();
  table.composite("aten::lcm(Tensor self, Tensor other) -> Tensor",
                  "return torch.abs(torch.floor_divide(self, torch.gcd(self, other).clamp_min(1)) * other)");
}

void declare_powers(Table& table) {
  declare_elementwise(table, "aten::pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor", kPow)
      .in_place();
  declare_elementwise(table, "aten::pow.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor", kPow)
      .in_place();
  declare_elementwise(table, "aten::pow.Scalar(Scalar self, Tensor exponent) -> Tensor", kPow);
  declare_binary(table, "logaddexp", kLogAddExp);
  table.composite("aten::logaddexp2(Tensor self, Tensor other) -> Tensor", R"(
      ln2 = 0.6931471805599453
      return torch.logaddexp(self * ln2, other * ln2) / ln2)");
  for (const char* schema : {"aten::xlogy.Tensor(Tensor self, Tensor other) -> Tensor",
                             "aten::xlogy.Scalar_Other(Tensor self, Scalar other) -> Tensor",
                             "aten::xlogy.Scalar_Self(Scalar self, Tensor other) -> Tensor"}) {
    declare_elementwise(table, schema, kXLogY).alias("aten::special_xlogy");
  }
}

}  // namespace

void declare_arithmetic(Table& table) {
  declare_sums(table);
  declare_tensor_and_scalar(table, "mul", kMul, {"aten::multiply"});
  declare_quotients(table);
  declare_powers(table);
  declare_binary(table, "atan2", kAtan2).in_place().alias("aten::arctan2");
  declare_binary(table, "hypot", kHypot).in_place();
  table.composite("aten::positive(Tensor(a) self) -> Tensor(a)", "return self");
  table.composite("relight::widened(Tensor(a) self) -> Tensor(a)",
                  "return self.to(10 if self.is_complex() else 7)");
  table.composite("aten::float_power.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor",
                  "return torch.pow(ops.relight.widened(self), ops.relight.widened(exponent))");
  table.composite("aten::float_power.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor",
                  "return torch.pow(ops.relight.widened(self), exponent)");
  table.composite("aten::float_power.Scalar(Scalar self, Tensor exponent) -> Tensor",
                  "return torch.pow(self, ops.relight.widened(exponent))");
  table.composite("aten::ldexp.Tensor(Tensor self, Tensor other) -> Tensor", R"(
    result = self * torch.pow(2.0, ops.relight.widened(other))
    dtype = torch.result_type(self, other)
    return result.to(6 if torch.can_cast(dtype, 4) else dtype))");
  declare_tensor_and_scalar(table, "copysign", kCopySign);
}

}  // namespace rl::ops
