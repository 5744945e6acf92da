// The three transforms of winograd.h. Channel counts are whole vectors. A transformed tile or filter has
// 6 x 6 points, which lie `point_stride` apart in row-major order.
#pragma once

#include <array>

#include "kernels/gemm.h"

namespace rl::kernels {

inline constexpr int kTileSide = 4;
inline constexpr int kPointSide = 6;
inline constexpr int kPoints = kPointSide * kPointSide;

// Where the channels of each pixel under a tile start.
using Patch = std::array<const float*, kPoints>;

// The part of an output tile that exists.
struct OutputTile {
  float* out;
  Epilogue<float> epilogue;
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t pixel_stride;
  int64_t image_width;
};

struct WinogradTransforms {
  void (*input)(const Patch& patch, int64_t begin, int64_t end, float* points, int64_t point_stride);
  // Makes one row of points from `count` adjacent weights of each tap.
  void (*filter_row)(int row, const float* taps, int64_t tap_stride, int64_t count, float* points,
                     int64_t point_stride);
  // Returns whether every sum was finite.
  bool (*output)(const float* points, int64_t point_stride, const OutputTile& tile);
};

const WinogradTransforms& winograd_transforms();

}  // namespace rl::kernels
