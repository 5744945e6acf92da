// What pooling and resizing have in common. Their tensors end in one to three spatial axes.
#pragma once

#include "kernels/window_filter.h"
#include "ops/table.h"

namespace rl::ops {

// Throws unless the input has a channel axis, perhaps a batch axis, and elements in each but the latter.
void check_spatial_input(const TensorSpec& input, size_t spatial_rank);

// A result with other spatial sizes, which is channels-last if the input is.
TensorSpec resized(const TensorSpec& input, DType dtype, const Shape& spatial_sizes);

// Adds the steps that fill outputs[0], and outputs[1] with the indices of the maxima if it is there.
// `axes` has one entry for each spatial axis.
void bind_windows(const Tensor& input, std::vector<kernels::AxisWindows> axes, bool takes_maximum,
                  Outputs outputs, Steps& steps);

// The windows of an operator whose arguments have been checked, for a result of these sizes. The input may be
// a stand-in.
using WindowsOf = std::function<std::vector<kernels::AxisWindows>(Args, const Sizes& output)>;

// For a weighted sum aten::NAME, declares relight::NAME_adjoint, which sends each element of a result back to
// the inputs that it came from. Its parameters are the same, and then the input's sizes. `head` is the schema
// up to the arrow.
void declare_adjoint(Table& table, std::string head, size_t spatial_rank, Rule rule, WindowsOf windows_of);

// Keys' cubic convolution kernel.
inline double cubic(double distance, double a) {
  if (distance < 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

// Appends a window of `count` taps.
void add_window(kernels::AxisWindows& axis, int64_t start, int64_t count);

}  // namespace rl::ops
