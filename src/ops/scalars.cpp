#include "ops/scalars.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/convert.h"
#include "base/descent.h"
#include "base/error.h"
#include "ir/symbolic.h"

namespace rl::ops {
namespace {

template <class T>
T read_as(const Tensor& tensor, int64_t offset, DType dtype) {
  T result{};
  convert(tensor.data() + offset * element_size(tensor.dtype()), tensor.dtype(), 1, &result, dtype, 1, 1);
  return result;
}

bool fits(const Value& number, DType dtype) {
  const auto [real, imag] = number.to_complex();
  if (dtype == DType::Bool || is_complex(dtype)) return true;
  if (imag != 0) return false;
  if (dtype == DType::Float32) return !std::isfinite(real) || std::fabs(real) <= FLT_MAX;
  if (is_floating(dtype) || (dtype == DType::Int64 && number.is_int())) return true;
  // A negative int wraps round into a byte.
  if (dtype == DType::UInt8) return real <= 255 && real >= (number.is_int() ? -255 : 0);
  const double limit = std::ldexp(1.0, static_cast<int>(element_size(dtype)) * 8 - 1);
  return real >= -limit && real < limit;
}

Value comparable(const Value& value) {
  if (value.is_tensor()) return only_element(value.tensor());
  return value.is_sequence() ? value : ir::pinned(value);
}

bool both_ints(const Value& a, const Value& b) {
  return ir::kind_of(a) == Value::Kind::Int && ir::kind_of(b) == Value::Kind::Int;
}

}  // namespace

Value element_at(const Tensor& tensor, int64_t offset) {
  switch (category(tensor.dtype())) {
    case Category::Bool: return tensor.data<uint8_t>()[offset] != 0;
    case Category::Integer: return read_as<int64_t>(tensor, offset, DType::Int64);
    case Category::Floating: return read_as<double>(tensor, offset, DType::Float64);
    case Category::Complex: break;
  }
  return read_as<Complex>(tensor, offset, DType::Complex128);
}

Value only_element(const Tensor& tensor) {
  if (tensor.numel() != 1) fail("expected a tensor with one element, found shape {}", tensor.sizes());
  return element_at(tensor, 0);
}

bool is_nonzero(const Value& number) { return number.to_complex() != Complex{}; }

int64_t truncate_to_int(const Value& number) {
  if (number.is_int() || number.is_bool()) return number.to_int();
  if (!fits(number, DType::Int64)) fail("cannot convert {} to an int", number.to_complex().real);
  return static_cast<int64_t>(number.to_complex().real);
}

DType default_dtype(Value::Kind kind) {
  switch (kind) {
    case Value::Kind::Bool: return DType::Bool;
    case Value::Kind::Int: return DType::Int64;
    case Value::Kind::Float: return DType::Float32;
    case Value::Kind::Complex: return DType::Complex64;
    default: fail("expected a number, found {}", kind);
  }
}

void store_number(const Value& number, DType dtype, std::byte* element) {
  const Complex value = number.to_complex();
  if (!fits(number, dtype)) fail("{} cannot be converted to {} without overflow", value.real, dtype);
  if (number.is_int()) {
    const int64_t exact = number.to_int();
    convert(&exact, DType::Int64, 1, element, dtype, 1, 1);
  } else {
    convert(&value, DType::Complex128, 1, element, dtype, 1, 1);
  }
}

Tensor scalar_tensor(const Value& number, DType dtype) {
  Tensor tensor = Tensor::empty(dtype, {});
  store_number(number, dtype, tensor.mutable_data());
  return tensor;
}

bool values_equal(const Value& a, const Value& b) {
  if (both_ints(a, b)) return ir::dim_of(a) == ir::dim_of(b);
  const Descent descent(a);
  if (a.is_sequence() && b.is_sequence()) return std::ranges::equal(a.items(), b.items(), values_equal);
  const Value x = comparable(a);
  const Value y = comparable(b);
  if (both_ints(x, y) || !x.is_number() || !y.is_number()) return identical(x, y);
  return x.to_complex() == y.to_complex();
}

bool value_less(const Value& a, const Value& b) {
  if (both_ints(a, b)) return ir::dim_of(a) < ir::dim_of(b);
  const Descent descent(a);
  if (a.is_sequence()) return std::ranges::lexicographical_compare(a.items(), b.items(), value_less);
  const Value x = comparable(a);
  const Value y = comparable(b);
  if (x.is_string()) return x.string() < y.string();
  if (!x.is_number()) fail("values of type {} cannot be ordered", x.kind());
  return both_ints(x, y) ? x.to_int() < y.to_int() : x.to_float() < y.to_float();
}

}  // namespace rl::ops
