#include "export/onnx/arithmetic.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "ops/scalar_loop.h"
#include "ops/scalars.h"

namespace rl::onnx {
namespace {

// A larger constant is not widened in the file, but by the runtime when it loads.
constexpr int64_t kMostWidenedElements = 1024;

Term scalar(int64_t number, DType dtype) { return Term(ops::number_as_tensor(number, dtype)); }

Sizes broadcast(const Sizes& a, const Sizes& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Sizes sizes = a;
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = sizes[a.size() - b.size() + i];
    if (size == 1 || (size == kUnknown && b[i] != 1)) size = b[i];
  }
  return sizes;
}

DType common_dtype(const Term& a, const Term& b) {
  if (a.data().is_literal == b.data().is_literal) {
    RL_ASSERT(a.data().is_literal || a.dtype() == b.dtype());
    return promote(a.dtype(), b.dtype());
  }
  const Term& typed = a.data().is_literal ? b : a;
  RL_ASSERT(is_floating(typed.dtype()) || is_integral((a.data().is_literal ? a : b).dtype()));
  return typed.dtype();
}

bool is_comparison(std::string_view type) {
  return type == "Equal" || type.starts_with("Less") || type.starts_with("Greater");
}

std::optional<int64_t> folded(std::string_view type, int64_t a, int64_t b) {
  if (type == "Add") return ops::wrapping_add(a, b);
  if (type == "Sub") return ops::wrapping_add(a, ops::wrapping_neg(b));
  if (type == "Mul") return ops::wrapping_mul(a, b);
  if (type == "Div" && b > 0) return a / b;
  if (type == "Mod" && b > 0) return a % b + (a % b < 0 ? b : 0);
  if (type == "Max" || type == "Or") return std::max(a, b);
  if (type == "Min" || type == "And") return std::min(a, b);
  if (type == "Equal") return a == b;
  if (type == "Less") return a < b;
  if (type == "LessOrEqual") return a <= b;
  if (type == "Greater") return a > b;
  if (type == "GreaterOrEqual") return a >= b;
  return {};
}

// Whether `operand`, on the right, leaves the other one as it is.
bool is_neutral(std::string_view type, const Term& operand) {
  if (type == "Mul" || type == "Div" || type == "And") return operand.real() == 1;
  return (type == "Add" || type == "Sub" || type == "Or") && operand.integer() == 0;
}

// Where a truncated remainder has another sign than the divisor.
Term needs_flooring(const Term& remainder, const Term& b) {
  if (b.real() > 0) return remainder < 0;
  return (remainder != 0) & binary("Xor", remainder < 0, b < 0);
}

}  // namespace

DType working_dtype(DType dtype) {
  if (is_integral(dtype)) return dtype == DType::Int64 ? dtype : DType::Int32;
  return ops::arithmetic_dtype(ops::real_dtype(dtype));
}

Term cast(const Term& x, DType dtype) {
  if (x.dtype() == dtype && !x.data().is_literal) return x;
  const Tensor& constant = x.constant();
  if (constant &&
      (constant.numel() <= kMostWidenedElements || element_size(dtype) <= element_size(x.dtype())))
    return Term(converted(constant, dtype), x.data().name);
  return node("Cast", {x}, {dtype, x.sizes()}, {{"to", type_code(dtype)}});
}

Term widened(const Term& x) { return cast(x, working_dtype(x.dtype())); }

Term binary(std::string_view type, const Term& a, const Term& b) {
  const DType dtype = common_dtype(a, b);
  const DType result = is_comparison(type) ? DType::Bool : dtype;
  const Term x = cast(a, dtype);
  const Term y = cast(b, dtype);
  if (x.integer() && y.integer()) {
    if (const auto number = folded(type, *x.integer(), *y.integer())) return scalar(*number, result);
  }
  if (is_neutral(type, y)) return x;
  if (type != "Sub" && type != "Div" && is_neutral(type, x)) return y;
  return node(type, {x, y}, {result, broadcast(x.sizes(), y.sizes())});
}

Term operator+(const Term& a, const Term& b) { return binary("Add", a, b); }
Term operator-(const Term& a, const Term& b) { return binary("Sub", a, b); }
Term operator*(const Term& a, const Term& b) { return binary("Mul", a, b); }
Term operator-(const Term& x) { return x.integer() ? 0 - x : apply("Neg", {x}); }
Term operator==(const Term& a, const Term& b) { return binary("Equal", a, b); }
Term operator!=(const Term& a, const Term& b) { return ~binary("Equal", a, b); }
Term operator<(const Term& a, const Term& b) { return binary("Less", a, b); }
Term operator>(const Term& a, const Term& b) { return binary("Greater", a, b); }
Term operator<=(const Term& a, const Term& b) { return binary("LessOrEqual", a, b); }
Term operator>=(const Term& a, const Term& b) { return binary("GreaterOrEqual", a, b); }
Term operator&(const Term& a, const Term& b) { return binary("And", a, b); }
Term operator|(const Term& a, const Term& b) { return binary("Or", a, b); }
Term operator~(const Term& x) { return x.integer() ? scalar(!*x.integer(), DType::Bool) : apply("Not", {x}); }

Term operator/(const Term& a, const Term& b) {
  // ONNX Runtime rewrites 1 / b * c as c / b, even for integers.
  const Tensor& known = a.constant();
  const bool is_one = known && known.numel() == 1 && ops::only_element(known).to_float() == 1;
  if (is_one && is_integral(common_dtype(a, b)) && !b.integer()) return -binary("Div", a, -b);
  return binary("Div", a, b);
}

Term truncated_remainder(const Term& a, const Term& b) {
  const DType dtype = common_dtype(a, b);
  // Some runtimes' fmod takes integers through float64.
  if (is_integral(dtype)) return a - a / b * b;
  return node("Mod", {cast(a, dtype), cast(b, dtype)}, {dtype, broadcast(a.sizes(), b.sizes())},
              {{"fmod", 1}});
}

Term floor_remainder(const Term& a, const Term& b) {
  if (is_integral(common_dtype(a, b))) return binary("Mod", a, b);
  const Term remainder = truncated_remainder(a, b);
  return where(needs_flooring(remainder, b), remainder + b, remainder);
}

Term floor_divide(const Term& a, const Term& b) {
  const DType dtype = common_dtype(a, b);
  const Term remainder = truncated_remainder(a, b);
  const Term excess = cast(needs_flooring(remainder, b), dtype);
  if (is_integral(dtype)) return b.integer() == 1 ? a : a / b - excess;
  // floor(a / b) would be wrong where the quotient rounds up to a whole number.
  return where(b == 0, a / b, apply("Round", {(a - remainder) / b - excess}));
}

Term maximum(const Term& a, const Term& b) { return binary("Max", a, b); }
Term minimum(const Term& a, const Term& b) { return binary("Min", a, b); }
Term clamp(const Term& x, const Term& low, const Term& high) { return minimum(maximum(x, low), high); }

Term where(const Term& condition, const Term& a, const Term& b) {
  const DType dtype = common_dtype(a, b);
  const Sizes sizes = broadcast(condition.sizes(), broadcast(a.sizes(), b.sizes()));
  if (const auto known = condition.integer(); known && (*known ? b : a).rank() == 0)
    return cast(*known ? a : b, dtype);
  const DType working = working_dtype(dtype);
  return cast(node("Where", {condition, cast(a, working), cast(b, working)}, {working, sizes}), dtype);
}

Term abs(const Term& x) { return apply("Abs", {x}); }
Term floor(const Term& x) { return is_integral(x.dtype()) ? x : apply("Floor", {x}); }
Term ceil(const Term& x) { return is_integral(x.dtype()) ? x : apply("Ceil", {x}); }
Term trunc(const Term& x) { return is_integral(x.dtype()) ? x : where(x < 0, ceil(x), floor(x)); }
Term sqrt(const Term& x) { return apply("Sqrt", {x}); }
Term exp(const Term& x) { return apply("Exp", {x}); }
Term log(const Term& x) { return apply("Log", {x}); }

// False for every element of an integer tensor.
static Term never(const Term& x) { return x != x; }  // NOLINT(misc-redundant-expression)

Term is_nan(const Term& x) {
  return is_integral(x.dtype()) ? never(x) : node("IsNaN", {widened(x)}, {DType::Bool, x.sizes()});
}

Term is_infinite(const Term& x) {
  return is_integral(x.dtype()) ? never(x) : node("IsInf", {widened(x)}, {DType::Bool, x.sizes()});
}

}  // namespace rl::onnx
