// Elementwise operators on terms of one dtype. They broadcast, and fold integers that are known.
#pragma once

#include "export/onnx/term.h"

namespace rl::onnx {

// The dtype in which to compute on `dtype`: float32, float64, int32 or int64. Runtimes have few kernels
// for the others, and PyTorch too computes on 16-bit floats in float32.
DType working_dtype(DType dtype);

Term cast(const Term& x, DType dtype);
Term widened(const Term& x);

Term binary(std::string_view type, const Term& a, const Term& b);

Term operator+(const Term& a, const Term& b);
Term operator-(const Term& a, const Term& b);
Term operator*(const Term& a, const Term& b);
// Integers round towards zero.
Term operator/(const Term& a, const Term& b);
Term operator-(const Term& x);
Term operator==(const Term& a, const Term& b);
Term operator!=(const Term& a, const Term& b);
Term operator<(const Term& a, const Term& b);
Term operator>(const Term& a, const Term& b);
Term operator<=(const Term& a, const Term& b);
Term operator>=(const Term& a, const Term& b);
// These three are for bools.
Term operator&(const Term& a, const Term& b);
Term operator|(const Term& a, const Term& b);
Term operator~(const Term& x);

// As Python's // and %.
Term floor_divide(const Term& a, const Term& b);
Term floor_remainder(const Term& a, const Term& b);
// As C's fmod and %.
Term truncated_remainder(const Term& a, const Term& b);

// Both keep a NaN.
Term maximum(const Term& a, const Term& b);
Term minimum(const Term& a, const Term& b);
Term clamp(const Term& x, const Term& low, const Term& high);
// For any dtype.
Term where(const Term& condition, const Term& a, const Term& b);

Term abs(const Term& x);
Term floor(const Term& x);
Term ceil(const Term& x);
Term trunc(const Term& x);
Term sqrt(const Term& x);
Term exp(const Term& x);
Term log(const Term& x);
Term is_nan(const Term& x);
Term is_infinite(const Term& x);

}  // namespace rl::onnx
