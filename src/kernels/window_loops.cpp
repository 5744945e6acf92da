#include <cmath>
#include <limits>

#include "base/parallel.h"
#include "kernels/window_filter.h"

namespace rl::kernels {
namespace {

// Which window along each axis.
using Box = std::array<int64_t, 3>;

// Calls visit(place in the plane, tap along each axis).
template <class Visit>
void for_each_tap(const Windows& windows, const Box& box, const Visit& visit) {
  const auto& [depth, height, width] = windows.axes;
  for (int64_t i = 0; i < depth.counts[box[0]]; ++i) {
    const int64_t z = depth.starts[box[0]] + i * depth.step;
    for (int64_t j = 0; j < height.counts[box[1]]; ++j) {
      const int64_t y = height.starts[box[1]] + j * height.step;
      const int64_t first = (z * height.input_size + y) * width.input_size + width.starts[box[2]];
      for (int64_t k = 0; k < width.counts[box[2]]; ++k) visit(first + k * width.step, Box{i, j, k});
    }
  }
}

double weighted_sum(const Windows& windows, const Box& box, const double* plane) {
  double total = 0;
  for_each_tap(windows, box, [&](int64_t place, const Box& tap) {
    double term = plane[place * windows.channels];
    for (size_t axis = 0; axis < 3; ++axis) term *= windows.axes[axis].weight(box[axis], tap[axis]);
    total += term;
  });
  return total;
}

// The first of equal maxima wins, and the last NaN.
template <class T>
T maximum(const Windows& windows, const Box& box, const T* plane, int64_t* index) {
  T best = std::is_integral_v<T> ? std::numeric_limits<T>::min() : -std::numeric_limits<T>::infinity();
  int64_t best_place = -1;
  for_each_tap(windows, box, [&](int64_t place, const Box&) {
    const T value = plane[place * windows.channels];
    if (best_place >= 0 && value <= best) return;
    if (std::isnan(best) && !std::isnan(value)) return;
    best = value;
    best_place = place;
  });
  if (index) *index = best_place;
  return best;
}

// Calls visit(output's index, offset of its plane and channel in the input, box).
void for_each_output(const Windows& windows, FunctionRef<void(int64_t, int64_t, const Box&)> visit) {
  constexpr int64_t kGrain = 2048;
  const AxisWindows& depth = windows.axes[0];
  const AxisWindows& height = windows.axes[1];
  const AxisWindows& width = windows.axes[2];
  const int64_t plane_size = depth.input_size * height.input_size * width.input_size * windows.channels;
  const int64_t row_size = width.size() * windows.channels;
  parallel_ranges(
      windows.planes * depth.size() * height.size(), kGrain / row_size, [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          const int64_t slice = row / height.size();
          const int64_t plane = slice / depth.size() * plane_size;
          int64_t index = row * row_size;
          for (Box box = {slice % depth.size(), row % height.size(), 0}; box[2] < width.size(); ++box[2]) {
            for (int64_t channel = 0; channel < windows.channels; ++channel)
              visit(index++, plane + channel, box);
          }
        }
      });
}

}  // namespace

void filter_windows(const Windows& windows, const double* input, double* output, int64_t* indices) {
  for_each_output(windows, [&](int64_t index, int64_t plane, const Box& box) {
    output[index] = windows.takes_maximum
                        ? maximum(windows, box, input + plane, indices ? indices + index : nullptr)
                        : weighted_sum(windows, box, input + plane);
  });
}

void filter_windows(const Windows& windows, const int64_t* input, int64_t* output, int64_t* indices) {
  for_each_output(windows, [&](int64_t index, int64_t plane, const Box& box) {
    output[index] = maximum(windows, box, input + plane, indices ? indices + index : nullptr);
  });
}

}  // namespace rl::kernels
