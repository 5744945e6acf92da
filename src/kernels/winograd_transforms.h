// The three transforms of winograd.h. Channel counts are whole vectors.
#pragma once

#include <array>

#include "kernels/gemm_panel.h"

namespace rl::kernels {

inline constexpr int kTileSide = 4;
inline constexpr int kPointSide = 6;
inline constexpr int kPoints = kPointSide * kPointSide;
inline constexpr int kFilterTaps = 9;
inline constexpr int kFewTiles = 4;
// The in or out channels that are worked on together.
inline constexpr int64_t kBlockChannels = 64;
// Transformed tiles are [tile, point, kBlockChannels], with a cache line between tiles so that the same
// point of each does not fall in the same cache set.
inline constexpr int64_t kTileStride = kPoints * kBlockChannels + 16;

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

// Some in channels of one panel of packed weights: [depth, tap, width].
struct Filters {
  const float* data;
  int64_t depth;
  int64_t width;
};

// One row of points of some filters, each [depth, width].
struct FilterPoints {
  int row;
  float* data;
  int64_t stride;
};

// The products of kFewTiles tiles and some filters.
struct FewTiles {
  const float* inputs;
  float* sums;
  bool accumulate;
  Upcoming upcoming;
};

struct WinogradTransforms {
  void (*input)(const Patch& patch, int64_t begin, int64_t end, float* points);
  void (*filters)(const Filters& filters, const FilterPoints& points);
  // Also multiplies the points while they are in registers, which hides the time that storing them takes.
  // They are not stored if their `data` is null. Null if there are too few registers.
  void (*filters_times_tiles)(const Filters& filters, const FilterPoints& points, const FewTiles& tiles);
  // Returns whether every sum was finite.
  bool (*output)(const float* points, const OutputTile& tile);
};

const WinogradTransforms& winograd_transforms();

}  // namespace rl::kernels
