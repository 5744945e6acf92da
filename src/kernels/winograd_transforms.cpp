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

void transform_input(const Patch& patch, int64_t begin, int64_t end, float* points, int64_t point_stride) {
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
        hn::Store(transformed[y], d, points + (y * kPointSide + x) * point_stride);
    }
  }
}

template <int kRow>
void transform_filter_row(const float* taps, int64_t tap_stride, int64_t count, float* points,
                          int64_t point_stride) {
  for (const float* end = taps + count; taps < end; taps += kLanes, points += kLanes) {
    V half[3];
    HWY_UNROLL(3)
    for (int x = 0; x < 3; ++x) {
      half[x] =
          filter_at(kRow, hn::LoadU(d, taps + x * tap_stride), hn::LoadU(d, taps + (3 + x) * tap_stride),
                    hn::LoadU(d, taps + (6 + x) * tap_stride));
    }
    HWY_UNROLL(6)
    for (int x = 0; x < kPointSide; ++x)
      hn::Store(filter_at(x, half[0], half[1], half[2]), d, points + x * point_stride);
  }
}

void transform_filter(int row, const float* taps, int64_t tap_stride, int64_t count, float* points,
                      int64_t point_stride) {
  static constexpr std::array kRows = {transform_filter_row<0>, transform_filter_row<1>,
                                       transform_filter_row<2>, transform_filter_row<3>,
                                       transform_filter_row<4>, transform_filter_row<5>};
  kRows[row](taps, tap_stride, count, points, point_stride);
}

// Returns zeros, or NaN in the lanes where a sum was not finite.
HWY_INLINE V transform_output_vector(const float* points, int64_t point_stride, const OutputTile& tile,
                                     int64_t channel) {
  V half[kPointSide][kTileSide];
  V line[kPointSide];
  HWY_UNROLL(6)
  for (int x = 0; x < kPointSide; ++x) {
    HWY_UNROLL(6)
    for (int y = 0; y < kPointSide; ++y) line[y] = hn::Load(d, points + (y * kPointSide + x) * point_stride);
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

bool transform_output(const float* points, int64_t point_stride, const OutputTile& given) {
  const OutputTile tile = given;  // a copy, which the stores cannot be thought to change
  V faults = hn::Zero(d);
  for (int64_t channel = 0; channel < tile.channels; channel += kLanes) {
    faults = hn::Add(faults, transform_output_vector(points + channel, point_stride, tile, channel));
  }
  for (int64_t y = 0; y < tile.height; ++y) {
    finish_activation(tile.epilogue.activation, tile.out + y * tile.image_width * tile.pixel_stride,
                      tile.width, tile.channels, tile.pixel_stride);
  }
  return hn::AllFalse(d, hn::IsNaN(faults));
}

const WinogradTransforms* find_transforms() {
  static constexpr WinogradTransforms kTransforms = {transform_input, transform_filter, transform_output};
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
