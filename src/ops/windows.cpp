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

// For each input, a window over the outputs that read it.
kernels::AxisWindows transposed(const kernels::AxisWindows& axis) {
  std::vector<int64_t> first(axis.input_size, axis.size());
  std::vector<int64_t> end(axis.input_size, 0);
  const auto for_each_tap = [&](const auto& visit) {
    for (int64_t window = 0; window < axis.size(); ++window) {
      for (int64_t tap = 0; tap < axis.counts[window]; ++tap)
        visit(window, axis.starts[window] + tap * axis.step, axis.weight(window, tap));
    }
  };
  for_each_tap([&](int64_t window, int64_t input, double) {
    first[input] = std::min(first[input], window);
    end[input] = window + 1;
  });
  kernels::AxisWindows result{.input_size = axis.size()};
  // An input that nothing reads gets one tap, of no weight.
  for (int64_t input = 0; input < axis.input_size; ++input)
    add_window(result, end[input] ? first[input] : 0, end[input] ? end[input] - first[input] : 1);
  result.weights.resize(std::ranges::max(result.counts) * axis.input_size);
  for_each_tap([&](int64_t window, int64_t input, double weight) {
    result.weights[(window - first[input]) * axis.input_size + input] = weight;
  });
  return result;
}

// Those of the operator that an adjoint belongs to.
Values forward_arguments(Args args) {
  const TensorSpec input(args.spec(0).dtype, args.shape(args.size() - 1));
  Values arguments = {Value(Ref<Capsule>(make_ref<ir::SymbolicTensor>(input)))};
  for (size_t i = 1; i + 1 < args.size(); ++i) arguments.push_back(args[i]);
  return arguments;
}

}  // namespace

void declare_adjoint(Table& table, std::string head, size_t spatial_rank, Rule rule, WindowsOf windows_of) {
  head.insert(head.size() - 1, ", int[] input_size=[]");
  head.insert(head.find_first_of(".("), "_adjoint");
  const Rule adjoint_rule = [spatial_rank, rule = std::move(rule)](Args args) -> Specs {
    const TensorSpec given = args.spec(0);
    const Shape sizes = args.shape(args.size() - 1);
    if (!is_floating(given.dtype)) fail("{} tensors are not supported", given.dtype);
    if (rule(forward_arguments(args))[0].sizes != given.sizes)
      fail("shape {} is not the result for an input of shape {}", given.sizes, sizes);
    return resized(given, given.dtype, Shape(sizes.end() - spatial_rank, sizes.end()));
  };
  const Binder binder = [windows_of = std::move(windows_of)](Args args, Outputs outputs, Steps& steps) {
    if (args.tensor(0).numel() == 0) return steps.copy(number_as_tensor(0, outputs[0].dtype()), outputs[0]);
    std::vector<kernels::AxisWindows> axes = windows_of(forward_arguments(args), args.tensor(0).sizes());
    std::ranges::transform(axes, axes.begin(), transposed);
    bind_windows(args.tensor(0), std::move(axes), false, outputs, steps);
  };
  table.kernel(text("relight{} -> Tensor", head.substr(head.find("::"))), adjoint_rule, binder);
}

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
