// Softmax and the normalisation layers.
#include <limits>

#include "kernels/normalize.h"
#include "ops/along_axes.h"
#include "ops/elementwise.h"
#include "ops/rules.h"

namespace rl::ops {
namespace {

void check_floating(DType dtype) {
  if (!is_floating(dtype)) fail("the input must be floating-point, not {}", dtype);
}

Specs softmax_rule(Args args) {
  const TensorSpec input = args.spec(0);
  wrap_axis(args.integer(1), input.rank());
  const DType dtype = args.dtype_or(2, input.dtype);
  check_floating(dtype);
  return TensorSpec(dtype, input.sizes);
}

template <bool kLogarithm>
void bind_softmax(Args args, Outputs outputs, Steps& steps) {
  const DType dtype = arithmetic_dtype(outputs[0].dtype());
  const Tensor input = steps.contiguous(cast(args.tensor(0), outputs[0].dtype(), steps), dtype);
  const kernels::AxisSplit split = split_at(input.sizes(), wrap_axis(args.integer(1), input.rank()));
  compute_in(dtype, outputs[0], steps, [&](const Tensor& result) {
    steps.add([=] {
      if (dtype == DType::Float64) {
        return kernels::softmax(split, kLogarithm, input.data<double>(), result.mutable_data<double>());
      }
      kernels::softmax(split, kLogarithm, input.data<float>(), result.mutable_data<float>());
    });
  });
}

// The arguments are the input, normalized_shape, the weight and, in layer norm, the bias.
template <bool kIsLayerNorm>
Specs row_norm_rule(Args args) {
  const TensorSpec input = args.spec(0);
  check_floating(input.dtype);
  const Shape row = args.shape(1);
  if (row.empty() || row.size() > input.sizes.size() ||
      !std::equal(row.begin(), row.end(), input.sizes.end() - row.size())) {
    fail("input {} does not end in normalized_shape {}", input.sizes, row);
  }
  for (size_t index = 2; index <= (kIsLayerNorm ? 3 : 2); ++index) {
    if (args.has(index) && args.spec(index).sizes != row) {
      fail("{} {} does not match normalized_shape {}", index == 2 ? "weight" : "bias", args.spec(index).sizes,
           row);
    }
  }
  return TensorSpec(input.dtype, input.sizes);
}

template <class T>
void add_row_norm(const kernels::RowNorm& norm, const Tensor& input, const Tensor& weight, const Tensor& bias,
                  const Tensor& result, Steps& steps) {
  steps.add([=] {
    kernels::normalize_rows(norm, input.data<T>(), weight ? weight.data<T>() : nullptr,
                            bias ? bias.data<T>() : nullptr, result.mutable_data<T>());
  });
}

template <bool kIsLayerNorm>
void bind_row_norm(Args args, Outputs outputs, Steps& steps) {
  const DType dtype = arithmetic_dtype(outputs[0].dtype());
  const auto operand = [&](size_t index) {
    return args.has(index) ? steps.contiguous(args.tensor(index), dtype) : Tensor();
  };
  const Tensor input = operand(0);
  const Tensor weight = operand(2);
  const Tensor bias = kIsLayerNorm ? operand(3) : Tensor();
  const bool is_double = dtype == DType::Float64;
  const size_t epsilon_index = kIsLayerNorm ? 4 : 3;
  double epsilon = is_double ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  if (args.has(epsilon_index)) epsilon = args.real(epsilon_index);
  const int64_t length = element_count(args.integers(1));
  const kernels::RowNorm norm{input.numel() / length, length, epsilon, kIsLayerNorm};
  compute_in(dtype, outputs[0], steps, [&](const Tensor& result) {
    (is_double ? add_row_norm<double> : add_row_norm<float>)(norm, input, weight, bias, result, steps);
  });
}

Specs channel_affine_rule(Args args) {
  const TensorSpec input = args.spec(0);
  check_floating(input.dtype);
  if (input.rank() < 2) fail("the input needs a channel dimension, but has shape {}", input.sizes);
  for (const size_t index : {1, 2}) {
    const Shape sizes = args.spec(index).sizes;
    if (sizes != Shape{input.sizes[1]})
      fail("input {} does not fit parameters {}: the channels differ", input.sizes, sizes);
  }
  return following(input.dtype, input.sizes, {&input, 1});
}

constexpr Elementwise kMulAdd{
    .real = [](double x, double scale, double shift) { return x * scale + shift; },
    .lanes = lanes_of<LaneCode::MulAdd>,
    .promoted = 0b1,
};

void bind_channel_affine(Args args, Outputs outputs, Steps& steps) {
  const int64_t rank = outputs[0].rank();
  bind_elementwise(kMulAdd,
                   {args[0], along_channels(args.tensor(1), rank), along_channels(args.tensor(2), rank)},
                   outputs[0], steps);
}

void declare_softmax(Table& table) {
  table.kernel("aten::softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor", softmax_rule,
               bind_softmax<false>);
  table.kernel("aten::log_softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor", softmax_rule,
               bind_softmax<true>);
  for (const char* name : {"softmax", "log_softmax"}) {
    table.composite(text("aten::_{}(Tensor self, int dim, bool half_to_float) -> Tensor", name),
                    text("return torch.{}(self.float() if half_to_float else self, dim)", name));
  }
  table.composite("aten::_safe_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor",
                  R"(
      is_blind = self.isneginf().all(dim, True)
      return torch.softmax(self.masked_fill(is_blind, 0), dim, dtype).masked_fill(is_blind, 0))");
}

// Statistics are folded into a scale and a shift for each channel, which a plan computes once.
void declare_batch_norm(Table& table) {
  table.kernel("relight::channel_affine(Tensor input, Tensor scale, Tensor shift) -> Tensor",
               channel_affine_rule, bind_channel_affine);
  table.composite(
      "aten::batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool training, float momentum, float eps, bool cudnn_enabled) -> Tensor",
      R"(
      if training:
          var, mean = ops.relight.batch_statistics(input, running_mean, running_var, momentum)
      else:
          assert running_mean is not None and running_var is not None, "eval mode needs running statistics"
          var, mean = running_var, running_mean
      scale = torch.rsqrt(var + eps)
      if weight is not None:
          scale = scale * weight
      shift = -mean * scale
      if bias is not None:
          shift = shift + bias
      return ops.relight.channel_affine(input, scale, shift))");
  table.composite(
      "relight::batch_statistics(Tensor input, Tensor(a!)? running_mean, Tensor(b!)? running_var, float momentum) -> (Tensor, Tensor)",
      R"(
      dims = [0] + list(range(2, input.dim()))
      var, mean = torch.var_mean(input, dims, False, False)
      if running_mean is not None and input.numel() > 0:
          running_mean.lerp_(mean.detach(), momentum)
      if running_var is not None and input.numel() > 0:
          running_var.lerp_(torch.var(input.detach(), dims, True, False), momentum)
      return var, mean)");
}

void declare_group_norms(Table& table) {
  table.composite(
      "aten::instance_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool use_input_stats, float momentum, float eps, bool cudnn_enabled) -> Tensor",
      R"(
      if not use_input_stats:
          return torch.batch_norm(input, weight, bias, running_mean, running_var, False, momentum, eps, False)
      if running_mean is not None:
          running_mean.lerp_(input.detach().flatten(2).mean([2]).mean([0]), momentum)
      if running_var is not None:
          running_var.lerp_(input.detach().flatten(2).var([2], True, False).mean([0]), momentum)
      return torch.group_norm(input, input.size(1), weight, bias, eps))");
  // Each channel is reduced first, which is quick in either layout, and then each group's channels.
  table.composite(
      "aten::group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, float eps=1e-05, bool cudnn_enabled=True) -> Tensor",
      R"(
      batch, channels = input.size(0), input.size(1)
      assert num_groups > 0 and channels % num_groups == 0, "num_groups must divide the number of channels"
      var, mean = torch.var_mean(input.unsqueeze(-1), list(range(2, input.dim() + 1)), False, False)
      grouped = [batch, num_groups, channels // num_groups]
      spread, mean = torch.var_mean(mean.reshape(grouped), [2], False, True)
      scale = torch.rsqrt(var.reshape(grouped).mean([2], True) + spread + eps)
      shape = [channels] + [1] * (input.dim() - 2)
      scale = scale.expand(grouped).reshape([batch] + shape)
      if weight is not None:
          scale = scale * weight.reshape(shape)
      result = (input - mean.expand(grouped).reshape([batch] + shape)) * scale
      if bias is not None:
          result = result + bias.reshape(shape)
      return result.to(input.dtype))");
}

void declare_row_norms(Table& table) {
  table.kernel(
      "aten::layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, float eps=1e-05, bool cudnn_enable=True) -> Tensor",
      row_norm_rule<true>, bind_row_norm<true>);
  table.kernel(
      "aten::rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? eps=None) -> Tensor",
      row_norm_rule<false>, bind_row_norm<false>);
  table.composite(
      "aten::native_layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? bias, float eps) -> (Tensor, Tensor, Tensor)",
      R"(
      var, mean = torch.var_mean(input, list(range(-len(normalized_shape), 0)), False, True)
      return torch.layer_norm(input, normalized_shape, weight, bias, eps), mean, torch.rsqrt(var + eps))");
}

}  // namespace

void declare_norms(Table& table) {
  declare_softmax(table);
  declare_batch_norm(table);
  declare_group_norms(table);
  declare_row_norms(table);
}

}  // namespace rl::ops
