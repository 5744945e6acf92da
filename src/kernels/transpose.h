#pragma once

#include <cstdint>

namespace rl::kernels {

// to[column * to_stride + row] = from[row * from_stride + column], on the calling thread. It only moves
// bits, so it serves any four-byte element.
void transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
               int64_t columns);

}  // namespace rl::kernels
