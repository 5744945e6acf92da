#pragma once

#include <cstdint>

namespace rl::kernels {

// A contiguous array [outer, length, inner], whose middle axis is the one to work along.
struct AxisSplit {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

// Max and Min keep NaNs.
enum class Reducer : uint8_t { Sum, SumOfMagnitudes, SumOfSquares, Max, Min };

struct Reduction {
  Reducer reducer = Reducer::Sum;
  float divisor = 1;
  bool takes_root = false;  // after dividing
  // For SumOfSquares: the output already holds the centres that each square is to be taken about.
  bool is_centred = false;
};

// Writes [outer, inner]. The result does not depend on the number of threads.
void reduce(const Reduction& reduction, const AxisSplit& split, const float* input, float* output);

}  // namespace rl::kernels
