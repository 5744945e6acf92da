#pragma once

#include <cstdint>

namespace rl::kernels {

// A float32 function of up to three lanes, x, y and z, and up to two constants, a and b.
// NaNs pass through as they do in PyTorch.
enum class LaneCode : uint8_t {
  Identity,
  Clamp,   // min(max(x, a), b)
  Affine,  // x * a + b
  Gelu,
  GeluTanh,
  Silu,
  Sigmoid,
  Tanh,
  HardSwish,
  HardSigmoid,
  LeakyRelu,  // slope a
  Elu,        // alpha a
  Softplus,   // beta a, threshold b
  Mish,
  DivideBy,    // x / a
  Reciprocal,  // a / x
  Abs,
  Square,
  Cube,
  Sqrt,
  Rsqrt,
  Floor,
  Ceil,
  Trunc,
  Round,  // halves go to even
  Exp,
  Expm1,
  Log,
  Log1p,
  Erf,
  Sin,
  Cos,

  Add,  // x + y; the codes from here on read y
  Mul,
  Sub,
  Div,
  AddScaled,  // x + a * y
  Maximum,
  Minimum,
  Prelu,  // slope y
  Fill,   // a where y is not zero, otherwise x

  MulAdd,  // x * y + z; the codes from here on read z
  Select,  // x where z is not zero, otherwise y
};

inline constexpr int kLaneCodes = static_cast<int>(LaneCode::Select) + 1;

// How many lanes the code reads.
constexpr int arity(LaneCode code) { return 1 + (code >= LaneCode::Add) + (code >= LaneCode::MulAdd); }

// Whether the code costs some twenty instructions, rather than a few.
constexpr bool is_transcendental(LaneCode code) {
  using enum LaneCode;
  return (code >= Gelu && code <= Tanh) || (code >= Elu && code <= Mish) || (code >= Exp && code <= Cos);
}

struct LaneOp {
  LaneCode code = LaneCode::Identity;
  float a = 0;
  float b = 0;

  bool is_unary() const { return code < LaneCode::Add; }
};

struct LaneInput {
  const float* data;
  int64_t row_stride;
  bool repeats;  // each row is one element, used all along it
};

// Computes `rows` runs of `length` floats on the calling thread. The output may be one of the inputs.
using LaneFunction = void (*)(LaneOp op, const LaneInput* inputs, float* output, int64_t rows, int64_t length,
                              int64_t row_stride);
LaneFunction lane_function(LaneCode code);

// Applies a unary op in place to `rows` runs of `length` floats, `stride` apart, on the calling thread.
void activate(LaneOp op, float* data, int64_t rows, int64_t length, int64_t stride);

}  // namespace rl::kernels
