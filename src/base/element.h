// The C++ type behind each dtype.
#pragma once

#include <bit>
#include <complex>
#include <cstdint>
#include <type_traits>

#include "base/dtype.h"

namespace rl {

// 16-bit floats are for storage: arithmetic happens in float. Both round to nearest, ties to even.
struct Float16 {
  uint16_t bits;
  Float16() = default;
  explicit Float16(float value);
  operator float() const;
};

struct BFloat16 {
  uint16_t bits;
  BFloat16() = default;
  explicit BFloat16(float value);
  operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

template <class T>
inline constexpr bool kIsComplex =
    std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;

// Calls visit(T{}) with the dtype's C++ type. It instantiates `visit` twelve times: where speed is
// not at stake, convert() to int64_t or double instead.
template <class Visit>
decltype(auto) visit_dtype(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::UInt8: return visit(uint8_t{});
    case DType::Int8: return visit(int8_t{});
    case DType::Int16: return visit(int16_t{});
    case DType::Int32: return visit(int32_t{});
    case DType::Int64: return visit(int64_t{});
    case DType::Float16: return visit(Float16{});
    case DType::Float64: return visit(double{});
    case DType::Complex64: return visit(std::complex<float>{});
    case DType::Complex128: return visit(std::complex<double>{});
    case DType::Bool: return visit(bool{});
    case DType::BFloat16: return visit(BFloat16{});
    case DType::Float32: break;
  }
  return visit(float{});
}

}  // namespace rl
