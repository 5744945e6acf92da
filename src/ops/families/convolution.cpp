// Convolutions over one to three axes. Every spelling comes down to aten::convolution.
#include "ops/convolution_steps.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

// Keeps the arithmetic on sizes far from overflow.
constexpr int64_t kLargestOption = int64_t{1} << 24;

// One number for each spatial axis; a single one stands for all.
Sizes per_axis(Args args, size_t index, const char* name, int64_t least) {
  const auto axes = static_cast<size_t>(args.spec(1).rank() - 2);
  const Sizes given = args.integers(index);
  if (given.size() != 1 && given.size() != axes)
    fail("{} {} does not fit {} spatial dimensions", name, given, axes);
  for (const int64_t value : given) {
    if (value < least || value > kLargestOption) {
      fail("{} {} is out of range: expected {} to {}", name, given, least, kLargestOption);
    }
  }
  return given.size() == axes ? given : Sizes(axes, given[0]);
}

// Padding and dilation follow the argument `stride`.
ConvolutionOptions options_of(Args args, size_t stride, size_t groups) {
  const TensorSpec input = args.spec(0);
  const TensorSpec weight = args.spec(1);
  if (weight.rank() < 3 || weight.rank() > 5 || input.rank() != weight.rank()) {
    fail("input {} does not fit weight {}: expected both to have 3, 4 or 5 dimensions", input.sizes,
         weight.sizes);
  }
  if (args.integer(groups) < 1) fail("groups must be positive, got {}", args.integer(groups));
  return {per_axis(args, stride, "stride", 1), per_axis(args, stride + 1, "padding", 0),
          per_axis(args, stride + 2, "dilation", 1), args.integer(groups)};
}

ConvolutionOptions plain_options(Args args) { return options_of(args, 3, 8); }
ConvolutionOptions fused_options(Args args) { return options_of(args, 8, 11); }

void check_operands(const TensorSpec& input, const TensorSpec& weight, int64_t groups, bool transposed) {
  check_same_dtype("input", input.dtype, "weight", weight.dtype);
  if (!is_floating(input.dtype))
    fail("convolutions of {} are not supported: expected a float dtype", input.dtype);
  if (weight.numel() == 0) fail("weight {} is empty", weight.sizes);
  if (weight.size(0) % groups != 0) fail("weight {} does not divide into {} groups", weight.sizes, groups);
  const Dim channels = transposed ? weight.size(0) : weight.size(1) * groups;
  if (input.size(1) != channels) {
    fail("input {} does not fit weight {}: expected {} channels, got {}", input.sizes, weight.sizes, channels,
         input.size(1));
  }
  for (int64_t axis = 2; axis < input.rank(); ++axis) {
    if (input.size(axis) == 0 && input.size(0) != 0)
      fail("input {} has an empty spatial dimension", input.sizes);
  }
}

Shape convolved_sizes(const TensorSpec& input, const TensorSpec& weight, const ConvolutionOptions& options) {
  check_operands(input, weight, options.groups, false);
  Shape sizes = {input.size(0), weight.size(0)};
  for (size_t i = 0; i < options.stride.size(); ++i) {
    const Dim padded = input.sizes[i + 2] + 2 * options.padding[i];
    const Dim reach = (weight.sizes[i + 2] - 1) * options.dilation[i] + 1;
    if (padded < reach) {
      fail("input {} is too small for weight {}: the kernel spans {}, the padded input {}", input.sizes,
           weight.sizes, reach, padded);
    }
    sizes.push_back((padded - reach) / options.stride[i] + 1);
  }
  return sizes;
}

Shape transposed_sizes(const TensorSpec& input, const TensorSpec& weight, const ConvolutionOptions& options,
                       const Sizes& output_padding) {
  check_operands(input, weight, options.groups, true);
  Shape sizes = {input.size(0), weight.size(1) * options.groups};
  for (size_t i = 0; i < options.stride.size(); ++i) {
    if (output_padding[i] >= std::max(options.stride[i], options.dilation[i])) {
      fail("output_padding {} must be smaller than stride {} or dilation {}", output_padding, options.stride,
           options.dilation);
    }
    sizes.push_back((input.sizes[i + 2] - 1) * options.stride[i] +
                    (weight.sizes[i + 2] - 1) * options.dilation[i] + 1 + output_padding[i] -
                    2 * options.padding[i]);
    if (sizes.back() < 0) fail("input {} is too small for padding {}", input.sizes, options.padding);
  }
  return sizes;
}

// As PyTorch decides it: the strides grow in channels-last order, gaps or not, and ties mean contiguous.
bool suggests_channels_last(const TensorSpec& tensor) {
  if (tensor.rank() < 4 || tensor.stride(1) == 0) return false;
  const Sizes order = ir::channels_last_order(tensor.rank());
  Dim least = 0;
  for (size_t i = order.size(); i-- > 0;) {
    const int64_t axis = order[i];
    if (tensor.size(axis) == 0 || tensor.stride(axis) < least) return false;
    if (axis == 0 && least == tensor.stride(1)) return false;
    least = tensor.stride(axis) * tensor.size(axis);
  }
  return true;
}

Specs convolution_rule(Args args) {
  const ConvolutionOptions options = plain_options(args);
  const TensorSpec input = args.spec(0);
  const TensorSpec weight = args.spec(1);
  const Shape sizes = args.flag(6)
                          ? transposed_sizes(input, weight, options, per_axis(args, 7, "output_padding", 0))
                          : convolved_sizes(input, weight, options);
  if (args.has(2)) {
    const TensorSpec bias = args.spec(2);
    check_same_dtype("bias", bias.dtype, "input", input.dtype);
    if (bias.sizes != Shape{sizes[1]}) fail("bias {} does not fit {} output channels", bias.sizes, sizes[1]);
  }
  const bool channels_last = suggests_channels_last(input) || suggests_channels_last(weight);
  return channels_last ? TensorSpec::channels_last(input.dtype, sizes) : TensorSpec(input.dtype, sizes);
}

void convolution(Args args, Outputs outputs, Steps& steps) {
  const ConvolutionOperands operands = {
      args.tensor(0), args.tensor(1), {.bias = args.has(2) ? args.tensor(2) : Tensor()}, outputs[0]};
  (args.flag(6) ? bind_transposed_convolution : bind_convolution)(operands, plain_options(args), steps);
}

Specs fused_rule(Args args) {
  const Shape sizes = convolved_sizes(args.spec(0), args.spec(1), fused_options(args));
  const TensorSpec result = TensorSpec::channels_last(args.spec(0).dtype, sizes);
  check_fused_epilogue(args, result, sizes[1]);
  return result;
}

void fused_convolution(Args args, Outputs outputs, Steps& steps) {
  bind_convolution({args.tensor(0), args.tensor(1), EpilogueTensors::of_fused(args), outputs[0]},
                   fused_options(args), steps);
}

// A body that takes an input with or without a batch dimension. `call` convolves `batch`.
std::string batched_or_not(int axes, std::string_view call) {
  return text(R"(
    if weight.dim() != {0} + 2 or input.dim() < {0} + 1 or input.dim() > {0} + 2:
        raise RuntimeError("input {{}} and weight {{}} do not fit a {0}-d convolution".format(input.size(), weight.size()))
    batch = input if input.dim() == {0} + 2 else input.unsqueeze(0)
    result = {1}
    return result if input.dim() == {0} + 2 else result.squeeze(0)
  )",
              axes, call);
}

void declare_for_axes(Table& table, int axes) {
  const auto parameter = [&](const char* name, int64_t value) {
    return text("SymInt[{}] {}={}", axes, name, Sizes(axes, value));
  };
  const std::string head = "Tensor input, Tensor weight, Tensor? bias=None, " + parameter("stride", 1);
  const std::string padding = parameter("padding", 0);
  const std::string dilation = parameter("dilation", 1);
  table.composite(
      text("aten::conv{}d({}, {}, {}, SymInt groups=1) -> Tensor", axes, head, padding, dilation),
      batched_or_not(
          axes, "torch.convolution(batch, weight, bias, stride, padding, dilation, False, [0], groups)"));
  table.composite(
      text("aten::conv{}d.padding({}, str padding=\"valid\", {}, SymInt groups=1) -> Tensor", axes, head,
           dilation),
      batched_or_not(axes,
                     "torch._convolution_mode(batch, weight, bias, stride, padding, dilation, groups)"));
  table.composite(
      text("aten::conv_transpose{}d{}({}, {}, {}, SymInt groups=1, {}) -> Tensor", axes,
           axes == 1 ? "" : ".input", head, padding, parameter("output_padding", 0), dilation),
      batched_or_not(
          axes,
          "torch.convolution(batch, weight, bias, stride, padding, dilation, True, output_padding, groups)"));
}

void declare_private_forms(Table& table) {
  constexpr std::string_view kPlain =
      "return torch.convolution(input, weight, bias, stride, padding, dilation, transposed, output_padding, groups)";
  table.composite(
      "aten::_convolution.deprecated(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, int[] output_padding, SymInt groups, bool benchmark, bool deterministic, bool cudnn_enabled) -> Tensor",
      kPlain);
  table.composite(
      "aten::_convolution(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups, bool benchmark, bool deterministic, bool cudnn_enabled, bool allow_tf32) -> Tensor",
      kPlain);
  // An odd total of padding puts the extra element at the end.
  table.composite(
      "aten::_convolution_mode(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, str padding, SymInt[] dilation, SymInt groups) -> Tensor",
      R"(
    if padding == "valid":
        return torch.convolution(input, weight, bias, stride, [0], dilation, False, [0], groups)
    if padding != "same":
        raise RuntimeError("padding is '{}', expected 'valid' or 'same'".format(padding))
    for step in stride:
        if step != 1:
            raise RuntimeError("padding='same' needs a stride of 1, got {}".format(stride))
    halves: List[int] = []
    extras: List[int] = []
    is_uneven = False
    for axis in range(weight.dim() - 2):
        total = dilation[axis if len(dilation) > 1 else 0] * (weight.size(axis + 2) - 1)
        halves = halves + [total // 2]
        extras = [0, total % 2] + extras
        is_uneven = is_uneven or total % 2 == 1
    padded = torch.constant_pad_nd(input, extras) if is_uneven else input
    return torch.convolution(padded, weight, bias, stride, halves, dilation, False, [0], groups)
  )");
}

}  // namespace

void declare_convolution(Table& table) {
  table.kernel(
      "aten::convolution(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups) -> Tensor",
      convolution_rule, convolution);
  table.kernel(
      "relight::convolution(Tensor input, Tensor weight, Tensor? scale, Tensor? bias, Tensor? residual, int activation, float a, float b, int[] stride, int[] padding, int[] dilation, int groups) -> Tensor",
      fused_rule, fused_convolution);
  for (int axes = 1; axes <= 3; ++axes) declare_for_axes(table, axes);
  declare_private_forms(table);
}

}  // namespace rl::ops
