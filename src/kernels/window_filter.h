// Pooling and resizing. In both, an output is the maximum or a weighted sum of a box of inputs, and the
// box and its weights are the product of one window along each axis.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace rl::kernels {

// One window for each output along an axis. Every tap lies inside the input.
struct AxisWindows {
  int64_t input_size = 1;
  int64_t step = 1;  // between a window's taps
  std::vector<int32_t> starts;
  std::vector<int32_t> counts;
  // For a sum. Either one for each window, or [the most taps, windows].
  std::vector<double> weights;

  int64_t size() const { return static_cast<int64_t>(starts.size()); }
  // From one tap's weight to the next one's.
  int64_t weight_stride() const { return weights.size() > starts.size() ? size() : 0; }
  double weight(int64_t window, int64_t tap) const { return weights[tap * weight_stride() + window]; }
};

// Both arrays are contiguous [planes, depth, height, width, channels], which serves channels-last, and with
// one channel the ordinary layout.
struct Windows {
  int64_t planes = 1;
  int64_t channels = 1;
  std::array<AxisWindows, 3> axes;
  bool takes_maximum = false;
};

class WindowFilter {
 public:
  explicit WindowFilter(Windows windows);

  void run(const float* input, float* output) const;

  const Windows& windows() const { return windows_; }
  const float* weights(size_t axis) const { return weights_[axis].data(); }

 private:
  Windows windows_;
  std::array<std::vector<float>, 3> weights_;
};

// Plain loops for the other dtypes. `indices` may be null; it gets each maximum's place in its plane.
void filter_windows(const Windows& windows, const double* input, double* output, int64_t* indices);
// Takes only maxima.
void filter_windows(const Windows& windows, const int64_t* input, int64_t* output, int64_t* indices);

}  // namespace rl::kernels
