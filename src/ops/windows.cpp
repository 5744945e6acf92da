#include "ops/windows.h"

#include "ops/along_axes.h"
#include "ops/scalar_loop.h"

namespace rl::ops {
namespace {

template <class T>
void bind_plain_loops(kernels::Windows windows, const Tensor& input, const Tensor& result,
                      const Tensor& indices, Steps& steps) {
  steps.add([=, windows = std::move(windows)] {
    kernels::filter_windows(windows, input.data<T>(), result.mutable_data<T>(),
                            indices ? indices.mutable_data<int64_t>() : nullptr);
  });
}

bool fits_float32(DType dtype) { return dtype == DType::Float32 || element_size(dtype) <= 2; }

}  // namespace

void check_spatial_input(const TensorSpec& input, size_t spatial_rank) {
  const int64_t channel_axis = input.rank() - static_cast<int64_t>(spatial_rank) - 1;
  if (channel_axis != 0 && channel_axis != 1) {
    fail("the input must have {} or {} dimensions, but has shape {}", spatial_rank + 1, spatial_rank + 2,
         input.sizes);
  }
  if (is_complex(input.dtype)) fail("{} tensors are not supported", input.dtype);
  for (int64_t axis = channel_axis + 1; axis < input.rank(); ++axis) {
    if (input.sizes[axis] < 1)
      fail("the input's spatial dimensions cannot be empty, as they are in {}", input.sizes);
  }
}

TensorSpec resized(const TensorSpec& input, DType dtype, const Shape& spatial_sizes) {
  Shape sizes(input.sizes.begin(), input.sizes.end() - spatial_sizes.size());
  const bool is_batched = sizes.size() == 2;
  sizes.append(spatial_sizes.begin(), spatial_sizes.end());
  const bool channels_last = is_batched && !input.is_contiguous() && input.strides[1] == 1;
  return channels_last ? TensorSpec::channels_last(dtype, sizes) : TensorSpec(dtype, sizes);
}

void add_window(kernels::AxisWindows& axis, int64_t start, int64_t count) {
  if (axis.input_size > INT32_MAX) fail("a spatial dimension of {} is too large", axis.input_size);
  axis.starts.push_back(static_cast<int32_t>(count > 0 ? start : 0));
  axis.counts.push_back(static_cast<int32_t>(std::max<int64_t>(count, 0)));
}

void bind_windows(const Tensor& input, std::vector<kernels::AxisWindows> axes, bool takes_maximum,
                  Outputs outputs, Steps& steps) {
  const int64_t leading = input.rank() - std::ssize(axes);
  // A result of one pixel is in both layouts at once, and so suits either of the input's.
  const bool channels_last = leading == 2 && !input.is_contiguous() && input.stride(1) == 1;
  kernels::Windows windows{.channels = channels_last ? input.size(1) : 1, .takes_maximum = takes_maximum};
  for (int64_t axis = 0; axis < (channels_last ? 1 : leading); ++axis) windows.planes *= input.size(axis);
  windows.axes.fill({.starts = {0}, .counts = {1}, .weights = {1}});
  std::move(axes.begin(), axes.end(), windows.axes.end() - axes.size());

  const Tensor indices = outputs.size() > 1 ? outputs[1] : Tensor();
  const DType dtype = fits_float32(input.dtype()) && !indices ? DType::Float32 : widest(input.dtype());
  const Tensor source = channels_last ? steps.arranged(input, dtype, ir::channels_last_order(input.rank()))
                                      : steps.contiguous(input, dtype);
  compute_in(dtype, outputs[0], steps, [&](const Tensor& result) {
    if (dtype == DType::Int64)
      return bind_plain_loops<int64_t>(std::move(windows), source, result, indices, steps);
    if (dtype == DType::Float64)
      return bind_plain_loops<double>(std::move(windows), source, result, indices, steps);
    steps.add([=, filter = kernels::WindowFilter(std::move(windows))] {
      filter.run(source.data<float>(), result.mutable_data<float>());
    });
  });
}

}  // namespace rl::ops
