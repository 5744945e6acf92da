#include "kernels/gemm_panel.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_panel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {
namespace {

// Two multiply-adds start in each cycle and take four.
constexpr int kSumsInFlight = 8;
// One turn of the inner loop takes this many rows of the panel, and fetches two cache lines ahead. With
// more rows, GCC spills sums.
constexpr int kUnroll = 2;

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

template <class T, int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(Pass<T>& pass, int64_t row) {
  constexpr int kSums = kRows * kVectors;
  constexpr int kSets = std::clamp(kSumsInFlight / kSums, 1, kUnroll);
  const Product<T>& product = pass.product;
  const T* left[kRows];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) left[r] = product.row(row + r);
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
  if (product.accumulate) add_output<T>(sums[0], product, row);
  store_tile<T>(sums[0], product, row);
}

template <class T>
struct Tiles {
  static constexpr int kMostRows = kTileRows;
  static constexpr int kTurnDepth = kUnroll;
  template <int kRows, int kVectors>
  static constexpr auto kMultiply = multiply_tile<T, kRows, kVectors>;
};

template <class T>
constexpr PanelKernel<T> kPanelKernel = {kLanesOf<T>, kTileVectors* kLanesOf<T>, kTileRows,
                                         multiply_panel<T, Tiles<T>>};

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
