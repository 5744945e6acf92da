#include "ops/memory_format.h"

#include "ops/rules.h"

namespace rl::ops {

MemoryFormat memory_format_or(Args args, size_t index, MemoryFormat otherwise) {
  if (!args.has(index)) return otherwise;
  const int64_t code = args.integer(index);
  if (code < 0 || code > static_cast<int64_t>(MemoryFormat::ChannelsLast3d))
    fail("{} is not a memory format", code);
  return static_cast<MemoryFormat>(code);
}

MemoryFormat suggested_format(const TensorSpec& spec) {
  if ((spec.rank() != 4 && spec.rank() != 5) || spec.stride(1) == 0) return MemoryFormat::Contiguous;
  const Sizes order = ir::channels_last_order(spec.rank());
  Dim extent = 0;
  for (size_t position = order.size(); position-- > 0;) {
    const int64_t axis = order[position];
    // With one channel of one pixel, nothing tells the two formats apart.
    const bool is_ambiguous = axis == 0 && extent == spec.stride(1);
    if (is_ambiguous || spec.stride(axis) < extent || spec.size(axis) == 0) return MemoryFormat::Contiguous;
    extent = spec.stride(axis) * spec.size(axis);
  }
  return spec.rank() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
}

TensorSpec in_format(DType dtype, const Shape& sizes, MemoryFormat format) {
  for (const Dim size : sizes) {
    if (size < 0) fail("a tensor cannot have a negative size: {}", sizes);
  }
  if (format == MemoryFormat::Preserve) fail("there is no memory format to preserve");
  if (format == MemoryFormat::Contiguous) return {dtype, sizes};
  const size_t rank = format == MemoryFormat::ChannelsLast ? 4 : 5;
  if (sizes.size() != rank)
    fail("this channels-last format needs {} dimensions, found shape {}", rank, sizes);
  return TensorSpec::channels_last(dtype, sizes);
}

TensorSpec shaped_like(const TensorSpec& model, DType dtype, MemoryFormat format) {
  if (format != MemoryFormat::Preserve) return in_format(dtype, model.sizes, format);
  if (model.is_dense()) return {dtype, model.sizes, model.strides, 0};
  return following(dtype, model.sizes, {&model, 1});
}

DType dtype_option(Args args, size_t index, DType otherwise) {
  if (args.has(index + 1) && args.integer(index + 1) != 0) {
    fail("only strided tensors are supported, found layout {}", args.integer(index + 1));
  }
  return args.dtype_or(index, otherwise);
}

}  // namespace rl::ops
