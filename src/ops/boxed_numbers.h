// Between values and the C++ numbers that operators on numbers compute with.
#pragma once

#include <complex>

#include "base/value.h"
#include "ir/symbolic.h"

namespace rl::ops {

inline std::complex<double> complex_of(const Value& number) {
  return {number.to_complex().real, number.to_complex().imag};
}

inline Value boxed(ir::Dim result) { return ir::to_value(result); }
inline Value boxed(double result) { return result; }
inline Value boxed(bool result) { return result; }
inline Value boxed(std::complex<double> result) { return Complex{result.real(), result.imag()}; }

}  // namespace rl::ops
