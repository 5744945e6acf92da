// Comparisons, and logical and bitwise operators on tensors.
#include <cmath>

#include "ops/elementwise.h"

namespace rl::ops {
namespace {

template <class F>
constexpr Elementwise for_all_dtypes(F function) {
  return {.real = function, .integer = function, .complex = function};
}

template <class F>
constexpr Elementwise for_real_dtypes(F function) {
  return {.real = function, .integer = function};
}

template <class T>
bool truth(T x) {
  return x != T(0);
}

constexpr Elementwise kEqual = for_all_dtypes([](auto x, auto y) { return x == y; });
constexpr Elementwise kNotEqual = for_all_dtypes([](auto x, auto y) { return x != y; });
constexpr Elementwise kLess = for_real_dtypes([](auto x, auto y) { return x < y; });
constexpr Elementwise kLessEqual = for_real_dtypes([](auto x, auto y) { return x <= y; });
constexpr Elementwise kGreater = for_real_dtypes([](auto x, auto y) { return x > y; });
constexpr Elementwise kGreaterEqual = for_real_dtypes([](auto x, auto y) { return x >= y; });

constexpr Elementwise kLogicalAnd = for_all_dtypes([](auto x, auto y) { return truth(x) && truth(y); });
constexpr Elementwise kLogicalOr = for_all_dtypes([](auto x, auto y) { return truth(x) || truth(y); });
constexpr Elementwise kLogicalXor = for_all_dtypes([](auto x, auto y) { return truth(x) != truth(y); });
constexpr Elementwise kLogicalNot = for_all_dtypes([](auto x) { return !truth(x); });

constexpr Elementwise kIsNaN =
    for_all_dtypes([](auto x) { return std::isnan(std::real(x)) || std::isnan(std::imag(x)); });
constexpr Elementwise kIsInf =
    for_all_dtypes([](auto x) { return std::isinf(std::real(x)) || std::isinf(std::imag(x)); });
constexpr Elementwise kIsFinite =
    for_all_dtypes([](auto x) { return std::isfinite(std::real(x)) && std::isfinite(std::imag(x)); });
constexpr Elementwise kIsPositiveInf = for_real_dtypes([](auto x) { return std::isinf(x) && x > 0; });
constexpr Elementwise kIsNegativeInf = for_real_dtypes([](auto x) { return std::isinf(x) && x < 0; });
constexpr Elementwise kIsReal = for_all_dtypes([](auto x) { return std::imag(x) == 0; });
constexpr Elementwise kSignBit = for_real_dtypes([](auto x) { return std::signbit(x); });

constexpr Elementwise kAnd{.integer = [](int64_t x, int64_t y) { return x & y; }};
constexpr Elementwise kOr{.integer = [](int64_t x, int64_t y) { return x | y; }};
constexpr Elementwise kXor{.integer = [](int64_t x, int64_t y) { return x ^ y; }};
constexpr Elementwise kNot{.integer = [](int64_t x) { return ~x; }};
// A shift by a negative count, or by the width or more, shifts everything out.
constexpr Elementwise kShiftLeft{
    .integer = [](int64_t x, int64_t count) { return count < 0 || count > 63 ? 0 : x << count; },
    .check = refuse_bool,
};
constexpr Elementwise kShiftRight{
    .integer = [](int64_t x, int64_t count) { return x >> (count < 0 || count > 63 ? 63 : count); },
    .check = refuse_bool,
};

const Elementwise& choose_not(Args args) { return args.spec(0).dtype == DType::Bool ? kLogicalNot : kNot; }

// `name` is PyTorch's function and `dunder` is the middle of Python's name for the same operator.
void declare_bitwise(Table& table, std::string_view name, std::string_view dunder, const Elementwise& op) {
  declare_tensor_and_scalar(table, name, op);
  declare_elementwise(table, text("aten::{}.Scalar_Tensor(Scalar self, Tensor other) -> Tensor", name), op);
  for (const std::string_view type : {"Tensor", "Scalar"}) {
    declare_elementwise(table, text("aten::__{0}__.{1}(Tensor self, {1} other) -> Tensor", dunder, type), op);
    table.composite(text("aten::__i{0}__.{1}(Tensor(a!) self, {1} other) -> Tensor(a!)", dunder, type),
                    text("return self.{}_(other)", name));
  }
}

void declare_comparisons(Table& table) {
  declare_tensor_and_scalar(table, "eq", kEqual);
  declare_tensor_and_scalar(table, "ne", kNotEqual, {"aten::not_equal"});
  declare_tensor_and_scalar(table, "lt", kLess, {"aten::less"});
  declare_tensor_and_scalar(table, "le", kLessEqual, {"aten::less_equal"});
  declare_tensor_and_scalar(table, "gt", kGreater, {"aten::greater"});
  declare_tensor_and_scalar(table, "ge", kGreaterEqual, {"aten::greater_equal"});
  table.composite(
      "aten::isclose(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, bool equal_nan=False) -> Tensor",
      R"(
      close = self == other
      if equal_nan:
          close = close | (self.isnan() & other.isnan())
      error = torch.abs(self * 1.0 - other * 1.0)
      return close | (error.isfinite() & (error <= torch.abs(other * rtol) + atol)))");
  table.composite(
      "aten::allclose(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, bool equal_nan=False) -> bool",
      "return bool(torch.isclose(self, other, rtol, atol, equal_nan).all())");
  table.composite("aten::equal(Tensor self, Tensor other) -> bool",
                  "return self.size() == other.size() and bool(torch.eq(self, other).all())");
}

}  // namespace

void declare_logic(Table& table) {
  declare_comparisons(table);
  declare_unary(table, "isnan", kIsNaN);
  declare_unary(table, "isinf", kIsInf);
  declare_unary(table, "isfinite", kIsFinite);
  declare_unary(table, "isposinf", kIsPositiveInf);
  declare_unary(table, "isneginf", kIsNegativeInf);
  declare_unary(table, "isreal", kIsReal);
  declare_unary(table, "signbit", kSignBit);

  declare_binary(table, "logical_and", kLogicalAnd).in_place();
  declare_binary(table, "logical_or", kLogicalOr).in_place();
  declare_binary(table, "logical_xor", kLogicalXor).in_place();
  declare_unary(table, "logical_not", kLogicalNot).in_place();

  declare_bitwise(table, "bitwise_and", "and", kAnd);
  declare_bitwise(table, "bitwise_or", "or", kOr);
  declare_bitwise(table, "bitwise_xor", "xor", kXor);
  declare_bitwise(table, "bitwise_left_shift", "lshift", kShiftLeft);
  declare_bitwise(table, "bitwise_right_shift", "rshift", kShiftRight);
  declare_elementwise(table, "aten::bitwise_not(Tensor self) -> Tensor", choose_not).in_place();
}

}  // namespace rl::ops
