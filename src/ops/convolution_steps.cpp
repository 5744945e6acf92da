#include "ops/convolution_steps.h"

#include "kernels/convolution.h"
#include "kernels/winograd.h"

namespace rl::ops {
namespace {

using kernels::ConvolutionShape;

ConvolutionShape shape_of(const Tensor& input, const Tensor& weight, const Tensor& output,
                          const ConvolutionOptions& options) {
  ConvolutionShape shape = {input.size(0),  options.groups,  input.size(1),
                            output.size(1), input.stride(0), input.stride(1)};
  const size_t axes = options.stride.size();
  for (size_t i = 0; i < axes; ++i) {
    const auto axis = static_cast<int64_t>(i + 2);
    shape.axes[shape.axes.size() - axes + i] = {input.size(axis),  output.size(axis),  weight.size(axis),
                                                options.stride[i], options.padding[i], options.dilation[i],
                                                input.stride(axis)};
  }
  return shape;
}

Tensor channels_last(const Tensor& tensor, DType dtype, Steps& steps) {
  return steps.arranged(tensor, dtype, ir::channels_last_order(tensor.rank()));
}

// Runs bind(out) with `result` itself if the kernels can write to it, and otherwise with a temporary.
template <class Bind>
void through_channels_last(const Tensor& result, Steps& steps, const Bind& bind) {
  const DType dtype = product_dtype(result.dtype());
  if (result.dtype() == dtype && TensorSpec(result).is_channels_last()) return bind(result);
  const Tensor out = steps.temporary(TensorSpec::channels_last(dtype, ir::to_shape(result.sizes())));
  bind(out);
  steps.copy(out, result);
}

// [group, a filter's elements as they lie in memory, out channel]
Tensor filter_matrices(const Tensor& weight, const ConvolutionShape& shape) {
  const int64_t depth = weight.numel() / weight.size(0);
  const int64_t columns = shape.out_channels / shape.groups;
  return weight.view({shape.groups, depth, columns}, {depth * columns, 1, depth}, weight.offset());
}

// On a small input, all taps but one may read only padding. Then makes `shape` pointwise, and returns that
// tap's filter matrices.
Tensor narrow_to_only_tap(const Tensor& weight, ConvolutionShape& shape) {
  auto axes = shape.axes;
  int64_t offset = weight.offset();
  for (int64_t back = 1; back <= weight.rank() - 2; ++back) {
    kernels::ConvolutionAxis& axis = axes[axes.size() - back];
    const int64_t tap = std::min(axis.padding / axis.dilation, axis.kernel - 1);
    if (tap > 0 && axis.position(axis.output - 1, tap - 1) >= 0) return {};
    if (tap + 1 < axis.kernel && axis.position(0, tap + 1) < axis.input) return {};
    axis.kernel = 1;
    axis.padding -= tap * axis.dilation;
    offset += tap * weight.stride(-back);
  }
  shape.axes = axes;
  const int64_t columns = shape.out_channels / shape.groups;
  return weight.view({shape.groups, weight.size(1), columns},
                     {columns * weight.stride(0), weight.stride(1), weight.stride(0)}, offset);
}

PackedMatrices direct_filters(const Tensor& weight, ConvolutionShape& shape, Steps& steps) {
  if (const Tensor matrices = narrow_to_only_tap(weight, shape)) return {matrices, steps};
  if (TensorSpec(weight).is_channels_last()) return {filter_matrices(weight, shape), steps};
  return {filter_matrices(steps.contiguous(weight), shape), steps, shape.taps()};
}

template <class T>
kernels::ConvolutionData<T> data_of(const ConvolutionOperands& operands, const T* weights) {
  T* out = operands.result.mutable_data<T>();
  return {operands.input.data<T>(), weights, out, operands.epilogue.pointers<T>()};
}

template <class T>
void bind_depthwise(const ConvolutionOperands& operands, const Tensor& weight, const ConvolutionShape& shape,
                    Steps& steps) {
  Sizes channel_innermost;
  for (int64_t axis = 1; axis <= weight.rank(); ++axis) channel_innermost.push_back(axis % weight.rank());
  steps.add([operands, shape, taps = steps.arranged(weight, operands.input.dtype(), channel_innermost)] {
    kernels::depthwise_convolution(shape, data_of(operands, taps.template data<T>()));
  });
}

template <class T>
void bind_dense(const ConvolutionOperands& operands, const Tensor& weight, const ConvolutionShape& shape,
                Steps& steps) {
  if (std::is_same_v<T, float> && kernels::winograd_pays(shape)) {
    const PackedMatrices filters(filter_matrices(steps.contiguous(weight), shape), steps);
    return steps.add([operands, filters, shape] {
      kernels::winograd_convolution(shape, data_of(operands, filters.data<float>()));
    });
  }
  ConvolutionShape narrowed = shape;
  const PackedMatrices filters = direct_filters(weight, narrowed, steps);
  const kernels::Pairing* pairing = shape.groups == 1 ? filters.pairing_for(shape.output_pixels()) : nullptr;
  steps.add([operands, filters, pairing, convolution = kernels::DirectConvolution(narrowed)] {
    kernels::ConvolutionData<T> data = data_of(operands, filters.data<T>());
    data.pairing = pairing;
    convolution.run(data);
  });
}

// The direct kernel gathers scattered channels itself, which is quickest for few channels or few pixels.
bool needs_transposing(const Tensor& input, bool is_depthwise) {
  constexpr int64_t kFewChannels = 4;
  constexpr int64_t kFewElements = 4096;
  return input.stride(1) != 1 &&
         (is_depthwise || (input.size(1) > kFewChannels && input.numel() > kFewElements));
}

template <class T>
void bind_transposed(const ConvolutionOperands& operands, const ConvolutionShape& shape, Steps& steps) {
  const DType dtype = operands.result.dtype();
  const Tensor pixels = as_pixels(operands.input, dtype, steps);
  const Tensor weight = channels_last(operands.weight, operands.weight.dtype(), steps);
  const int64_t depth = weight.size(0) / shape.groups;
  const int64_t columns = weight.numel() / weight.size(0);
  const PackedMatrices filters(
      weight.view({shape.groups, depth, columns}, {depth * columns, columns, 1}, weight.offset()), steps);
  const Tensor products = steps.temporary({dtype, {pixels.size(0), shape.groups * columns}});
  steps.add([=, epilogue = operands.epilogue, result = operands.result] {
    T* out = products.mutable_data<T>();
    kernels::multiply<T>({pixels.size(0), columns, depth, pixels.data<T>(), pixels.size(1), filters.data<T>(),
                          out, products.size(1)},
                         {shape.groups, depth, filters.stride(), columns});
    kernels::sum_taps(shape, out, epilogue.pointers<T>().bias, result.mutable_data<T>());
  });
}

}  // namespace

Tensor as_pixels(const Tensor& tensor, DType dtype, Steps& steps) {
  const Tensor image = channels_last(tensor, dtype, steps);
  return image.view({image.numel() / image.size(1), image.size(1)}, {image.size(1), 1}, image.offset());
}

void bind_convolution(ConvolutionOperands operands, const ConvolutionOptions& options, Steps& steps) {
  auto& [input, weight, epilogue, result] = operands;
  const DType dtype = product_dtype(result.dtype());
  const bool is_depthwise = shape_of(input, weight, result, options).is_depthwise();
  if (input.dtype() != dtype || needs_transposing(input, is_depthwise))
    input = channels_last(input, dtype, steps);
  const ConvolutionShape shape = shape_of(input, weight, result, options);
  epilogue.make_vectors_contiguous(dtype, steps);
  if (epilogue.residual) epilogue.residual = as_pixels(epilogue.residual, dtype, steps);
  through_channels_last(result, steps, [&](const Tensor& out) {
    const ConvolutionOperands ready = {operands.input, {}, operands.epilogue, out};
    with_product_type(dtype, [&]<class T>(T) {
      (is_depthwise ? bind_depthwise<T> : bind_dense<T>)(ready, operands.weight, shape, steps);
    });
  });
}

void bind_transposed_convolution(ConvolutionOperands operands, const ConvolutionOptions& options,
                                 Steps& steps) {
  const DType dtype = product_dtype(operands.result.dtype());
  const ConvolutionShape shape = shape_of(operands.result, operands.weight, operands.input, options);
  operands.epilogue.make_vectors_contiguous(dtype, steps);
  through_channels_last(operands.result, steps, [&](const Tensor& out) {
    with_product_type(dtype, [&]<class T>(T) {
      bind_transposed<T>({operands.input, operands.weight, operands.epilogue, out}, shape, steps);
    });
  });
}

}  // namespace rl::ops
