#pragma once

#include <cstdint>

namespace rl::kernels {

// Quantizes `values` to 8 unsigned bits, or 7 with `reduce_range`, over their own range, as PyTorch's
// dynamic layers do. Writes the integers less the zero point, and returns the scale.
float quantize_dynamic(const float* values, int64_t count, bool reduce_range, float* levels);

}  // namespace rl::kernels
