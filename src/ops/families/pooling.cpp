#include "ops/along_axes.h"
#include "ops/table.h"
#include "ops/windows.h"

namespace rl::ops {
namespace {

using kernels::AxisWindows;

// A sliding window along one axis.
struct Slide {
  int64_t kernel;
  int64_t stride;
  int64_t padding;
  int64_t dilation;
  bool rounds_up;

  Dim output_size(Dim input) const {
    const Dim room = input + 2 * padding - dilation * (kernel - 1) - 1;
    Dim size = (rounds_up ? room + stride - 1 : room) / stride + 1;
    // The last window must start before the padding at the end.
    if (rounds_up && (size - 1) * stride >= input + padding) size -= 1;
    if (size < 1)
      fail("a window of {} does not fit an input of {} padded by {}", dilation * (kernel - 1) + 1, input,
           padding);
    return size;
  }

  AxisWindows windows(int64_t input, int64_t output) const {
    AxisWindows axis{.input_size = input, .step = dilation};
    for (int64_t i = 0; i < output; ++i) {
      const int64_t first = i * stride - padding;
      const int64_t skipped = first < 0 ? (dilation - 1 - first) / dilation : 0;
      const int64_t reached = std::min(kernel, (input - first + dilation - 1) / dilation);
      add_window(axis, first + skipped * dilation, reached - skipped);
    }
    return axis;
  }
};

int64_t setting(Args args, size_t index, const char* name, size_t rank, size_t axis, int64_t lowest) {
  const Sizes values = args.integers(index);
  if (values.size() != 1 && values.size() != rank)
    fail("{} needs 1 or {} numbers, not {}", name, rank, values);
  const int64_t value = values[values.size() == 1 ? 0 : axis];
  if (value < lowest || value > INT32_MAX)
    fail("{} must be between {} and {}, not {}", name, lowest, INT32_MAX, value);
  return value;
}

// The arguments after the input are kernel_size, stride, padding, dilation for maxima only, and ceil_mode.
Slide slide_of(Args args, size_t rank, size_t axis, bool is_maximum) {
  const int64_t kernel = setting(args, 1, "kernel_size", rank, axis, 1);
  const Slide slide{kernel, args.integers(2).empty() ? kernel : setting(args, 2, "stride", rank, axis, 1),
                    setting(args, 3, "padding", rank, axis, 0),
                    is_maximum ? setting(args, 4, "dilation", rank, axis, 1) : 1,
                    args.flag(is_maximum ? 5 : 4)};
  if (slide.padding > kernel / 2)
    fail("padding {} is more than half of kernel_size {}", slide.padding, kernel);
  return slide;
}

struct Pool {
  size_t rank;
  bool is_maximum;
  bool is_adaptive;
  bool has_indices;

  int64_t from_end(size_t axis) const { return static_cast<int64_t>(axis - rank); }

  Shape output_sizes(Args args, const TensorSpec& input) const {
    Shape sizes;
    if (!is_adaptive) {
      for (size_t axis = 0; axis < rank; ++axis) {
        sizes.push_back(slide_of(args, rank, axis, is_maximum).output_size(input.size(from_end(axis))));
      }
      return sizes;
    }
    sizes = args.shape(1);
    const bool is_negative = std::ranges::any_of(sizes, [](Dim size) { return size < 0; });
    if (sizes.size() != rank || is_negative) fail("output_size needs {} sizes, not {}", rank, sizes);
    return sizes;
  }

  Specs rule(Args args) const {
    const TensorSpec input = args.spec(0);
    check_spatial_input(input, rank);
    if (!is_maximum && !is_floating(input.dtype)) fail("{} tensors are not supported", input.dtype);
    const Shape sizes = output_sizes(args, input);
    Specs results = resized(input, input.dtype, sizes);
    if (has_indices) results.push_back(resized(input, DType::Int64, sizes));
    return results;
  }

  static AxisWindows adaptive_windows(int64_t input, int64_t output) {
    AxisWindows axis{.input_size = input};
    for (int64_t i = 0; i < output; ++i) {
      const int64_t start = i * input / output;
      add_window(axis, start, ((i + 1) * input + output - 1) / output - start);
      axis.weights.push_back(1.0 / axis.counts.back());
    }
    return axis;
  }

  // The last arguments are count_include_pad and, but in one dimension, divisor_override.
  static void weigh_average(Args args, const Slide& slide, bool is_first_axis, AxisWindows& axis) {
    const bool is_overridden = args.size() > 6 && args.has(6);
    if (is_overridden && args.integer(6) == 0) fail("divisor_override cannot be zero");
    for (int64_t i = 0; i < axis.size(); ++i) {
      const int64_t padded = std::min(slide.kernel, axis.input_size + 2 * slide.padding - i * slide.stride);
      int64_t divisor = args.flag(5) ? padded : axis.counts[i];
      if (is_overridden) divisor = is_first_axis ? args.integer(6) : 1;
      axis.weights.push_back(1 / static_cast<double>(divisor));
    }
  }

  AxisWindows windows(Args args, size_t axis, int64_t output) const {
    const int64_t input = args.spec(0).size(from_end(axis)).hint();
    if (is_adaptive) return adaptive_windows(input, output);
    const Slide slide = slide_of(args, rank, axis, is_maximum);
    AxisWindows result = slide.windows(input, output);
    if (!is_maximum) weigh_average(args, slide, axis == 0, result);
    return result;
  }

  void bind_global_average(const Tensor& input, const Tensor& output, Steps& steps) const {
    Sizes spatial;
    for (size_t axis = 0; axis < rank; ++axis) spatial.push_back(from_end(axis));
    const SplitTensor split = split_for_reduction(input, DType::Float32, {input.rank(), spatial}, steps);
    bind_reduction({.divisor = static_cast<float>(split.split.length)}, split, output, steps);
  }

  void bind(Args args, Outputs outputs, Steps& steps) const {
    const Tensor& input = args.tensor(0);
    if (is_adaptive && !is_maximum && input.dtype() == DType::Float32 && args.integers(1) == Sizes(rank, 1)) {
      return bind_global_average(input, outputs[0], steps);
    }
    bind_windows(input, all_windows(args, outputs[0].sizes()), is_maximum, outputs, steps);
  }

  std::vector<AxisWindows> all_windows(Args args, const Sizes& output) const {
    std::vector<AxisWindows> axes;
    for (size_t axis = 0; axis < rank; ++axis)
      axes.push_back(windows(args, axis, output[output.size() - rank + axis]));
    return axes;
  }
};

// In `pattern`, {0} stands for the number of spatial axes.
Declaration declare(Table& table, std::string_view pattern, Pool pool) {
  const std::string head = text(pattern, pool.rank);
  const Rule rule = [pool](Args args) { return pool.rule(args); };
  if (!pool.is_maximum)
    declare_adjoint(table, head, pool.rank, rule, std::bind_front(&Pool::all_windows, pool));
  return table.kernel(head + (pool.has_indices ? " -> (Tensor, Tensor)" : " -> Tensor"), rule,
                      [pool](Args args, Outputs outputs, Steps& steps) { pool.bind(args, outputs, steps); });
}

}  // namespace

void declare_pooling(Table& table) {
  const std::string slide = "(Tensor self, int[{0}] kernel_size, int[{0}] stride=[], int[{0}] padding=0, ";
  const std::string maximum = slide + "int[{0}] dilation=1, bool ceil_mode=False)";
  const std::string average = slide + "bool ceil_mode=False, bool count_include_pad=True";
  for (size_t rank = 1; rank <= 3; ++rank) {
    declare(table, "aten::max_pool{0}d" + maximum, {.rank = rank, .is_maximum = true});
    declare(table, "aten::max_pool{0}d_with_indices" + maximum,
            {.rank = rank, .is_maximum = true, .has_indices = true});
    declare(table, "aten::avg_pool{0}d" + average + (rank > 1 ? ", int? divisor_override=None)" : ")"),
            {.rank = rank});
    declare(table, "aten::adaptive_avg_pool{0}d(Tensor self, int[{0}] output_size)",
            {.rank = rank, .is_adaptive = true})
        .alias(text("aten::_adaptive_avg_pool{}d", rank));
    declare(table, "aten::adaptive_max_pool{0}d(Tensor self, int[{0}] output_size)",
            {.rank = rank, .is_maximum = true, .is_adaptive = true, .has_indices = true});
  }
}

}  // namespace rl::ops
