#include "kernels/gemm_panel.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_panel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "base/system.h"
#include "kernels/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {
namespace {

// A tile keeps rows x vectors sums in registers, beside one row of the panel and one broadcast element of
// the left operand: 6 x 4 + 5 of 32 registers, or 6 x 2 + 3 of 16. Six rows at any stride also fit the ways
// of the first-level cache, which is why the left operand needs no packing.
constexpr int kTileRows = 6;
constexpr int kTileVectors = (kRegisters - 2) / (kTileRows + 1);
// Two multiply-adds start in each cycle and take four.
constexpr int kSumsInFlight = 8;
// One turn of the inner loop takes this many rows of the panel, and fetches two cache lines ahead. With
// more rows, GCC spills sums.
constexpr int kUnroll = 2;
constexpr int64_t kCacheLine = system::kAlignment;

// What the tiles of one panel have in common.
template <class T>
struct Pass {
  const Product<T>& product;
  std::span<const int64_t> runs;
  int64_t run_length;
  const std::byte* ahead;
  int64_t ahead_step;
  int64_t second_ahead;  // the distance to the other stretch
};

template <class T, int kRows, int kVectors>
HWY_INLINE void add_outer_product(VectorOf<T> (&sums)[kRows][kVectors], const T* const (&left)[kRows],
                                  int64_t k, const T* right) {
  const hn::ScalableTag<T> d;
  VectorOf<T> row[kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) row[v] = hn::LoadU(d, right + v * kLanesOf<T>);
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    const auto element = hn::Set(d, left[r][k]);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(element, row[v], sums[r][v]);
  }
}

// Adds the product of some rows and the panel to the sums. A small tile, as in a matrix-vector product,
// alternates between sets of sums so as not to wait for each multiply-add.
template <class T, int kSets, int kRows, int kVectors>
HWY_INLINE void add_product(VectorOf<T> (&sums)[kSets][kRows][kVectors], Pass<T>& pass,
                            const T* const (&left)[kRows]) {
  constexpr int64_t kWidth = kVectors * kLanesOf<T>;
  const T* right = pass.product.packed;
  const std::byte* ahead = pass.ahead;
  const int64_t second_ahead = pass.second_ahead;
  const int64_t ahead_step = pass.ahead_step;
  for (int64_t k : pass.runs) {
    const int64_t end = k + pass.run_length;
    for (const int64_t last = end - kUnroll; k <= last; k += kUnroll, right += kUnroll * kWidth) {
      HWY_UNROLL(4)
      for (int u = 0; u < kUnroll; ++u) {
        add_outer_product<T>(sums[u % kSets], left, k + u, right + u * kWidth);
        fetch_ahead(ahead + u * second_ahead);
      }
      ahead += ahead_step;
    }
    HWY_UNROLL(1)
    for (; k < end; ++k, right += kWidth) add_outer_product<T>(sums[0], left, k, right);
  }
  pass.ahead = ahead;
}

// The epilogue of a tile whose last vector is only partly used.
template <class T>
HWY_NOINLINE void finish_ragged(const Product<T>& product, const T* sums, int64_t first_row, int64_t rows) {
  const hn::ScalableTag<T> d;
  const Epilogue<T> epilogue = product.epilogue;
  const int64_t columns = product.columns;
  for (int64_t row = first_row; row < first_row + rows; ++row) {
    T* out = product.out + row * product.out_stride;
    for (int64_t column = 0; column < columns; column += kLanesOf<T>, sums += kLanesOf<T>) {
      const int64_t count = columns - column;
      auto sum = hn::Load(d, sums);
      if (product.accumulate) sum = hn::Add(sum, load_some(out + column, count));
      store_some(finish_vector(sum, epilogue, row, column, count), out + column, count);
    }
  }
}

template <class T, int kRows, int kVectors>
HWY_INLINE void store_tile(VectorOf<T> (&sums)[kRows][kVectors], const Product<T>& product, int64_t row) {
  const hn::ScalableTag<T> d;
  if (product.columns < kVectors * kLanesOf<T>) {
    HWY_ALIGN T spilled[kRows * kVectors * kLanesOf<T>];
    HWY_UNROLL(24)
    for (int i = 0; i < kRows * kVectors; ++i) {
      hn::Store(sums[i / kVectors][i % kVectors], d, spilled + i * kLanesOf<T>);
    }
    return finish_ragged(product, spilled, row, kRows);
  }
  T* out = product.out + row * product.out_stride;
  if (product.accumulate) {
    HWY_UNROLL(24)
    for (int i = 0; i < kRows * kVectors; ++i) {
      auto& sum = sums[i / kVectors][i % kVectors];
      sum = hn::Add(sum, hn::LoadU(d, out + i / kVectors * product.out_stride + i % kVectors * kLanesOf<T>));
    }
  }
  finish_tile<T>(sums, product.epilogue.at(row, 0), kRows, out, product.out_stride);
}

template <class T, int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(Pass<T>& pass, int64_t row) {
  constexpr int kSums = kRows * kVectors;
  constexpr int kSets = std::clamp(kSumsInFlight / kSums, 1, kUnroll);
  const Product<T>& product = pass.product;
  const T* left[kRows];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    left[r] =
        product.left + (product.row_offsets ? product.row_offsets[row + r] : (row + r) * product.left_stride);
  }
  VectorOf<T> sums[kSets][kRows][kVectors];
  HWY_UNROLL(24)
  for (int i = 0; i < kSets * kSums; ++i) {
    sums[i / kSums][i % kSums / kVectors][i % kVectors] = hn::Zero(hn::ScalableTag<T>());
  }
  add_product<T>(sums, pass, left);
  HWY_UNROLL(24)
  for (int i = kSums; i < kSets * kSums; ++i) {
    auto& sum = sums[0][i % kSums / kVectors][i % kVectors];
    sum = hn::Add(sum, sums[i / kSums][i % kSums / kVectors][i % kVectors]);
  }
  store_tile<T>(sums[0], product, row);
}

template <class T>
using Tile = void (*)(Pass<T>&, int64_t row);

template <class T, int... kIndex>
Tile<T> tile_of(int64_t rows, int64_t vectors, std::integer_sequence<int, kIndex...>) {
  static constexpr Tile<T> kTiles[] = {
      multiply_tile<T, kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
  return kTiles[(rows - 1) * kTileVectors + vectors - 1];
}

template <class T>
HWY_INLINE void fetch_rows(const T* first, int64_t rows, int64_t columns, int64_t stride) {
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < columns; c += kCacheLine / sizeof(T)) fetch_ahead(first + r * stride + c);
  }
}

template <class T>
void multiply_panel(const Product<T>& product, const Upcoming& upcoming) {
  static constexpr int64_t kOneRun[] = {0};
  Pass<T> pass{product, kOneRun, product.depth, reinterpret_cast<const std::byte*>(product.packed), 0, 0};
  if (!product.run_offsets.empty()) {
    pass.runs = product.run_offsets;
    pass.run_length /= std::ssize(pass.runs);
  }
  const int64_t tiles = divide_up(product.rows, kTileRows);
  const int64_t turns = tiles * std::ssize(pass.runs) * (pass.run_length / kUnroll);
  if (upcoming.bytes > 0 && turns > 0) {
    pass.ahead = upcoming.first;
    pass.second_ahead = upcoming.second - upcoming.first;
    pass.ahead_step = std::min(kCacheLine, divide_up(upcoming.bytes, turns));
  }
  const int64_t vectors = divide_up(product.columns, kLanesOf<T>);
  const Epilogue<T>& epilogue = product.epilogue;
  for (int64_t row = 0, rows = 0; row < product.rows; row += rows) {
    // The last two tiles share their rows evenly, since a tile of one or two is slow.
    const int64_t remaining = product.rows - row;
    rows = remaining >= 2 * kTileRows ? kTileRows : remaining > kTileRows ? remaining / 2 : remaining;
    if (epilogue.residual) {
      fetch_rows(epilogue.at(row, 0).residual, rows, product.columns, epilogue.residual_stride);
    }
    tile_of<T>(rows, vectors, std::make_integer_sequence<int, kTileRows * kTileVectors>())(pass, row);
    finish_activation(epilogue.activation, product.out + row * product.out_stride, rows, product.columns,
                      product.out_stride);
  }
}

template <class T>
constexpr PanelKernel<T> kPanelKernel = {kLanesOf<T>, kTileVectors* kLanesOf<T>, kTileRows,
                                         multiply_panel<T>};

const PanelKernel<float>* float_panel_kernel() { return &kPanelKernel<float>; }
const PanelKernel<double>* double_panel_kernel() { return &kPanelKernel<double>; }

}  // namespace
}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rl::kernels {

HWY_EXPORT(float_panel_kernel);
HWY_EXPORT(double_panel_kernel);

template <>
const PanelKernel<float>& panel_kernel() {
  return *HWY_DYNAMIC_DISPATCH(float_panel_kernel)();
}

template <>
const PanelKernel<double>& panel_kernel() {
  return *HWY_DYNAMIC_DISPATCH(double_panel_kernel)();
}

}  // namespace rl::kernels
#endif
