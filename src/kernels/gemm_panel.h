// The inner loops of gemm.h, for kernels that do their own blocking.
#pragma once

#include <span>

#include "kernels/gemm.h"

namespace rl::kernels {

template <class T>
struct PanelKernel {
  int64_t lanes;
  int64_t width;      // of a panel
  int64_t tile_rows;  // the most that share one pass over a panel
  // Takes at most `width` columns and any depth. Fetches `upcoming` into the cache on the way.
  void (*multiply)(const Product<T>& product, std::span<const T> upcoming);
};

// For the best instruction set of this machine.
template <class T>
const PanelKernel<T>& panel_kernel();

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t step) { return divide_up(a, step) * step; }

}  // namespace rl::kernels
