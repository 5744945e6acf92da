// What every kind of tile of a matrix product shares: its shape, its epilogue, and the walk down a panel.
#if defined(RELIGHT_KERNELS_GEMM_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RELIGHT_KERNELS_GEMM_TILE_INL_H
#undef RELIGHT_KERNELS_GEMM_TILE_INL_H
#else
#define RELIGHT_KERNELS_GEMM_TILE_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/system.h"
#include "kernels/epilogue-inl.h"
#include "kernels/gemm_panel.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {

// A tile keeps rows x vectors sums in registers, beside one row of the panel and one broadcast element of
// the left operand: 6 x 4 + 5 of 32 registers, or 6 x 2 + 3 of 16. Six rows at any stride also fit the ways
// of the first-level cache, which is why the left operand needs no packing.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = (kRegisters - 2) / (kTileRows + 1);
inline constexpr int64_t kCacheLine = system::kAlignment;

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

// On Zen 4 a broadcast of 16 integers is a plain load, while one of floats also occupies an arithmetic unit.
template <class T>
HWY_INLINE VectorOf<T> broadcast(const T& element) {
  const hn::ScalableTag<T> d;
  if constexpr (HWY_TARGET == HWY_AVX3) {
    const hn::RebindToSigned<decltype(d)> integers;
    return hn::BitCast(d, hn::Set(integers, std::bit_cast<hwy::MakeSigned<T>>(element)));
  }
  return hn::Set(d, element);
}

template <class T, int kRows, int kVectors>
HWY_INLINE void add_outer_product(VectorOf<T> (&sums)[kRows][kVectors], const T* const (&left)[kRows],
                                  int64_t k, const T* right) {
  const hn::ScalableTag<T> d;
  VectorOf<T> row[kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) row[v] = hn::LoadU(d, right + v * kLanesOf<T>);
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    const auto element = broadcast(left[r][k]);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(element, row[v], sums[r][v]);
  }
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
      store_some(finish_vector(hn::Load(d, sums), epilogue, row, column, count), out + column, count);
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
  finish_tile<T>(sums, product.epilogue.at(row, 0), kRows, product.out + row * product.out_stride,
                 product.out_stride);
}

template <class T, int kRows, int kVectors>
HWY_INLINE void add_output(VectorOf<T> (&sums)[kRows][kVectors], const Product<T>& product, int64_t row) {
  constexpr int64_t kLast = (kVectors - 1) * kLanesOf<T>;
  const T* out = product.out + row * product.out_stride;
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r, out += product.out_stride) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const int64_t count = v < kVectors - 1 ? kLanesOf<T> : product.columns - kLast;
      sums[r][v] = hn::Add(sums[r][v], load_some(out + v * kLanesOf<T>, count));
    }
  }
}

template <class T, class Tiles, int... kIndex>
auto tile_of(int64_t rows, int64_t vectors, std::integer_sequence<int, kIndex...>) {
  static constexpr void (*kTiles[])(Pass<T>&, int64_t row) = {
      Tiles::template kMultiply<kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
  return kTiles[(rows - 1) * kTileVectors + vectors - 1];
}

template <class T>
HWY_INLINE void fetch_rows(const T* first, int64_t rows, int64_t columns, int64_t stride) {
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < columns; c += kCacheLine / sizeof(T)) fetch_ahead(first + r * stride + c);
  }
}

// `Tiles` has kMostRows, kMultiply<rows, vectors>, and kTurnDepth: the rows of the panel that its inner loop
// takes for each pair of cache lines that it fetches.
template <class T, class Tiles>
void multiply_panel(const Product<T>& product, const Upcoming& upcoming) {
  static constexpr int64_t kOneRun[] = {0};
  constexpr int kMost = Tiles::kMostRows;
  Pass<T> pass{product, kOneRun, product.depth, reinterpret_cast<const std::byte*>(product.packed), 0, 0};
  if (!product.run_offsets.empty()) {
    pass.runs = product.run_offsets;
    pass.run_length /= std::ssize(pass.runs);
  }
  const int64_t turns =
      divide_up(product.rows, kMost) * std::ssize(pass.runs) * (pass.run_length / Tiles::kTurnDepth);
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
    rows = remaining >= 2 * kMost ? kMost : remaining > kMost ? remaining / 2 : remaining;
    if (epilogue.residual) {
      fetch_rows(epilogue.at(row, 0).residual, rows, product.columns, epilogue.residual_stride);
    }
    tile_of<T, Tiles>(rows, vectors, std::make_integer_sequence<int, kMost * kTileVectors>())(pass, row);
    finish_activation(epilogue.activation, product.out + row * product.out_stride, rows, product.columns,
                      product.out_stride);
  }
}

}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
