#include "base/dtype.h"

#include <optional>
#include <utility>

#include "base/error.h"

namespace rl {
namespace {

std::pair<std::string_view, std::string_view> names(DType dtype) {
  switch (dtype) {
    case DType::UInt8: return {"uint8", "Byte"};
    case DType::Int8: return {"int8", "Char"};
    case DType::Int16: return {"int16", "Short"};
    case DType::Int32: return {"int32", "Int"};
    case DType::Int64: return {"int64", "Long"};
    case DType::Float16: return {"float16", "Half"};
    case DType::Float32: return {"float32", "Float"};
    case DType::Float64: return {"float64", "Double"};
    case DType::Complex64: return {"complex64", "ComplexFloat"};
    case DType::Complex128: return {"complex128", "ComplexDouble"};
    case DType::Bool: return {"bool", "Bool"};
    case DType::BFloat16: return {"bfloat16", "BFloat16"};
  }
  return {};
}

DType complex_of(DType real) { return real == DType::Float64 ? DType::Complex128 : DType::Complex64; }

DType combine(DType higher_rank, DType lower_rank) {
  if (category(lower_rank) <= category(higher_rank)) return higher_rank;
  if (is_complex(lower_rank) && is_floating(higher_rank)) return complex_of(higher_rank);
  return lower_rank;
}

}  // namespace

std::string to_string(DType dtype) { return std::string(names(dtype).first); }
std::string_view legacy_name(DType dtype) { return names(dtype).second; }

DType dtype_from_code(int64_t code) {
  for (const DType dtype : kAllDTypes) {
    if (static_cast<int64_t>(dtype) == code) return dtype;
  }
  fail("dtype number {} is not supported", code);
}

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (category(a) < category(b)) std::swap(a, b);
  if (is_complex(a) && b == DType::Float64) return DType::Complex128;
  if (category(a) != category(b)) return a;
  // uint8 with int8, or float16 with bfloat16: neither holds the other.
  if (element_size(a) == element_size(b)) return is_floating(a) ? DType::Float32 : DType::Int16;
  return element_size(a) > element_size(b) ? a : b;
}

void Promotion::add_number(Category kind) {
  constexpr DType kDefaults[] = {DType::Bool, DType::Int64, DType::Float32, DType::Complex64};
  add(kNumber, kDefaults[static_cast<int>(kind)]);
}

void Promotion::add(Rank rank, DType dtype) {
  dtypes_[rank] = seen_[rank] ? promote(dtypes_[rank], dtype) : dtype;
  seen_[rank] = true;
}

DType Promotion::result() const {
  std::optional<DType> result;
  for (int rank = 0; rank < kRanks; ++rank) {
    if (seen_[rank]) result = result ? combine(dtypes_[rank], *result) : dtypes_[rank];
  }
  if (!result) fail("there is no operand to take a dtype from");
  return *result;
}

}  // namespace rl
