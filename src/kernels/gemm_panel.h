// The inner loops of gemm.h, for kernels that do their own blocking.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/gemm.h"

namespace rl::kernels {

// Two stretches of memory of one length, to fetch into the cache while the arithmetic goes on.
struct Upcoming {
  const std::byte* first = nullptr;
  const std::byte* second = nullptr;
  int64_t bytes = 0;

  template <class T>
  static Upcoming halves_of(std::span<const T> memory) {
    const auto* start = reinterpret_cast<const std::byte*>(memory.data());
    const auto half = static_cast<int64_t>(memory.size_bytes() / 2);
    return {start, start + half, half};
  }
  // The part that starts after `done` shares of `share` bytes.
  Upcoming part(int64_t done, int64_t share) const {
    return {first + done * share, second + done * share, share};
  }
};

template <class T>
struct PanelKernel {
  int64_t lanes;
  int64_t width;      // of a panel
  int64_t tile_rows;  // the most that share one pass over a panel
  // Takes at most `width` columns and any depth.
  void (*multiply)(const Product<T>& product, const Upcoming& upcoming);
};

// For the best instruction set of this machine.
template <class T>
const PanelKernel<T>& panel_kernel();

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t step) { return divide_up(a, step) * step; }

}  // namespace rl::kernels
