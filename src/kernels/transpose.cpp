#include "kernels/transpose.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/transpose.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/partial_vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr D d;
constexpr int64_t kLanes = hn::MaxLanes(d);

// Parting the even elements of a square from the odd ones rotates the bits of each element's index by one.
// Doing so log2(kLanes) times swaps the row's bits with the column's.
HWY_INLINE void transpose_square([[maybe_unused]] V (&square)[kLanes]) {
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int64_t round = 1; round < kLanes; round *= 2) {
    V parted[kLanes];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kLanes / 2; ++i) {
      parted[i] = hn::ConcatEven(d, square[2 * i + 1], square[2 * i]);
      parted[kLanes / 2 + i] = hn::ConcatOdd(d, square[2 * i + 1], square[2 * i]);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanes; ++i) square[i] = parted[i];
  }
#endif
}

template <bool kWhole>
HWY_INLINE void transpose_block(const float* from, int64_t from_stride, float* to, int64_t to_stride,
                                int64_t rows, int64_t columns) {
  V square[kLanes];
#pragma GCC unroll 16
  for (int64_t i = 0; i < kLanes; ++i) {
    if constexpr (kWhole) {
      square[i] = hn::LoadU(d, from + i * from_stride);
    } else {
      square[i] = i < rows ? load_first(d, from + i * from_stride, columns) : hn::Zero(d);
    }
  }
  transpose_square(square);
#pragma GCC unroll 16
  for (int64_t i = 0; i < kLanes; ++i) {
    if constexpr (kWhole) {
      hn::StoreU(square[i], d, to + i * to_stride);
    } else if (i < columns) {
      store_first(square[i], d, to + i * to_stride, rows);
    }
  }
}

// An image's three planes would fill a fifth of a square. Returns how many columns are done.
int64_t interleave_three(const float* from, int64_t from_stride, float* to, int64_t columns) {
  int64_t i = 0;
  for (; i + kLanes <= columns; i += kLanes) {
    hn::StoreInterleaved3(hn::LoadU(d, from + i), hn::LoadU(d, from + from_stride + i),
                          hn::LoadU(d, from + 2 * from_stride + i), d, to + 3 * i);
  }
  return i;
}

}  // namespace

void transpose_floats(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
                      int64_t columns) {
  int64_t column = rows == 3 && to_stride == 3 ? interleave_three(from, from_stride, to, columns) : 0;
  for (; column < columns; column += kLanes) {
    for (int64_t row = 0; row < rows; row += kLanes) {
      const float* source = from + row * from_stride + column;
      float* target = to + column * to_stride + row;
      const int64_t height = std::min(kLanes, rows - row);
      const int64_t width = std::min(kLanes, columns - column);
      if (height == kLanes && width == kLanes) {
        transpose_block<true>(source, from_stride, target, to_stride, height, width);
      } else {
        transpose_block<false>(source, from_stride, target, to_stride, height, width);
      }
    }
  }
}

}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rl::kernels {

HWY_EXPORT(transpose_floats);

void transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
               int64_t columns) {
  HWY_DYNAMIC_DISPATCH(transpose_floats)(from, from_stride, to, to_stride, rows, columns);
}

}  // namespace rl::kernels
#endif
