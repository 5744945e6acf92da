#pragma once

#include <cstdint>

namespace rl::kernels {

// A float32 function of one or two lanes, x and y, and up to two constants, a and b.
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

  Add,  // x + y; the codes from here on read y
  Mul,
};

struct LaneOp {
  LaneCode code = LaneCode::Identity;
  float a = 0;
  float b = 0;

  bool is_unary() const { return code < LaneCode::Add; }
};

// Applies a unary op in place to `rows` runs of `length` floats, `stride` apart, on the calling thread.
void activate(LaneOp op, float* data, int64_t rows, int64_t length, int64_t stride);

}  // namespace rl::kernels
