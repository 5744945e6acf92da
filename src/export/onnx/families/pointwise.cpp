// Arithmetic, comparisons, logic and selection, on tensors and on plain numbers.
#include <cmath>

#include "export/onnx/families/families.h"

namespace rl::onnx {
namespace {

constexpr int64_t kIntegerBits = 64;

Term scaled(const Call& call, size_t index) {
  return call.has(2) ? call.operand(index) * call.operand(2) : call.operand(index);
}

Results add(const Call& call) {
  if (call[0].kind == Argument::Kind::List || call[0].kind == Argument::Kind::RunTimeList)
    return join_lists(call);
  return call.operand(0) + scaled(call, 1);
}

Results divide(const Call& call) {
  const Term a = call.operand(0);
  const Term b = call.operand(1);
  if (!call.has(2)) return a / b;
  return call.string(2) == "floor" ? floor_divide(a, b) : trunc(a / b);
}

bool is_on_plain_floats(const Call& call) {
  return call[0].kind == Argument::Kind::Number && call[1].kind == Argument::Kind::Number &&
         is_floating(call.result.dtype);
}

// TorchScript's 1.0 // 0.1 is 10, where a tensor's and Python's is 9.
Results floored_quotient(const Call& call) {
  const Term a = call.operand(0);
  const Term b = call.operand(1);
  return is_on_plain_floats(call) ? floor(a / b) : floor_divide(a, b);
}

Results floored_remainder(const Call& call) {
  const Term a = call.operand(0);
  const Term b = call.operand(1);
  return is_on_plain_floats(call) ? truncated_remainder(b + truncated_remainder(a, b), b)
                                  : floor_remainder(a, b);
}

// ONNX's Pow takes integers through float64.
Term integer_power(const Term& base, const Term& exponent) {
  const Term one = expand(cast(1, base.dtype()), sizes(base + exponent));
  if (const auto known = exponent.integer(); known >= 0) {
    Term power = one;
    Term square = base;
    for (int64_t bits = *known; bits; bits >>= 1, square = square * square) {
      if (bits & 1) power = power * square;
    }
    return power;
  }
  const Term power =
      repeat(kIntegerBits - 1, {one, base, abs(exponent)}, [](const Term&, const Terms& state) {
        const Term is_odd = floor_remainder(state[2], 2) == 1;
        return Terms{where(is_odd, state[0] * state[1], state[0]), state[1] * state[1], state[2] / 2};
      })[0];
  return where((exponent < 0) & (abs(base) != 1), 0, power);
}

Results power(const Call& call) {
  const Term base = call.operand(0);
  const Term exponent = call.operand(1);
  if (is_integral(base.dtype())) return integer_power(base, exponent);
  // A root differs from a power at minus infinity, and PyTorch takes the root only for a number.
  if (call[0].kind == Argument::Kind::Tensor && call[1].kind == Argument::Kind::Number) {
    if (exponent.real() == 0.5) return sqrt(base);
    if (exponent.real() == -0.5) return 1 / sqrt(base);
  }
  return binary("Pow", base, exponent);
}

Results common_divisor(const Call& call) {
  // Euclid's algorithm takes no more steps than this on 63 bits.
  constexpr int64_t kMostSteps = 92;
  const Term zero = call.operand(0) * 0 + call.operand(1) * 0;
  const Terms start = {abs(call.operand(0)) + zero, abs(call.operand(1)) + zero};
  return repeat(kMostSteps, start, [](const Term&, const Terms& pair) {
    return Terms{where(pair[1] == 0, pair[0], pair[1]), floor_remainder(pair[0], maximum(pair[1], 1))};
  })[0];
}

Results interpolate(const Call& call) {
  const Term weight = call.operand(2);
  const Term span = call.operand(1) - call.operand(0);
  return where(abs(weight) < 0.5, call.operand(0) + weight * span, call.operand(1) - span * (1 - weight));
}

Term compare(const Call& call, const char* type) {
  const DType common = call.common_dtype(0, 1);
  return binary(type, widened(cast(call.term(0), common)), widened(cast(call.term(1), common)));
}

Term truth(const Call& call, size_t index) { return cast(call.term(index), DType::Bool); }

Term bitwise(const Call& call, const char* type) {
  if (call.result.dtype == DType::Bool) return binary(type, truth(call, 0), truth(call, 1));
  return binary(std::string("Bitwise") + type, call.operand(0), call.operand(1));
}

Term power_of_two(const Term& exponent) {
  Sizes powers;
  for (int64_t bit = 0; bit < kIntegerBits; ++bit) powers.push_back(static_cast<int64_t>(uint64_t{1} << bit));
  return exponent.integer() ? cast(powers[*exponent.integer()], DType::Int64)
                            : gather(vector_of(powers), 0, exponent);
}

// ONNX's BitShift has long been for unsigned integers only. A negative count shifts everything out.
Results shift_left(const Call& call) {
  const Term count = cast(call.operand(1), DType::Int64);
  const Term factor = power_of_two(clamp(count, 0, kIntegerBits - 1));
  return cast(call.operand(0), DType::Int64) * where((count < 0) | (count >= kIntegerBits), 0, factor);
}

Results shift_right(const Call& call) {
  const Term x = cast(call.operand(0), DType::Int64);
  const Term count = cast(call.operand(1), DType::Int64);
  const Term shifted = floor_divide(x, power_of_two(clamp(count, 0, kIntegerBits - 2)));
  const Term loses_all = (count < 0) | (count > kIntegerBits - 2);
  return loses_all.integer() == 0 ? shifted : where(loses_all, where(x < 0, -1, 0), shifted);
}

Term bounded(const Term& x, const Term& low, const Term& high) {
  const auto is_plain = [](const Term& bound) { return bound && bound.real() && !std::isnan(*bound.real()); };
  // Runtimes fuse Clip into a convolution. With a bound left out, it would turn an infinity into a number.
  if (is_plain(low) && is_plain(high)) return apply("Clip", {x, cast(low, x.dtype()), cast(high, x.dtype())});
  const Term raised = low ? maximum(x, low) : x;
  return high ? minimum(raised, high) : raised;
}

Term extreme_number(const Call& call, const char* type) {
  const Term a = call.operand(0);
  const Term b = call.operand(1);
  return where(is_nan(a), b, where(is_nan(b), a, binary(type, a, b)));
}

void add_arithmetic(Lowerings& table) {
  table.add_linear("add", 0b11, add);
  table.add_linear("sub subtract", 0b11,
                   [](const Call& c) -> Results { return c.operand(0) - scaled(c, 1); });
  table.add_linear("rsub", 0b11, [](const Call& c) -> Results { return c.operand(1) - scaled(c, 0); });
  table.add_linear("neg negative", 0b1, [](const Call& c) -> Results { return -c.operand(0); });
  table.add("mul multiply", [](const Call& c) -> Results { return c.operand(0) * c.operand(1); });
  table.add("div divide true_divide __round_to_zero_floordiv", divide);
  table.add("floor_divide floordiv", floored_quotient);
  table.add("remainder", floored_remainder);
  table.add("fmod", [](const Call& c) -> Results { return truncated_remainder(c.operand(0), c.operand(1)); });
  table.add("pow", power);
  table.add("gcd", common_divisor);
  table.add("lerp", interpolate);
  table.add("__derive_index", [](const Call& c) -> Results { return c.term(1) + c.term(0) * c.term(2); });
  table.add("__range_length", [](const Call& c) -> Results {
    return maximum(-floor_divide(c.term(0) - c.term(1), c.term(2)), 0);
  });
}

void add_comparisons(Lowerings& table) {
  table.add("eq", [](const Call& c) -> Results { return compare(c, "Equal"); });
  table.add("ne not_equal", [](const Call& c) -> Results { return ~compare(c, "Equal"); });
  table.add("lt less", [](const Call& c) -> Results { return compare(c, "Less"); });
  table.add("le less_equal", [](const Call& c) -> Results { return compare(c, "LessOrEqual"); });
  table.add("gt greater", [](const Call& c) -> Results { return compare(c, "Greater"); });
  table.add("ge greater_equal", [](const Call& c) -> Results { return compare(c, "GreaterOrEqual"); });
  table.add("isnan", [](const Call& c) -> Results { return is_nan(widened(c.term(0))); });
  table.add("isinf", [](const Call& c) -> Results { return is_infinite(widened(c.term(0))); });
  table.add("isfinite", [](const Call& c) -> Results { return widened(c.term(0)) * 0 == 0; });
  table.add("isreal",
            [](const Call& c) -> Results { return expand(cast(1, DType::Bool), sizes(c.term(0))); });
  table.add("isposinf", [](const Call& c) -> Results { return cast(c.term(0), DType::Float64) == HUGE_VAL; });
  table.add("isneginf",
            [](const Call& c) -> Results { return cast(c.term(0), DType::Float64) == -HUGE_VAL; });
  table.add("signbit", [](const Call& c) -> Results { return has_sign_bit(widened(c.term(0))); });
}

void add_logic(Lowerings& table) {
  table.add("logical_and", [](const Call& c) -> Results { return truth(c, 0) & truth(c, 1); });
  table.add("logical_or", [](const Call& c) -> Results { return truth(c, 0) | truth(c, 1); });
  table.add("logical_xor", [](const Call& c) -> Results { return binary("Xor", truth(c, 0), truth(c, 1)); });
  table.add("logical_not __not__", [](const Call& c) -> Results { return ~truth(c, 0); });
  table.add("bitwise_and __and__", [](const Call& c) -> Results { return bitwise(c, "And"); });
  table.add("bitwise_or __or__", [](const Call& c) -> Results { return bitwise(c, "Or"); });
  table.add("bitwise_xor __xor__", [](const Call& c) -> Results { return bitwise(c, "Xor"); });
  table.add("bitwise_not", [](const Call& c) -> Results {
    return c.result.dtype == DType::Bool ? ~c.term(0) : apply("BitwiseNot", {c.term(0)});
  });
  table.add("bitwise_left_shift __lshift__", shift_left);
  table.add("bitwise_right_shift __rshift__", shift_right);
}

void add_selections(Lowerings& table) {
  table.add("maximum clamp_min",
            [](const Call& c) -> Results { return maximum(c.operand(0), c.operand(1)); });
  table.add("minimum clamp_max",
            [](const Call& c) -> Results { return minimum(c.operand(0), c.operand(1)); });
  table.add("fmax", [](const Call& c) -> Results { return extreme_number(c, "Max"); });
  table.add("fmin", [](const Call& c) -> Results { return extreme_number(c, "Min"); });
  table.add("clamp clip hardtanh",
            [](const Call& c) -> Results { return bounded(c.operand(0), c.operand(1), c.operand(2)); });
  table.add("relu6", [](const Call& c) -> Results { return bounded(c.operand(0), 0, 6); });
  table.add("threshold", [](const Call& c) -> Results {
    return where(c.operand(0) <= c.operand(1), c.operand(2), c.operand(0));
  });
  table.add_linear("where", 0b110, [](const Call& c) -> Results {
    if (c.size() == 1) fail("the places of a condition's elements come from nonzero");
    return where(truth(c, 0), c.converted(1), c.converted(2));
  });
  table.add_linear("masked_fill", 0b101, [](const Call& c) -> Results {
    return where(truth(c, 1), c.converted(2), c.converted(0));
  });
}

}  // namespace

void add_pointwise(Lowerings& table) {
  add_arithmetic(table);
  add_comparisons(table);
  add_logic(table);
  add_selections(table);
}

}  // namespace rl::onnx
