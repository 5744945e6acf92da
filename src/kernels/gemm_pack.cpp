#include <algorithm>
#include <cstring>

#include "kernels/gemm_panel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_pack.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {
namespace {

// Says where each row of the matrix goes, in turn, with no division.
class PackedRows {
 public:
  PackedRows(const RightLayout& layout, int64_t width)
      : width_(width), tap_stride_(layout.depth / layout.taps * width), end_(layout.depth * width) {}

  int64_t next() {
    const int64_t offset = offset_;
    offset_ += tap_stride_;
    if (offset_ >= end_) offset_ += width_ - end_;
    return offset;
  }

 private:
  int64_t width_;
  int64_t tap_stride_;
  int64_t end_;
  int64_t offset_ = 0;
};

template <class T>
void pack_row(const T* from, int64_t stride, int64_t begin, int64_t columns, int64_t width, T* to) {
  const hn::ScalableTag<T> d;
  if (stride == 1 && begin == 0) {
    for (int64_t c = 0; c < width; c += kLanesOf<T>) hn::StoreU(load_some(from + c, columns - c), d, to + c);
  } else {
    for (int64_t c = begin; c < width; ++c) to[c] = c < columns ? from[c * stride] : 0;
  }
}

// Packs a panel whose columns are contiguous, in blocks of 4 x 4. Returns how many rows it did.
int64_t transpose_rows([[maybe_unused]] const RightLayout& layout, [[maybe_unused]] const float* matrix,
                       [[maybe_unused]] int64_t width, [[maybe_unused]] PackedRows& rows,
                       [[maybe_unused]] float* panel) {
  int64_t k = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::FixedTag<float, 4> d;
  const int64_t stride = layout.column_stride;
  const int64_t whole = layout.columns / 4 * 4;
  // A whole cache line of each column is used at once: columns at an unlucky stride evict one another.
  constexpr int64_t kBlock = 16;
  for (; k + kBlock <= layout.depth; k += kBlock) {
    float* to[kBlock];
    for (float*& row : to) row = panel + rows.next();
    for (int64_t c = 0; c < whole; c += 4) {
      for (int64_t i = 0; i < kBlock; i += 4) {
        const float* from = matrix + c * stride + k + i;
        const auto c0 = hn::LoadU(d, from), c1 = hn::LoadU(d, from + stride);
        const auto c2 = hn::LoadU(d, from + 2 * stride), c3 = hn::LoadU(d, from + 3 * stride);
        const auto even_low = hn::InterleaveLower(d, c0, c2), even_high = hn::InterleaveUpper(d, c0, c2);
        const auto odd_low = hn::InterleaveLower(d, c1, c3), odd_high = hn::InterleaveUpper(d, c1, c3);
        hn::StoreU(hn::InterleaveLower(d, even_low, odd_low), d, to[i] + c);
        hn::StoreU(hn::InterleaveUpper(d, even_low, odd_low), d, to[i + 1] + c);
        hn::StoreU(hn::InterleaveLower(d, even_high, odd_high), d, to[i + 2] + c);
        hn::StoreU(hn::InterleaveUpper(d, even_high, odd_high), d, to[i + 3] + c);
      }
    }
    for (int64_t i = 0; i < kBlock && whole < width; ++i) {
      pack_row(matrix + k + i, stride, whole, layout.columns, width, to[i]);
    }
  }
#endif
  return k;
}

// `layout` has the columns of one panel.
template <class T>
void pack_panel(const RightLayout& layout, const T* matrix, T* panel) {
  const int64_t width = round_up(layout.columns, kLanesOf<T>);
  PackedRows rows(layout, width);
  int64_t k = 0;
  if constexpr (std::is_same_v<T, float>) {
    if (layout.depth_stride == 1) k = transpose_rows(layout, matrix, width, rows, panel);
  }
  for (; k < layout.depth; ++k) {
    pack_row(matrix + k * layout.depth_stride, layout.column_stride, 0, layout.columns, width,
             panel + rows.next());
  }
}

void pack_float_panel(const RightLayout& layout, const float* matrix, float* panel) {
  pack_panel(layout, matrix, panel);
}

void pack_double_panel(const RightLayout& layout, const double* matrix, double* panel) {
  pack_panel(layout, matrix, panel);
}

}  // namespace
}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rl::kernels {

HWY_EXPORT(pack_float_panel);
HWY_EXPORT(pack_double_panel);

template <class T>
int64_t panel_width() {
  return panel_kernel<T>().width;
}

template <class T>
int64_t packed_size(int64_t depth, int64_t columns) {
  return depth * round_up(columns, panel_kernel<T>().lanes);
}

template <class T>
void pack(const RightLayout& layout, const T* matrix, T* packed) {
  const int64_t width = panel_width<T>();
  RightLayout panel = layout;
  for (int64_t column = 0; column < layout.columns; column += width) {
    panel.columns = std::min(width, layout.columns - column);
    const T* from = matrix + column * layout.column_stride;
    if constexpr (std::is_same_v<T, float>) {
      HWY_DYNAMIC_DISPATCH(pack_float_panel)(panel, from, packed + column * layout.depth);
    } else {
      HWY_DYNAMIC_DISPATCH(pack_double_panel)(panel, from, packed + column * layout.depth);
    }
  }
}

template <class T>
void unpack(const RightLayout& layout, const T* packed, T* matrix) {
  const PanelKernel<T>& kernel = panel_kernel<T>();
  const int64_t channels = layout.depth / layout.taps;
  for (int64_t column = 0; column < layout.columns; column += kernel.width) {
    const int64_t columns = std::min(kernel.width, layout.columns - column);
    const int64_t width = round_up(columns, kernel.lanes);
    for (int64_t k = 0; k < layout.depth; ++k) {
      const T* from = packed + column * layout.depth + (k % layout.taps * channels + k / layout.taps) * width;
      T* to = matrix + k * layout.depth_stride + column * layout.column_stride;
      for (int64_t c = 0; c < columns; ++c) std::memcpy(to + c * layout.column_stride, from + c, sizeof(T));
    }
  }
}

template int64_t panel_width<float>();
template int64_t panel_width<double>();
template int64_t packed_size<float>(int64_t, int64_t);
template int64_t packed_size<double>(int64_t, int64_t);
template void pack(const RightLayout&, const float*, float*);
template void pack(const RightLayout&, const double*, double*);
template void unpack(const RightLayout&, const float*, float*);
template void unpack(const RightLayout&, const double*, double*);

}  // namespace rl::kernels
#endif
