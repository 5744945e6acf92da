// A filter is a polynomial, evaluated at 0, A, -A, B, -B and infinity. An input row is combined by the
// coefficients of M(x) / (x - point), where M(x) = x (x^2 - A^2) (x^2 - B^2), and the output divides by
// that polynomial's value at the point.
#include "kernels/winograd_transforms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd_transforms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {
namespace {

using V = VectorOf<float>;
constexpr hn::ScalableTag<float> d;
constexpr int64_t kLanes = kLanesOf<float>;

// Nearly reciprocal points lose far less to rounding than 1 and 2, and these have exact squares.
constexpr double kA = 0.625;
constexpr double kB = 1.5;
constexpr double kAA = kA * kA;
constexpr double kBB = kB * kB;
constexpr double kAtZero = kAA * kBB;
constexpr double kAtA = 2 * kAA * (kAA - kBB);
constexpr double kAtB = 2 * kBB * (kBB - kAA);

HWY_INLINE V times(double factor, V x) { return hn::Mul(hn::Set(d, static_cast<float>(factor)), x); }
HWY_INLINE V plus(V x, double factor, V y) {
  return hn::MulAdd(hn::Set(d, static_cast<float>(factor)), y, x);
}
HWY_INLINE V minus(V x, double factor, V y) {
  return hn::NegMulAdd(hn::Set(d, static_cast<float>(factor)), y, x);
}

HWY_INLINE void transform_pixels(const V (&x)[kPointSide], V (&points)[kPointSide]) {
  const V even_a = minus(x[4], kBB, x[2]);
  const V odd_a = minus(x[3], kBB, x[1]);
  const V even_b = minus(x[4], kAA, x[2]);
  const V odd_b = minus(x[3], kAA, x[1]);
  points[0] = plus(minus(x[4], kAA + kBB, x[2]), kAtZero, x[0]);
  points[1] = plus(even_a, kA, odd_a);
  points[2] = minus(even_a, kA, odd_a);
  points[3] = plus(even_b, kB, odd_b);
  points[4] = minus(even_b, kB, odd_b);
  points[5] = plus(minus(x[5], kAA + kBB, x[3]), kAtZero, x[1]);
}

HWY_INLINE V filter_at(int point, V first, V second, V third) {
  switch (point) {
    case 0: return first;
    case 1: return plus(plus(first, kAA, third), kA, second);
    case 2: return minus(plus(first, kAA, third), kA, second);
    case 3: return plus(plus(first, kBB, third), kB, second);
    case 4: return minus(plus(first, kBB, third), kB, second);
    default: return third;
  }
}

HWY_INLINE void transform_points(const V (&points)[kPointSide], V (&y)[kTileSide]) {
  const V even_a = hn::Add(points[1], points[2]);
  const V odd_a = hn::Sub(points[1], points[2]);
  const V even_b = hn::Add(points[3], points[4]);
  const V odd_b = hn::Sub(points[3], points[4]);
  y[0] = plus(plus(times(1 / kAtZero, points[0]), 1 / kAtA, even_a), 1 / kAtB, even_b);
  y[1] = plus(times(kA / kAtA, odd_a), kB / kAtB, odd_b);
  y[2] = plus(times(kAA / kAtA, even_a), kBB / kAtB, even_b);
  y[3] = plus(plus(points[5], kA * kAA / kAtA, odd_a), kB * kBB / kAtB, odd_b);
}

void transform_input(const Patch& patch, int64_t begin, int64_t end, float* points) {
  for (int64_t channel = begin; channel < end; channel += kLanes, points += kLanes) {
    V half[kPointSide][kPointSide];
    V line[kPointSide];
    V transformed[kPointSide];
    HWY_UNROLL(6)
    for (int y = 0; y < kPointSide; ++y) {
      HWY_UNROLL(6)
      for (int x = 0; x < kPointSide; ++x) line[x] = hn::LoadU(d, patch[y * kPointSide + x] + channel);
      transform_pixels(line, half[y]);
    }
    HWY_UNROLL(6)
    for (int x = 0; x < kPointSide; ++x) {
      HWY_UNROLL(6)
      for (int y = 0; y < kPointSide; ++y) line[y] = half[y][x];
      transform_pixels(line, transformed);
      HWY_UNROLL(6)
      for (int y = 0; y < kPointSide; ++y)
        hn::Store(transformed[y], d, points + (y * kPointSide + x) * kBlockChannels);
    }
  }
}

// The three columns of a filter, each evaluated at a point.
template <int kRow>
HWY_INLINE std::array<V, 3> filter_columns(const float* taps, int64_t width) {
  std::array<V, 3> columns;
  HWY_UNROLL(3)
  for (int x = 0; x < 3; ++x) {
    columns[x] = filter_at(kRow, hn::Load(d, taps + x * width), hn::Load(d, taps + (3 + x) * width),
                           hn::Load(d, taps + (6 + x) * width));
  }
  return columns;
}

template <int kRow>
void transform_filter_row(const Filters& filters, float* points, int64_t point_stride) {
  const auto [first, depth, width] = filters;
  for (const float* taps = first; taps < first + depth * kFilterTaps * width; taps += kFilterTaps * width) {
    for (int64_t column = 0; column < width; column += kLanes, points += kLanes) {
      const std::array<V, 3> half = filter_columns<kRow>(taps + column, width);
      HWY_UNROLL(6)
      for (int x = 0; x < kPointSide; ++x) {
        hn::Store(filter_at(x, half[0], half[1], half[2]), d, points + x * point_stride);
      }
    }
  }
}

void transform_filters(const Filters& filters, const FilterPoints& points) {
  static constexpr std::array kRows = {transform_filter_row<0>, transform_filter_row<1>,
                                       transform_filter_row<2>, transform_filter_row<3>,
                                       transform_filter_row<4>, transform_filter_row<5>};
  kRows[points.row](filters, points.data, points.stride);
}

// One row of points, for one vector of out channels. Its sums take 24 registers.
template <int kRow, bool kStores>
HWY_NOINLINE void multiply_row(const Filters& filters, const FilterPoints& points, const FewTiles& tiles,
                               int64_t column) {
  const auto [first, depth, width] = filters;
  float* const out = tiles.sums + kRow * kPointSide * kBlockChannels + column;
  V sums[kPointSide * kFewTiles];
  HWY_UNROLL(24)
  for (int i = 0; i < kPointSide * kFewTiles; ++i) {
    const float* sum = out + i / kFewTiles * kBlockChannels + i % kFewTiles * kTileStride;
    sums[i] = tiles.accumulate ? hn::Load(d, sum) : hn::Zero(d);
  }
  const int64_t step = divide_up(tiles.upcoming.bytes * kLanes, depth * width);
  Upcoming ahead = tiles.upcoming.part(column / kLanes, step * depth);
  const float* inputs = tiles.inputs + kRow * kPointSide * kBlockChannels;
  const float* taps = first + column;
  const int64_t stride = points.stride;
  float* stored = points.data;
  for (const float* end = inputs + depth; inputs < end; ++inputs, taps += kFilterTaps * width) {
    const std::array<V, 3> half = filter_columns<kRow>(taps, width);
    HWY_UNROLL(6)
    for (int x = 0; x < kPointSide; ++x) {
      const V filter = filter_at(x, half[0], half[1], half[2]);
      if constexpr (kStores) hn::Store(filter, d, stored + x * stride + column);
      HWY_UNROLL(4)
      for (int tile = 0; tile < kFewTiles; ++tile) {
        V& sum = sums[x * kFewTiles + tile];
        sum = hn::MulAdd(hn::Set(d, inputs[x * kBlockChannels + tile * kTileStride]), filter, sum);
      }
    }
    if constexpr (kStores) stored += width;
    fetch_ahead(ahead.first += step);
    fetch_ahead(ahead.second += step);
  }
  HWY_UNROLL(24)
  for (int i = 0; i < kPointSide * kFewTiles; ++i) {
    hn::Store(sums[i], d, out + i / kFewTiles * kBlockChannels + i % kFewTiles * kTileStride);
  }
}

template <bool kStores>
constexpr std::array kMultiplyRow = {multiply_row<0, kStores>, multiply_row<1, kStores>,
                                     multiply_row<2, kStores>, multiply_row<3, kStores>,
                                     multiply_row<4, kStores>, multiply_row<5, kStores>};

[[maybe_unused]] void multiply_filters(const Filters& filters, const FilterPoints& points,
                                       const FewTiles& tiles) {
  const auto multiply = (points.data ? kMultiplyRow<true> : kMultiplyRow<false>)[points.row];
  for (int64_t column = 0; column < filters.width; column += kLanes) multiply(filters, points, tiles, column);
}

// Returns zeros, or NaN in the lanes where a sum was not finite.
HWY_INLINE V transform_output_vector(const float* points, const OutputTile& tile, int64_t channel) {
  V half[kPointSide][kTileSide];
  V line[kPointSide];
  HWY_UNROLL(6)
  for (int x = 0; x < kPointSide; ++x) {
    HWY_UNROLL(6)
    for (int y = 0; y < kPointSide; ++y)
      line[y] = hn::Load(d, points + (y * kPointSide + x) * kBlockChannels);
    transform_points(line, half[x]);
  }
  V total = hn::Zero(d);
  HWY_UNROLL(4)
  for (int y = 0; y < kTileSide; ++y) {
    if (y >= tile.height) break;
    HWY_UNROLL(6)
    for (int x = 0; x < kPointSide; ++x) line[x] = half[x][y];
    V row[kTileSide];
    transform_points(line, row);
    total = hn::Add(total, hn::Add(hn::Add(row[0], row[1]), hn::Add(row[2], row[3])));
    V sums[kTileSide][1] = {{row[0]}, {row[1]}, {row[2]}, {row[3]}};
    const int64_t pixel = y * tile.image_width;
    finish_tile<float>(sums, tile.epilogue.at(pixel, channel), tile.width,
                       tile.out + pixel * tile.pixel_stride + channel, tile.pixel_stride);
  }
  return hn::Sub(total, total);
}

bool transform_output(const float* points, const OutputTile& given) {
  const OutputTile tile = given;  // a copy, which the stores cannot be thought to change
  V faults = hn::Zero(d);
  for (int64_t channel = 0; channel < tile.channels; channel += kLanes) {
    faults = hn::Add(faults, transform_output_vector(points + channel, tile, channel));
  }
  for (int64_t y = 0; y < tile.height; ++y) {
    finish_activation(tile.epilogue.activation, tile.out + y * tile.image_width * tile.pixel_stride,
                      tile.width, tile.channels, tile.pixel_stride);
  }
  return hn::AllFalse(d, hn::IsNaN(faults));
}

const WinogradTransforms* find_transforms() {
  static constexpr WinogradTransforms kTransforms = {
      transform_input, transform_filters, kRegisters >= 32 ? multiply_filters : nullptr, transform_output};
  return &kTransforms;
}

}  // namespace
}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rl::kernels {

HWY_EXPORT(find_transforms);

const WinogradTransforms& winograd_transforms() { return *HWY_DYNAMIC_DISPATCH(find_transforms)(); }

}  // namespace rl::kernels
#endif
