// torch.nn.functional.interpolate. Positions are worked out in the tensor's own precision, as PyTorch does,
// since rounding decides which input is nearest.
#include <cmath>
#include <numeric>

#include "ops/table.h"
#include "ops/windows.h"

namespace rl::ops {
namespace {

using kernels::AxisWindows;

enum class ResizeMode : uint8_t { Nearest, NearestExact, Linear, Cubic };

struct AxisResize {
  int64_t input;
  int64_t output;
  bool aligns_corners;
  double given_scale;  // or zero

  // Inputs for each output.
  template <class T>
  T step() const {
    if (aligns_corners) return output > 1 ? static_cast<T>(input - 1) / static_cast<T>(output - 1) : 0;
    return given_scale > 0 ? static_cast<T>(1 / given_scale) : static_cast<T>(input) / static_cast<T>(output);
  }

  template <class T>
  T position(int64_t index) const {
    return aligns_corners ? step<T>() * static_cast<T>(index)
                          : step<T>() * (static_cast<T>(index) + T(0.5)) - T(0.5);
  }

  int64_t inside(double position) const {
    return static_cast<int64_t>(std::clamp(position, 0.0, static_cast<double>(input - 1)));
  }
};

template <class T>
AxisWindows nearest_windows(const AxisResize& resize, ResizeMode mode) {
  AxisWindows axis{.input_size = resize.input};
  for (int64_t i = 0; i < resize.output; ++i) {
    const double place = static_cast<double>(i) + (mode == ResizeMode::NearestExact ? 0.5 : 0);
    add_window(axis, resize.inside(static_cast<float>(place * resize.step<T>())), 1);
  }
  axis.weights.assign(resize.output, 1);
  return axis;
}

// Taps beyond an edge count towards the element at that edge.
template <class T>
AxisWindows interpolating_windows(const AxisResize& resize, ResizeMode mode) {
  const int reach = mode == ResizeMode::Cubic ? 2 : 1;
  AxisWindows axis{.input_size = resize.input, .weights = std::vector<double>(2 * reach * resize.output)};
  for (int64_t i = 0; i < resize.output; ++i) {
    const double position =
        mode == ResizeMode::Cubic ? resize.position<T>(i) : std::max<T>(resize.position<T>(i), 0);
    const double first = std::floor(position) + 1 - reach;
    const int64_t start = resize.inside(first);
    add_window(axis, start, resize.inside(first + 2 * reach - 1) + 1 - start);
    for (int tap = 0; tap < 2 * reach; ++tap) {
      const double distance = std::abs(first + tap - position);
      const double weight = mode == ResizeMode::Cubic ? cubic(distance, -0.75) : 1 - distance;
      axis.weights[(resize.inside(first + tap) - start) * resize.output + i] += weight;
    }
  }
  return axis;
}

// The filter is widened when the image shrinks, so that every input counts.
template <class T>
AxisWindows antialiasing_windows(const AxisResize& resize, ResizeMode mode) {
  const double widening = std::max<T>(resize.step<T>(), 1);
  const double reach = (mode == ResizeMode::Cubic ? 2 : 1) * widening;
  AxisWindows axis{.input_size = resize.input};
  for (int64_t i = 0; i < resize.output; ++i) {
    const double centre = resize.step<T>() * (static_cast<double>(i) + 0.5);
    const int64_t start = resize.inside(centre - reach + 0.5);
    const int64_t count = resize.inside(centre + reach - 0.5) + 1 - start;
    add_window(axis, start, count);
    axis.weights.resize(std::max<size_t>(axis.weights.size(), count * resize.output));
    double total = 0;
    for (int64_t tap = 0; tap < count; ++tap) {
      const double distance = std::abs(static_cast<double>(start + tap) + 0.5 - centre) / widening;
      const double weight = mode == ResizeMode::Cubic ? cubic(distance, -0.5) : std::max(1 - distance, 0.0);
      total += axis.weights[tap * resize.output + i] = weight;
    }
    for (int64_t tap = 0; tap < count && total != 0; ++tap) axis.weights[tap * resize.output + i] /= total;
  }
  return axis;
}

// floor(size * factor), which stays symbolic for the usual factors.
Dim scaled_size(Dim size, double factor) {
  if (!(factor > 0 && factor < INT32_MAX))
    fail("a scale factor must be positive, and not huge; found {}", factor);
  constexpr int64_t kDenominator = 1024;
  const double numerator = factor * kDenominator;
  if (numerator != std::floor(numerator)) {
    return static_cast<int64_t>(std::min(static_cast<double>(size.pin()) * factor, 0x1p62));
  }
  const int64_t common = std::gcd(static_cast<int64_t>(numerator), kDenominator);
  return size * (static_cast<int64_t>(numerator) / common) / (kDenominator / common);
}

// The arguments are the input, output_size, align_corners unless the mode is a nearest one, and the scales,
// either as one list or one by one.
struct Resize {
  const char* name;
  size_t rank;
  ResizeMode mode;
  bool antialiases = false;
  bool lists_scales = false;

  bool interpolates() const { return mode >= ResizeMode::Linear; }
  size_t scales_index() const { return interpolates() ? 3 : 2; }

  double given_scale(Args args, size_t axis) const {
    if (!lists_scales) return args.has(scales_index() + axis) ? args.real(scales_index() + axis) : 0;
    if (!args.has(scales_index())) return 0;
    const Value scales = args.concrete(scales_index());
    if (scales.items().size() != rank)
      fail("scale_factors needs {} numbers, not {}", rank, scales.items().size());
    return scales.items()[axis].to_float();
  }

  Specs rule(Args args) const {
    const TensorSpec input = args.spec(0);
    if (input.sizes.size() != rank + 2)
      fail("the input must have {} dimensions, but has shape {}", rank + 2, input.sizes);
    check_spatial_input(input, rank);
    if (interpolates() && !is_floating(input.dtype)) fail("{} tensors are not supported", input.dtype);
    if (lists_scales && args.has(1) == args.has(scales_index()))
      fail("give either output_size or scale_factors");
    Shape sizes = args.has(1) ? args.shape(1) : Shape();
    for (size_t axis = 0; axis < rank && !args.has(1); ++axis) {
      sizes.push_back(scaled_size(input.sizes[2 + axis], given_scale(args, axis)));
    }
    if (sizes.size() != rank || std::ranges::any_of(sizes, [](Dim size) { return size < 1; })) {
      fail("the output needs {} positive sizes, not {}", rank, sizes);
    }
    return resized(input, input.dtype, sizes);
  }

  template <class T>
  AxisWindows windows(const AxisResize& resize) const {
    if (!interpolates()) return nearest_windows<T>(resize, mode);
    // PyTorch leaves an axis that keeps its size alone, whatever its scale, except in plain cubic mode.
    if (resize.input == resize.output && (antialiases || mode == ResizeMode::Linear)) {
      return nearest_windows<double>({resize.input, resize.output}, ResizeMode::Nearest);
    }
    return antialiases ? antialiasing_windows<T>(resize, mode) : interpolating_windows<T>(resize, mode);
  }

  // For a small 2-d result PyTorch has another kernel, which ignores the scale of an axis that is kept or
  // doubled.
  bool ignores_scale(const AxisResize& resize, const Sizes& output) const {
    const bool is_small = mode == ResizeMode::Nearest && rank == 2 && output[2] + output[3] <= 128;
    return is_small && (resize.output == resize.input || resize.output == 2 * resize.input);
  }

  std::vector<AxisWindows> all_windows(Args args, const Sizes& output) const {
    const TensorSpec input = args.spec(0);
    std::vector<AxisWindows> axes;
    for (size_t axis = 0; axis < rank; ++axis) {
      AxisResize resize{input.sizes[2 + axis].hint(), output[2 + axis], interpolates() && args.flag(2),
                        given_scale(args, axis)};
      if (ignores_scale(resize, output)) resize.given_scale = 0;
      axes.push_back(input.dtype == DType::Float64 ? windows<double>(resize) : windows<float>(resize));
    }
    return axes;
  }

  void bind(Args args, Outputs outputs, Steps& steps) const {
    // The maximum of one tap is an exact copy of it.
    bind_windows(args.tensor(0), all_windows(args, outputs[0].sizes()), !interpolates(), outputs, steps);
  }
};

void declare(Table& table, Resize resize) {
  constexpr const char* kScales[] = {"float? scales=None", "float? scales_h=None, float? scales_w=None",
                                     "float? scales_d=None, float? scales_h=None, float? scales_w=None"};
  const char* corners = resize.interpolates() ? "bool align_corners, " : "";
  for (const bool lists_scales : {false, true}) {
    resize.lists_scales = lists_scales;
    const char* pattern =
        lists_scales ? "aten::{0}.vec(Tensor input, SymInt[]? output_size, {2}float[]? scale_factors)"
                     : "aten::{0}(Tensor self, SymInt[{1}] output_size, {2}{3})";
    const std::string head = text(pattern, resize.name, resize.rank, corners, kScales[resize.rank - 1]);
    const Rule rule = [resize](Args args) { return resize.rule(args); };
    declare_adjoint(table, head, resize.rank, rule, std::bind_front(&Resize::all_windows, resize));
    table.kernel(head + " -> Tensor", rule,
                 [resize](Args args, Outputs outputs, Steps& steps) { resize.bind(args, outputs, steps); });
  }
}

}  // namespace

void declare_resizing(Table& table) {
  declare(table, {"upsample_nearest1d", 1, ResizeMode::Nearest});
  declare(table, {"upsample_nearest2d", 2, ResizeMode::Nearest});
  declare(table, {"upsample_nearest3d", 3, ResizeMode::Nearest});
  declare(table, {"_upsample_nearest_exact1d", 1, ResizeMode::NearestExact});
  declare(table, {"_upsample_nearest_exact2d", 2, ResizeMode::NearestExact});
  declare(table, {"_upsample_nearest_exact3d", 3, ResizeMode::NearestExact});
  declare(table, {"upsample_linear1d", 1, ResizeMode::Linear});
  declare(table, {"upsample_bilinear2d", 2, ResizeMode::Linear});
  declare(table, {"upsample_trilinear3d", 3, ResizeMode::Linear});
  declare(table, {"upsample_bicubic2d", 2, ResizeMode::Cubic});
  declare(table,
          {.name = "_upsample_bilinear2d_aa", .rank = 2, .mode = ResizeMode::Linear, .antialiases = true});
  declare(table,
          {.name = "_upsample_bicubic2d_aa", .rank = 2, .mode = ResizeMode::Cubic, .antialiases = true});
}

}  // namespace rl::ops
